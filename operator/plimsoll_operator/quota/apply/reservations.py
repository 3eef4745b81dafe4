"""Makes each grant count once, through crashes, retries and a stale leader.

1. A write is first reserved in the pool's status, under the resourceVersion that the round decided from.
2. It lands only if the quota's spec and annotations are still those that the round saw.
3. Whoever finds a journal (status.ledger) that is not as they left it takes it over: they change the
   revision annotation of each reserved quota, which defeats a write still to come, then list all afresh.
"""

import json
import logging
import secrets
from collections.abc import Callable, Sequence

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import ApiError, ConflictError, ForbiddenError, KubeError, NotFoundError
from plimsoll_operator.quota.api import names
from plimsoll_operator.quota.api.pools import QuotaPool
from plimsoll_operator.quota.cache.cluster import ClusterCache
from plimsoll_operator.quota.pacing import for_each
from plimsoll_operator.quota.plan.drafts import Write

logger = logging.getLogger(__name__)

_RESERVED_BYTES = 256 * 2**10  # far below the 1.5 MiB that etcd allows a pool


class NotLeadingError(KubeError):
    """The Lease ran out in the middle of a round."""


class QuotaWriter:
    def __init__(
        self, client: Client, cache: ClusterCache, *, identity: str, leading: Callable[[], bool]
    ) -> None:
        self._client = client
        self._cache = cache
        self._identity = identity
        self._leading = leading
        self._left: tuple[str, str, int] | None = None  # the pool's UID, holder and revision, as we left them
        self.unsettled: list[Json] = []  # reservations whose write may yet land

    def is_ours(self, pool: QuotaPool) -> bool:
        return self._left == (pool.uid, pool.journal.get("holder"), pool.journal.get("revision"))

    async def take_over(self, pool: QuotaPool) -> None:
        self._left = None
        self.unsettled = list(pool.journal.get("reservations", ()))
        try:
            await self.record(pool, pool.status)
            await self.settle()
            for store in (self._cache.quotas, self._cache.requests, self._cache.namespaces):
                await store.refresh(self._client)
        except BaseException:
            self._left = None
            raise

    async def record(self, pool: QuotaPool, status: Json, reserving: Sequence[Write] = ()) -> None:
        """Writes the status, with what is unsettled and what is about to be written."""
        self._check_leading()
        reservations = self.unsettled + [write.reservation() for write in reserving]
        revision = pool.journal.get("revision", 0) + 1
        journal = {"holder": self._identity, "revision": revision, "reservations": reservations}
        body = pool.with_status(status | {"ledger": journal})
        reply = await self._client.replace(f"{names.POOLS}/{pool.name}/status", body)
        self._left, self.unsettled = (pool.uid, self._identity, revision), reservations
        self._cache.pools.put_reply(reply)

    async def write(self, write: Write) -> None:
        """Raises a KubeError unless it landed. The reservation stays while it is unknown whether it will."""
        self._check_leading()
        try:
            if write.replaces is None:
                reply = await self._create(write.namespace, write.name, write.hard, write.notes)
            else:
                path = f"{names.quotas_in(write.namespace)}/{write.name}"
                reply = await self._client.patch(path, _conditional_patch(write), kind="json")
        except ApiError as error:
            if error.status < 500:
                self.unsettled.remove(write.reservation())
            raise
        self._cache.quotas.put_reply(reply)
        self.unsettled.remove(write.reservation())

    async def settle(self) -> None:
        """Makes sure that no unsettled write can land later. One that resists stays reserved and charged."""
        await for_each(list(self.unsettled), self._settle)

    async def _settle(self, reservation: Json) -> None:
        namespace, name = reservation["namespace"], reservation["quotaName"]
        try:
            self._check_leading()
            if reply := await self._fence(namespace, name) or await self._finish_creating(reservation):
                self._cache.quotas.put_reply(reply)
        except KubeError as error:
            logger.warning("The write to ResourceQuota %s/%s stays reserved: %s", namespace, name, error)
        else:
            self.unsettled.remove(reservation)

    async def _fence(self, namespace: str, name: str) -> Json | None:
        changes = {"metadata": {"annotations": {names.REVISION: secrets.token_hex(6)}}}
        try:
            return await self._client.patch(f"{names.quotas_in(namespace)}/{name}", changes)
        except NotFoundError:
            return None

    async def _finish_creating(self, reservation: Json) -> Json | None:
        """Only an object of the same name can defeat a stale create."""
        if not reservation.get("create"):
            return None
        namespace, name = reservation["namespace"], reservation["quotaName"]
        try:
            return await self._create(namespace, name, reservation["hard"], {})
        except ConflictError:
            return await self._fence(namespace, name)
        except (NotFoundError, ForbiddenError):  # as when the namespace is gone: the stale one fails too
            return None

    async def _create(self, namespace: str, name: str, hard: Json, notes: Json) -> Json:
        annotations = notes | {names.REVISION: secrets.token_hex(6)}
        metadata = {"name": name, "labels": {names.MANAGED: "true"}, "annotations": annotations}
        return await self._client.create(
            names.quotas_in(namespace), {"metadata": metadata, "spec": {"hard": hard}}
        )

    def _check_leading(self) -> None:
        if not self._leading():
            raise NotLeadingError("this replica no longer holds the Lease")


def within_budget(writes: list[Write], unsettled: list[Json]) -> list[Write]:
    """Those whose reservations the pool's status has room for. The others come in later rounds."""
    room, taken = _RESERVED_BYTES - len(json.dumps(unsettled)), list[Write]()
    for write in writes:
        size = len(json.dumps(write.reservation()))
        if size <= room or not (taken or unsettled):
            taken.append(write)
            room -= size
    return taken


def _conditional_patch(write: Write) -> list[Json]:
    """Tests all but the status. A resourceVersion would lose to admission, which rewrites a busy quota's."""
    quota = write.replaces
    assert quota
    ours = (names.GRANTED, names.LENT, names.BEFORE_OVERRIDE)
    others = {key: value for key, value in quota.annotations.items() if key not in ours}
    tests = {
        "/metadata/uid": quota.uid,
        "/metadata/annotations": quota.annotations or None,
        "/metadata/labels": quota.labels or None,
        "/spec": quota.spec,
    }
    changes: Json = {
        "/metadata/annotations": others | write.notes | {names.REVISION: secrets.token_hex(6)},
        "/spec/hard": write.hard,
    }
    if write.generation:
        changes["/metadata/labels"] = quota.labels | {names.MANAGED: "true"}
    return [
        {"op": operation, "path": path, "value": value}
        for operation, values in (("test", tests), ("add", changes))
        for path, value in values.items()
    ]
