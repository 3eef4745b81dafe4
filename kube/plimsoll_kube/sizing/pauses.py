"""Pauses. While one holds, no request is lowered, no pod is moved, and new pods are admitted as written.

A pause is the ConfigMap `plimsoll-pause`. In a team's namespace it holds for that namespace, and in
Plimsoll's own for the cluster. It is in nobody's Git, so no self-heal undoes it. In doubt, a pause holds.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import NotFoundError
from plimsoll_kube.api.watching import Watch

PAUSE_NAME = "plimsoll-pause"
ALL_CONFIG_MAPS = "/api/v1/configmaps"
ONLY_PAUSES = {"fieldSelector": f"metadata.name={PAUSE_NAME}"}  # RBAC allows this one name alone
MAX_TEXT_LENGTH = 500
_VERSION = "1"
_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False, "": False}


class _Metadata(msgspec.Struct, rename="camel"):
    namespace: str = ""
    creation_timestamp: datetime | None = None


class PauseObject(msgspec.Struct):
    metadata: _Metadata
    data: dict[str, str] | None = None


@dataclass(frozen=True, kw_only=True)
class Pause:
    namespace: str  # where its ConfigMap is
    whole_cluster: bool = False
    reason: str = ""
    by: str = ""
    since: float = 0.0  # seconds since the epoch
    until: float = math.inf
    restore: bool = False  # the written requests are also to be given back
    fault: str = ""  # what could not be read

    @property
    def resume_command(self) -> str:
        return "plimsoll resume" if self.whole_cluster else f"plimsoll resume -n {self.namespace}"

    def holds_at(self, now: float) -> bool:
        return now < self.until

    def describe(self) -> str:
        """Such as "the cluster is paused by ana until 2027-01-05T10:00:00Z: checkout is slow"."""
        words = ["the cluster" if self.whole_cluster else f"namespace {self.namespace}", "is paused"]
        if self.by:
            words.append(f"by {self.by}")
        if math.isfinite(self.until):
            words.append(f"until {_timestamp(self.until)}")
        fault = f" ({self.fault})" if self.fault else ""
        return f"{' '.join(words)}: {self.reason or 'no reason was given'}{fault}"


_NOT_READ_YET = Pause(namespace="", whole_cluster=True, reason="Plimsoll has not read the pauses yet")


def pause_path(namespace: str) -> str:
    return f"/api/v1/namespaces/{namespace}/configmaps/{PAUSE_NAME}"


def pause_manifest(pause: Pause) -> Json:
    """It has no `app.kubernetes.io/instance` label, by which Argo CD would claim it and prune it."""
    data = {
        "version": _VERSION,
        "reason": pause.reason,
        "by": pause.by,
        "since": _timestamp(pause.since),
        "restore": str(pause.restore).lower(),
    }
    if math.isfinite(pause.until):
        data["until"] = _timestamp(pause.until)
    metadata = {"name": PAUSE_NAME, "namespace": pause.namespace}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def read_pause(stored: PauseObject, *, own_namespace: str) -> Pause:
    """Never fails. A pause that cannot be read in full does not expire."""
    data = {key: _one_line(value) for key, value in (stored.data or {}).items()}
    created = stored.metadata.creation_timestamp
    restore = _BOOLEANS.get(data.get("restore", "").lower())
    until = _seconds(data["until"]) if data.get("until") else math.inf
    fault = ""
    if data.get("version", _VERSION) != _VERSION:
        fault = "its version is not known to this release, so it does not expire"
    elif until is None:
        fault = "its `until` is not a time like 2027-01-05T10:00:00Z, so it does not expire"
    elif restore is None:
        fault = "its `restore` is neither true nor false, so it neither restores nor expires"
    return Pause(
        namespace=stored.metadata.namespace,
        whole_cluster=stored.metadata.namespace == own_namespace,
        reason=data.get("reason", ""),
        by=data.get("by", ""),
        since=_seconds(data.get("since", "")) or (created.timestamp() if created else 0.0),
        until=math.inf if fault or until is None else until,
        restore=bool(restore),
        fault=fault,
    )


async def find_pause(client: Client, namespace: str, *, own_namespace: str) -> Pause | None:
    """The pause that is stored in that namespace, even if it has expired."""
    try:
        stored = msgspec.convert(await client.get(pause_path(namespace)), PauseObject)
    except NotFoundError:
        return None
    return read_pause(stored, own_namespace=own_namespace)


async def list_pauses(client: Client, *, own_namespace: str) -> list[Pause]:
    stored = await client.list_as(ALL_CONFIG_MAPS, PauseObject, ONLY_PAUSES)
    return [read_pause(each, own_namespace=own_namespace) for each in stored]


async def write_pause(client: Client, pause: Pause, *, owners: list[Json] | None = None) -> None:
    """Replaces any that is there. It goes when its `owners` have; None leaves them as they are."""
    path, manifest = pause_path(pause.namespace), pause_manifest(pause)
    if owners is not None:
        manifest["metadata"]["ownerReferences"] = owners
    try:
        await client.patch(path, manifest | {"data": {"until": None} | manifest["data"]})
    except NotFoundError:  # an apply is the one way to create that RBAC can hold to a name
        await client.patch(path, manifest, {"fieldManager": "plimsoll", "force": "true"}, kind="apply")


def strongest(pauses: Iterable[Pause | None], now: float) -> Pause | None:
    """Of those that hold, one that restores comes first, and then the one that lasts longest."""
    holding = [pause for pause in pauses if pause and pause.holds_at(now)]
    return max(holding, key=lambda pause: (pause.restore, pause.until), default=None)


class Pauses:
    """Follows every pause while `watch.run()` runs.

    `changed` is given the namespace, or "" for the cluster. It is not called when a pause merely expires.
    """

    def __init__(
        self, client: Client, *, own_namespace: str, changed: Callable[[str], object] = lambda _: None
    ) -> None:
        self._own_namespace = own_namespace
        self._changed = changed
        self._by_namespace: dict[str, Pause] = {}
        self.watch = Watch(
            client, ALL_CONFIG_MAPS, PauseObject, changed=self._put, gone=self._drop, params=ONLY_PAUSES
        )

    def holding(self, namespace: str, now: float) -> Pause | None:
        """Until the first list has come, everything counts as paused."""
        if not self.watch.synced.is_set():
            return _NOT_READ_YET
        return strongest(map(self._by_namespace.get, (self._own_namespace, namespace)), now)

    def all_holding(self, now: float) -> list[Pause]:
        return [pause for pause in self._by_namespace.values() if pause.holds_at(now)]

    def _put(self, key: str, stored: PauseObject) -> None:
        self._by_namespace[stored.metadata.namespace] = read_pause(stored, own_namespace=self._own_namespace)
        self._report(key)

    def _drop(self, key: str) -> None:
        self._by_namespace.pop(key.partition("/")[0], None)
        self._report(key)

    def _report(self, key: str) -> None:
        namespace = key.partition("/")[0]
        self._changed("" if namespace == self._own_namespace else namespace)


def _one_line(text: str) -> str:
    """The text goes into logs, Events and terminals."""
    printable = "".join(letter if letter.isprintable() else " " for letter in text[:MAX_TEXT_LENGTH])
    return " ".join(printable.split())


def _seconds(text: str) -> float | None:
    try:
        moment = datetime.fromisoformat(text.upper())
        return moment.astimezone(UTC).timestamp() if moment.tzinfo else None
    except (ValueError, OverflowError):
        return None


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(int(seconds), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
