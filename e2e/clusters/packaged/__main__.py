"""Runs a command beside a Docker engine and kind images that are built from packages, with no registry.

Without a command, it only fills the cache.
"""

import argparse
import fcntl
import os
import shutil
import signal
import subprocess
import sys

from e2e.clusters.cluster import LOGS, SetupError
from e2e.clusters.packaged.downloads import FOLDER, download_all
from e2e.clusters.packaged.engine import CGROUP, WHEELS_URL, running_engine
from e2e.clusters.packaged.images import build_images
from e2e.clusters.packaged.isolation import cgroups, host_left_as_it_was, run_isolated
from plimsoll_sandbox.binaries import DEFAULT_VERSION
from plimsoll_sandbox.errors import SandboxError


def outside(version):
    if os.geteuid():
        raise SetupError("An engine of its own needs root. With your own Docker, run `make e2e-kind`.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    FOLDER.mkdir(parents=True, exist_ok=True)
    with (FOLDER / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # two runs would share the engine's data and its cgroups
        shutil.rmtree(LOGS, ignore_errors=True)
        download_all(version)
        with host_left_as_it_was(), cgroups(CGROUP):
            return run_isolated(sys.executable, "-m", __package__, "--inside", *sys.argv[1:])


def inside(version, command):
    with running_engine():
        build_images(version, wheels_url=WHEELS_URL)
        return subprocess.run(command).returncode if command else 0


def main():
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}", description=__doc__)
    parser.add_argument("--kubernetes", default=DEFAULT_VERSION)
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    try:
        return inside(options.kubernetes, options.command) if options.inside else outside(options.kubernetes)
    except (SetupError, SandboxError) as error:
        return str(error)
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
