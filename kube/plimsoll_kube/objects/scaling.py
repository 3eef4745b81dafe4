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


class Goal(NamedTuple):
    """A metric of CPU or memory: a share of the request, or else an amount for each pod."""

    container: str  # "" for the whole pod
    resource: str
    share: float = 0.0
    amount: float = 0.0


class _Goal(Part):
    average_utilization: int | None = None
    average_value: Quantity = 0


class _ResourceMetric(Part):
    name: str = ""
    container: str = ""
    target: _Goal = msgspec.field(default_factory=_Goal)


class _Metric(Part):
    resource: _ResourceMetric | None = None
    container_resource: _ResourceMetric | None = None

    @property
    def goal(self) -> Goal | None:
        if not (source := self.resource or self.container_resource):
            return None
        # The controller goes by the field that is set, whatever the type says.
        share = (source.target.average_utilization or 0) / 100
        return Goal(source.container, source.name, share, amount(source.target.average_value))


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
    def goals(self) -> list[Goal | None]:
        """One for each metric, and None for a metric that is not of CPU or memory."""
        return [each.goal for each in self.spec.metrics or ()] or [Goal("", "cpu", _USUAL_SHARE)]

    @property
    def utilization_targets(self) -> list[Goal]:
        """The goals that are a share of a request, and so move with it."""
        return [goal for goal in self.goals if goal and goal.share]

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
    metadata: _TriggerSettings = msgspec.field(default_factory=_TriggerSettings)

    @property
    def goal(self) -> Goal | None:
        if self.type not in ("cpu", "memory"):
            return None
        settings = self.metadata
        if (self.metric_type or settings.type) == "AverageValue":
            return Goal(settings.container_name, self.type, amount=amount(settings.value))
        return Goal(settings.container_name, self.type, share=amount(settings.value) / 100)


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
    def goals(self) -> list[Goal | None]:
        """One for each trigger, and None for a trigger that is not of CPU or memory."""
        return [each.goal for each in self.spec.triggers or ()]

    @property
    def utilization_targets(self) -> list[Goal]:
        return [goal for goal in self.goals if goal and goal.share]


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
