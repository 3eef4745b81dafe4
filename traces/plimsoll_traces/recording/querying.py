"""Reads a stretch of history from the series of kube-state-metrics and cAdvisor.

A step shows the cluster as it was at the step's end. Every query takes the maximum over the labels that it
does not need, which folds the series of two replicas or two scrape jobs into one.
"""

import re
from collections.abc import AsyncIterator
from dataclasses import dataclass

import numpy as np

from plimsoll_kube.objects.core import Taint
from plimsoll_kube.usage.layout import CPU, MEMORY, read_layout, series_of
from plimsoll_kube.usage.prometheus import Prometheus
from plimsoll_kube.usage.state import POD, Labels, State, pod_key
from plimsoll_traces import TraceError
from plimsoll_traces.base import DOUBT
from plimsoll_traces.recording.pod_series import PodSeries, prefixed, resource_of
from plimsoll_traces.recording.stretches import ZONE_KEY, SeenNode, Stretch, pod_identity, seen_pod

_LOOKBACK_SECONDS = 300  # how long Prometheus goes on showing a series' last sample
_RATE_SECONDS = (180, 900)  # a rate needs two scrapes, which may be a minute apart, or rarely five
_MATCHER = r'\s*[A-Za-z_]\w*\s*(?:=~|!~|!=|=)\s*"(?:[^"\\\n]|\\.)*"\s*'
_PROVIDER_ZONE = re.compile(r"(?:aws://|gce://[^/]+)/([^/]+)/")
_HPA = "kube_horizontalpodautoscaler"
_VPA_MODES = [
    f"kube{way}_verticalpodautoscaler_spec_updatepolicy_updatemode" for way in ("", "_customresource")
]
# What follows if a store drops a metric.
_WITHOUT = {
    "kube_pod_container_resource_requests": DOUBT + "{}, so pods are recorded as requesting nothing.",
    "kube_pod_status_phase": DOUBT + "{}, so a finished pod holds its node until it is deleted.",
    "kube_pod_restart_policy": "{}, so only a Job's pods are known to run to completion.",
    f"{_HPA}_spec_target_metric": "{}, so no workload is taken to have an HPA.",
}


def checked_selector(selector: str) -> str:
    """Only label matchers may reach a query."""
    inner = selector.strip().removeprefix("{").removesuffix("}")
    if inner and (len(inner) > 2000 or not re.fullmatch(rf"{_MATCHER}(?:,{_MATCHER})*", inner)):
        raise TraceError('the selector must be label matchers of up to 2,000 characters, like cluster="prod"')
    return inner


