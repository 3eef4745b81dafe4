"""The one translation of a Kubernetes pod into the sizing engine's. It decides nothing."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakValueDictionary

import msgspec

from plimsoll_kube.objects import core
from plimsoll_kube.objects.moving import why_unmovable
from plimsoll_kube.objects.reading import runs_as
from plimsoll_kube.objects.workloads import BOUND_TO_A_NODE, controller_of, workload_key, workload_of
from plimsoll_kube.sizing.nodes import OS_LABEL, NodeRules, node_rules
from plimsoll_kube.sizing.pods import (
    INFEASIBLE,
    RESOURCES,
    SizableContainer,
    SizablePod,
    opts_out,
    quantities,
    size_of,
)
from plimsoll_kube.sizing.ranges import NO_DEFAULTS, Defaults
from plimsoll_policy.sizing.reasons import Reason
from plimsoll_policy.sizing.shapes import Container, InitContainer, Shape, Size
from plimsoll_policy.sizing.workload import Kind, Phase, Pod

_KUEUE_MANAGED, _KUEUE_QUEUE = "kueue.x-k8s.io/managed", "kueue.x-k8s.io/queue-name"
_BUILT_IN_GROUPS = ("", "apps", "batch")
_BUILT_IN_KINDS = ("ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job", "Node", "Pod")
# These make a pod for one run, and never compare it with what they asked for.
_RUNNERS = (
    ("argoproj.io", "Workflow"),
    ("tekton.dev", "TaskRun"),
    ("sparkoperator.k8s.io", "SparkApplication"),
    ("actions.github.com", "EphemeralRunner"),
)
_NONE: frozenset[str] = frozenset()
_MOST_RECENT_SHAPES = 256


@dataclass(frozen=True, slots=True, kw_only=True, weakref_slot=True)
class Origin:
    """What ties a pod to its surroundings. Pods from one template share one."""

    workload: str  # namespace/kind/name
    controller: tuple[str, str]  # its kind and name
    kind: Kind = "service"
    custom_owner: bool = False
    labels: tuple[tuple[str, str], ...] = ()
    rules: NodeRules = ((), (), ())

    @property
    def namespace(self) -> str:
        return self.workload.partition("/")[0]


class PodFacts(NamedTuple):
    pod: Pod  # named namespace/name
    origin: Origin
    created_at: float
    asked: dict[str, Size] | None = None  # its spec's requests, while its kubelet holds up a resize to them


_origins: WeakValueDictionary[int, Origin] = WeakValueDictionary()
_recent_shapes: dict[bytes, Shape] = {}  # by a hash of all that `shape_of` reads


def facts_of(pod: SizablePod, *, new: bool = False, defaults: Defaults = NO_DEFAULTS) -> PodFacts:
    """`new` is for a pod that is being admitted, whose containers may still get a LimitRange's `defaults`."""
    metadata, origin, written = pod.metadata, _origin(pod), pod.written
    held_up = pod.held_up_resize if written else None
    if held_up or defaults is not NO_DEFAULTS:
        shape = _shared_shape(shape_of(pod, allocated=_allocated(pod) if held_up else {}, defaults=defaults))
    else:
        shape = _usual_shape(pod, written)
    asked = shape_of(pod).current if held_up else None
    infeasible = set((metadata.annotations or {}).get(INFEASIBLE, "").split(",")).intersection(RESOURCES)
    if held_up and asked and held_up.reason == "Infeasible":
        infeasible.update(_blamed(asked, shape, held_up.message))
    key, node = f"{metadata.namespace}/{metadata.name}", pod.spec.node_name or _only_node(pod)
    system = pod.spec.os.name if pod.spec.os else (pod.spec.node_selector or {}).get(OS_LABEL)
    translated = Pod(
        name=key,
        shape=shape,
        phase="new" if new else _phase(pod),
        replica=replica_of(origin, key=key, node=node),
        node=node,
        ready=not new and pod.ready_since is not None,
        sized=bool(written),
        sized_at=pod.sized_at,
        exemption=exemption_of(pod),
        pinned=why_unmovable(pod) is not None,
        resizable=system != "windows",
        infeasible=frozenset(infeasible) or _NONE,
    )
    return PodFacts(translated, origin, pod.created_at, asked)


def shape_of(
    pod: SizablePod, *, allocated: dict[str, Size] | None = None, defaults: Defaults = NO_DEFAULTS
) -> Shape:
    written, exposed = pod.written, pod.exposed

    def container(spec: SizableContainer, *, sidecar: bool) -> Container:
        requests, limits = defaults.applied_to(spec.resources)
        limit = size_of(limits)
        return Container(
            name=spec.name,
            written=size_of(written.get(spec.name, requests)),
            current=(allocated or {}).get(spec.name) or size_of(requests),
            limit=limit,
            zero_limit=_names([name for name in RESOURCES if name in limits and not getattr(limit, name)]),
            sidecar=sidecar,
            exposed=_names([name for name in RESOURCES if (spec.name, f"requests.{name}") in exposed]),
            restarting=_names(
                [
                    rule.resource_name
                    for rule in spec.resize_policy or ()
                    if rule.restart_policy == "RestartContainer"
                ]
            ),
        )

    main = [container(spec, sidecar=False) for spec in pod.spec.containers or ()]
    sidecars: list[Container] = []
    inits = []
    for spec in pod.spec.init_containers or ():
        if spec.restart_policy == "Always":
            sidecars.append(container(spec, sidecar=True))
        else:
            request, limit = map(size_of, defaults.applied_to(spec.resources))
            beside = tuple(each.name for each in sidecars)
            inits.append(InitContainer(name=spec.name, request=request, limit=limit, beside=beside))
    return Shape(
        containers=(*main, *sidecars), init_containers=tuple(inits), overhead=size_of(pod.spec.overhead)
    )


