"""The past use of each workload's containers, from Prometheus, a few namespaces at a time."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from plimsoll_kube.objects.core import Metadata
from plimsoll_kube.usage.layout import CPU, MEMORY, Layout, read_layout, series_of
from plimsoll_kube.usage.lineage import Lineage
from plimsoll_kube.usage.prometheus import Prometheus, Series
from plimsoll_kube.usage.state import State
from plimsoll_policy.load.history import DAY, HOUR, WINDOW
from plimsoll_policy.load.records import Floats

_POD_HOURS_A_QUERY = 30_000  # about 4 million samples in memory, where Prometheus allows 50 million
MAX_GONE = 100  # of a namespace's workloads that have no pod now, such as CronJobs; the latest are kept
MAX_CONTAINERS = 32  # of a workload
_CORES, _REPLICAS, _MEMORY = range(3)


@dataclass(frozen=True, kw_only=True)
class Part:
    """As much of a cluster as is read, and held in memory, at once."""

    namespaces: frozenset[str]
    inverted: bool = False  # it is every namespace but those
    pods: int  # that run in them now
    seconds: float

    def has(self, namespace: str) -> bool:
        return (namespace in self.namespaces) != self.inverted

    def selector(self, layout: Layout) -> str:
        if not self.namespaces:
            return ""
        operator = "!~" if self.inverted else "=~"
        return f'{layout.label("namespace")}{operator}"{"|".join(sorted(self.namespaces))}"'


@dataclass(frozen=True, kw_only=True)
class Past:
    """One container of a workload, over five-minute windows. NaN is a window in which it was not seen."""

    times: Floats  # when each window ended
    cpu: Floats  # of a mean replica that was ready
    memory: Floats  # of the highest replica
    replicas: Floats


class HistoryReader:
    """Asks one query at a time. With `rests`, it waits after each for as long as that took."""

    def __init__(self, prometheus: Prometheus, own_queries: Mapping[str, str], *, rests: bool) -> None:
        self._prometheus, self._own, self._rests = prometheus, own_queries, rests

    @property
    def selects_namespaces(self) -> bool:
        """A user's own query reads the whole cluster, whichever part is wanted."""
        return not self._own.keys() & {"pod-cpu", "pod-memory"}

    async def read(
        self, part: Part, lineage: Lineage, *, wanted: Callable[[str], bool], now: float
    ) -> AsyncIterator[tuple[str, dict[str, Past]]]:
        """Each `wanted` workload's containers, by name. That is "" where a query sums over them."""
        end = now // WINDOW * WINDOW
        sums = _Sums(end - WINDOW * np.arange(part.seconds // WINDOW)[::-1], lineage, wanted)
        span = HOUR * min(max(_POD_HOURS_A_QUERY // max(part.pods, 1), 1), DAY / HOUR)
        layout = await read_layout(self._prometheus, [MEMORY], at=end, seconds=HOUR)
        state = await State.of(self._prometheus, at=end, seconds=HOUR)
        state = replace(state, selector=part.selector(state.layout), seconds=span + 2 * WINDOW)
        cpu_query, memory_query = self._queries(part, layout if layout.present else Layout(), state)
        for back in range(math.ceil(part.seconds / span)):
            until = end - back * span
            began = time.monotonic()
            recorded = await replace(state, at=until).metadata()
            sums.recorded = {f"{namespace}/{pod}": found for (namespace, pod, _), found in recorded.items()}
            # One window more at each end, to tell whether a pod ran all through those next to them.
            start, stop = max(until - span, sums.times[0] - WINDOW), until + WINDOW
            for query, add in (memory_query, sums.add_memory), (cpu_query, sums.add_cpu):
                async for batch in self._prometheus.query_range(
                    query, start=start, end=stop, step_seconds=WINDOW
                ):
                    for series in batch:
                        if part.has(series.labels.get("namespace", "")):
                            add(series)
                await asyncio.sleep((time.monotonic() - began) * self._rests)
                began = time.monotonic()
        for workload in list(sums.of):
            yield workload, sums.take(workload)

    def _queries(self, part: Part, layout: Layout, state: State) -> tuple[str, str]:
        selector = part.selector(layout)
        cpu = self._own.get("pod-cpu") or layout.usage(CPU, rate_seconds=int(WINDOW), selector=selector)
        memory = self._own.get("pod-memory") or layout.usage(MEMORY, selector=selector)
        unready = series_of("kube_pod_status_ready", 'condition="false"', state.selector)
        unready = state.layout.max_by(("namespace", "pod"), f"max_over_time({unready}[{WINDOW:.0f}s])")
        # A user's query may end in a comment. As live, memory counts once it has lasted for a minute.
        return (
            f"({cpu}\n) unless on (namespace, pod) ({unready} == 1)",
            f"max_over_time(min_over_time(({memory}\n)[119s:60s])[{WINDOW - 1:.0f}s:60s])",
        )


class _Sums:
    """Folds the series of pods into those of their workloads."""

    def __init__(self, times: Floats, lineage: Lineage, wanted: Callable[[str], bool]) -> None:
        self.times = times
        self.recorded: dict[str, Metadata] = {}  # by pod, in the span that is being read
        self.of: dict[str, dict[str, Floats]] = {}  # by workload and container: (3, windows)
        self._lineage, self._wanted = lineage, wanted
        self._gone: Counter[str] = Counter()  # by namespace

    def add_cpu(self, series: Series) -> None:
        if (sums := self._claim(series)) is not None:
            times, cores = series.columns()
            # A rate is too low in the windows in which a pod starts and ends.
            whole = 1 + np.flatnonzero(times[2:] - times[:-2] < 2.5 * WINDOW)
            at, cores = self._points(times[whole], cores[whole])
            sums[_CORES, at] += cores
            sums[_REPLICAS, at] += 1

    def add_memory(self, series: Series) -> None:
        if (sums := self._claim(series)) is not None:
            at, held = self._points(*series.columns())
            sums[_MEMORY, at] = np.maximum(sums[_MEMORY, at], held)

    def take(self, workload: str) -> dict[str, Past]:
        found = {}
        for name, sums in self.of.pop(workload).items():
            replicas, memory = np.where(sums[_REPLICAS:] > 0, sums[_REPLICAS:], np.nan)
            found[name] = Past(
                times=self.times, cpu=sums[_CORES] / replicas, memory=memory, replicas=replicas
            )
        return found

    def _points(self, times: Floats, values: Floats) -> tuple[np.ndarray, Floats]:
        at = np.rint((times - self.times[0]) / WINDOW)
        sound = (at >= 0) & (at < len(self.times)) & (values >= 0) & (values < 2.0**63)
        return at[sound].astype(np.intp), values[sound]

    def _claim(self, series: Series) -> Floats | None:
        namespace, name, container = (series.labels.get(key, "") for key in ("namespace", "pod", "container"))
        workload = self._lineage.workload_of(pod := f"{namespace}/{name}", self.recorded.get(pod))
        if not (name and workload and self._wanted(workload)):
            return None
        if workload not in self.of and workload not in self._lineage.workloads:
            if self._gone[namespace] >= MAX_GONE:
                return None
            self._gone[namespace] += 1
        containers = self.of.setdefault(workload, {})
        if container not in containers and len(containers) < MAX_CONTAINERS:
            containers[container] = np.zeros((3, len(self.times)), np.float32)
        return containers.get(container)
