"""The sizing job: every replica sizes new pods, and the leader resizes those that run."""

import asyncio
import logging
import re
import secrets
import socket
import time

from fastapi import APIRouter
from prometheus_client import CollectorRegistry, Counter, Gauge

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import KubeError
from plimsoll_kube.api.leases import Election
from plimsoll_kube.sizing.profiles import USAGE_LEASE
from plimsoll_operator.admission import endpoint, patching
from plimsoll_operator.liveness import follow_lease
from plimsoll_operator.sizing.cache import SizingCache
from plimsoll_operator.sizing.resizer import RESULTS, Resizer
from plimsoll_operator.sizing.webhook import OUTCOMES, admit

logger = logging.getLogger(__name__)

LEASE = "plimsoll-sizing"
_IN_PLACE_FROM = [1, 33]
_VERSION_SECONDS = 60.0


class Sizing:
    def __init__(
        self,
        client: Client,
        *,
        namespace: str,
        learn_for_seconds: float,
        lease_seconds: int,
        registry: CollectorRegistry,
    ) -> None:
        self._client, self._namespace = client, namespace
        self._cache = cache = SizingCache(client, own_namespace=namespace)
        self._election = Election(
            client,
            namespace=namespace,
            name=LEASE,
            identity=f"{socket.gethostname()}_{secrets.token_hex(4)}",
            duration_seconds=lease_seconds,
        )
        self._usage_read = asyncio.Event()
        self._synced = False
        self._admissions = _counter(registry, "admissions", "New pods seen.", "outcome", OUTCOMES)
        resizes = _counter(registry, "resizes", "Resizes in place.", "result", RESULTS)
        self._resizer = Resizer(
            client, cache, resizes, learn_for_seconds=learn_for_seconds, may_act=self._may_act
        )
        for name, text, read in (
            ("saved_cores", "Written less present requests.", lambda: self._total(0)),
            ("saved_memory_bytes", "Written less present requests.", lambda: self._total(1)),
            ("pods", "Pods that are sized, or wait to be restored.", cache.sized_pods),
            ("usage_fresh", "1 while requests may be lowered.", lambda: cache.usage.alive(time.monotonic())),
        ):
            Gauge(f"plimsoll_sizing_{name}", text, registry=registry).set_function(read)
        self.router = APIRouter()
        self.router.add_api_route("/size", endpoint(self._answer), methods=["POST"])

    def unready(self) -> str | None:
        """Only at the start. Later it admits pods as written, and the other webhooks must go on."""
        return None if self._synced else self._cache.problem() or "sizing is starting"

    async def run(self) -> None:
        usage = follow_lease(
            self._client,
            self._cache.usage,
            namespace=self._namespace,
            name=USAGE_LEASE,
            read=self._usage_read,
        )
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._cache.run())
                tasks.create_task(usage)
                while self._cache.problem() or not self._usage_read.is_set():
                    await asyncio.sleep(0.05)
                self._synced = True
                await self._until_the_cluster_can_resize()
                tasks.create_task(self._election.run())
                while True:
                    try:
                        if self._may_act():
                            await self._resizer.tick()
                    except Exception:  # one odd pod must not stop the webhooks
                        logger.exception("A round of resizes failed")
                    await asyncio.sleep(1)
        finally:
            await self._election.release()

    async def _until_the_cluster_can_resize(self) -> None:
        while True:
            try:
                version = (await self._client.get("/version"))["gitVersion"]
            except KubeError:
                await asyncio.sleep(1)
                continue
            if [int(part) for part in re.findall(r"\d+", version)[:2]] >= _IN_PLACE_FROM:
                return
            await asyncio.sleep(_VERSION_SECONDS)

    def _may_act(self) -> bool:
        return self._election.leading and not self._cache.problem()

    def _total(self, index: int) -> float:
        return sum(totals[index] for totals in list(self._cache.saved.values()))

    async def _answer(self, request: Json) -> Json:
        outcome, patch = admit(self._cache, request)
        self._admissions.labels(outcome).inc()
        return patching(patch)


def _counter(
    registry: CollectorRegistry, name: str, text: str, label: str, values: tuple[str, ...]
) -> Counter:
    counter = Counter(f"plimsoll_sizing_{name}", text, [label], registry=registry)
    for value in values:
        counter.labels(value)
    return counter
