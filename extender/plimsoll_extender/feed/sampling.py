"""Feeds the ledger and the Advisor with what is measured."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

import numpy as np

from plimsoll_extender.feed.cluster import Cluster
from plimsoll_extender.feed.recall import Recall
from plimsoll_extender.metrics import Metrics
from plimsoll_extender.settings import Settings
from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import KubeError
from plimsoll_kube.usage.metrics_api import MetricsApi, Sample, UsageSource
from plimsoll_kube.usage.prometheus import connect_prometheus
from plimsoll_kube.usage.prometheus_source import PrometheusUsage
from plimsoll_policy.load import RESOURCES
from plimsoll_policy.load.history import DAY
from plimsoll_policy.placement import counts, node_loads

logger = logging.getLogger(__name__)

# Samples in one step, which takes a few milliseconds. Each step has a fixed cost of about half of that.
_FOR_LEDGER, _FOR_ADVISOR = 300, 100
_NODES = 1000  # a step for nodes walks every pod, so fewer steps are better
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
        cluster = self._cluster
        async for samples in self._in_steps(self._source.pods(), _FOR_LEDGER):
            cluster.pods_measured(samples)
            for start in range(0, len(samples), _FOR_ADVISOR):
                await cluster.calls.make_way()
                cluster.workloads.pods_sampled(samples[start : start + _FOR_ADVISOR])

    async def _read_nodes(self) -> None:
        async for samples in self._in_steps(self._source.nodes(self._cluster.nodes), _NODES):
            self._cluster.nodes_sampled(samples)
        await self._cluster.calls.make_way()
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

    async def _read_pressure(self, source: PrometheusUsage) -> None:
        for resource in RESOURCES:
            async for batch in source.under_pressure(resource):
                for pod, _, _ in batch:
                    self._cluster.workloads.pressure_sampled(pod, resource)

    async def _read_throttling(self, source: PrometheusUsage) -> None:
        async for batch in source.throttling():
            for pod, container, share in batch:
                self._cluster.workloads.throttling_sampled(pod, container, share)

    async def _in_steps(self, batches: AsyncIterator[list[Sample]], size: int) -> AsyncIterator[list[Sample]]:
        """Makes way for calls before each step, and before the source decodes more."""
        waiting: list[Sample] = []
        async for batch in batches:
            waiting += batch
            await self._cluster.calls.make_way()
            while len(waiting) >= size:
                yield waiting[:size]
                del waiting[:size]
                await self._cluster.calls.make_way()
        if waiting:
            yield waiting
