"""The parts of pods and nodes that Plimsoll reads. Decoding skips the rest without building it."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal

import msgspec

from plimsoll_kube.objects.quantities import Quantity, amount

Quantities = dict[str, Quantity]

UNFINISHED_PODS = "status.phase!=Succeeded,status.phase!=Failed"  # a field selector
# What each autoscaler puts on a node that it is about to remove.
LEAVING_TAINTS: dict[str, Literal["cluster-autoscaler", "karpenter"]] = {
    "DeletionCandidateOfClusterAutoscaler": "cluster-autoscaler",
    "ToBeDeletedByClusterAutoscaler": "cluster-autoscaler",
    "karpenter.sh/disrupted": "karpenter",
    "karpenter.sh/disruption": "karpenter",  # before Karpenter 1.0
}


class Part(msgspec.Struct, rename="camel", gc=False):
    """Of an object, whose JSON names are in camel case."""


class Owner(Part):
    kind: str = ""
    name: str = ""
    controller: bool | None = None


class Metadata(Part):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    owner_references: list[Owner] | None = None
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None


class Resources(Part):
    requests: Quantities | None = None
    limits: Quantities | None = None


class Container(Part):
    name: str = ""
    resources: Resources | None = None
    restart_policy: str | None = None


class PodSpec(Part):
    containers: list[Container] | None = None
    init_containers: list[Container] | None = None
    resources: Resources | None = None
    overhead: Quantities | None = None
    node_name: str = ""
    scheduler_name: str = ""
    priority: int | None = None
    restart_policy: str = ""


class Condition(Part):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


class Running(Part):
    started_at: datetime | None = None


class ContainerState(Part):
    running: Running | None = None


class ContainerStatus(Part):
    name: str = ""
    state: ContainerState | None = None
    resources: Resources | None = None
    allocated_resources: Quantities | None = None


class PodStatus(Part):
    phase: str = ""
    start_time: datetime | None = None
    conditions: list[Condition] | None = None
    container_statuses: list[ContainerStatus] | None = None
    init_container_statuses: list[ContainerStatus] | None = None


class Pod(Part):
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    spec: PodSpec = msgspec.field(default_factory=PodSpec)
    status: PodStatus = msgspec.field(default_factory=PodStatus)

    @property
    def finished(self) -> bool:
        """A finished pod holds no resources. A terminating one still does."""
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def running_since(self) -> float | None:
        """When its last main container started. None while it is pending or in an init container."""
        if self.status.phase != "Running":
            return None
        starts = [
            status.state.running.started_at
            for status in self.status.container_statuses or ()
            if status.state and status.state.running and status.state.running.started_at
        ]
        since = max(starts) if starts else self.status.start_time or self.metadata.creation_timestamp
        return since.timestamp() if since else None

    def condition(self, kind: str) -> Condition | None:
        for found in self.status.conditions or ():
            if found.type == kind:
                return found
        return None


class Taint(Part):
    key: str = ""
    value: str = ""
    effect: str = ""


class NodeSpec(Part):
    unschedulable: bool = False
    taints: list[Taint] | None = None


class NodeStatus(Part):
    allocatable: Quantities | None = None
    conditions: list[Condition] | None = None
    capacity: Quantities | None = None


class Node(Part):
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    spec: NodeSpec = msgspec.field(default_factory=NodeSpec)
    status: NodeStatus = msgspec.field(default_factory=NodeStatus)

    @property
    def allocatable(self) -> dict[str, float]:
        return {name: amount(quantity) for name, quantity in (self.status.allocatable or {}).items()}


def as_pod(body: Mapping[str, Any]) -> Pod:
    return msgspec.convert(body, Pod)


def as_node(body: Mapping[str, Any]) -> Node:
    return msgspec.convert(body, Node)
