"""A pool's quotas during a round, and the only ways to raise them. Each keeps to the ceilings."""

from typing import NamedTuple, Self

import numpy as np

from plimsoll_policy.quota.amounts import TINY, Flags, Floats
from plimsoll_policy.quota.groups.shares import share_down
from plimsoll_policy.quota.groups.tree import POOL, Groups
from plimsoll_policy.quota.round.observing import FULL
from plimsoll_policy.quota.round.standing import Standing
from plimsoll_policy.quota.sharing import Sharing, in_whole_units, max_min


class Books(NamedTuple):
    state: Standing
    groups: Groups | None
    firm: Floats
    total: Floats  # firm and lent
    firm_held: Floats  # the least that a tenant is charged for firm quota

    @classmethod
    def opened(cls, state: Standing, groups: Groups | None, firm: Floats, lent: Floats) -> Self:
        return cls(state, groups, firm, firm + lent, state.held - np.maximum(state.lent, lent))

    @property
    def charge(self) -> Floats:
        return np.maximum(self.total, self.state.held)

    @property
    def firm_charge(self) -> Floats:
        return np.maximum(self.firm, self.firm_held)

    @property
    def unclaimed(self) -> Floats | float:
        """[R]: of the groups' guarantees. Others may borrow it, and no more."""
        return self.groups.unclaimed(self.firm_charge)[POOL] if self.groups else 0.0

    def with_firm(self, firm: Floats) -> Self:
        """A loan turns into firm quota before the total rises."""
        return self._replace(firm=firm, total=np.maximum(self.total, firm))

    def firm_towards(
        self, want: Floats, share: Sharing, *, room: Floats, ceiling: Floats, guaranteed: bool = False
    ) -> Floats:
        """Firm quota rises by at most `room`, and the whole charge up to `ceiling`."""
        kept = self.groups.unclaimed(self.firm_charge)[:POOL] if self.groups and not guaranteed else 0.0
        firm = self._raised(self.firm, self.firm_charge, want, share, room, kept)
        return np.minimum(firm, self.total_towards(firm, share, ceiling=ceiling))

    def total_towards(self, want: Floats, share: Sharing, *, ceiling: Floats) -> Floats:
        charge = self.charge
        return self._raised(self.total, charge, want, share, ceiling - charge.sum(0), 0.0)

    def fair_totals(self, room: Floats, pressing: Flags | bool = False) -> Floats:
        """How far each team that is short of quota may grow, so that `room` ends up shared by weight.

        Teams grow a step at a time, and the last of the room would otherwise go to whoever is quickest.
        Where no team is short, those who are `pressing` share it.
        """
        state, charge = self.state, self.charge
        if not self.groups:
            return state.reach
        need = state.occupied + state.blocked
        short = (need >= FULL * self.total) & (need <= charge + room) & state.pooled
        short = np.where(short.any(0), short, pressing & state.pooled)
        fair = self._raised(self.total, charge, state.reach * short, max_min, room, 0.0)
        return np.where(short, fair, state.reach)

    def _raised(
        self, have: Floats, charge: Floats, want: Floats, share: Sharing, room: Floats, kept: Floats | float
    ) -> Floats:
        """Quota up to what a tenant is charged takes no room. But above a ceiling, none is given."""
        if not (want > have).any():
            return have
        unit, slack = self.state.unit, TINY * self.state.capacity
        within = room >= -slack
        if self.groups:
            left = self.groups.room(charge) - kept
            within = within & (self.groups.least(left) >= -slack)
            shared = share_down(self.groups, charge, want, room, group_room=left, share=share, unit=unit)
        else:
            shared = in_whole_units(charge, share(charge, want, room), want, unit)
        return np.where(within, np.maximum(have, np.minimum(want, shared)), have)
