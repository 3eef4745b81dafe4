"""Feeds the cache, from kopf's handlers and from watches."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial
from typing import Any

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import KubeError, NotFoundError
from plimsoll_kube.api.watching import Watch
from plimsoll_kube.objects.core import UNFINISHED_PODS, Node, Pod
from plimsoll_operator.quota.cache.cluster import ClusterCache
from plimsoll_operator.quota.cache.store import Store

logger = logging.getLogger(__name__)

RENEW_SECONDS = 10  # of every watch
STALE_SECONDS = 25.0
_REFRESH_SECONDS = 30.0


class Follower:
    def __init__(self, client: Client, cache: ClusterCache) -> None:
        self.listed = asyncio.Event()  # pools and requests, for the first time
        self.streamed_at = float("-inf")  # when kopf's watches were last known to run
        self._client = client
        self._cache = cache
        self._relisted = asyncio.Event()
        self._refresh_problem: str | None = "QuotaPools and QuotaRequests have not been listed yet"
        watch = partial(Watch[Any], client, renew_seconds=RENEW_SECONDS)
        pods = {"fieldSelector": UNFINISHED_PODS}
        self._watches = [
            watch("/api/v1/nodes", Node, changed=cache.node_changed, gone=cache.node_gone),
            watch("/api/v1/pods", Pod, changed=cache.pod_changed, gone=cache.pods.gone, params=pods),
            *(watch(s.path, Json, changed=s.seen, gone=s.gone) for s in (cache.namespaces, cache.quotas)),
        ]

    def problem(self) -> str | None:
        """Why the cache cannot be trusted, if it cannot."""
        for watch in self._watches:
            if not watch.synced.is_set() or time.monotonic() - watch.heard_at > STALE_SECONDS:
                return f"the watch on {watch.path} is not current"
        if self._refresh_problem or time.monotonic() - self.streamed_at < STALE_SECONDS:
            return self._refresh_problem
        return "the watches on QuotaPools and QuotaRequests are not current"

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for watch in self._watches:
                tasks.create_task(watch.run())
            await self._refresh_until_it_works()
            self.listed.set()
            while True:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._relisted.wait(), _REFRESH_SECONDS)
                await asyncio.sleep(1)
                self._relisted.clear()
                await self._refresh_until_it_works()

    async def _refresh_until_it_works(self) -> None:
        """kopf does not report what was deleted while its watch was cut. A list does."""
        while True:
            try:
                for store in (self._cache.pools, self._cache.requests, self._cache.quotas):
                    await store.refresh(self._client)
            except KubeError as error:
                cause = "the CRDs are not installed" if isinstance(error, NotFoundError) else error
                problem = f"cannot list QuotaPools and QuotaRequests: {cause}"
                if problem != self._refresh_problem:
                    logger.warning("%s", problem)
                self._refresh_problem = problem
                await asyncio.sleep(1)
            else:
                self._refresh_problem = None
                return

    def pool_changed(self, kind: str | None, body: Json) -> None:
        self._apply(self._cache.pools, kind, body)

    def request_changed(self, kind: str | None, body: Json) -> None:
        self._apply(self._cache.requests, kind, body)

    def _apply(self, store: Store[Any], kind: str | None, body: Json) -> None:
        """`kind` is the type of the watch's event, or None in a list."""
        metadata = body["metadata"]
        if kind == "DELETED":
            store.remove(metadata["name"], metadata.get("namespace", ""), uid=metadata["uid"])
        else:
            store.put(body)
        if kind is None:
            self._relisted.set()
