"""The largest node that a pod may use."""

import math

from plimsoll_kube.objects.constraints import ConstrainedSpec, Term, Toleration, why_unfit
from plimsoll_kube.objects.core import Node
from plimsoll_kube.sizing.pods import pair
from plimsoll_policy.sizing.shapes import UNSET, Size

OS_LABEL = "kubernetes.io/os"
_MAX_REMEMBERED = 10_000

NodeRules = tuple[tuple[tuple[str, str], ...], tuple[Term, ...], tuple[Toleration, ...]]


def node_rules(spec: ConstrainedSpec) -> NodeRules:
    """Its node selector, required affinity and tolerations."""
    return (
        tuple(sorted((spec.node_selector or {}).items())),
        spec.required_terms,
        tuple(spec.tolerations or ()),
    )


class Nodes:
    def __init__(self) -> None:
        self.by_name: dict[str, Node] = {}
        self.windows: set[str] = set()
        self._largest_first: list[Node] | None = None
        self._largest: dict[NodeRules, Size] = {}

    def changed(self, name: str, node: Node) -> None:
        """Takes the node's conditions and annotations off it: they are large, and change often."""
        node.status.conditions = node.metadata.annotations = None
        if node != self.by_name.get(name):
            self.gone(name)
        self.by_name[name] = node
        if (node.metadata.labels or {}).get(OS_LABEL) == "windows":
            self.windows.add(name)

    def gone(self, name: str) -> None:
        self.by_name.pop(name, None)
        self.windows.discard(name)
        self._largest_first = None

    def largest(self, rules: NodeRules) -> Size:
        """By cores times bytes, of the nodes that these rules allow. Unset if there is none."""
        if self._largest_first is None or len(self._largest) > _MAX_REMEMBERED:
            self._largest_first = sorted(self.by_name.values(), key=lambda node: -math.prod(_size(node)))
            self._largest = {}
        if rules not in self._largest:
            selector, terms, tolerations = dict(rules[0]), rules[1], rules[2]
            allowed = (
                node for node in self._largest_first if not why_unfit(node, selector, terms, tolerations)
            )
            self._largest[rules] = next(map(_size, allowed), UNSET)
        return self._largest[rules]


def _size(node: Node) -> Size:
    return Size(*pair(node.status.allocatable))
