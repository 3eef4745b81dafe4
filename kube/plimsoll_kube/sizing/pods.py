"""The fields of a pod that sizing reads, and the marks that Plimsoll and its team put on it."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Literal

import msgspec

from plimsoll_kube.objects import core
from plimsoll_kube.objects.constraints import ConstrainedSpec
from plimsoll_kube.objects.moving import MovablePod, Volume
from plimsoll_kube.objects.quantities import MAX_LENGTH, Quantity, amount, format_quantity
from plimsoll_kube.objects.requests import pod_requests
from plimsoll_policy.sizing.shapes import UNSET, Size

LABEL = "plimsoll.dev/sizing"
WRITTEN = "plimsoll.dev/written-requests"  # JSON: by container, the requests before any sizing
SIZED_AT = "plimsoll.dev/sized-at"
PLACEHOLDER = "plimsoll.dev/placeholder"  # in Plimsoll's namespace, labels a pod that only holds room
INFEASIBLE = "plimsoll.dev/infeasible"  # such as "memory": what its kubelet has refused to resize
RESOURCES = ("cpu", "memory")
# Above any real container, and small enough that sums with it lose no millicore or byte.
MAX_REQUEST = Size(2048.0, 32 * 2.0**40)
_OPTED_IN = ("enabled", "enable", "true", "on", "yes", "1")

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


class _Volume(Volume):
    downward_api: _Files | None = msgspec.field(name="downwardAPI", default=None)
    projected: _Projected | None = None


class _ResizePolicy(core.Part):
    resource_name: str = ""
    restart_policy: str = ""


class SizableContainer(core.Container):
    env: list[_Variable] | None = None
    resize_policy: list[_ResizePolicy] | None = None


class _System(core.Part):
    name: str = ""


class _Spec(ConstrainedSpec):
    os: _System | None = None
    containers: list[SizableContainer] | None = None  # type: ignore[assignment]
    init_containers: list[SizableContainer] | None = None  # type: ignore[assignment]
    volumes: list[_Volume] | None = None


class _Owner(core.Owner):
    api_version: str = ""
    uid: str = ""


class _Metadata(core.Metadata):
    resource_version: str = ""
    generation: int = 0
    owner_references: list[_Owner] | None = None  # type: ignore[assignment]


class _Condition(core.Condition):
    observed_generation: int = 0


class _Ended(core.Part):
    reason: str = ""
    finished_at: datetime | None = None


class _State(core.ContainerState):
    terminated: _Ended | None = None


class _ContainerStatus(core.ContainerStatus):
    state: _State | None = None
    last_state: _State | None = None
    restart_count: int = 0


class _Status(core.PodStatus):
    reason: str = ""
    message: str = ""
    conditions: list[_Condition] | None = None  # type: ignore[assignment]
    container_statuses: list[_ContainerStatus] | None = None  # type: ignore[assignment]
    init_container_statuses: list[_ContainerStatus] | None = None  # type: ignore[assignment]


class SizablePod(MovablePod):
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)
    spec: _Spec = msgspec.field(default_factory=_Spec)  # type: ignore[assignment]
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
                if not all(
                    0 <= amount(value, -1.0) <= getattr(MAX_REQUEST, name) for name, value in requests.items()
                ):
                    return {}
                limits = (each.resources and each.resources.limits) or {}
                found[each.name] = {
                    name: min(value, limits.get(name, value), key=amount) for name, value in requests.items()
                }
        return found

    @property
    def statuses(self) -> list[_ContainerStatus]:
        return [*(self.status.container_statuses or ()), *(self.status.init_container_statuses or ())]

    @property
    def held_up_resize(self) -> core.Condition | None:
        """The kubelet's answer to the present spec, if that is Deferred or Infeasible."""
        for each in self.status.conditions or ():
            if each.type == "PodResizePending" and each.status != "False":
                return None if 0 < each.observed_generation < self.metadata.generation else each
        return None

    @property
    def exposed(self) -> set[tuple[str, str]]:
        """The container and the field of each reference in the downward API."""
        return set(_exposed(self.spec))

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


def _sidecars(spec: _Spec) -> list[SizableContainer]:
    return [each for each in spec.init_containers or () if each.restart_policy == "Always"]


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

    def as_written(containers: list[SizableContainer] | None) -> list[core.Container]:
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


def pair(found: Mapping[str, Quantity] | None) -> Pair:
    return (amount(found.get("cpu", 0)), amount(found.get("memory", 0))) if found else (0.0, 0.0)


def quantities(size: Pair) -> dict[str, str]:
    """As in a manifest, without what is not set."""
    return {
        name: format_quantity(Decimal(f"{value:.9f}"), binary=name == "memory")
        for name, value in zip(RESOURCES, size, strict=True)
        if value
    }


def size_of(found: Mapping[str, Quantity] | None) -> Size:
    """Of one container. An absurd amount reads as MAX_REQUEST."""
    return Size(*map(min, pair(found), MAX_REQUEST)) if found else UNSET


def opts_out(metadata: core.Metadata) -> bool:
    """In doubt, it does: any value but a plain yes counts, in a label or an annotation."""
    return any(
        marks[LABEL].strip().lower() not in _OPTED_IN
        for marks in (metadata.labels, metadata.annotations)
        if marks and LABEL in marks
    )