@dataclass(frozen=True, kw_only=True)
class History:
    prometheus: Prometheus
    step_seconds: int
    selector: str = ""

    async def state(self, steps: range) -> State:
        seconds = len(steps) * self.step_seconds + _LOOKBACK_SECONDS
        at = steps.stop * self.step_seconds
        return await State.of(self.prometheus, at=at, seconds=seconds, selector=self.selector)

    async def read(self, steps: range) -> Stretch:
        stretch, partial_before = Stretch(first=steps.start, stop=steps.stop), self.prometheus.partial_answers
        state = await self.state(steps)
        await self._nodes(stretch, state)
        if stretch.nodes:
            await self._pods(stretch, state)
            await self._quotas(stretch, state)
            await _autoscalers(stretch, state)
            await _note_absent_metrics(stretch, state)
        await self._usage(stretch, state)
        stretch.partial = self.prometheus.partial_answers > partial_before
        return stretch

    async def _nodes(self, stretch: Stretch, state: State) -> None:
        query = state.layout.max_by(("node", "resource"), self._series("kube_node_status_allocatable"))
        async for labels, points in self._range(stretch, query):
            blank = SeenNode(allocatable={}, labels={}, taints=(), steps=[])
            node = stretch.nodes.setdefault(labels.get("node", ""), blank)
            node.allocatable[resource_of(labels)] = points[-1][1]
            node.steps = sorted({*node.steps, *(step for step, _ in points)})
        async for labels, _ in state.latest("kube_node_info", "node", "provider_id"):
            zone = _PROVIDER_ZONE.match(labels.get("provider_id", ""))
            if zone and (seen := stretch.nodes.get(labels.get("node", ""))):
                seen.labels[ZONE_KEY] = zone[1]
        async for labels in state.whole("kube_node_labels", "node"):
            if seen := stretch.nodes.get(labels.get("node", "")):
                seen.labels |= prefixed(labels, "label_")
        async for labels, _ in state.latest("kube_node_spec_taint", "node", *Taint.__struct_fields__):
            if seen := stretch.nodes.get(labels.get("node", "")):
                seen.taints += (Taint(*(labels.get(name, "") for name in Taint.__struct_fields__)),)

    async def _pods(self, stretch: Stretch, state: State) -> None:
        series, layout = await PodSeries.read(state), state.layout
        query = layout.max_by((*POD, "node"), self._series("kube_pod_info", f'{layout.label("node")}!=""'))
        for keys, matcher in ((POD, ""), (POD[:2], f'{layout.label("uid")}=""')):
            ended = self._series("kube_pod_status_phase", 'phase=~"Succeeded|Failed"', matcher)
            query += f" unless on ({', '.join(keys)}) {layout.max_by(keys, f'{ended} == 1')}"
        async for labels, points in self._range(stretch, query):
            pod, rules = series.pod(pod_key(labels), labels["node"])
            stretch.pods[pod_identity(pod)] = seen_pod(pod, rules, first=points[0][0], last=points[-1][0])
        if not series.totals and any(not any(pod.requests.values()) for pod in stretch.pods.values()):
            stretch.notes.add(
                "Some pods are recorded as requesting nothing. If they have pod-level resources, which "
                "kube-state-metrics omits, scrape kube-scheduler's /metrics/resources or add --cluster-rules."
            )

    async def _usage(self, stretch: Stretch, state: State) -> None:
        layout = await read_layout(
            self.prometheus, [MEMORY], at=state.at, seconds=state.seconds, selector=self.selector
        )

        async def by_pod(metric: str, rate_seconds: int = 0) -> dict[str, list[float]]:
            query = layout.usage(metric, rate_seconds=rate_seconds, selector=self.selector)
            return {
                f"{labels.get('namespace')}/{labels['pod']}": stretch.samples(points)
                async for labels, points in self._range(stretch, f"sum by (namespace, pod) ({query})")
            }

        usual, wide = (max(self.step_seconds, seconds) for seconds in _RATE_SECONDS)
        stretch.memory, stretch.cpu = await by_pod(MEMORY), await by_pod(CPU, usual)
        if stretch.memory and _count(stretch.cpu) < _count(stretch.memory) / 2:
            smooth = await by_pod(CPU, wide)
            if _count(smooth) > 1.5 * _count(stretch.cpu):
                stretch.cpu = smooth
                stretch.notes.add(f"cAdvisor is scraped seldom, so CPU is a mean over {wide // 60} minutes.")
        if stretch.memory and layout.label("container") not in layout.present:
            stretch.notes.add("cAdvisor's series name no container, so usage is that of each pod's cgroup.")

    async def _quotas(self, stretch: Stretch, state: State) -> None:
        quotas = self._series("kube_resourcequota", 'resource=~"cpu|memory|requests.+"')
        query = state.layout.max_by(("namespace", "resourcequota", "resource", "type"), quotas)
        async for labels, points in self._range(stretch, query):
            seen = stretch.quota(
                labels.get("namespace", ""), labels.get("resourcequota", ""), labels["resource"]
            )
            if seen and labels.get("type") == "hard":
                seen.asked = stretch.samples(points)
            elif seen:
                seen.used = stretch.samples(points)

    def _series(self, metric: str, *matchers: str) -> str:
        return series_of(metric, *matchers, self.selector)

    async def _range(
        self, stretch: Stretch, query: str
    ) -> AsyncIterator[tuple[Labels, list[tuple[int, float]]]]:
        seconds = self.step_seconds
        start, end = (stretch.first + 1) * seconds, stretch.stop * seconds
        async for batch in self.prometheus.query_range(query, start=start, end=end, step_seconds=seconds):
            for series in batch:
                points = [(round(time / seconds) - 1, value) for time, value in series.points()]
                # A caching front end may widen the range.
                if points := [point for point in points if stretch.first <= point[0] < stretch.stop]:
                    yield series.labels, points


def _count(series: dict[str, list[float]]) -> int:
    return int(np.isfinite(list(series.values())).sum())


async def _autoscalers(stretch: Stretch, state: State) -> None:
    def named(labels: Labels, *keys: str) -> str:
        return "/".join(labels.get(key, "") for key in ("namespace", *keys))

    hpa, target = "horizontalpodautoscaler", ("scaletargetref_kind", "scaletargetref_name")
    targets = {
        named(labels, hpa): named(labels, *target)
        async for labels, _ in state.latest(f"{_HPA}_info", "namespace", hpa, *target)
        if target[1] in labels
    }
    fewest, most = [
        {named(labels, hpa): int(count) async for labels, count in state.latest(metric, "namespace", hpa)}
        for metric in (f"{_HPA}_spec_min_replicas", f"{_HPA}_spec_max_replicas")
    ]
    goals = state.latest(
        f"{_HPA}_spec_target_metric",
        "namespace",
        hpa,
        "metric_name",
        matcher='metric_target_type="utilization"',
    )
    async for labels, percent in goals:
        if not (workload := targets.get(named(labels, hpa))):
            stretch.notes.add(f"Prometheus has no {_HPA}_info, so each HPA is taken to scale its namesake.")
        workload = workload or named(labels | {"kind": "Deployment"}, "kind", hpa)
        stretch.hpas.setdefault(workload, {})[labels.get("metric_name", "")] = percent / 100
        if 0 < fewest.get(name := named(labels, hpa), 0) <= most.get(name, 0):
            stretch.hpa_replicas[workload] = fewest[name], most[name]
    for metric in _VPA_MODES:
        modes = state.latest(metric, "namespace", "target_kind", "target_name", matcher='update_mode!="Off"')
        stretch.vpas |= {named(labels, "target_kind", "target_name") async for labels, on in modes if on}
    for name, metric, matcher in (
        ("karpenter", "karpenter_build_info", ""),
        ("cluster-autoscaler", "kube_configmap_info", 'configmap="cluster-autoscaler-status"'),
        ("cluster-autoscaler", "cluster_autoscaler_nodes_count", ""),
    ):
        stretch.autoscalers |= {name async for _ in state.latest(metric, matcher=matcher)}


async def _note_absent_metrics(stretch: Stretch, state: State) -> None:
    for metric, note in _WITHOUT.items():
        if stretch.pods and not [count async for count in state.values(f"count({state.seen(metric)})")]:
            stretch.notes.add(note.format(f"Prometheus has no {metric}"))
