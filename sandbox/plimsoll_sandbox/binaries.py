"""Finds the cluster's programs: in a user cache filled from conda-forge, or on PATH."""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from plimsoll_sandbox.errors import KIND_ADVICE, SandboxError

DEFAULT_VERSION = "1.34"
_CONTROL_PLANE = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "plimsoll"


def conda_programs(name: str, *specs: str) -> Path:
    """Installs conda-forge packages into the cache under `name`, once. Returns their `bin` folder."""
    prefix = cache_folder() / name
    prefix.mkdir(parents=True, exist_ok=True)
    receipt, wanted = prefix / "installed", "\n".join(specs)
    with (prefix / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not receipt.exists() or receipt.read_text() != wanted:
            print(f"Fetching {', '.join(specs)} from conda-forge into {prefix} ...", file=sys.stderr)
            if subprocess.run([sys.executable, "-m", "plimsoll_sandbox.conda", prefix, *specs]).returncode:
                raise SandboxError(
                    f"cannot install {', '.join(specs)} from conda-forge. "
                    f"Set PLIMSOLL_PROGRAMS=path to use your own from PATH. {KIND_ADVICE}"
                )
            receipt.write_text(wanted)
    return prefix / "bin"


def program(name: str, version: str = DEFAULT_VERSION) -> Path:
    """etcd, a Kubernetes server, kubectl or helm, for a Kubernetes minor version."""
    if os.environ.get("PLIMSOLL_PROGRAMS") == "path":
        found = shutil.which(name)
        if found is None:
            raise SandboxError(f"PLIMSOLL_PROGRAMS=path is set, but {name} is not on PATH. {KIND_ADVICE}")
        return Path(found)
    if not re.fullmatch(r"1\.\d\d", version):
        raise SandboxError(f"the Kubernetes version must look like {DEFAULT_VERSION}, not {version!r}")
    if name == "helm":
        return conda_programs("helm", "kubernetes-helm >=3.15") / name
    specs = ("etcd >=3.4.16", f"kubernetes-server {version}.*", f"kubernetes-client {version}.*")
    return conda_programs(f"kubernetes-{version}", *specs) / name


def checked_version(version: str) -> str:
    """Checks that the servers run on this machine, and returns their full version."""
    for name in _CONTROL_PLANE:
        path = program(name, version)
        try:
            said = subprocess.run([path, "--version"], capture_output=True, text=True, check=True).stdout
        except (OSError, subprocess.CalledProcessError) as error:
            raise SandboxError(f"{name} cannot run on this machine: {error}. {KIND_ADVICE}") from error
    found = re.search(r"v(1\.\d+\.\d+)", said)
    return found[1] if found else f"{version}.0"
