"""Reads what each node holds and uses, and the Events about hot nodes and moves."""

import math
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import msgspec

from plimsoll_kube.api.client import Client, decode
from plimsoll_kube.api.errors import ApiError
from plimsoll_kube.objects.core import LEAVING_TAINTS, UNFINISHED_PODS, Node, Part, Pod
from plimsoll_kube.objects.requests import Amounts, pod_requests
from plimsoll_kube.usage.metrics_api import MetricsApi
from plimsoll_policy.load import HOT
from plimsoll_policy.savings.account import summed
from plimsoll_policy.sizing.shapes import UNSET, Size

_EVENT_REASONS = ("NodeHot", "MovedOffHotNode", "EvictedForRoom")
_MOST_EVENTS = 200


@dataclass(frozen=True, kw_only=True)
class NodeLoad:
    name: str
    zone: str
    pods: int
    allocatable: Size
    requested: Size
    used: Size | None
    state: str  # "" for a node that takes pods as usual

    @cached_property
    def heat(self) -> float:
        """Its use over the hot line, for whichever resource is nearer to it."""
        parts = zip(self.used or UNSET, self.allocatable, HOT.tolist(), strict=True)
        return max((used / (line * whole) for used, whole, line in parts if whole), default=0.0)


class _Subject(Part):
    kind: str = ""
    namespace: str = ""
    name: str = ""


class Event(Part):
    reason: str = ""
    message: str = ""
    involved_object: _Subject = msgspec.field(default_factory=_Subject)
    last_timestamp: datetime | None = None
    event_time: datetime | None = None

    @property
    def time(self) -> float:
        moment = self.last_timestamp or self.event_time
        return moment.timestamp() if moment else 0.0


@dataclass(frozen=True, kw_only=True)
class NodeReport:
    loads: list[NodeLoad]  # the hottest first
    events: list[Event]  # the newest first
    no_usage: str = ""  # why the nodes' use is not known
    no_events: str = ""

    def total(self, figure: str) -> Size:
        return summed(getattr(each, figure) or UNSET for each in self.loads)


async def read_node_report(client: Client) -> NodeReport:
    nodes = await client.list_as("/api/v1/nodes", Node)
    requests: defaultdict[str, list[Size]] = defaultdict(list)
    async for batch in client.batches("/api/v1/pods", {"fieldSelector": UNFINISHED_PODS}):
        for pod in (decode(item, Pod) for item in batch.items):
            requests[pod.spec.node_name].append(_size(pod_requests(pod)))
    used: dict[str, Size] = {}
    events, no_usage, no_events = [], "", ""
    try:
        async for samples in MetricsApi(client).nodes():
            used |= {s.key: Size(s.cpu, s.memory) for s in samples if math.isfinite(s.cpu + s.memory)}
    except ApiError as error:
        no_usage = str(error)
    try:
        for reason in _EVENT_REASONS:
            events += await client.list_as("/api/v1/events", Event, {"fieldSelector": f"reason={reason}"})
    except ApiError as error:
        no_events = str(error)
    loads = [
        NodeLoad(
            name=(name := node.metadata.name),
            zone=(node.metadata.labels or {}).get("topology.kubernetes.io/zone", ""),
            pods=len(requests[name]),
            allocatable=_size(node.allocatable),
            requested=summed(requests[name]),
            used=used.get(name),
            state=_state(node),
        )
        for node in nodes
    ]
    return NodeReport(
        loads=sorted(loads, key=lambda each: (-each.heat, each.name)),
        events=sorted(events, key=lambda each: -each.time)[:_MOST_EVENTS],
        no_usage=no_usage,
        no_events=no_events,
    )


def _size(amounts: Amounts) -> Size:
    return Size(amounts.get("cpu", 0.0), amounts.get("memory", 0.0))


def _state(node: Node) -> str:
    if not any(each.type == "Ready" and each.status == "True" for each in node.status.conditions or ()):
        return "Not Ready"
    if any(taint.key in LEAVING_TAINTS for taint in node.spec.taints or ()):
        return "Leaving"
    return "Cordoned" if node.spec.unschedulable else ""
