"""A pool's quotas during a round, and the only ways to share out more. Each keeps to the ceilings."""

from typing import NamedTuple, Self

import numpy as np

from plimsoll_policy.quota.arrays import TINY, Flags, Floats, larger, smaller, where
from plimsoll_policy.quota.groups.shares import share_down
from plimsoll_policy.quota.groups.tree import POOL
from plimsoll_policy.quota.round.history import FULL
from plimsoll_policy.quota.round.state import State
from plimsoll_policy.quota.round.view import View
from plimsoll_policy.quota.sharing import Sharing, in_whole_units, max_min


class Quotas(NamedTuple):
    """Each table is [N, R]."""

    state: State
    firm: Floats
    total: Floats  # firm and lent
    charge: Floats  # the total, or what the team holds if that is more
    firm_held: Floats  # the least that a team is charged for firm quota
    kept_in_group: Floats | float = 0.0  # counted under a group's maximum, though not yet granted

    @classmethod
    def of(cls, view: View) -> Self:
        state, total = view.state, view.firm + view.lent
        return cls(
            state, view.firm, total, larger(total, state.held), state.held - larger(state.lent, view.lent)
        )

    @property
    def firm_charge(self) -> Floats:
        return larger(self.firm, self.firm_held)

    @property
    def unclaimed(self) -> Floats | float:
        """[R]: of the groups' guarantees. Others may borrow it, and no more."""
        groups = self.state.limits.groups
        return groups.unclaimed(self.firm_charge)[POOL] if groups else 0.0

    def group_room(self, charge: Floats, *, less_guarantees: bool = False) -> Floats:
        """[G, R]: what each group's maximum leaves."""
        groups = self.state.limits.groups
        if not groups:
            return np.empty((0, charge.shape[1]))
        counted = larger(charge, self.kept_in_group)
        return groups.room(counted) - (groups.unclaimed(counted)[:POOL] if less_guarantees else 0)

    def with_total(self, total: Floats) -> Self:
        return self._replace(total=total, charge=larger(total, self.state.held))

    def with_firm(self, firm: Floats) -> Self:
        """A loan turns into firm quota before the total rises."""
        return self._replace(firm=firm).with_total(larger(self.total, firm))

    def firm_towards(
        self, want: Floats, share: Sharing, *, room: Floats, ceiling: Floats, guaranteed: bool = False
    ) -> Floats:
        """Firm quota rises by at most `room` [R], and the whole charge up to `ceiling` [R]."""
        if not (want > self.firm).any():
            return self.firm
        firm = self._raised(self.firm, self.firm_charge, want, share, room, less_guarantees=not guaranteed)
        return smaller(firm, self.total_towards(firm, share, ceiling=ceiling))

    def total_towards(self, want: Floats, share: Sharing, *, ceiling: Floats) -> Floats:
        if not (want > self.total).any():
            return self.total
        return self._raised(self.total, self.charge, want, share, ceiling - self.charge.sum(0))

    def fair_totals(self, room: Floats, pressing: Flags | bool = False) -> Floats:
        """How far each team that is short of quota may grow, so that `room` ends up shared by weight.

        Teams grow a step at a time, and the last of the room would otherwise go to whoever is quickest.
        Where no team is short, those who are `pressing` share it.
        """
        state = self.state
        if not state.limits.groups:
            return state.most_total
        need = state.occupied + state.blocked
        short = (need >= FULL * self.total) & (need <= self.charge + room) & state.pooled
        short = np.where(short.any(0), short, pressing & state.pooled)
        fair = self._raised(self.total, self.charge, state.most_total * short, max_min, room)
        return np.where(short, fair, state.most_total)

    def _raised(
        self,
        have: Floats,
        charge: Floats,
        want: Floats,
        share: Sharing,
        room: Floats,
        *,
        less_guarantees: bool = False,
    ) -> Floats:
        """Quota up to what a team is charged takes no room. But above a ceiling, none is given."""
        unit, slack = self.state.unit, TINY * self.state.capacity
        within = room >= -slack
        if groups := self.state.limits.groups:
            left = self.group_room(charge, less_guarantees=less_guarantees)
            within = within & (groups.least(left) >= -slack)
            shared = share_down(groups, charge, want, room, group_room=left, share=share, unit=unit)
        else:
            shared = in_whole_units(charge, share(charge, want, room), want, unit)
        return where(within, larger(have, smaller(want, shared)), have)
