"""Reads a stretch of history from the series of kube-state-metrics and cAdvisor.

A step shows the cluster as it was at the step's end. Every query takes the maximum over the labels that it
does not need, which folds the series of two replicas or two scrape jobs into one.
"""

import re
from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass

from plimsoll_kube.objects.constraints import Toleration
from plimsoll_kube.objects.core import Container, Metadata, Owner, Pod, PodSpec, Resources, Taint
from plimsoll_kube.objects.workloads import TEMPLATE_HASHES
from plimsoll_kube.usage.prometheus import Prometheus
from plimsoll_traces import TraceError
from plimsoll_traces.recording.rules import Rules, label_key
from plimsoll_traces.recording.stretches import ZONE_KEY, SeenNode, Stretch, pod_identity, seen_pod

Labels = dict[str, str]
_PodKey = tuple[str, str, str]

_POD = "namespace, pod, uid"
_REAL_CONTAINERS = 'container!="", container!="POD", pod!=""'
_LOOKBACK_SECONDS = 300  # how long Prometheus goes on showing a series' last sample
_SHORTEST_RATE_SECONDS = 180  # a rate needs two scrapes, which may be a minute apart
_MATCHER = r'\s*[A-Za-z_]\w*\s*(?:=~|!~|!=|=)\s*"(?:[^"\\\n]|\\.)*"\s*'
_EXTENDED = re.compile(r"(\w+?_(?:com|io|ai|org|dev|sh))_(\w+)")
_PROVIDER_ZONE = re.compile(r"(?:aws://|gce://[^/]+)/([^/]+)/")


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

    async def clusters(self, steps: range) -> list[str]:
        """The values of the label `cluster`, which a Prometheus with several clusters has."""
        sparse = Stretch(first=steps.stop - 1, stop=steps.stop)
        found = self._latest(sparse, "kube_node_status_allocatable", "cluster")
        return sorted([labels["cluster"] async for labels, _ in found if "cluster" in labels])

    async def read(self, steps: range) -> Stretch:
        stretch = Stretch(first=steps.start, stop=steps.stop)
        await self._nodes(stretch)
        if stretch.nodes:
            await self._pods(stretch)
            await self._quotas(stretch)
        await self._usage(stretch)
        return stretch

    async def _nodes(self, stretch: Stretch) -> None:
        query = f"max by (node, resource) ({self._series('kube_node_status_allocatable')})"
        async for labels, points in self._range(stretch, query):
            blank = SeenNode(allocatable={}, labels={}, taints=(), steps=[])
            node = stretch.nodes.setdefault(labels.get("node", ""), blank)
            node.allocatable[_resource(labels)] = points[-1][1]
            node.steps = sorted({*node.steps, *(step for step, _ in points)})
        async for labels, _ in self._latest(stretch, "kube_node_info", "node, provider_id"):
            zone = _PROVIDER_ZONE.match(labels.get("provider_id", ""))
            if zone and (seen := stretch.nodes.get(labels.get("node", ""))):
                seen.labels[ZONE_KEY] = zone[1]
        async for labels, _ in self._latest(stretch, "kube_node_labels"):
            if seen := stretch.nodes.get(labels.get("node", "")):
                seen.labels |= _prefixed(labels, "label_")
        async for labels, _ in self._latest(stretch, "kube_node_spec_taint", "node, key, value, effect"):
            if seen := stretch.nodes.get(labels.get("node", "")):
                seen.taints += (Taint(*(labels.get(name, "") for name in Taint.__struct_fields__)),)

    async def _pods(self, stretch: Stretch) -> None:
        specs, metadata, rules = (
            await self._specs(stretch),
            await self._metadata(stretch),
            await self._rules(stretch),
        )
        bound = self._series("kube_pod_info", 'node!=""')
        finished = self._series("kube_pod_status_phase", 'phase=~"Succeeded|Failed"')
        query = f"max by ({_POD}, node) ({bound}) unless on ({_POD}) ({finished} == 1)"
        async for labels, points in self._range(stretch, query):
            key = _pod_key(labels)
            pod = Pod(metadata=metadata[key], spec=specs[key])
            pod.metadata.namespace, pod.metadata.name, pod.metadata.uid = key
            pod.spec.node_name = labels["node"]
            stretch.pods[pod_identity(pod)] = seen_pod(
                pod, rules[key], first=points[0][0], last=points[-1][0]
            )

    async def _specs(self, stretch: Stretch) -> defaultdict[_PodKey, PodSpec]:
        specs: defaultdict[_PodKey, PodSpec] = defaultdict(lambda: PodSpec(containers=[], init_containers=[]))
        for metric, part in (
            ("kube_pod_container", "containers"),
            ("kube_pod_init_container", "init_containers"),
        ):
            found: defaultdict[tuple[_PodKey, str], Container] = defaultdict(
                lambda: Container(resources=Resources(requests={}, limits={}))
            )
            async for labels, _ in self._latest(
                stretch, f"{metric}_info", f"{_POD}, container, restart_policy"
            ):
                found[_pod_key(labels), labels.get("container", "")].restart_policy = labels.get(
                    "restart_policy"
                )
            for side in ("requests", "limits"):
                by = f"{_POD}, container, resource"
                async for labels, value in self._latest(stretch, f"{metric}_resource_{side}", by):
                    resources = found[_pod_key(labels), labels.get("container", "")].resources
                    getattr(resources, side)[_resource(labels)] = value
            for (key, _), container in found.items():
                getattr(specs[key], part).append(container)
        async for labels, _ in self._latest(stretch, "kube_pod_restart_policy", f"{_POD}, type"):
            specs[_pod_key(labels)].restart_policy = labels.get("type", "")
        return specs

    async def _metadata(self, stretch: Stretch) -> defaultdict[_PodKey, Metadata]:
        """Pods' labels are seldom exported, so the owner of a ReplicaSet tells which label has its hash."""
        controller, by = 'owner_is_controller="true"', "owner_kind, owner_name"
        parents = {
            (labels.get("namespace"), labels.get("replicaset")): labels.get("owner_kind")
            async for labels, _ in self._latest(
                stretch, "kube_replicaset_owner", f"namespace, replicaset, {by}", controller
            )
        }
        found: defaultdict[_PodKey, Metadata] = defaultdict(Metadata)
        async for labels, _ in self._latest(stretch, "kube_pod_owner", f"{_POD}, {by}", controller):
            owner = Owner(labels.get("owner_kind", "Pod"), labels.get("owner_name", "unknown"), True)
            parent, suffix = parents.get((labels.get("namespace"), owner.name)), owner.name.split("-")[-1]
            hashes = {label: suffix for label, kind in TEMPLATE_HASHES.items() if kind == parent}
            found[_pod_key(labels)] = Metadata(owner_references=[owner], labels=hashes)
        return found

    async def _rules(self, stretch: Stretch) -> defaultdict[_PodKey, Rules]:
        selectors = {
            _pod_key(labels): tuple(sorted(_prefixed(labels, "nodeselector_").items()))
            async for labels, _ in self._latest(stretch, "kube_pod_nodeselectors")
        }
        tolerations: defaultdict[_PodKey, list[tuple[str, ...]]] = defaultdict(list)
        parts = Toleration.__struct_fields__
        async for labels, _ in self._latest(stretch, "kube_pod_tolerations", ", ".join([_POD, *parts])):
            tolerations[_pod_key(labels)].append(tuple(labels.get(part, "") for part in parts))
        claims = self._latest(stretch, "kube_pod_spec_volumes_persistentvolumeclaims_info", _POD)
        with_volumes = {_pod_key(labels) async for labels, _ in claims}
        rules: defaultdict[_PodKey, Rules] = defaultdict(Rules)
        for key in {*selectors, *tolerations, *with_volumes}:
            rules[key] = Rules(
                selector=selectors.get(key, ()),
                tolerations=tuple(Toleration(*values) for values in sorted(tolerations[key])),
                has_volume=key in with_volumes,
            )
        return rules

    async def _usage(self, stretch: Stretch) -> None:
        # rate() allows for a counter's reset. A restart starts a new series, which the inner sum joins on.
        counter = self._series("container_cpu_usage_seconds_total", _REAL_CONTAINERS)
        window = max(self.step_seconds, _SHORTEST_RATE_SECONDS)
        cpu = f"sum without (id, name, image, cpu) (rate({counter}[{window}s]))"
        memory = self._series("container_memory_working_set_bytes", _REAL_CONTAINERS)
        for series, containers in ((stretch.cpu, cpu), (stretch.memory, memory)):
            query = f"sum by (namespace, pod) (max by (namespace, pod, container) ({containers}))"
            async for labels, points in self._range(stretch, query):
                series[f"{labels.get('namespace')}/{labels['pod']}"] = stretch.samples(points)

    async def _quotas(self, stretch: Stretch) -> None:
        quotas = self._series("kube_resourcequota", 'resource=~"cpu|memory|requests.+"')
        async for labels, points in self._range(
            stretch, f"max by (namespace, resourcequota, resource, type) ({quotas})"
        ):
            seen = stretch.quota(
                labels.get("namespace", ""), labels.get("resourcequota", ""), labels["resource"]
            )
            if seen and labels.get("type") == "hard":
                seen.asked = stretch.samples(points)
            elif seen:
                seen.used = stretch.samples(points)

    def _series(self, metric: str, matchers: str = "") -> str:
        return f"{metric}{{{', '.join(filter(None, [matchers, self.selector]))}}}"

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

    async def _latest(
        self, stretch: Stretch, metric: str, by: str = "", matchers: str = ""
    ) -> AsyncIterator[tuple[Labels, float]]:
        """The last value of each series that the stretch saw."""
        window = (stretch.stop - stretch.first) * self.step_seconds + _LOOKBACK_SECONDS
        query = f"last_over_time({self._series(metric, matchers)}[{window}s])"
        async for batch in self.prometheus.query(
            f"max by ({by}) ({query})" if by else query, at=stretch.stop * self.step_seconds
        ):
            for series in batch:
                for _, value in series.points():
                    yield series.labels, value


def _pod_key(labels: Labels) -> _PodKey:
    return labels.get("namespace", ""), labels.get("pod", ""), labels.get("uid", "")


def _prefixed(labels: Labels, prefix: str) -> Labels:
    return {
        label_key(key.removeprefix(prefix)): value for key, value in labels.items() if key.startswith(prefix)
    }


def _resource(labels: Labels) -> str:
    """kube-state-metrics writes nvidia.com/gpu as nvidia_com_gpu."""
    name = labels.get("resource", "")
    match = _EXTENDED.fullmatch(name)
    return f"{match[1].replace('_', '.')}/{match[2].replace('_', '-')}" if match else name