def exemption_of(pod: SizablePod) -> Reason | None:
    """What a pod's own spec and marks say against sizing it."""
    labels, annotations, own = pod.metadata.labels or {}, pod.metadata.annotations or {}, pod.spec.resources
    owners = {owner.kind for owner in pod.metadata.owner_references or () if owner.controller}
    if "Node" in owners:
        return Reason.STATIC_POD
    if own and (own.requests or own.limits):
        return Reason.POD_LEVEL_RESOURCES
    # Kueue's webhook may come after ours, so a queue's name counts too. It compares a Job by its template.
    if _KUEUE_MANAGED in labels or (_KUEUE_QUEUE in labels and "Job" not in owners):
        return Reason.KUEUE
    if "vpaUpdates" in annotations:  # VPA's webhook has set its requests
        return Reason.VPA
    return Reason.DISABLED if opts_out(pod.metadata) else None


def why_unsizable(pod: core.Pod) -> str:
    """For a recording, which knows no SizingPolicy: the pod's own exemption, or Guaranteed, or nothing."""
    whole = msgspec.convert(pod, SizablePod, from_attributes=True)
    shape = shape_of(whole)
    return exemption_of(whole) or (
        Reason.GUARANTEED if shape.containers and shape.is_guaranteed(shape.written) else ""
    )


def replica_of(origin: Origin, *, key: str, node: str) -> str:
    """What a pod's own usage is learned under: its namespace/name, or in a DaemonSet its node."""
    return node if origin.kind == "daemon" else key


def kind_of(controller_kind: str, restart_policy: str = "") -> Kind:
    if controller_kind in BOUND_TO_A_NODE:
        return "daemon"
    if runs_as(controller_kind, restart_policy) == "job":
        return "job"
    return "stateful" if controller_kind == "StatefulSet" else "service"


def written_annotation(shape: Shape) -> str:
    return msgspec.json.encode({each.name: quantities(each.written) for each in shape.containers}).decode()


def _usual_shape(pod: SizablePod, written: dict[str, core.Quantities]) -> Shape:
    """Replicas come together, and each several times. Telling them alike is far quicker than `shape_of`."""
    spec = pod.spec
    parts = spec.containers, spec.init_containers, spec.overhead, written, pod.exposed
    source = hashlib.sha256(msgspec.json.encode(parts)).digest()
    if (shape := _recent_shapes.get(source)) is None:
        if len(_recent_shapes) >= _MOST_RECENT_SHAPES:
            _recent_shapes.clear()
        shape = _recent_shapes[source] = _shared_shape(shape_of(pod))
    return shape


def _origin(pod: SizablePod) -> Origin:
    controller = controller_of(pod.metadata)
    origin = Origin(
        workload=workload_key(pod.metadata.namespace, workload_of(pod.metadata, controller)),
        controller=(controller.kind, controller.name),
        kind=kind_of(controller.kind, pod.spec.restart_policy),
        custom_owner=_has_custom_owner(pod),
        labels=tuple(map(_shared_label, sorted((pod.metadata.labels or {}).items()))),
        rules=_shared_rules(node_rules(pod.spec)),
    )
    shared = _origins.setdefault(hash(origin), origin)
    return shared if shared == origin else origin


def _has_custom_owner(pod: SizablePod) -> bool:
    for owner in pod.metadata.owner_references or ():
        if owner.controller:
            group = owner.api_version.rpartition("/")[0]
            built_in = group in _BUILT_IN_GROUPS and owner.kind in _BUILT_IN_KINDS
            return not built_in and (group, owner.kind) not in _RUNNERS
    return False


def _phase(pod: SizablePod) -> Phase:
    if pod.metadata.deletion_timestamp or pod.finished:
        return "ending"
    return "running" if pod.spec.node_name else "pending"


def _only_node(pod: SizablePod) -> str:
    """The DaemonSet controller names a pod's node in its affinity."""
    terms = pod.spec.required_terms
    names = {
        name for term in terms for need in term.match_fields if need.operator == "In" for name in need.values
    }
    return names.pop() if len(names) == 1 and all(term.match_fields for term in terms) else ""


def _allocated(pod: SizablePod) -> dict[str, Size]:
    return {
        status.name: size_of(held)
        for status in pod.statuses
        if (held := status.allocated_resources or (status.resources and status.resources.requests))
    }


def _blamed(asked: dict[str, Size], shape: Shape, message: str) -> list[str]:
    """The kubelet refuses a resize whole. Only one resource is blamed, so that the other is tried alone."""
    differing = [
        name
        for index, name in enumerate(RESOURCES)
        if any(asked[each.name][index] != each.current[index] for each in shape.containers)
    ]
    return differing if len(differing) < len(RESOURCES) else ["cpu" if "cpu" in message.lower() else "memory"]


def _names(names: list[str]) -> frozenset[str]:
    return frozenset(names) if names else _NONE


@lru_cache(maxsize=32_768)
def _shared_shape(shape: Shape) -> Shape:
    return shape


@lru_cache(maxsize=1024)
def _shared_label(label: tuple[str, str]) -> tuple[str, str]:
    return label


@lru_cache(maxsize=64)
def _shared_rules(rules: NodeRules) -> NodeRules:
    return rules
