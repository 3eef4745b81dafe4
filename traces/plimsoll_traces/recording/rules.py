"""Which nodes a pod may run on: its node selector, required node affinity and tolerations."""

import re
from collections.abc import Iterable

import msgspec

from plimsoll_kube.objects.constraints import Requirement, Term, Toleration, why_unfit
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


class Rules(msgspec.Struct, frozen=True, omit_defaults=True):
    """Frozen, so that the many pods with equal rules are stored and judged once."""

    selector: tuple[tuple[str, str], ...] = ()
    terms: tuple[Term, ...] = ()  # any one must hold
    tolerations: tuple[Toleration, ...] = ()
    has_volume: bool = False  # a persistent volume usually ties a pod to its zone

    def allow(self, nodes: Iterable[Node]) -> list[bool]:
        """The nodes come from `judged_node`."""
        selector = {label_key(key): value for key, value in self.selector}
        terms = [Term(tuple(map(_respelled, t.match_expressions)), t.match_fields) for t in self.terms]
        return [why_unfit(node, selector, terms, self.tolerations) is None for node in nodes]


def _respelled(need: Requirement) -> Requirement:
    return msgspec.structs.replace(need, key=label_key(need.key))


def judged_node(name: str, labels: dict[str, str], taints: Iterable[Taint]) -> Node:
    """The keys of `labels` are spelled by `label_key`."""
    lasting = [taint for taint in taints if not taint.key.startswith(_PASSING_TAINTS)]
    return Node(metadata=Metadata(name=name, labels=labels), spec=NodeSpec(taints=lasting))
