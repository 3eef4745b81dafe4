"""What sizing reads in a pod: its containers as written and as they are, and what must be left alone."""

from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Literal

import msgspec

from plimsoll_kube.objects import core
from plimsoll_kube.objects.constraints import ConstrainedSpec
from plimsoll_kube.objects.quantities import MAX_LENGTH, amount, format_quantity
from plimsoll_kube.objects.requests import is_guaranteed, pod_limits, pod_requests
from plimsoll_kube.objects.workloads import controller_of

LABEL = "plimsoll.dev/sizing"
WRITTEN = "plimsoll.dev/written-requests"  # JSON: by container, the requests before any sizing
SIZED_AT = "plimsoll.dev/sized-at"
RESOURCES = ("cpu", "memory")

Pair = tuple[float, float]  # cores and bytes; 0 is not set
_Kept = dict[str, dict[Literal["cpu", "memory"], Annotated[str, msgspec.Meta(max_length=MAX_LENGTH)]]]


class _FieldRef(core.Part):
    container_name: str = ""
    resource: str = ""


class _Exposed(core.Part):
    resource_field_ref: _FieldRef | None = None


class _Variable(core.Part):
    value_from: _Exposed | None = None


class _Files(core.Part):
    items: list[_Exposed] | None = None


class _Source(core.Part):
    downward_api: _Files | None = msgspec.field(name="downwardAPI", default=None)


class _Projected(core.Part):
    sources: list[_Source] | None = None


class _Volume(_Source):
    projected: _Projected | None = None


class _ResizePolicy(core.Part):
    resource_name: str = ""
    restart_policy: str = ""


class _Container(core.Container):
    env: list[_Variable] | None = None
    resize_policy: list[_ResizePolicy] | None = None


class _Spec(ConstrainedSpec):
    containers: list[_Container] | None = None  # type: ignore[assignment]
    init_containers: list[_Container] | None = None  # type: ignore[assignment]
    volumes: list[_Volume] | None = None


class _Metadata(core.Metadata):
    resource_version: str = ""


class _Ended(core.Part):
    reason: str = ""
    finished_at: datetime | None = None


class _State(core.ContainerState):
    terminated: _Ended | None = None


class _ContainerStatus(core.ContainerStatus):
    state: _State | None = None
    last_state: _State | None = None


class _Status(core.PodStatus):
    reason: str = ""
    message: str = ""
    container_statuses: list[_ContainerStatus] | None = None  # type: ignore[assignment]
    init_container_statuses: list[_ContainerStatus] | None = None  # type: ignore[assignment]


class SizablePod(core.Pod):
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)

    @property
    def written(self) -> dict[str, core.Quantities]:
        """By container. Empty if the pod was never sized, or if somebody has spoiled the annotation.

        Tenants can write it, or copy it into a template, so it never gives more than a container's limit.
        """
        if not (kept := (self.metadata.annotations or {}).get(WRITTEN)):
            return {}
        try:
            by_container = msgspec.json.decode(kept, type=_Kept)
        except ValueError:
            return {}
        found: dict[str, core.Quantities] = {}
        for each in (*(self.spec.containers or ()), *_sidecars(self.spec)):
            if (requests := by_container.get(each.name)) is not None:
                if any(amount(value, -1.0) < 0 for value in requests.values()):
                    return {}
                limits = (each.resources and each.resources.limits) or {}
                found[each.name] = {
                    name: min(value, limits.get(name, value), key=amount) for name, value in requests.items()
                }
        return found

    @property
    def created_at(self) -> float:
        return self.metadata.creation_timestamp.timestamp() if self.metadata.creation_timestamp else 0.0

    @property
    def ready_since(self) -> float | None:
        """None while it is not Ready. A running pod without that condition counts as Ready."""
        if (ready := self.condition("Ready")) is None:
            return self.running_since
        if ready.status != "True":
            return None
        return ready.last_transition_time.timestamp() if ready.last_transition_time else 0.0

    @property
    def sized_at(self) -> float:
        """When it got its present requests."""
        try:
            return datetime.fromisoformat((self.metadata.annotations or {}).get(SIZED_AT, "")).timestamp()
        except ValueError:
            return self.created_at


class ContainerShape(msgspec.Struct, frozen=True, rename="camel", gc=False):
    name: str
    sidecar: bool
    written: Pair
    current: Pair
    limit: Pair
    exposed: tuple[str, ...] = ()  # the requests that the pod reads through the downward API
    restarting: tuple[str, ...] = ()  # the resources whose resize would restart it


