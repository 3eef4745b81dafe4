"""The sizing job: every replica sizes new pods, and the leader resizes and replaces those that run."""

import asyncio
import logging
import re
import secrets
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from fastapi import APIRouter
from prometheus_client import CollectorRegistry

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import KubeError
from plimsoll_kube.api.leases import Election
from plimsoll_kube.sizing.profiles import USAGE_LEASE
from plimsoll_operator.admission import endpoint, patching
from plimsoll_operator.liveness import follow_lease
from plimsoll_operator.sizing import webhook
from plimsoll_operator.sizing.cache import SizingCache
from plimsoll_operator.sizing.churn import STRIKES, Churn
from plimsoll_operator.sizing.metrics import Metrics
from plimsoll_operator.sizing.placeholders import Placeholders
from plimsoll_operator.sizing.pods import CachedPod
from plimsoll_operator.sizing.refusals import Refusals
from plimsoll_operator.sizing.rounds import Rounds
from plimsoll_operator.sizing.setbacks import set_back

logger = logging.getLogger(__name__)

LEASE = "plimsoll-sizing"
_IN_PLACE_FROM = [1, 33]
_VERSION_SECONDS = 60.0
_ROUND_SECONDS = 1.0


class Sizing:
    def __init__(
        self,
        client: Client,
        *,
        namespace: str,
        learn_for_seconds: float,
        placeholder_image: str,
        lease_seconds: int,
        registry: CollectorRegistry,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._client, self._namespace, self._clock = client, namespace, clock
        self.cache = cache = SizingCache(client, own_namespace=namespace, learn_for=learn_for_seconds)
        self.placeholders = Placeholders(client, namespace=namespace, image=placeholder_image)
        self._metrics = Metrics(cache, registry)
        self.refusals, self._churn = Refusals(client, cache), Churn(cache.pods)
        self._election = Election(
            client,
            namespace=namespace,
            name=LEASE,
            identity=f"{socket.gethostname()}_{secrets.token_hex(4)}",
            duration_seconds=lease_seconds,
        )
        self._rounds: Rounds | None = None
        self._usage_read, self._version_read = asyncio.Event(), asyncio.Event()
        self._synced = False
        cache.pods.on_arrival.append(self._arrived)
        self.router = APIRouter()
        self.router.add_api_route("/size", endpoint(self._answer), methods=["POST"])

    def unready(self) -> str | None:
        """Only at the start. Later it admits pods as written, and the other webhooks must go on."""
        return None if self._synced else self.cache.problem() or "sizing is starting"

    async def run(self) -> None:
        usage = follow_lease(
            self._client,
            self.cache.usage,
            namespace=self._namespace,
            name=USAGE_LEASE,
            read=self._usage_read,
        )
        try:
            async with asyncio.TaskGroup() as tasks:
                for job in (self.cache.run(), self.placeholders.watch.run(), usage, self._follow_version()):
                    tasks.create_task(job)
                for read in (self._usage_read, self._version_read, self.placeholders.watch.synced):
                    await read.wait()
                while self.cache.problem():
                    await asyncio.sleep(0.05)
                self._synced = True
                tasks.create_task(self._election.run())
                tasks.create_task(_again_and_again(lambda: self.refusals.look(self._clock())))
                await _again_and_again(self.run_round)
        finally:
            await self._election.release()

    async def run_round(self) -> None:
        """Every replica follows the churn, so that a new leader knows it."""
        victims = self._churn.look(self._clock())
        self._metrics.refresh(self._rounds.reports.waits_for_room() if self._rounds else (), self._clock())
        if not self.leads():
            self._rounds = None
            self.cache.pins.clear()
            self.cache.changed_workloads.clear()  # a new leader plans everything
            self.cache.changed_namespaces.clear()
        if not self._may_act():
            return
        for pod in victims:
            detail = f"They were deleted and made again {STRIKES} times in a row, the last being {pod.name}."
            await set_back(self._client, self.cache, pod, reason="Replaced", detail=detail, now=self._clock())
        self._rounds = self._rounds or Rounds(
            self._client, self.cache, self.placeholders, self._metrics, may_act=self._may_act
        )
        await self._rounds.run_one(self._clock)

    def leads(self) -> bool:
        return self._election.leading

    def _may_act(self) -> bool:
        return self.leads() and not self.cache.problem()

    def _arrived(self, pod: CachedPod) -> None:
        if self._rounds:
            self._rounds.arrivals.append(pod)
            self.placeholders.replacement_arrived(pod)

    async def _follow_version(self) -> None:
        while not self.cache.in_place:
            with suppress(KubeError):
                version = (await self._client.get("/version"))["gitVersion"]
                self.cache.in_place = [
                    int(part) for part in re.findall(r"\d+", version)[:2]
                ] >= _IN_PLACE_FROM
                self._version_read.set()
            await asyncio.sleep(_VERSION_SECONDS if self._version_read.is_set() else 1)

    async def _answer(self, request: Json) -> Json:
        return patching(self.size_new_pod(request))

    def size_new_pod(self, request: Json) -> list[Json]:
        outcome, patch, sized = webhook.answer(self.cache, request, self._clock())
        if not webhook.is_trial(request):
            self._metrics.admissions.labels(outcome).inc()
        if sized and not request.get("dryRun"):
            self.refusals.expect(sized)
        return patch


async def _again_and_again(work: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await work()
        except KubeError as error:
            logger.warning("A round of sizing was cut short: %s", error)
        except Exception:  # one odd pod must not stop the webhooks
            logger.exception("A round of sizing failed")
        await asyncio.sleep(_ROUND_SECONDS)
