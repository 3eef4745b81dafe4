"""What nodes and pods really use, as Prometheus has it."""

import math
import time
from collections.abc import AsyncIterator, Callable, Mapping

from plimsoll_kube.usage.metrics_api import Sample
from plimsoll_kube.usage.prometheus import Prometheus, PrometheusError

WINDOW_SECONDS = 180.0  # three scrapes at Prometheus's default interval
HISTORY_SECONDS = 24 * 3600.0
_HISTORY_SLICE_SECONDS = 3 * 3600.0  # one query for a whole day could exhaust a large Prometheus
_HISTORY_STEP_SECONDS = 600.0
_CONTAINERS = 'container!="",container!="POD",pod!=""'
_BATCH = 200


def _by_node(root_cgroup: str, node_exporter: str) -> str:
    """cAdvisor's figure for the whole machine, or node-exporter's where that series is dropped."""
    return (
        "max by (node) (" + root_cgroup % 'id="/",node!=""' + ")"
        " or max by (node) (label_replace(" + root_cgroup % 'id="/",node=""' + ","
        ' "node", "$1", "instance", "(.+)"))'
        f" or max by (node) (label_replace(({node_exporter}) * on (instance) group_left (nodename)"
        ' max by (instance, nodename) (node_uname_info), "node", "$1", "nodename", "(.+)"))'
    )


def _by_container(series: str) -> str:
    # The max drops copies of a container that two jobs scrape.
    return f"max by (namespace, pod, container) ({series % _CONTAINERS})"


_CPU = "rate(container_cpu_usage_seconds_total{%s}[3m])"
_MEMORY = "container_memory_working_set_bytes{%s}"
_BUSY = 'sum by (instance) (rate(node_cpu_seconds_total{mode!~"idle|iowait|steal"}[3m]))'
DEFAULT_QUERIES = {
    "node-cpu": _by_node(_CPU, _BUSY),
    "node-memory": _by_node(_MEMORY, "node_memory_MemTotal_bytes - node_memory_MemAvailable_bytes"),
    "pod-cpu": _by_container(_CPU),
    "pod-memory": _by_container(_MEMORY),
    "sli": "",
}

# The pods are gone, so their workloads are told from the names that controllers give. A later match wins.
_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"
_POD_NAMES = {
    "StatefulSet": "(.+)-[0-9]{1,4}",
    "Deployment": f"(.+)-{_RANDOM}{{6,10}}-{_RANDOM}{{5}}",
    "CronJob": f"(.+)-[23][0-9]{{7}}-{_RANDOM}{{5}}",
}

History = list[tuple[float, float, float]]  # time, CPU, memory
_Parts = tuple[tuple[str, float], ...]  # by container, which is "" where a query sums over them


def _pod_sample(key: str, now: float, cpu: _Parts, memory: _Parts) -> Sample:
    cores, held = dict(cpu), dict(memory)
    containers = tuple((name, cores.get(name, math.nan), used) for name, used in held.items() if name)
    total = sum(cores.values()) if cores else math.nan
    return Sample(key, now, WINDOW_SECONDS, total, sum(held.values()), containers)


class PrometheusUsage:
    def __init__(
        self, prometheus: Prometheus, queries: Mapping[str, str], clock: Callable[[], float] = time.time
    ) -> None:
        if unknown := sorted(queries.keys() - DEFAULT_QUERIES.keys()):
            raise PrometheusError(
                f"there is no query {unknown[0]!r}: choose from {', '.join(DEFAULT_QUERIES)}"
            )
        self._prometheus = prometheus
        self._queries = DEFAULT_QUERIES | dict(queries)
        self._clock = clock

    async def nodes(self) -> AsyncIterator[list[Sample]]:
        now = self._clock()
        cpu = {
            key: value async for batch in self._values("node-cpu", ("node",), now) for key, _, value in batch
        }
        async for batch in self._values("node-memory", ("node",), now):
            yield [Sample(key, now, WINDOW_SECONDS, cpu.pop(key, math.nan), held) for key, _, held in batch]

    async def pods(self) -> AsyncIterator[list[Sample]]:
        now = self._clock()
        cpu, memory = await self._of_containers("pod-cpu", now), await self._of_containers("pod-memory", now)
        keys = list(memory)
        for start in range(0, len(keys), _BATCH):
            yield [
                _pod_sample(key, now, cpu.pop(key, ()), memory.pop(key))
                for key in keys[start : start + _BATCH]
            ]

    async def slis(self) -> dict[str, float]:
        """For each node, its worst indicator over that indicator's objective."""
        worst: dict[str, float] = {}
        if self._queries["sli"]:
            async for batch in self._values("sli", ("node",), self._clock()):
                for node, _, ratio in batch:
                    worst[node] = max(ratio, worst.get(node, ratio))
        return worst

    async def history(self) -> AsyncIterator[tuple[str, History]]:
        """The last day of each workload's average replica, in slices. Keys are namespace/kind/name."""
        now = self._clock()
        for back in range(int(HISTORY_SECONDS), 0, -int(_HISTORY_SLICE_SECONDS)):
            end = now - back + _HISTORY_SLICE_SECONDS
            cpu = {workload: points async for workload, points in self._past("pod-cpu", end)}
            async for workload, memory in self._past("pod-memory", end):
                cores = cpu.pop(workload, {})
                yield workload, [(at, cores[at], used) for at, used in memory.items() if at in cores]

    async def _of_containers(self, name: str, now: float) -> dict[str, _Parts]:
        found: dict[str, _Parts] = {}
        async for batch in self._values(name, ("namespace", "pod"), now):
            for key, container, value in batch:
                found[key] = (*found.get(key, ()), (container, value))
        return found

    async def _values(
        self, name: str, labels: tuple[str, ...], now: float
    ) -> AsyncIterator[list[tuple[str, str, float]]]:
        """The key that `labels` make, the container if there is one, and the value."""
        async for batch in self._prometheus.query(self._queries[name], at=now):
            try:
                yield [
                    (
                        "/".join([series.labels[label] for label in labels]),
                        series.labels.get("container", ""),
                        value,
                    )
                    for series in batch
                    for _, value in series.points()
                ]
            except KeyError as error:
                raise PrometheusError(f"the query {name} gave a series without the label {error}") from None

    async def _past(self, name: str, end: float) -> AsyncIterator[tuple[str, dict[float, float]]]:
        query = f"sum by (namespace, pod) ({self._queries[name]}\n)"  # it may end in a comment
        for kind, pattern in _POD_NAMES.items():
            query = f'label_replace({query}, "workload", "{kind}/$1", "pod", "{pattern}")'
        start = end - _HISTORY_SLICE_SECONDS + _HISTORY_STEP_SECONDS
        async for batch in self._prometheus.query_range(
            f"avg by (namespace, workload) ({query})",
            start=start,
            end=end,
            step_seconds=_HISTORY_STEP_SECONDS,
        ):
            for series in batch:
                if workload := series.labels.get("workload"):
                    yield f"{series.labels.get('namespace')}/{workload}", dict(series.points())
