"""The quota job: every replica follows the cluster, and the leader runs a decider for each pool."""

import asyncio
import logging
import secrets
import socket
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Gauge

from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import KubeError
from plimsoll_kube.api.leases import Election
from plimsoll_operator.quota.api import rejections
from plimsoll_operator.quota.api.records import Request
from plimsoll_operator.quota.apply.labels import Labeller
from plimsoll_operator.quota.cache.cluster import ClusterCache
from plimsoll_operator.quota.cache.follower import Follower
from plimsoll_operator.quota.cache.usage import measured_use
from plimsoll_operator.quota.pacing import BATCH, Alarm
from plimsoll_operator.quota.plan import answers
from plimsoll_operator.quota.rounds import Decider, Tools
from plimsoll_operator.quota.status.metrics import Metrics
from plimsoll_operator.quota.status.refusals import RefusalNotes
from plimsoll_operator.quota.status.reporter import Reporter
from plimsoll_operator.quota.webhooks.refusals import RefusalWebhook
from plimsoll_operator.quota.webhooks.requests import RequestWebhooks
from plimsoll_policy.models.reloading import ReloadingModel
from plimsoll_policy.quota import load_model

logger = logging.getLogger(__name__)

LEASE = "plimsoll-operator"
_SAVE_SECONDS = 2.0
_SWITCH_SECONDS = 0.0002  # each step of a webhook may wait this long for another thread: 5 ms by default
_MEASURE_SECONDS = 30.0


class _Running(NamedTuple):
    uid: str
    decider: Decider
    alarm: Alarm
    task: asyncio.Task[None]


class Quotas:
    def __init__(
        self,
        client: Client,
        *,
        namespace: str,
        model: Path | None,
        nudge: bool,
        lease_seconds: int,
        registry: CollectorRegistry,
    ) -> None:
        self._alarm = Alarm()
        self._running: dict[str, _Running] = {}
        self._cache = cache = ClusterCache(self._wake)
        self.follower = Follower(client, cache)
        self._election = election = Election(
            client,
            namespace=namespace,
            name=LEASE,
            identity=f"{socket.gethostname()}_{secrets.token_hex(4)}",
            duration_seconds=lease_seconds,
            elected=lambda: self._wake(None, True),
        )
        metrics = Metrics(registry)
        leader = Gauge("plimsoll_operator_leader", "1 on the replica that decides.", registry=registry)
        leader.set_function(lambda: election.leading)
        self._tools = Tools(
            client=client,
            cache=cache,
            election=election,
            model=ReloadingModel(model, load_model),
            metrics=metrics,
            reporter=Reporter(client, cache, metrics, lambda: election.leading),
            refusals=RefusalNotes(client, cache),
            namespace=namespace,
            nudge=nudge,
        )
        self._labeller = Labeller(client, cache)
        self.router = RefusalWebhook(cache, self._tools.refusals).router
        self.router.include_router(RequestWebhooks(client, cache).router)

    def unready(self) -> str | None:
        return self.follower.problem() or self._election.problem

    async def run(self) -> None:
        """Runs until it is cancelled, then saves each pool's history and releases the Lease."""
        sys.setswitchinterval(_SWITCH_SECONDS)
        loaded, refused = map(self._tools.metrics.model_reloads.labels, ("loaded", "refused"))
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self.follower.run())
                tasks.create_task(self._tools.model.run(loaded=loaded.inc, refused=refused.inc))
                tasks.create_task(self._tools.reporter.post_events())
                tasks.create_task(self._tools.refusals.run())
                tasks.create_task(self._measure())
                while self.follower.problem():  # a replica that cannot decide should not lead
                    await asyncio.sleep(0.05)
                tasks.create_task(self._election.run())
                await self._repeat(self._alarm, lambda: self._oversee(tasks), idle=self._stop_deciders)
        finally:
            with suppress(TimeoutError):
                async with asyncio.timeout(_SAVE_SECONDS):
                    for running in self._running.values() if self._election.leading else ():
                        await running.decider.history.save()
            await self._election.release()

    async def _measure(self) -> None:
        while True:
            if self._running:
                self._tools.metrics.measured = await measured_use(self._tools.client)
            await asyncio.sleep(_MEASURE_SECONDS if self._running else 1)

    def _wake(self, namespace: str | None, urgent: bool) -> None:
        pool = self._cache.known_pool_of(namespace) if namespace else None
        if pool in self._running:
            self._running[pool].alarm.ring(urgent)
            return
        self._alarm.ring(urgent)
        for running in self._running.values() if not namespace else ():
            running.alarm.ring(urgent)

    async def _repeat(
        self, alarm: Alarm, run_round: Callable[[], Awaitable[bool]], idle: Callable[[], None] = lambda: None
    ) -> None:
        while True:
            try:
                if not self._election.leading:
                    idle()
                elif self.follower.problem():
                    alarm.ring(urgent=False)
                elif await run_round():
                    alarm.ring(urgent=True)
            except KubeError as error:
                logger.warning("A round failed, and will be tried again: %s", error)
                await asyncio.sleep(0.5)
                alarm.ring(urgent=True)
            except Exception:  # one pool's odd state must not stop the others
                logger.exception("A round failed")
                await asyncio.sleep(1)
            await alarm.wait()

    async def _oversee(self, tasks: asyncio.TaskGroup) -> bool:
        """Keeps a decider running for each pool, answers the requests that no pool will, and sets labels."""
        pools = {pool.name: pool for pool in self._cache.pools}
        for name, running in list(self._running.items()):
            if name not in pools or pools[name].uid != running.uid:
                self._stop_decider(name)
        for name in pools.keys() - self._running.keys():
            decider = Decider(pools[name], self._tools)
            alarm = Alarm(decider.planning_seconds)
            task = tasks.create_task(self._repeat(alarm, decider.run_round))
            self._running[name] = _Running(pools[name].uid, decider, alarm, task)
        return any([await self._answer_the_unpooled(), await self._labeller.label()])

    async def _answer_the_unpooled(self) -> bool:
        cache, client = self._cache, self._tools.client
        news = [
            request
            for request in self._unpooled()
            if request.status.get("pool") != "" or not request.answered
        ]
        if news:  # the request may have outrun the news of its pool, or of its namespace's labels
            await cache.pools.refresh(client)
            for namespace in {request.namespace for request in news[:BATCH]}:
                await cache.namespaces.refresh_one(client, namespace)
        checked = set(news[:BATCH])
        more = await self._tools.reporter.answer(
            answers.rejection(request, rejections.no_pool(request.namespace, cache.pools), None)
            for request in self._unpooled()
            if request in checked or (request.answered and request.status.get("pool") == "")
        )
        return more or len(news) > BATCH

    def _unpooled(self) -> list[Request]:
        pooled = self._cache.membership.pools_of
        return [request for request in self._cache.requests if request.namespace not in pooled]

    def _stop_deciders(self) -> None:
        for name in list(self._running):
            self._stop_decider(name)

    def _stop_decider(self, name: str) -> None:
        self._running.pop(name).task.cancel()
        self._tools.metrics.forget(name)
