"""Notes refusals in the status of a request.

Any replica may see one, and only the leader decides. A status reaches the leader, outlasts it, and is out of
the tenants' reach.
"""

import asyncio
import logging
import time

from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import ConflictError, KubeError
from plimsoll_operator.quota.api import names
from plimsoll_operator.quota.api.records import Request
from plimsoll_operator.quota.api.refusals import MAX_REFUSALS, Refusal
from plimsoll_operator.quota.cache.cluster import ClusterCache
from plimsoll_operator.quota.pacing import for_each

logger = logging.getLogger(__name__)

_Changes = dict[tuple[str, str], Refusal | None]  # by kind and name; None for one that is over
_GATHER_SECONDS = 0.1
_REPEAT_SECONDS = 60.0  # the same refusal is noted no more often
_ATTEMPTS = 5


class RefusalNotes:
    def __init__(self, client: Client, cache: ClusterCache) -> None:
        self._client = client
        self._cache = cache
        self._unwritten: dict[tuple[str, str], _Changes] = {}  # by the request's namespace and name
        self._due = asyncio.Event()

    def refused(self, request: Request, refusal: Refusal) -> None:
        self._change(request, (refusal.kind, refusal.name), refusal)

    def forget(self, request: Request, kind: str, name: str) -> None:
        unwritten = self._unwritten.get((request.namespace, request.name), {})
        if (kind, name) in unwritten or any((one.kind, one.name) == (kind, name) for one in request.refusals):
            self._change(request, (kind, name), None)

    def _change(self, request: Request, workload: tuple[str, str], refusal: Refusal | None) -> None:
        changes = self._unwritten.setdefault((request.namespace, request.name), {})
        if workload in changes or len(changes) < 2 * MAX_REFUSALS:
            changes[workload] = refusal
            self._due.set()

    async def run(self) -> None:
        while True:
            await self._due.wait()
            await asyncio.sleep(_GATHER_SECONDS)
            self._due.clear()
            await for_each(list(self._unwritten), self._write)

    async def _write(self, key: tuple[str, str]) -> None:
        namespace, name = key
        changes = dict(self._unwritten[key])
        try:
            for _ in range(_ATTEMPTS):
                if await self._try(namespace, name, changes):
                    break
        except KubeError as error:  # its creator will try again, and so bring it back
            logger.warning("Cannot note a refusal on %s/%s: %s", namespace, name, error)
        if self._unwritten[key] == changes:
            del self._unwritten[key]

    async def _try(self, namespace: str, name: str, changes: _Changes) -> bool:
        request = self._cache.requests.get(name, namespace)
        if not request or (refusals := _merged(request.refusals, changes, time.time())) == request.refusals:
            return True
        status = request.status | {"refusals": [refusal.to_json() for refusal in refusals]}
        try:
            path = f"{names.requests_in(namespace)}/{name}/status"
            self._cache.requests.put_reply(await self._client.replace(path, request.with_status(status)))
        except ConflictError:
            await self._cache.requests.refresh_one(self._client, name, namespace)
            return False
        return True


def _merged(noted: tuple[Refusal, ...], changes: _Changes, now: float) -> tuple[Refusal, ...]:
    merged: _Changes = {(refusal.kind, refusal.name): refusal for refusal in noted}
    for workload, new in changes.items():
        old = merged.get(workload)
        if not (old and new and old.requested == new.requested and new.at - old.at < _REPEAT_SECONDS):
            merged[workload] = new
    standing = [refusal for refusal in merged.values() if refusal and refusal.stands(now)]
    return tuple(sorted(standing, key=lambda refusal: refusal.at)[-MAX_REFUSALS:])
