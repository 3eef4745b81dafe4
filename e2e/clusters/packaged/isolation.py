"""Namespaces and cgroups of our own, in which an engine and its kubelets can do as they like."""

import contextlib
import subprocess
from pathlib import Path

from e2e.clusters.cluster import SetupError
from plimsoll_sandbox.processes import wait_for

_CGROUPS = Path("/sys/fs/cgroup")
# A kubelet, kube-proxy, Docker or systemd would write these.
_SYSCTLS = (
    "vm/overcommit_memory",
    "vm/panic_on_oom",
    "kernel/panic",
    "kernel/panic_on_oops",
    "kernel/keys/root_maxkeys",
    "kernel/keys/root_maxbytes",
    "kernel/core_pattern",
    "fs/file-max",
    "net/ipv4/ip_forward",
)
_LIFETIME = "40m"
# The shell stays as process 1, to reap orphans. When it ends, the kernel ends everything else.
_INIT = 'ip link set lo up && "$@"; exit'


def run_isolated(*command):
    """Runs it with a network that has no way out, and returns its exit code."""
    tied = ("setpriv", "--pdeathsig=KILL")
    unshare = ("unshare", "--net", "--mount", "--pid", "--kill-child", "--mount-proc")
    limited = ("timeout", "--foreground", "--signal=KILL", _LIFETIME)
    return subprocess.run([*tied, *unshare, "bash", "-c", _INIT, "init", *limited, *command]).returncode


def cgroup_folders(name):
    """One in each hierarchy, below this process's own, so that its limits still hold."""
    if (_CGROUPS / "cgroup.controllers").exists():
        return [_CGROUPS / name]  # on v2, a cgroup that has processes hands no controller down
    memberships = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    own = (_CGROUPS / (kind.removeprefix("name=") or "unified") / path[1:] for _, kind, path in memberships)
    return [folder / name for folder in own if folder.exists()]


@contextlib.contextmanager
def cgroups(name):
    _remove(cgroup_folders(name))  # those of a run that was killed
    try:
        for folder in cgroup_folders(name):
            folder.mkdir()
            for setting in ("cpuset.cpus", "cpuset.mems"):  # on v1 they start empty, and admit no process
                if (folder.parent / setting).exists():
                    (folder / setting).write_text((folder.parent / setting).read_text())
        yield
    finally:
        _remove(cgroup_folders(name))


def in_cgroups(name, *command):
    """The command, made to join those cgroups and to see them as the root."""
    joins = "".join(f"echo $$ > '{folder}/cgroup.procs' && " for folder in cgroup_folders(name))
    return ["bash", "-c", joins + 'exec unshare --cgroup --mount --uts --ipc "$@"', "join", *command]


def _remove(tops):
    def removed():
        with contextlib.suppress(OSError):  # busy, while its processes are still dying
            for folder in sorted((folder for top in tops for folder in top.glob("**")), reverse=True):
                folder.rmdir()
        return not any(top.exists() for top in tops)

    wait_for("the engine's cgroups to empty", removed)


@contextlib.contextmanager
def host_left_as_it_was():
    before = _host_settings()
    yield
    if changed := [name for name, value in _host_settings().items() if value != before[name]]:
        raise SetupError(f"The host's {', '.join(changed)} changed during the run.")


def _host_settings():
    return {name: Path("/proc/sys", name).read_text() for name in _SYSCTLS} | {
        "mounts": Path("/proc/self/mounts").read_text(),
        "interfaces": sorted(path.name for path in Path("/sys/class/net").iterdir()),
    }
