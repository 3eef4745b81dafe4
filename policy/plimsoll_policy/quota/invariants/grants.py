"""Step 5, grant: turns a proposal into quotas that keep the invariants, whatever it is. The earlier win.

1. No grant or loan takes the pool's charge above relax factor × capacity, or a group's above its maximum.
2. No grant exceeds the ask or the team's maximum, and none lowers a quota.
3. A grant counts once: the result is a whole quota, so writing it again adds nothing.
4. A group gets what it asks up to its guarantee. What it leaves, others may only borrow.
5. Each team gets what it asks up to the basic share, before anyone gets more.
6. While the asks come to under 60% of capacity, and of every maximum above a team, it is granted in full.
"""

from typing import NamedTuple

import numpy as np

from plimsoll_policy.quota.arrays import Flags, Floats, larger, round_down, smaller, where
from plimsoll_policy.quota.invariants import pairs
from plimsoll_policy.quota.invariants.loans import may_borrow
from plimsoll_policy.quota.invariants.quotas import Quotas
from plimsoll_policy.quota.invariants.refused import serve_refused
from plimsoll_policy.quota.round.view import Proposal, View
from plimsoll_policy.quota.sharing import Sharing, max_min, proportionally

SMALLEST_STEP = 0.01  # a partial grant below this share of the quota is not worth a write
FIRM_WITH_LOANS = 0.6  # of the lowest ceiling: above it a pool that lends grants only what it owes
UNUSED_IN_GROUP = 0.5  # of a group's maximum: above it a team must use its quota to get more


class Grants(NamedTuple):
    quotas: Quotas
    factor: Floats  # [R]: the proposal's, or higher if a guarantee needed that
    excess: Floats  # [R]: the firm quota that was proposed beyond the room
    short: Flags  # [N, R]: got less than was wanted, for lack of room
    crowded: Flags  # [N, R]: of those, the ones whom the policy held back though room was left
    paired: Flags  # [N, R]: got less because another resource did


def grant(
    view: View,
    proposal: Proposal,
    *,
    by_max_min: bool = False,
    settled: bool = False,
    share_owed: Sharing = max_min,
) -> Grants:
    """A `settled` pool gets only what it is owed, and what refused pods need.

    `by_max_min` is the last fallback: it stays at the lowest factor, and hands out all the room there is.
    """
    state = view.state
    # 1. Guarantees and basic shares.
    owed, factor = _grant_owed(view, proposal.factor, by_max_min, share_owed)
    # 2. Refused pods. While idle loans make way for one, nobody else may grow into that room.
    served, making_way = serve_refused(owed, view.memory, proposal.room_to_lend)
    # 3. The proposed growth: firm quota, and then loans.
    growth = _Growth(view, proposal, served, factor, by_max_min=by_max_min, paused=settled or making_way)
    grants = growth.firm() if proposal.total is None else growth.loans(growth.firm(), proposal.total)
    # 4. What has no capacity to share, such as limits and object counts.
    return grants if state.pooled.all() else _grant_unpooled(grants)


def _grant_owed(view: View, factor: Floats, by_max_min: bool, share: Sharing) -> tuple[Quotas, Floats]:
    state, quotas = view.state, Quotas.of(view)
    top = state.lowest if by_max_min else state.highest
    if state.limits.groups and state.guaranteed.any():
        before = quotas.firm_charge.sum(0)
        quotas = quotas.with_firm(
            quotas.firm_towards(
                state.guaranteed, max_min, room=top - before, ceiling=state.highest, guaranteed=True
            )
        )
        after = quotas.firm_charge.sum(0) * state.pooled
        factor = np.clip(after / state.capacity * (after > before), factor, state.limits.factor_max)
    if (state.owed > quotas.firm).any():
        room = smaller(factor * state.given.capacity, top - quotas.unclaimed) - quotas.firm_charge.sum(0)
        quotas = quotas.with_firm(quotas.firm_towards(state.owed, share, room=room, ceiling=state.highest))
    return quotas._replace(kept_in_group=state.kept_in_group), factor


