"""HorizontalPodAutoscalers, KEDA's ScaledObjects and VerticalPodAutoscalers: what they govern, and how."""

from typing import NamedTuple

import msgspec

from plimsoll_kube.objects.core import Metadata, Part
from plimsoll_kube.objects.quantities import Quantity, amount

HPAS = "/apis/autoscaling/v2/horizontalpodautoscalers"
SCALED_OBJECTS = "/apis/keda.sh/v1alpha1/scaledobjects"
VPAS = "/apis/autoscaling.k8s.io/v1/verticalpodautoscalers"

_USUAL_SHARE = 0.8  # of CPU, for an HPA with no metrics written


class Target(Part):
    kind: str = ""
    name: str = ""


class Utilization(NamedTuple):
    container: str  # "" for the whole pod
    resource: str
    share: float  # of the request


class _Goal(Part):
    average_utilization: int | None = None


class _ResourceMetric(Part):
    name: str = ""
    container: str = ""
    target: _Goal = msgspec.field(default_factory=_Goal)


class _Metric(Part):
    resource: _ResourceMetric | None = None
    container_resource: _ResourceMetric | None = None

    @property
    def utilization(self) -> Utilization | None:
        # The controller goes by averageUtilization, whatever the type says.
        source = self.resource or self.container_resource
        if source and source.target.average_utilization:
            return Utilization(source.container, source.name, source.target.average_utilization / 100)
        return None


class _HpaSpec(Part):
    scale_target_ref: Target = msgspec.field(default_factory=Target)
    min_replicas: int = 1
    max_replicas: int = 1
    metrics: list[_Metric] | None = None


class _HpaStatus(Part):
    desired_replicas: int = 0


class Hpa(Part):
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    spec: _HpaSpec = msgspec.field(default_factory=_HpaSpec)
    status: _HpaStatus = msgspec.field(default_factory=_HpaStatus)

    @property
    def target(self) -> Target:
        return self.spec.scale_target_ref

    @property
    def min_replicas(self) -> int:
        return max(self.spec.min_replicas, 1)

    @property
    def max_replicas(self) -> int:
        return self.spec.max_replicas

    @property
    def utilization_by_position(self) -> dict[int, Utilization]:
        """The goals that are a share of a request, and so move with it, by their place in `metrics`."""
        if not self.spec.metrics:
            return {0: Utilization("", "cpu", _USUAL_SHARE)}
        return {at: goal for at, metric in enumerate(self.spec.metrics) if (goal := metric.utilization)}

    @property
    def utilization_targets(self) -> list[Utilization]:
        return list(self.utilization_by_position.values())

    @property
    def made_by_keda(self) -> bool:
        return any(owner.kind == "ScaledObject" for owner in self.metadata.owner_references or ())


class _TriggerSettings(Part):
    type: str = ""  # where older ScaledObjects have their metricType
    value: Quantity = ""
    container_name: str = ""


class _Trigger(Part):
    type: str = ""
    metric_type: str = ""
    metadata: _TriggerSettings | None = None

    @property
    def utilization(self) -> Utilization | None:
        settings = self.metadata or _TriggerSettings()
        if self.type not in ("cpu", "memory") or (self.metric_type or settings.type) == "AverageValue":
            return None
        percent = amount(settings.value)
        return Utilization(settings.container_name, self.type, percent / 100) if percent else None


class _ScaledObjectSpec(Part):
    scale_target_ref: Target = msgspec.field(default_factory=Target)
    min_replica_count: int = 0
    max_replica_count: int = 100
    triggers: list[_Trigger] | None = None


class ScaledObject(Part):
    """It reads as the HPA that KEDA makes from it, and deletes while it is paused."""

    metadata: Metadata = msgspec.field(default_factory=Metadata)
    spec: _ScaledObjectSpec = msgspec.field(default_factory=_ScaledObjectSpec)

    @property
    def target(self) -> Target:
        return Target(self.spec.scale_target_ref.kind or "Deployment", self.spec.scale_target_ref.name)

    @property
    def min_replicas(self) -> int:
        return max(self.spec.min_replica_count, 1)

    @property
    def max_replicas(self) -> int:
        return self.spec.max_replica_count

    @property
    def utilization_by_position(self) -> dict[int, Utilization]:
        """The goals that are a share of a request, by their place in `triggers`."""
        triggers = enumerate(self.spec.triggers or ())
        return {at: goal for at, trigger in triggers if (goal := trigger.utilization)}

    @property
    def utilization_targets(self) -> list[Utilization]:
        return list(self.utilization_by_position.values())


class _UpdatePolicy(Part):
    update_mode: str | None = None


class _VpaSpec(Part):
    target_ref: Target | None = None
    update_policy: _UpdatePolicy | None = None


class Vpa(Part):
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    spec: _VpaSpec = msgspec.field(default_factory=_VpaSpec)

    @property
    def target(self) -> Target:
        return self.spec.target_ref or Target()

    @property
    def acts(self) -> bool:
        """Whether it sets requests, and does not only recommend them."""
        return not (self.spec.update_policy and self.spec.update_policy.update_mode == "Off")
