"""Feeds the ledger and the Advisor with what is measured."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from plimsoll_extender.feed.cluster import PODS_A_SLICE, Cluster
from plimsoll_extender.feed.recall import Recall
from plimsoll_extender.metrics import Metrics
from plimsoll_extender.settings import Settings
from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import KubeError
from plimsoll_kube.usage.metrics_api import MetricsApi, UsageSource
from plimsoll_kube.usage.prometheus import connect_prometheus
from plimsoll_kube.usage.prometheus_source import PrometheusUsage
from plimsoll_policy.load import RESOURCES
from plimsoll_policy.load.history import DAY
from plimsoll_policy.load.views import counts, unmeasured_nodes

logger = logging.getLogger(__name__)

_HISTORY_ATTEMPTS = 20
_LONGEST_RETRY_SECONDS = 1800.0
_PRESSURE_EVERY, _THROTTLING_EVERY = 2, 20  # intervals
_NAMED = 20  # nodes in one line of the log


@asynccontextmanager
async def usage_source(client: Client, settings: Settings) -> AsyncIterator[UsageSource]:
    if settings.prometheus is None:
        yield MetricsApi(client)
    else:
        async with connect_prometheus(settings.prometheus) as prometheus:
            yield PrometheusUsage(prometheus, settings.queries)


class Sampler:
    """A reading that fails is logged and counted, and the ledger carries on from what it has."""

    def __init__(self, cluster: Cluster, source: UsageSource, metrics: Metrics) -> None:
        self._cluster = cluster
        self._source = source
        self._metrics = metrics
        self._problems: dict[str, str | None] = {}
        self._unmeasured: set[str] = set()
        self._readings: dict[str, Callable[[], Awaitable[None]]] = {
            "the usage of pods": self._read_pods,
            "the usage of nodes": self._read_nodes,
        }
        if isinstance(source, PrometheusUsage):
            self._readings["the SLIs"] = lambda: self._read_slis(source)
        self.tried_all = asyncio.Event()

    async def run(self, interval_seconds: float) -> None:
        async with asyncio.TaskGroup() as tasks:
            for what, read in self._readings.items():
                tasks.create_task(self._repeat(what, read, interval_seconds))
            if isinstance(source := self._source, PrometheusUsage):
                for what, read, intervals in (
                    ("the pressure on pods", partial(self._read_pressure, source), _PRESSURE_EVERY),
                    ("the throttling of pods", partial(self._read_throttling, source), _THROTTLING_EVERY),
                ):
                    tasks.create_task(self._repeat(what, read, intervals * interval_seconds))
                recall = Recall(self._cluster, source.history_reader(rests=True))
                for attempt in range(_HISTORY_ATTEMPTS):
                    if await self._attempt("the history of workloads", recall.read()):
                        break
                    await asyncio.sleep(min(2**attempt * interval_seconds, _LONGEST_RETRY_SECONDS))

    async def read_once(self) -> None:
        for what, read in self._readings.items():
            await self._attempt(what, read())

    async def recall_last_day(self) -> None:
        """For somebody who waits for the answer."""
        if isinstance(self._source, PrometheusUsage):
            recall = Recall(self._cluster, self._source.history_reader(rests=False), seconds=DAY)
            await self._attempt("the history of workloads", recall.read())

    async def _repeat(self, what: str, read: Callable[[], Awaitable[None]], interval_seconds: float) -> None:
        while True:
            began = time.monotonic()
            await self._attempt(what, read())
            if self._readings.keys() <= self._problems.keys():
                self.tried_all.set()
            # The pods of a large cluster take seconds to read, for us and for the source: give both a rest.
            took = time.monotonic() - began
            await asyncio.sleep(max(interval_seconds - took, min(4 * took, 4 * interval_seconds, 60)))

    async def _attempt(self, what: str, reading: Awaitable[None]) -> bool:
        problem = None
        try:
            await reading
        except Exception as error:  # nothing that a source sends may end the service
            self._metrics.usage_errors.inc()
            problem = str(error) if isinstance(error, KubeError) else repr(error)
        if problem and problem != self._problems.get(what):
            logger.warning("Cannot read %s, so estimates stand in: %s", what, problem)
        elif not problem and self._problems.get(what):
            logger.info("Reading %s again", what)
        self._problems[what] = problem
        return problem is None

    async def _read_pods(self) -> None:
        cluster, waiting = self._cluster, []
        async for batch in self._source.pods():
            waiting += batch
            while len(waiting) >= PODS_A_SLICE:
                await cluster.calls.between(cluster.pods_sampled_in_slices(waiting[:PODS_A_SLICE]))
                del waiting[:PODS_A_SLICE]
            await cluster.calls.make_way()  # before the source decodes more
        if waiting:
            await cluster.calls.between(cluster.pods_sampled_in_slices(waiting))

    async def _read_nodes(self) -> None:
        cluster, samples = self._cluster, []
        async for batch in self._source.nodes(cluster.nodes):
            samples += batch
            await cluster.calls.make_way()
        await cluster.calls.between(cluster.nodes_sampled_in_slices(samples))
        self._name_unmeasured_nodes()
        held = counts(self._cluster.ledger)
        if held["nodes"] and not held["measured_nodes"]:
            raise KubeError("the source has no fresh, whole sample under the name of any node")

    def _name_unmeasured_nodes(self) -> None:
        """Each once, when it is first missed."""
        lacking = unmeasured_nodes(self._cluster.ledger)
        if new := sorted(lacking - self._unmeasured):
            more = f" and {len(new) - _NAMED:,} more" * (len(new) > _NAMED)
            logger.warning("No usage for %s%s, so estimates stand in", ", ".join(new[:_NAMED]), more)
        self._unmeasured = lacking

    async def _read_slis(self, source: PrometheusUsage) -> None:
        if worst := await source.slis(self._cluster.nodes):
            self._cluster.ledger.slis_sampled(list(worst), list(worst.values()), self._cluster.clock())

    async def _read_pressure(self, source: PrometheusUsage) -> None:
        for resource in RESOURCES:
            async for batch in source.under_pressure(resource):
                for pod, _, _ in batch:
                    self._cluster.workloads.pressure_sampled(pod, resource)

    async def _read_throttling(self, source: PrometheusUsage) -> None:
        async for batch in source.throttling():
            for pod, container, share in batch:
                self._cluster.workloads.throttling_sampled(pod, container, share)
