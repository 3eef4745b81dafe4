"""A pool's tree of groups, parsed and checked. A CRD's schema cannot recurse, so its shape is too."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec

from plimsoll_kube.api.client import Json
from plimsoll_operator.quota.api import keys
from plimsoll_operator.quota.api.keys import Amounts
from plimsoll_operator.quota.api.records import Selector

MAX_GROUPS = 500
MAX_DEPTH = 8

_Quantities = Annotated[dict[str, Any], msgspec.Meta(max_length=64)]


class _Expression(msgspec.Struct):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: list[str] = []


class _Selector(msgspec.Struct, rename="camel"):
    match_labels: dict[str, str] = {}
    match_expressions: list[_Expression] = []


class _Spec(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    name: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9][-\w.]{0,62}$")]
    namespace_selector: dict[str, Any] | None = None
    guaranteed: _Quantities = {}
    max: _Quantities = {}
    weight: Annotated[float, msgspec.Meta(ge=0.001, le=1000)] = 1
    groups: list[dict[str, Any]] = []


@dataclass(frozen=True, kw_only=True)
class Group:
    path: str  # such as payments/checkout
    parent: int  # -1 at the top
    selector: Selector | None  # without one, it has only the namespaces of its own groups
    guaranteed: Amounts
    most: Amounts
    weight: float


class GroupTree:
    def __init__(self, specs: list[Json]) -> None:
        self.groups: list[Group] = []  # parents first
        self.problems: list[str] = []
        self._children: dict[int, list[int]] = {-1: []}
        self._read(specs, parent=-1, prefix="")
        if not self.problems:
            self.problems += [why for index in range(len(self.groups)) for why in self._contradictions(index)]

    def group_of(self, labels: Mapping[str, str], under: int = -1) -> int:
        """The deepest group that selects the namespace, as all above it do, or -1. The first one wins."""
        for index in self._children[under]:
            selector = self.groups[index].selector
            if selector is None or selector.matches(labels):
                deeper = self.group_of(labels, index)
                if deeper >= 0 or selector:
                    return max(deeper, index)
        return -1

    def lineage(self, index: int) -> Iterator[int]:
        """The group and those above it."""
        while index >= 0:
            yield index
            index = self.groups[index].parent

    def _read(self, specs: list[Json], *, parent: int, prefix: str) -> None:
        for body in specs:
            if len(self.groups) >= MAX_GROUPS or prefix.count("/") >= MAX_DEPTH:
                self.problems.append(f"A pool can have {MAX_GROUPS} groups, nested {MAX_DEPTH} deep.")
                return
            path = prefix + str(body.get("name", "?"))[:63]
            try:
                spec = msgspec.convert(body, _Spec)
                msgspec.convert(spec.namespace_selector or {}, _Selector)
            except msgspec.ValidationError as error:
                self.problems.append(f"In group {path}: {str(error)[:200]}.")
                continue
            if any(self.groups[sibling].path == path for sibling in self._children[parent]):
                self.problems.append(f"Two groups are named {path}. Rename one.")
            index = len(self.groups)
            self.groups.append(self._group(spec, path, parent))
            self._children[parent].append(index)
            self._children[index] = []
            self._read(spec.groups, parent=index, prefix=f"{path}/")

    def _group(self, spec: _Spec, path: str, parent: int) -> Group:
        selector = None if spec.namespace_selector is None else Selector(spec.namespace_selector)
        if selector:
            self.problems += selector.problems(f"the namespaceSelector of group {path}")
        elif not spec.groups:
            self.problems.append(f"Group {path} has no namespaces. Give it a namespaceSelector, or groups.")
        (guaranteed, first), (most, second) = map(keys.checked_ask, (spec.guaranteed, spec.max))
        self.problems += [f"In group {path}, {problem.message}" for problem in (first, second) if problem]
        return Group(
            path=path, parent=parent, selector=selector, guaranteed=guaranteed, most=most, weight=spec.weight
        )

    def guaranteed_under(self, index: int) -> Amounts:
        """What the groups directly under this one are guaranteed in all. -1 is the pool."""
        children = self._children[index]
        return keys.total(self.guaranteed_under(child) | self.groups[child].guaranteed for child in children)

    def _contradictions(self, index: int) -> Iterator[str]:
        group, below = self.groups[index], self.guaranteed_under(index)
        for key, own in group.guaranteed.items():
            if below.get(key, 0) > own:
                yield f"The groups in {group.path} are guaranteed more {key} than it is. Lower theirs."
        for key, promised in (below | group.guaranteed).items():
            if promised > group.most.get(key, promised):
                yield f"In group {group.path}, more {key} is guaranteed than its max. Lower the guarantee."