class _Growth:
    """Quota beyond what is owed, which the policy wants on a guess at what teams will need."""

    def __init__(
        self, view: View, proposal: Proposal, start: Quotas, factor: Floats, *, by_max_min: bool, paused: bool
    ) -> None:
        state = view.state
        self.view, self.state, self.proposal, self.start, self.factor = view, state, proposal, start, factor
        self.by_max_min, self.paused = by_max_min, paused
        self.share: Sharing = max_min if by_max_min else proportionally
        # Each is [R].
        ceiling = smaller(factor * state.given.capacity, state.limits.max_granted)
        charge, firm_charge = start.charge.sum(0), start.firm_charge.sum(0)
        firm_ceiling = larger(ceiling - (charge - firm_charge), state.lowest) - start.unclaimed
        self.top = state.highest if by_max_min else state.highest - _unasked_shares(start)
        if proposal.total is not None:
            lowest = where(state.pooled, state.lowest, 0.0)
            firm_ceiling = smaller(firm_ceiling, where(state.fitting, lowest, FIRM_WITH_LOANS * lowest))
            self.top = smaller(self.top, ceiling)
        self.firm_room = firm_ceiling - firm_charge
        self.spare = larger(smaller(self.firm_room, self.top - charge), 0)
        contested = self.spare if proposal.total is None else self.top - charge
        self.most = state.most_total if by_max_min else self._most_in_groups(contested)  # [N, R]

    def firm(self) -> Grants:
        state, proposal, start = self.state, self.proposal, self.start
        proposed = round_down(proposal.ratio * state.most_firm, state.unit)
        want = larger(start.firm, where(proposal.ratio >= 1, state.most_firm, proposed) * state.pooled)
        shared = start.firm_towards(
            smaller(want, self.most), self.share, room=self.firm_room, ceiling=self.top
        )
        cut = shared < want
        scarce = cut | (start.firm < state.owed) | proposal.withheld
        in_ratio = larger(start.firm, pairs.share_lower_ratio(state, shared, scarce))
        partner_scarce = pairs.together(state.given.resources, scarce) & ~scarce
        return self._told(
            start.with_firm(self._worth_writing(start.firm, in_ratio, state.most_firm)),
            excess=larger((want - start.firm).sum(0) - self.spare, 0),
            cut=cut,
            left=self.spare - (shared - start.firm).sum(0),
            paired=(in_ratio < shared) | (partner_scarce & (start.firm < want)),
        )

    def loans(self, firm: Grants, proposed: Floats) -> Grants:
        """With loans, it is the total that decides whether a team is short."""
        state, quotas = self.state, firm.quotas
        borrowing = may_borrow(state, self.view.memory, quotas.firm, quotas.total)
        want = larger(quotas.total, smaller(round_down(proposed, state.unit), state.most_total) * borrowing)
        shared = quotas.total_towards(smaller(want, self.most), self.share, ceiling=self.top)
        return self._told(
            quotas.with_total(self._worth_writing(quotas.total, shared, state.most_total)),
            excess=firm.excess,
            cut=shared < want,
            left=self.top - larger(shared, state.held).sum(0),
            paired=firm.paired & False,
        )

    def _most_in_groups(self, contested: Floats) -> Floats:
        state, start, groups = self.state, self.start, self.state.limits.groups
        if not groups:
            return state.most_total
        fair = start.fair_totals(contested, self.view.memory.of_tenants.pressure >= 1)
        # A maximum cannot be relaxed for a namespace that joins later, so an ask alone must not fill it.
        on_an_ask = UNUSED_IN_GROUP * groups.least(groups.room(start.charge / UNUSED_IN_GROUP))
        using = pairs.together(state.given.resources, 2 * (state.occupied + state.blocked) > start.total)
        return np.where(using, fair, np.minimum(fair, start.total + np.maximum(on_an_ask, 0)))

    def _worth_writing(self, old: Floats, new: Floats, most: Floats) -> Floats:
        if self.paused:
            return old
        step = 0.0 if self.by_max_min else SMALLEST_STEP
        return where((new >= (1 + step) * old) | (new >= most) | (self.state.blocked > 0), new, old)

    def _told(self, quotas: Quotas, *, excess: Floats, cut: Flags, left: Floats, paired: Flags) -> Grants:
        state, withheld = self.state, self.proposal.withheld
        lacks_room = cut | (quotas.firm < state.owed)
        crowded = ~lacks_room & withheld & (left > larger(state.unit, 0.01 * state.capacity))
        return Grants(quotas, self.factor, excess, lacks_room | withheld, crowded, paired)


def _unasked_shares(quotas: Quotas) -> Floats:
    """[R]: the basic shares that are yet to be asked for, which stay free under the highest ceiling."""
    state = quotas.state
    kept = state.managed
    if np.any(state.limits.factor_max <= 1):
        # Where real capacity would lie idle, none is kept for an ask of 0, or from a refused pod.
        in_use = (state.asked > 0) & ~state.fitting & ~state.blocked.any(0)
        kept = kept & (in_use | (state.limits.factor_max > 1))
    share = smaller(state.basic_share, state.limits.tenant_max) * kept
    unasked: Floats = larger(share - quotas.charge, 0).sum(0)
    return unasked


def _grant_unpooled(grants: Grants) -> Grants:
    quotas, state = grants.quotas, grants.quotas.state
    want = pairs.unpooled_wants(state, quotas.firm) * ~state.pooled
    room = state.highest - quotas.unclaimed - quotas.firm_charge.sum(0)
    quotas = quotas.with_firm(quotas.firm_towards(want, max_min, room=room, ceiling=state.highest))
    if state.limits.lending:
        with_requests = pairs.following(state, quotas.total, quotas.firm)
        quotas = quotas.with_total(quotas.total_towards(with_requests, max_min, ceiling=state.highest))
    return grants._replace(quotas=quotas, short=grants.short | (quotas.firm < want))
