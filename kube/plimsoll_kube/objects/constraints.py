"""What a pod says about the nodes that it may have, or would like."""

import msgspec

from plimsoll_kube.objects.core import Node, Pod, PodSpec, Taint


class Toleration(msgspec.Struct, gc=False):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""


class _Requirement(msgspec.Struct, gc=False):
    key: str
    operator: str
    values: list[str] | None = None


class _Term(msgspec.Struct, rename="camel", gc=False):
    match_expressions: list[_Requirement] | None = None
    match_fields: list[_Requirement] | None = None


class _Selector(msgspec.Struct, rename="camel", gc=False):
    node_selector_terms: list[_Term] | None = None


class _NodeAffinity(msgspec.Struct, rename="camel", gc=False):
    required_during_scheduling_ignored_during_execution: _Selector | None = None


class _Affinity(msgspec.Struct, rename="camel", gc=False):
    node_affinity: _NodeAffinity | None = None


class _Unread(msgspec.Struct, gc=False):
    pass


class ConstrainedSpec(PodSpec):
    node_selector: dict[str, str] | None = None
    tolerations: list[Toleration] | None = None
    affinity: _Affinity | None = None
    topology_spread_constraints: list[_Unread] | None = None


class ConstrainedPod(Pod):
    """A pod with the fields that matter only until it is placed."""

    spec: ConstrainedSpec = msgspec.field(default_factory=ConstrainedSpec)


def tolerates(spec: ConstrainedSpec, taint: Taint) -> bool:
    return any(
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and (toleration.operator == "Exists" or toleration.value == taint.value)
        for toleration in spec.tolerations or ()
    )


def why_barred(spec: ConstrainedSpec, node: Node) -> str | None:
    """Judges by the node alone: other pods, volumes and ports are not considered."""
    labels = node.metadata.labels or {}
    cordon = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")
    if node.spec.unschedulable and not tolerates(spec, cordon):
        return "cordoned"
    if any(t.effect != "PreferNoSchedule" and not tolerates(spec, t) for t in node.spec.taints or ()):
        return "tainted"
    if not (spec.node_selector or {}).items() <= labels.items():
        return "node selector"
    affinity = spec.affinity.node_affinity if spec.affinity else None
    required = affinity.required_during_scheduling_ignored_during_execution if affinity else None
    if required and not any(_matches(term, node) for term in required.node_selector_terms or ()):
        return "node affinity"
    return None


def _matches(term: _Term, node: Node) -> bool:
    labels = node.metadata.labels or {}
    verdicts = [_meets(need, labels.get(need.key)) for need in term.match_expressions or ()]
    verdicts += [_meets(need, node.metadata.name) for need in term.match_fields or ()]
    return bool(verdicts) and all(verdicts)


def _meets(need: _Requirement, value: str | None) -> bool:
    values = need.values or []
    if need.operator in ("In", "NotIn"):
        return (value in values) == (need.operator == "In")
    if need.operator in ("Exists", "DoesNotExist"):
        return (value is not None) == (need.operator == "Exists")
    try:
        excess = int(value or "") - int(values[0])
    except (IndexError, ValueError):
        return False
    return excess > 0 if need.operator == "Gt" else excess < 0
