"""The tree of groups. Its root is the pool, which has the index -1."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.quota.arrays import Flags, Floats

POOL = -1


@dataclass(frozen=True, kw_only=True)
class Group:
    name: str
    parent: int = POOL  # the index of an earlier group
    guaranteed: Floats | float = 0.0  # [R]
    most: Floats | float = np.inf  # [R], of firm and lent quota together
    weight: float = 1.0  # beside the other groups of its parent, and the parent's own tenants at 1 each


@dataclass(frozen=True, kw_only=True)
class Groups:
    tree: tuple[Group, ...]
    of_tenant: tuple[int, ...]  # the index of its deepest group, or POOL

    @cached_property
    def children(self) -> dict[int, list[int]]:
        children: dict[int, list[int]] = {node: [] for node in range(POOL, len(self.tree))}
        for index, group in enumerate(self.tree):
            children[group.parent].append(index)
        return children

    @cached_property
    def own_tenants(self) -> dict[int, NDArray[np.intp]]:
        """The rows of those who are in a group, and in none below it."""
        of_tenant = np.array(self.of_tenant, dtype=np.intp)
        return {node: np.flatnonzero(of_tenant == node) for node in self.children}

    @cached_property
    def members(self) -> Flags:
        """[G, N]: whether a tenant is in a group, at any depth."""
        members = np.zeros((len(self.tree), len(self.of_tenant)), dtype=bool)
        for index in reversed(range(len(self.tree))):
            members[index] = members[self.children[index]].any(0)
            members[index, self.own_tenants[index]] = True
        return members

    def totals(self, table: Floats) -> Floats:
        """[G, R]"""
        return np.asarray(self.members @ table)

    def room(self, charge: Floats) -> Floats:
        """[G, R]: what each group's maximum leaves."""
        room = -self.totals(charge)
        for row, group in zip(room, self.tree, strict=True):
            row += group.most
        return room

    def least(self, of_groups: Floats) -> Floats:
        """[N, R]: the lowest value among each tenant's groups, or inf."""
        least = np.full((len(self.tree) + 1, of_groups.shape[1]), np.inf)  # the pool's row is the last
        for index, group in enumerate(self.tree):
            least[index] = np.minimum(of_groups[index], least[group.parent])
        return least[np.array(self.of_tenant, dtype=np.intp)]

    def unclaimed(self, firm: Floats) -> Floats:
        """[G + 1, R]: for each group and then the pool, what the guarantees below it have yet to take."""
        below, holding = np.zeros((len(self.tree) + 1, firm.shape[1])), self.totals(firm)
        for index, group in reversed(list(enumerate(self.tree))):
            below[group.parent] += np.maximum(group.guaranteed - holding[index], below[index])
        return below
