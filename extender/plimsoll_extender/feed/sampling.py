"""Feeds the ledger with measured usage."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager

import numpy as np

from plimsoll_extender.feed.cluster import Cluster
from plimsoll_extender.metrics import Metrics
from plimsoll_extender.settings import Settings
from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import KubeError
from plimsoll_kube.usage.metrics_api import MetricsApi, Sample, UsageSource
from plimsoll_kube.usage.prometheus import connect_prometheus
from plimsoll_kube.usage.prometheus_source import PrometheusUsage
from plimsoll_policy.placement import counts, node_loads

logger = logging.getLogger(__name__)

_BATCH = 500  # samples that the ledger takes between two chances to score
_HISTORY_ATTEMPTS = 10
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
            for _ in range(_HISTORY_ATTEMPTS):
                if await self.recall_history():
                    break
                await asyncio.sleep(4 * interval_seconds)

    async def read_once(self) -> None:
        for what, read in self._readings.items():
            await self._attempt(what, read())

    async def recall_history(self) -> bool:
        if not isinstance(self._source, PrometheusUsage):
            return True
        return await self._attempt("the history of workloads", self._read_history(self._source))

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
        await _feed(self._source.pods(), self._cluster.pods_sampled)

    async def _read_nodes(self) -> None:
        await _feed(self._source.nodes(self._cluster.nodes), self._cluster.nodes_sampled)
        self._name_unmeasured_nodes()
        held = counts(self._cluster.ledger)
        if held["nodes"] and not held["measured_nodes"]:
            raise KubeError("the source has no fresh, whole sample under the name of any node")

    def _name_unmeasured_nodes(self) -> None:
        """Each once, when it is first missed."""
        loads = node_loads(self._cluster.ledger)
        lacking = {loads.names[row] for row in np.flatnonzero(np.isnan(loads.measured).any(axis=1))}
        if new := sorted(lacking - self._unmeasured):
            more = f" and {len(new) - _NAMED:,} more" * (len(new) > _NAMED)
            logger.warning("No usage for %s%s, so estimates stand in", ", ".join(new[:_NAMED]), more)
        self._unmeasured = lacking

    async def _read_slis(self, source: PrometheusUsage) -> None:
        if worst := await source.slis(self._cluster.nodes):
            self._cluster.ledger.slis_sampled(list(worst), list(worst.values()), self._cluster.clock())

    async def _read_history(self, source: PrometheusUsage) -> None:
        async for workload, history in source.history():
            if history:
                points = np.array(history)
                self._cluster.ledger.workload_recalled(workload, points[:, 1:], points[:, 0])
                await asyncio.sleep(0)


async def _feed(batches: AsyncIterator[list[Sample]], take: Callable[[Sequence[Sample]], None]) -> None:
    waiting: list[Sample] = []
    async for batch in batches:
        waiting += batch
        if len(waiting) >= _BATCH:
            await asyncio.sleep(0)
            take(waiting)
            waiting = []
    if waiting:
        take(waiting)
