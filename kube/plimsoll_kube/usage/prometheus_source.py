"""What nodes and pods really use, as Prometheus has it."""

import math
import struct
import time
from collections.abc import AsyncIterator, Callable, Collection, Mapping

from plimsoll_kube.usage.history import HistoryReader
from plimsoll_kube.usage.hosts import by_node
from plimsoll_kube.usage.layout import CPU, MEMORY, Layout, read_layout
from plimsoll_kube.usage.metrics_api import Sample
from plimsoll_kube.usage.pressure import LIMITS, SUFFERS_ABOVE, pressure_queries
from plimsoll_kube.usage.prometheus import Prometheus, PrometheusError

WINDOW_SECONDS = 180  # three scrapes at Prometheus's default interval
_LAYOUT_SECONDS = 600  # between two looks at how the series are labelled
_BATCH = 100


def _by_node(root_cgroup: str, node_exporter: str) -> str:
    """cAdvisor's figure for the whole machine, or node-exporter's where that series is dropped."""

    def named(query: str, label: str) -> str:
        return f'max by (node) (label_replace({query} >= 0, "node", "$1", "{label}", "(.+)"))'

    hosts = "topk by (instance) (1, max by (instance, nodename) (node_uname_info))"
    labelled, unlabelled = (f"({node_exporter.replace('%s', node)})" for node in ('node!=""', 'node=""'))
    return " or ".join(
        [
            named(root_cgroup % 'id="/",node!=""', "node"),
            named(root_cgroup % 'id="/",node=""', "instance"),
            named(labelled, "node"),
            named(f"{unlabelled} * on (instance) group_left (nodename) {hosts}", "nodename"),
            named(f"({unlabelled} unless on (instance) node_uname_info)", "instance"),
        ]
    )


# The max drops copies of a core that two jobs scrape.
_BUSY = (
    "sum by (instance, node) (max by (instance, node, cpu, mode)"
    ' (rate(node_cpu_seconds_total{mode!~"idle|iowait|steal",%s}[3m])))'
)
_HELD = "max by (instance, node) (node_memory_MemTotal_bytes{%s} - node_memory_MemAvailable_bytes{%s})"


def default_queries(layout: Layout, state_layout: Layout) -> dict[str, str]:
    return {
        "node-cpu": _by_node(f"rate({CPU}{{%s}}[3m])", _BUSY),
        "node-memory": _by_node(f"{MEMORY}{{%s}}", _HELD),
        "pod-cpu": layout.usage(CPU, rate_seconds=WINDOW_SECONDS),
        "pod-memory": layout.usage(MEMORY),
        "sli": "",
        **pressure_queries(layout, state_layout, rate_seconds=WINDOW_SECONDS),
    }


# A pod's series come in any order, so all are held until the last. Packed, they take a quarter of the room.
_READING = struct.Struct("<BId")  # the resource, the number of the container's name, and the value


def _pod_sample(key: str, now: float, readings: bytes, names: list[str]) -> Sample | None:
    """None without its memory. A container's name is "" where a query sums over them."""
    cores: dict[str, float] = {}
    held: dict[str, float] = {}
    for resource, name, value in _READING.iter_unpack(readings):
        (cores, held)[resource][names[name]] = value
    if not held:
        return None
    containers = tuple((name, cores.get(name, math.nan), used) for name, used in held.items() if name)
    total = sum(cores.values()) if cores else math.nan
    return Sample(key, now, WINDOW_SECONDS, total, sum(held.values()), containers)


