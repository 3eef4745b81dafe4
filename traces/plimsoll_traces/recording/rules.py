"""Which nodes a pod may run on: its node selector, required node affinity and tolerations."""

import re
from collections.abc import Iterable

import msgspec

from plimsoll_kube.objects.constraints import ConstrainedSpec, why_barred
from plimsoll_kube.objects.core import Metadata, Node, NodeSpec, Taint

# Taints that mark a moment in a node's life, and not what the node is for.
_PASSING_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupt",
    "karpenter.sh/unregistered",
)


def label_key(key: str) -> str:
    """One spelling for a key as Kubernetes writes it and as kube-state-metrics does."""
    return re.sub(r"[^a-z0-9]", "", key.lower())


class Toleration(msgspec.Struct, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""


class Requirement(msgspec.Struct, frozen=True):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class Term(msgspec.Struct, frozen=True, rename="camel"):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class Rules(msgspec.Struct, frozen=True, omit_defaults=True):
    """Frozen, so that the many pods with equal rules are stored and judged once."""

    selector: tuple[tuple[str, str], ...] = ()
    terms: tuple[Term, ...] = ()  # any one must hold
    tolerations: tuple[Toleration, ...] = ()
    has_volume: bool = False  # a persistent volume usually ties a pod to its zone

    def allow(self, nodes: Iterable[Node]) -> list[bool]:
        """The nodes come from `judged_node`."""
        terms = msgspec.to_builtins(self.terms)
        for need in (need for term in terms for need in term["matchExpressions"]):
            need["key"] = label_key(need["key"])
        required = {"nodeSelectorTerms": terms} if terms else None
        fields = {
            "nodeSelector": {label_key(key): value for key, value in self.selector},
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}},
            "tolerations": msgspec.to_builtins(self.tolerations),
        }
        spec = msgspec.convert(fields, ConstrainedSpec)
        return [why_barred(spec, node) is None for node in nodes]


def judged_node(name: str, labels: dict[str, str], taints: Iterable[Taint]) -> Node:
    """The keys of `labels` are spelled by `label_key`."""
    lasting = [taint for taint in taints if not taint.key.startswith(_PASSING_TAINTS)]
    return Node(metadata=Metadata(name=name, labels=labels), spec=NodeSpec(taints=lasting))
