"""Changes the chart's values in a running `sandbox up`, from another process, as `helm upgrade` would.

The two talk through files: one holds the settings that are wanted, and one those that are in force.
"""

import fcntl
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from plimsoll_operator.hooks.errors import HookError
from plimsoll_operator.hooks.restore import restore_first
from plimsoll_sandbox import chart
from plimsoll_sandbox.api import Api, run
from plimsoll_sandbox.control_plane import LOCK, STATE
from plimsoll_sandbox.errors import SandboxError
from plimsoll_sandbox.processes import wait_for

_RESTORE_SECONDS = 240


class Release(msgspec.Struct):
    kubernetes: str
    settings: list[str]  # each as Helm's `--set` takes it; the later ones win


class ReleaseFiles:
    def __init__(self, folder: Path) -> None:
        self.wanted, self.in_force = folder / STATE / "wanted.json", folder / STATE / "in-force.json"

    @staticmethod
    def read(path: Path) -> Release | None:
        return msgspec.json.decode(path.read_bytes(), type=Release) if path.exists() else None

    @staticmethod
    def write(path: Path, release: Release) -> None:
        draft = path.with_suffix(".draft")
        draft.write_bytes(msgspec.json.encode(release))
        draft.replace(path)


def upgrade(folder: Path, settings: Sequence[str], *, say: Callable[[str], None]) -> None:
    """Returns when the services run with the new values. Values that do not render change nothing."""
    files = ReleaseFiles(folder)
    present = files.read(files.in_force)
    if present is None or not _is_running(folder):
        raise SandboxError(f"no sandbox is ready in {folder}: start one with `plimsoll sandbox up`")
    wanted = Release(present.kubernetes, [*present.settings, *settings])
    manifests = chart.render(wanted.kubernetes, {}, wanted.settings)
    if not chart.named(manifests, "MutatingWebhookConfiguration", "plimsoll-sizing"):
        api = Api(folder / "kubeconfig")
        try:
            run(restore_first(api.client, namespace=chart.NAMESPACE, wait_seconds=_RESTORE_SECONDS, say=say))
        except HookError as error:
            raise SandboxError(str(error)) from error
    say("Restarting the services with the new values ...")
    files.write(files.wanted, wanted)

    def done() -> bool:
        if not _is_running(folder):
            raise SandboxError("the sandbox has stopped: its own terminal says why")
        return files.read(files.in_force) == wanted

    wait_for("the sandbox to take the new values", done, timeout_s=300, every_s=0.5)


def _is_running(folder: Path) -> bool:
    with (folder / LOCK).open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
