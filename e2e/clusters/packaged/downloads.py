"""All that needs the network. Each thing is kept in the user's cache under a digest of its inputs."""

import hashlib
import shutil
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor

from e2e.clusters import last_release
from e2e.clusters.cluster import REPOSITORY, run
from e2e.clusters.kind import kind_program
from plimsoll_sandbox.binaries import cache_folder, program

FOLDER = cache_folder() / "kind-from-packages"
WHEELS = FOLDER / "wheels"
_ROOTS = {
    # Debian 12's Docker cannot start a privileged container where root lacks a capability.
    "engine": ("trixie", "docker.io docker-cli docker-buildx iptables mount"),
    # Debian 13's systemd refuses cgroup v1.
    "node": (
        "bookworm",
        "systemd dbus containerd runc containernetworking-plugins iptables iproute2 conntrack mount procps",
    ),
    "pod": ("bookworm", "python3-venv libstdc++6 iptables conntrack busybox-static"),
}
_POD_PYTHON = "3.11"


def digest(*inputs):
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]


def root(name):
    """The folder of a Debian system."""
    return FOLDER / f"{name}-root-{digest(_ROOTS[name])}"


def _bootstrap(name):
    if root(name).exists():
        return
    for stale in FOLDER.glob(f"{name}-root-*"):
        shutil.rmtree(stale)
    print(f"Installing Debian for the {name} ...", file=sys.stderr)
    (suite, packages), unfinished = _ROOTS[name], FOLDER / f"{name}-root-unfinished"
    options = [f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in ("doc", "locale", "man")]
    options += ["--dpkgopt=force-unsafe-io", "--aptopt=Acquire::Retries 5", "--variant=essential"]
    run("unshare", "--mount", "mmdebstrap", *options, f"--include={packages}", suite, unfinished)
    unfinished.rename(root(name))


def _fetch_wheels():
    """Those that the Dockerfile can ask for, today and in the last release."""
    for source in (REPOSITORY, last_release.source()):
        project, constraints = (
            tomllib.loads((source / "pyproject.toml").read_text()),
            source / "constraints.txt",
        )
        wanted = project["project"]["dependencies"] + project["build-system"]["requires"]
        receipt = WHEELS / digest(wanted, constraints.read_text(), _POD_PYTHON)
        if not receipt.exists():
            print(f"Fetching the wheels for {source} ...", file=sys.stderr)
            options = [
                f"--python-version={_POD_PYTHON}",
                "--only-binary=:all:",
                f"--constraint={constraints}",
            ]
            run(sys.executable, "-m", "pip", "download", *options, f"--dest={WHEELS}", *wanted)
            receipt.touch()


def download_all(version):
    program("kubeadm", version)
    program("helm")
    kind_program()
    with ThreadPoolExecutor(2) as pool:
        jobs = [*(pool.submit(_bootstrap, name) for name in _ROOTS), pool.submit(_fetch_wheels)]
    for job in jobs:
        job.result()
