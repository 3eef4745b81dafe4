"""What was seen in a run of steps. Steps are numbered from 1970, so that two runs agree on them."""

import math
from collections.abc import Iterable

import msgspec

from plimsoll_kube.objects.core import Pod, Taint
from plimsoll_kube.objects.moving import MovablePod, why_unmovable
from plimsoll_kube.objects.reading import read_pod
from plimsoll_kube.sizing.facts import why_unsizable
from plimsoll_traces.recording.rules import Rules, label_key

ZONE_KEY = label_key("topology.kubernetes.io/zone")
SIZED_AS_A_WHOLE = "sized by pod-level resources"
_UNSIZABLE = {
    "PodLevelResources": SIZED_AS_A_WHOLE,
    "Guaranteed": "Guaranteed",
    "Kueue": "managed by Kueue",
    "VPA": "sized by a VPA",
    "Disabled": "opted out",
}

Samples = list[float]  # one for each step of a stretch; NaN where there is none


class SeenNode(msgspec.Struct, kw_only=True):
    allocatable: dict[str, float]
    labels: dict[str, str]  # by label_key
    taints: tuple[Taint, ...]
    steps: list[int]

    @property
    def zone(self) -> str:
        return self.labels.get(ZONE_KEY, "")


class SeenPod(msgspec.Struct, kw_only=True, gc=False):
    """A pod that held a place on a node."""

    namespace: str
    name: str
    node: str
    kind: str
    workload: str
    runs_as: str = ""  # format 1 lacks the fields that have a default
    replica_group: str = ""
    controller: str = ""  # kind/name, if that is not the workload's
    unsizable: str = ""
    unmovable: str = ""
    requests: dict[str, float]
    limits: dict[str, float]
    priority: int
    rules: Rules
    first: int
    last: int

    @property
    def scaled_as(self) -> str:
        """The namespace/kind/name by which an autoscaler would know it."""
        return f"{self.namespace}/{self.controller or f'{self.kind}/{self.workload}'}"


class SeenQuota(msgspec.Struct, kw_only=True):
    namespace: str
    resource: str
    asked: Samples
    used: Samples


class Stretch(msgspec.Struct, kw_only=True):
    first: int
    stop: int
    nodes: dict[str, SeenNode] = msgspec.field(default_factory=dict)
    pods: dict[str, SeenPod] = msgspec.field(default_factory=dict)  # by pod_identity
    cpu: dict[str, Samples] = msgspec.field(default_factory=dict)  # by namespace/name
    memory: dict[str, Samples] = msgspec.field(default_factory=dict)
    quotas: dict[str, SeenQuota] = msgspec.field(default_factory=dict)  # by namespace/name/resource
    scoped_quotas: set[str] = msgspec.field(default_factory=set)  # namespace/name
    hpas: dict[str, dict[str, float]] = msgspec.field(default_factory=dict)  # by scaled_as and resource
    hpa_replicas: dict[str, tuple[int, int]] = msgspec.field(default_factory=dict)  # the fewest and the most
    vpas: set[str] = msgspec.field(default_factory=set)  # by scaled_as
    autoscalers: set[str] = msgspec.field(default_factory=set)  # of nodes, where the source names one
    partial: bool = False  # the source said that it left something out
    notes: set[str] = msgspec.field(default_factory=set)

    def samples(self, points: Iterable[tuple[int, float]] = ()) -> Samples:
        values = [math.nan] * (self.stop - self.first)
        for step, value in points:
            values[step - self.first] = value
        return values

    def quota(self, namespace: str, name: str, key: str) -> SeenQuota | None:
        """The record of one key of a ResourceQuota, if that key bounds something that nodes have."""
        resource = key.removeprefix("requests.")
        if not (resource in ("cpu", "memory") or (key != resource and is_extended(resource))):
            return None
        identity = f"{namespace}/{name}/{resource}"
        if identity not in self.quotas:
            self.quotas[identity] = SeenQuota(
                namespace=namespace, resource=resource, asked=self.samples(), used=self.samples()
            )
        return self.quotas[identity]


def is_extended(resource: str) -> bool:
    return "/" in resource


def pod_identity(pod: Pod) -> str:
    """A name may be used again, and a source may lack the uid."""
    return f"{pod.metadata.namespace}/{pod.metadata.name}/{pod.metadata.uid}/{pod.spec.node_name}"


def seen_pod(pod: MovablePod, rules: Rules, *, first: int, last: int) -> SeenPod:
    reading = read_pod(pod)
    controller = reading.controller[:2]
    return SeenPod(
        namespace=pod.metadata.namespace,
        name=pod.metadata.name,
        node=pod.spec.node_name,
        kind=reading.workload.kind,
        workload=reading.workload.name,
        runs_as=reading.runs_as,
        replica_group=reading.workload.revision or "all",
        controller="" if controller == reading.workload[:2] else "/".join(controller),
        unsizable=_why_unsizable(pod),
        unmovable=(reading.runs_as == "replica" and why_unmovable(pod)) or "",
        requests=reading.requests,
        limits=reading.ceilings,
        priority=pod.spec.priority or 0,
        rules=rules,
        first=first,
        last=last,
    )


def _why_unsizable(pod: Pod) -> str:
    system = pod.metadata.namespace in ("kube-system", "plimsoll-system")
    return _UNSIZABLE.get(why_unsizable(pod), "in a system namespace" * system)
