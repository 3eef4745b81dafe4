"""HorizontalPodAutoscalers and VerticalPodAutoscalers: which workloads they govern, and how."""

from typing import NamedTuple

import msgspec

from plimsoll_kube.objects.core import Metadata, Part

HPAS = "/apis/autoscaling/v2/horizontalpodautoscalers"
VPAS = "/apis/autoscaling.k8s.io/v1/verticalpodautoscalers"


class Target(Part):
    kind: str = ""
    name: str = ""


class Utilization(NamedTuple):
    container: str  # "" for the whole pod
    resource: str
    share: float  # of the request


class _Goal(Part):
    type: str = ""
    average_utilization: int | None = None


class _ResourceMetric(Part):
    name: str = ""
    container: str = ""
    target: _Goal = msgspec.field(default_factory=_Goal)


class _Metric(Part):
    resource: _ResourceMetric | None = None
    container_resource: _ResourceMetric | None = None


class _HpaSpec(Part):
    scale_target_ref: Target = msgspec.field(default_factory=Target)
    metrics: list[_Metric] | None = None


class Hpa(Part):
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    spec: _HpaSpec = msgspec.field(default_factory=_HpaSpec)

    @property
    def target(self) -> Target:
        return self.spec.scale_target_ref

    @property
    def utilization_targets(self) -> list[Utilization]:
        """The goals that are a share of a request, and so move with it."""
        if not self.spec.metrics:
            return [Utilization("", "cpu", 0.8)]  # Kubernetes' default
        # The controller goes by averageUtilization, whatever the type says.
        return [
            Utilization(source.container, source.name, source.target.average_utilization / 100)
            for metric in self.spec.metrics
            if (source := metric.resource or metric.container_resource) and source.target.average_utilization
        ]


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