class Shape(msgspec.Struct, frozen=True, rename="camel", gc=False):
    """All that decides a pod's size. Replicas have equal shapes."""

    controller: tuple[str, str]  # its kind and name
    containers: tuple[ContainerShape, ...]  # those that keep running
    limit: Pair  # of the whole pod
    exemption: str = ""  # the reason why it is never sized


def shape_of(pod: SizablePod) -> Shape:
    written, exposed = pod.written, set(_exposed(pod.spec))
    containers = tuple(
        ContainerShape(
            name=each.name,
            sidecar=sidecar,
            written=pair(written.get(each.name, _requests(each))),
            current=pair(_requests(each)),
            limit=pair(each.resources.limits if each.resources else None),
            exposed=tuple(name for name in RESOURCES if (each.name, f"requests.{name}") in exposed),
            restarting=tuple(
                policy.resource_name
                for policy in each.resize_policy or ()
                if policy.restart_policy == "RestartContainer"
            ),
        )
        for sidecar, group in ((False, pod.spec.containers or ()), (True, _sidecars(pod.spec)))
        for each in group
    )
    kind, name, _ = controller_of(pod.metadata)
    return Shape((kind, name), containers, pair(pod_limits(pod)), _exemption(pod, kind, containers))


def _sidecars(spec: _Spec) -> list[_Container]:
    return [each for each in spec.init_containers or () if each.restart_policy == "Always"]


def why_unsizable(pod: core.Pod) -> str:
    """What a pod's own spec and marks say against sizing it, if anything."""
    own, annotations = pod.spec.resources, pod.metadata.annotations or {}
    if own and (own.requests or own.limits):
        return "PodLevelResources"
    if "vpaUpdates" in annotations:  # VPA's webhook has set its requests
        return "VPA"
    if is_guaranteed(pod):
        return "Guaranteed"
    return (
        "Disabled" if "disabled" in (annotations.get(LABEL), (pod.metadata.labels or {}).get(LABEL)) else ""
    )


def _exemption(pod: SizablePod, kind: str, containers: tuple[ContainerShape, ...]) -> str:
    if kind in ("DaemonSet", "Node"):
        return "DaemonSet" if kind == "DaemonSet" else "StaticPod"
    if all(all(each.limit) and each.written == each.limit for each in containers):
        return "Guaranteed"  # or Burstable by an init container alone
    return why_unsizable(pod)


def _exposed(spec: _Spec) -> Iterator[tuple[str, str]]:
    """The container and the field of each reference in the downward API."""
    for container in (*(spec.containers or ()), *(spec.init_containers or ())):
        for variable in container.env or ():
            if variable.value_from and (field := variable.value_from.resource_field_ref):
                yield field.container_name or container.name, field.resource
    for volume in spec.volumes or ():
        for source in (volume, *((volume.projected and volume.projected.sources) or ())):
            for item in (source.downward_api and source.downward_api.items) or ():
                if field := item.resource_field_ref:
                    yield field.container_name, field.resource


def _requests(container: core.Container) -> core.Quantities | None:
    return container.resources.requests if container.resources else None


def written_total(pod: SizablePod) -> Pair:
    """What the whole pod would reserve if it had never been sized."""
    written = pod.written

    def as_written(containers: list[_Container] | None) -> list[core.Container]:
        return [
            core.Container(
                name=each.name,
                restart_policy=each.restart_policy,
                resources=core.Resources(requests=written.get(each.name, _requests(each))),
            )
            for each in containers or ()
        ]

    spec = core.PodSpec(
        containers=as_written(pod.spec.containers),
        init_containers=as_written(pod.spec.init_containers),
        resources=pod.spec.resources,
        overhead=pod.spec.overhead,
    )
    return pair(pod_requests(core.Pod(spec=spec)))


def written_annotation(shape: Shape) -> str:
    return msgspec.json.encode({each.name: quantities(each.written) for each in shape.containers}).decode()


def pair(found: core.Quantities | dict[str, float] | dict[str, str] | None) -> Pair:
    return (amount(found.get("cpu", 0)), amount(found.get("memory", 0))) if found else (0.0, 0.0)


def quantities(size: Pair) -> dict[str, str]:
    """As in a manifest, without what is not set."""
    return {
        name: format_quantity(Decimal(f"{value:.9f}"), binary=name == "memory")
        for name, value in zip(RESOURCES, size, strict=True)
        if value
    }