class PrometheusUsage:
    def __init__(
        self, prometheus: Prometheus, queries: Mapping[str, str], clock: Callable[[], float] = time.time
    ) -> None:
        defaults = default_queries(Layout(), Layout())
        if unknown := sorted(queries.keys() - defaults.keys()):
            raise PrometheusError(f"there is no query {unknown[0]!r}: choose from {', '.join(defaults)}")
        self._prometheus = prometheus
        self._own = dict(queries)
        self._queries = defaults | self._own
        self._clock = clock
        self._layout_read_at = -math.inf

    async def nodes(self, known: Collection[str] = ()) -> AsyncIterator[list[Sample]]:
        now = self._clock()
        cpu, memory = [await self._of_nodes(name, known, now) for name in ("node-cpu", "node-memory")]
        samples = [Sample(n, now, WINDOW_SECONDS, cpu.get(n, math.nan), held) for n, held in memory.items()]
        for start in range(0, len(samples), _BATCH):
            yield samples[start : start + _BATCH]

    async def pods(self) -> AsyncIterator[list[Sample]]:
        now = self._clock()
        await self._follow_layout(now)
        readings, names = await self._of_containers(now)
        keys = list(readings)
        for start in range(0, len(keys), _BATCH):
            batch = (_pod_sample(key, now, readings.pop(key), names) for key in keys[start : start + _BATCH])
            yield [sample for sample in batch if sample]

    async def slis(self, known: Collection[str] = ()) -> dict[str, float]:
        """For each node, its worst indicator over that indicator's objective."""
        return await self._of_nodes("sli", known, self._clock())

    async def under_pressure(self, resource: str) -> AsyncIterator[list[tuple[str, str, float]]]:
        """The pods and containers that are kept waiting for it, and not by their own limits."""
        await self._follow_layout(now := self._clock())
        form = f"(%s) > {SUFFERS_ABOVE[resource]}"
        async for batch in self._values(f"{resource}-pressure", ("namespace", "pod"), now, form):
            yield batch

    async def throttling(self) -> AsyncIterator[list[tuple[str, str, float]]]:
        """How often its CPU limit holds each pod's container back. The worst come last."""
        await self._follow_layout(now := self._clock())
        async for batch in self._values("cpu-throttling", ("namespace", "pod"), now, "sort(%s)"):
            yield batch

    def history_reader(self, *, rests: bool) -> HistoryReader:
        return HistoryReader(self._prometheus, self._own, rests=rests)

    async def _follow_layout(self, now: float) -> None:
        if now - self._layout_read_at > _LAYOUT_SECONDS:
            layout = await read_layout(self._prometheus, [MEMORY], at=now, seconds=_LAYOUT_SECONDS)
            state_layout = await read_layout(self._prometheus, [LIMITS], at=now, seconds=_LAYOUT_SECONDS)
            self._queries = default_queries(layout, state_layout) | self._own
            self._layout_read_at = now if layout.present else -math.inf

    async def _of_nodes(self, name: str, known: Collection[str], now: float) -> dict[str, float]:
        highest: dict[str, float] = {}
        async for batch in self._values(name, ("node",), now):
            for host, _, value in batch:
                if not math.isnan(value):
                    highest[host] = max(value, highest.get(host, value))
        return by_node(highest, known)

    async def _of_containers(self, now: float) -> tuple[dict[str, bytes], list[str]]:
        """Each pod's readings, and the containers' names by their number."""
        readings: dict[str, bytes] = {}
        numbers: dict[str, int] = {}
        for resource, query in enumerate(("pod-cpu", "pod-memory")):
            async for batch in self._values(query, ("namespace", "pod"), now):
                for key, container, value in batch:
                    number = numbers.setdefault(container, len(numbers))
                    readings[key] = readings.get(key, b"") + _READING.pack(resource, number, value)
        return readings, list(numbers)

    async def _values(
        self, name: str, labels: tuple[str, ...], now: float, form: str = "%s"
    ) -> AsyncIterator[list[tuple[str, str, float]]]:
        """The key that `labels` make, any container, and the value. `form` wraps the query."""
        if not self._queries[name]:
            return
        async for batch in self._prometheus.query(form % f"{self._queries[name]}\n", at=now):
            try:
                yield [
                    ("/".join([s.labels[label] for label in labels]), s.labels.get("container", ""), s.number)
                    for s in batch
                ]
            except KeyError as error:
                raise PrometheusError(f"the query {name} gave a series without the label {error}") from None
