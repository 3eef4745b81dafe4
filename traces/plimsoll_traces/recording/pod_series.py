"""Puts pods together again from the series of kube-state-metrics."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from plimsoll_kube.objects.constraints import Toleration
from plimsoll_kube.objects.core import Container, Metadata, Resources
from plimsoll_kube.objects.moving import MovablePod
from plimsoll_kube.objects.requests import pod_limits, pod_requests
from plimsoll_kube.usage.state import POD, Labels, PodKey, State, pod_key
from plimsoll_traces.recording.rules import Rules, label_key

_Value = TypeVar("_Value")
_EXTENDED = re.compile(r"(\w+?_(?:com|io|ai|org|dev|sh))_(\w+)")
_CRITICAL = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_SIDES = ("requests", "limits")


@dataclass(frozen=True, kw_only=True)
class PodSeries:
    metadata: dict[PodKey, Metadata]
    specs: dict[PodKey, dict[str, Any]]  # fields of a PodSpec
    rules: dict[PodKey, Rules]
    totals: dict[PodKey, Resources]  # kube-scheduler's, which know of pod-level resources

    @classmethod
    async def read(cls, state: State) -> "PodSeries":
        return cls(
            metadata=await state.metadata(),
            specs=await _specs(state),
            rules=await _rules(state),
            totals=await _totals(state),
        )

    def pod(self, key: PodKey, node: str) -> tuple[MovablePod, Rules]:
        pod = MovablePod()
        pod.metadata.namespace, pod.metadata.name, pod.metadata.uid = key
        pod.spec.node_name = node
        for metadata in _of(key, self.metadata):
            for name in ("labels", "annotations", "owner_references"):
                setattr(pod.metadata, name, getattr(pod.metadata, name) or getattr(metadata, name))
        for spec in _of(key, self.specs):
            for name, value in spec.items():
                setattr(pod.spec, name, value)
        for total in _of(key, self.totals):
            _apply(total, pod)
        return pod, next(iter(_of(key, self.rules)), Rules())


def resource_of(labels: Labels) -> str:
    """kube-state-metrics writes nvidia.com/gpu as nvidia_com_gpu."""
    name = labels.get("resource", "")
    match = _EXTENDED.fullmatch(name)
    return f"{match[1].replace('_', '.')}/{match[2].replace('_', '-')}" if match else name


def prefixed(labels: Labels, prefix: str) -> Labels:
    return {
        label_key(key.removeprefix(prefix)): value for key, value in labels.items() if key.startswith(prefix)
    }


def _of(key: PodKey, table: dict[PodKey, _Value]) -> list[_Value]:
    """Older exporters, and some relabelling, leave the uid off some metrics."""
    return [table[known] for known in dict.fromkeys([key, (*key[:2], "")]) if known in table]


def _apply(total: Resources, pod: MovablePod) -> None:
    """What the containers and the overhead do not explain was set for the pod as a whole."""
    requests, limits, overhead = pod_requests(pod), pod_limits(pod), pod.spec.overhead or {}
    pod.spec.resources = Resources()
    for side, explained in (("requests", requests), ("limits", limits)):
        own = {
            name: value - float(overhead.get(name, 0))
            for name, value in getattr(total, side).items()
            if value > explained.get(name, 0) * 1.001
        }
        setattr(pod.spec.resources, side, own)


async def _specs(state: State) -> dict[PodKey, dict[str, Any]]:
    specs: defaultdict[PodKey, dict[str, Any]] = defaultdict(dict)
    for metric, part in (
        ("kube_pod_container", "containers"),
        ("kube_pod_init_container", "init_containers"),
    ):
        found: defaultdict[tuple[PodKey, str], Container] = defaultdict(
            lambda: Container(resources=Resources(requests={}, limits={}))
        )
        async for labels, _ in state.latest(f"{metric}_info", *POD, "container", "restart_policy"):
            found[pod_key(labels), labels.get("container", "")].restart_policy = labels.get("restart_policy")
        for side in _SIDES:
            async for labels, value in state.latest(
                f"{metric}_resource_{side}", *POD, "container", "resource"
            ):
                resources = found[pod_key(labels), labels.get("container", "")].resources
                getattr(resources, side)[resource_of(labels)] = value
        for (key, _), container in found.items():
            specs[key].setdefault(part, []).append(container)
    for resource, unit in (("cpu", "cores"), ("memory", "bytes")):
        async for labels, value in state.latest(f"kube_pod_overhead_{resource}_{unit}", *POD):
            specs[pod_key(labels)].setdefault("overhead", {})[resource] = value
    async for labels, _ in state.latest("kube_pod_restart_policy", *POD, "type"):
        specs[pod_key(labels)]["restart_policy"] = labels.get("type", "")
    critical = f'priority_class=~"{"|".join(_CRITICAL)}"'
    async for labels, _ in state.latest("kube_pod_info", *POD, "priority_class", matcher=critical):
        specs[pod_key(labels)]["priority"] = _CRITICAL[labels["priority_class"]]
    return specs


async def _totals(state: State) -> dict[PodKey, Resources]:
    totals: defaultdict[PodKey, Resources] = defaultdict(lambda: Resources(requests={}, limits={}))
    for side in _SIDES:
        # Another job scrapes these, so its labels may differ from the rest.
        by = "namespace, pod, exported_namespace, exported_pod, resource"
        series = state.seen(f"kube_pod_resource_{side[:-1]}", 'resource=~"cpu|memory"')
        async for labels, value in state.values(f"max by ({by}) ({series})"):
            namespace, name = (labels.get(f"exported_{key}") or labels.get(key, "") for key in POD[:2])
            getattr(totals[namespace, name, ""], side)[labels["resource"]] = value
    return totals


async def _rules(state: State) -> dict[PodKey, Rules]:
    selectors = {
        pod_key(labels): tuple(sorted(prefixed(labels, "nodeselector_").items()))
        async for labels in state.whole("kube_pod_nodeselectors", *POD)
    }
    tolerations: defaultdict[PodKey, list[tuple[str, ...]]] = defaultdict(list)
    parts = [field.name for field in msgspec.structs.fields(Toleration)]
    async for labels, _ in state.latest("kube_pod_tolerations", *POD, *parts):
        tolerations[pod_key(labels)].append(tuple(labels.get(part, "") for part in parts))
    claims = state.latest("kube_pod_spec_volumes_persistentvolumeclaims_info", *POD)
    with_volumes = {pod_key(labels) async for labels, _ in claims}
    return {
        key: Rules(
            selector=selectors.get(key, ()),
            tolerations=tuple(Toleration(*values) for values in sorted(tolerations[key])),
            has_volume=key in with_volumes,
        )
        for key in {*selectors, *tolerations, *with_volumes}
    }
