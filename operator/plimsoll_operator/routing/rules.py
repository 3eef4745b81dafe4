"""Which new pods go to Plimsoll, and what is changed in them."""

from enum import StrEnum

import msgspec

from plimsoll_kube.api.client import Json
from plimsoll_kube.evictions import SCHEDULER
from plimsoll_kube.objects.constraints import ConstrainedSpec, Term
from plimsoll_kube.objects.workloads import in_pod_group

LABEL = "plimsoll.dev/placement"

_ORDINARY_RESOURCES = ("cpu", "memory", "ephemeral-storage")
# Labels by which a pod can choose nodes and still be expected to fit in the node pool.
_GENERIC_NODE_LABELS = (
    "kubernetes.io/arch",
    "kubernetes.io/os",
    "topology.kubernetes.io/region",
    "topology.kubernetes.io/zone",
)


class NodePool(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """The nodes set aside for Plimsoll. With no selector, it shares all nodes with the default scheduler."""

    node_selector: dict[str, str] = {}
    tolerations: list[Json] = []


def parse_node_pool(text: str) -> NodePool:
    try:
        return msgspec.json.decode(text, type=NodePool)
    except msgspec.DecodeError as error:
        raise ValueError(
            f"--routing takes JSON with nodeSelector and tolerations, or {{}}: {error}"
        ) from error


class Outcome(StrEnum):
    ROUTED = "routed"
    NAMES_PLIMSOLL = "names_plimsoll"
    OTHER_SCHEDULER = "other_scheduler"
    NAMES_NODE = "names_node"
    DAEMON_SET = "daemon_set"
    SYSTEM_NAMESPACE = "system_namespace"
    OPTED_OUT = "opted_out"
    DEVICES = "devices"
    OUTSIDE_POOL = "outside_pool"
    POD_GROUP = "pod_group"
    SCHEDULER_DOWN = "scheduler_down"


def route(pod: Json, *, system: bool, pool: NodePool, scheduler_alive: bool) -> tuple[Outcome, list[Json]]:
    """The outcome for a new pod, and a JSON patch. `system` says that its namespace is never routed."""
    spec = pod["spec"]
    if exemption := Outcome.SYSTEM_NAMESPACE if system else _exemption(pod, pool):
        return exemption, []
    if spec.get("schedulerName") == SCHEDULER:
        return Outcome.NAMES_PLIMSOLL, _into_pool(spec, pool)
    # No pod of a group is scheduled unless all name one scheduler, and routing may miss any of them.
    if in_pod_group(spec):
        return Outcome.POD_GROUP, []
    if not scheduler_alive:
        return Outcome.SCHEDULER_DOWN, []
    return Outcome.ROUTED, [_put("schedulerName", SCHEDULER), *_into_pool(spec, pool)]


def _exemption(pod: Json, pool: NodePool) -> Outcome | None:
    metadata, spec = pod.get("metadata") or {}, pod["spec"]
    if (spec.get("schedulerName") or "default-scheduler") not in ("default-scheduler", SCHEDULER):
        return Outcome.OTHER_SCHEDULER
    if spec.get("nodeName"):
        return Outcome.NAMES_NODE
    if any(owner.get("kind") == "DaemonSet" for owner in metadata.get("ownerReferences") or ()):
        return Outcome.DAEMON_SET
    if (metadata.get("labels") or {}).get(LABEL) == "disabled":
        return Outcome.OPTED_OUT
    if _wants_devices(spec):
        return Outcome.DEVICES
    if pool.node_selector and (_tied_to_nodes(spec) or _chooses_other_nodes(spec, pool)):
        return Outcome.OUTSIDE_POOL
    return None


def _wants_devices(spec: Json) -> bool:
    return bool(spec.get("resourceClaims")) or any(
        name not in _ORDINARY_RESOURCES and not name.startswith("hugepages-")
        for container in (spec.get("containers") or []) + (spec.get("initContainers") or [])
        for kind in ("requests", "limits")
        for name in (container.get("resources") or {}).get(kind) or ()
    )


def _tied_to_nodes(spec: Json) -> bool:
    """Whether it must run near a disk or another pod, which may be outside the pool."""
    affinity = (spec.get("affinity") or {}).get("podAffinity") or {}
    return bool(affinity.get("requiredDuringSchedulingIgnoredDuringExecution")) or any(
        volume.get("persistentVolumeClaim") for volume in spec.get("volumes") or ()
    )


def _chooses_other_nodes(spec: Json, pool: NodePool) -> bool:
    """Whether adding the pool's selector might leave the pod with no node at all."""

    def harmless(key: str, values: tuple[str, ...]) -> bool:
        return pool.node_selector[key] in values if key in pool.node_selector else key in _GENERIC_NODE_LABELS

    def term_is_harmless(term: Term) -> bool:
        return not term.match_fields and all(
            harmless(need.key, need.values if need.operator == "In" else ())
            for need in term.match_expressions
        )

    terms = msgspec.convert({"affinity": spec.get("affinity")}, ConstrainedSpec).required_terms
    selector_is_harmless = all(
        harmless(key, (value,)) for key, value in (spec.get("nodeSelector") or {}).items()
    )
    return not (selector_is_harmless and (not terms or any(map(term_is_harmless, terms))))


def _into_pool(spec: Json, pool: NodePool) -> list[Json]:
    selector, tolerations = spec.get("nodeSelector") or {}, spec.get("tolerations") or []
    patch = []
    if not pool.node_selector.items() <= selector.items():
        patch.append(_put("nodeSelector", selector | pool.node_selector))
    if missing := [toleration for toleration in pool.tolerations if toleration not in tolerations]:
        patch.append(_put("tolerations", tolerations + missing))
    return patch


def _put(field: str, value: object) -> Json:
    return {"op": "add", "path": f"/spec/{field}", "value": value}
