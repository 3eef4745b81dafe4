"""What a pod says about the nodes that it may have, or would like."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from plimsoll_kube.objects.core import Node, Pod, PodSpec, Taint

_CORDON = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")


class Toleration(msgspec.Struct, frozen=True, gc=False):
    key: str = ""
    operator: str = ""  # which means Equal
    value: str = ""
    effect: str = ""


class Requirement(msgspec.Struct, frozen=True, gc=False):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class Term(msgspec.Struct, frozen=True, rename="camel", gc=False):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class _Selector(msgspec.Struct, rename="camel", gc=False):
    node_selector_terms: tuple[Term, ...] | None = None


class _NodeAffinity(msgspec.Struct, gc=False):
    required: _Selector | None = msgspec.field(
        name="requiredDuringSchedulingIgnoredDuringExecution", default=None
    )


class _Unread(msgspec.Struct, gc=False):
    pass


class _Affinity(msgspec.Struct, rename="camel", gc=False):
    node_affinity: _NodeAffinity | None = None
    pod_affinity: _Unread | None = None
    pod_anti_affinity: _Unread | None = None


class ConstrainedSpec(PodSpec):
    node_selector: dict[str, str] | None = None
    tolerations: list[Toleration] | None = None
    affinity: _Affinity | None = None
    topology_spread_constraints: list[_Unread] | None = None

    @property
    def required_terms(self) -> tuple[Term, ...]:
        """Of its node affinity. A node must meet any one, if there are any."""
        affinity = self.affinity.node_affinity if self.affinity else None
        return (affinity.required.node_selector_terms or ()) if affinity and affinity.required else ()


class ConstrainedPod(Pod):
    """A pod with the fields that matter only until it is placed."""

    spec: ConstrainedSpec = msgspec.field(default_factory=ConstrainedSpec)


def tolerates(tolerations: Iterable[Toleration] | None, taint: Taint) -> bool:
    return any(
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and (toleration.operator == "Exists" or toleration.value == taint.value)
        for toleration in tolerations or ()
    )


def why_barred(spec: ConstrainedSpec, node: Node) -> str | None:
    """Judges by the node alone: other pods, volumes and ports are not considered."""
    return why_unfit(node, spec.node_selector or {}, spec.required_terms, spec.tolerations or ())


def why_unfit(
    node: Node, selector: Mapping[str, str], terms: Sequence[Term], tolerations: Sequence[Toleration]
) -> str | None:
    if node.spec.unschedulable and not tolerates(tolerations, _CORDON):
        return "cordoned"
    if any(t.effect != "PreferNoSchedule" and not tolerates(tolerations, t) for t in node.spec.taints or ()):
        return "tainted"
    if not selector.items() <= (node.metadata.labels or {}).items():
        return "node selector"
    return "node affinity" if terms and not any(_matches(term, node) for term in terms) else None


def selects(selector: Mapping[str, Any], labels: Mapping[str, str]) -> bool:
    """Whether a label selector, with `matchLabels` and `matchExpressions`, selects these labels."""
    return (selector.get("matchLabels") or {}).items() <= labels.items() and all(
        _meets(Requirement(need["key"], need["operator"], need.get("values") or ()), labels.get(need["key"]))
        for need in selector.get("matchExpressions") or ()
    )


def _matches(term: Term, node: Node) -> bool:
    labels = node.metadata.labels or {}
    verdicts = [_meets(need, labels.get(need.key)) for need in term.match_expressions]
    verdicts += [_meets(need, node.metadata.name) for need in term.match_fields]
    return bool(verdicts) and all(verdicts)


def _meets(need: Requirement, value: str | None) -> bool:
    if need.operator in ("In", "NotIn"):
        return (value in need.values) == (need.operator == "In")
    if need.operator in ("Exists", "DoesNotExist"):
        return (value is not None) == (need.operator == "Exists")
    try:
        excess = int(value or "") - int(need.values[0])
    except (IndexError, ValueError):
        return False
    return excess > 0 if need.operator == "Gt" else excess < 0
