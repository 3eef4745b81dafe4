"""Step 4, propose: the rule, which decides alone or under MASP's networks.

A team grows in steps tied to its use, never to its ask, so padding earns nothing. Amounts here are shares of
capacity until `_in_amounts`. `c` holds the constants of the pool's mode.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from plimsoll_policy.quota.arrays import (
    TINY,
    Flags,
    Floats,
    between,
    larger,
    length,
    smaller,
    where,
)
from plimsoll_policy.quota.invariants import guard, pairs
from plimsoll_policy.quota.invariants.reclaim import SMALLEST_RECLAIM
from plimsoll_policy.quota.proposers.constants import Constants, Guard, Mode, mode_of
from plimsoll_policy.quota.proposers.estimate import Estimate, estimate
from plimsoll_policy.quota.round.history import FULL
from plimsoll_policy.quota.round.state import State
from plimsoll_policy.quota.round.view import Proposal, View
from plimsoll_policy.quota.sharing import proportionally

# These are choices about how a pool behaves, and are not fitted.
STEP_OPEN, OPEN_BEYOND = 0.25, 0.15  # a step takes this much of the unpromised capacity beyond that
OVERLOADED = 1.25  # above this load, as after losing nodes, not even a basic share raises the factor
# With loans, any growth is firm up to this share of the lowest ceiling. Idle firm quota is what overruns it.
FIRM_OPEN = {Guard.NONE: 0.5, Guard.TREND: 0.5, Guard.LOANS: 0.3}
_HAIR = 1 + 1e-12  # a little more than is meant, so that rounding never cuts a basic share


class Correction(NamedTuple):
    """What MASP's networks make of the rule's estimate."""

    room: Floats | float = 0.0  # [R], added
    reserve: Floats | float = 1.0  # [R]: a factor on the room kept for basic shares
    kept: Floats | float = 1.0  # [R]: and on the room that is kept from loans
    price: Floats | float = 0.0  # [N, R], added
    step: Floats | float = 1.0  # [N, R]: a factor on a pressing team's step
    headroom: Floats | float = 1.0  # [N, R]: on the headroom above any team's use
    waking: Floats | float = 1.0  # [N, R]: and on the part of its idle firm quota that is kept from loans


@dataclass(frozen=True, kw_only=True)
class Rule:
    constants: dict[Mode, Constants]
    guards: dict[Mode, Guard]

    def propose(self, view: View) -> Proposal:
        return self.corrected(view, self.estimate(view), Correction())

    def estimate(self, view: View) -> Estimate:
        return estimate(view, self.constants[mode_of(view.state.limits)])

    def corrected(self, view: View, seen: Estimate, correction: Correction) -> Proposal:
        state, limits, mode = view.state, view.state.limits, mode_of(view.state.limits)
        c, room = self.constants[mode], seen.room + correction.room

        # 1. What each team would get in an empty pool, and what it can afford in this one: [N, R].
        step, growing = _steps(view, c, seen, correction)
        affordable = _affordable(state, c, seen, room, correction)
        wanted = seen.base + smaller(step, affordable)

        # 2. Cut that down to the room that the guard leaves, [R].
        to_lend = self.room_to_lend(view, correction)
        if self.guards[mode] is Guard.NONE:
            safe, target = room + np.inf, wanted
        else:
            safe = _safe_room(view, seen, guard.MARGIN if self.guards[mode] is Guard.LOANS else 0.0)
            reserve = (c.reserve + c.reserve_shares * seen.unasked) * correction.reserve
            unreserved = larger(smaller(room, safe), 1 - seen.charge) - reserve
            spare = larger(_within_room_to_lend(view, unreserved, to_lend), _assured(state, seen))
            target = _tempered(view, seen, proportionally(seen.base, wanted, spare), growing)
            affordable, growing = smaller(affordable, spare), _unless_partner_is_full(state, growing)

        # 3. Say it as a relax factor and satisfaction ratios.
        total = _in_amounts(view, seen, target, growing)
        firm = _firm_part(view, total, FIRM_OPEN[self.guards[mode]]) if limits.lending else total
        return Proposal(
            factor=_factor(view, seen, smaller(room, safe)),
            ratio=smaller(firm / larger(state.most_firm, TINY), 1),
            withheld=(affordable < step) & (total < state.most_total),
            guarded=larger(safe, 0) < room,
            total=total if limits.lending else None,
            room_to_lend=to_lend,
        )

    def room_to_lend(self, view: View, correction: Correction) -> Floats | None:
        """[R], an amount: the free capacity, less a reserve for the firm quota that may soon be deployed."""
        state, teams, mode = view.state, view.memory.of_tenants, mode_of(view.state.limits)
        if not state.limits.lending or self.guards[mode] is not Guard.LOANS:
            return None
        c = self.constants[mode]
        idle = larger(guard.assured(state, view.firm) - state.occupied, 0)
        share = c.keep_any + c.keep_credit * teams.credit + c.keep_often * teams.pressed_often
        each = share * idle + c.keep_to_usual * between(teams.usual - state.occupied, 0, idle)
        reserve = (
            smaller(each * correction.waking, idle).sum(0) + c.keep_lumps * length(idle)
        ) * correction.kept
        return guard.room_to_lend(state, view.memory, view.firm, reserve)


def _steps(view: View, c: Constants, seen: Estimate, correction: Correction) -> tuple[Floats, Flags]:
    """The growth that each team would get in an empty pool, and whether that is because it presses."""
    state, teams, scale = view.state, view.memory.of_tenants, view.state.scale
    need, share = (state.deployed + state.blocked) * scale, state.basic_share * scale
    pressing = teams.pressure >= 1
    headroom = (c.headroom * need + c.headroom_shares * share) * correction.headroom
    at_rest = need + smaller(headroom, need / 2 + share)

    growth = 1 + c.step + c.step_giver * teams.gave_back + c.step_lately * teams.pressed_lately
    stride = c.step_free * larger(state.sharable * scale - seen.load, 0) + _open_stride(state, seen)
    seen_before = larger(teams.peak, teams.before_reclaim) * scale
    when_pressing = larger(larger(need * growth + c.step_shares * share + stride, seen_before), at_rest)

    target = where(pairs.together(state.given.resources, pressing), when_pressing, at_rest)
    worthwhile = (target > 1.05 * seen.base) | pressing
    step = larger(smaller(target * worthwhile, state.most_total * scale) - seen.base, 0)
    growing = pressing & (step > 0)
    return where(growing, larger(step * correction.step, state.unit / state.capacity), step), growing


def _open_stride(state: State, seen: Estimate) -> Floats:
    return STEP_OPEN * larger((1 - OPEN_BEYOND) * state.sharable / state.capacity - seen.charge, 0)


def _affordable(state: State, c: Constants, seen: Estimate, room: Floats, correction: Correction) -> Floats:
    price = larger(seen.price + correction.price, -1)
    unpromised = (1 - seen.charge) - c.price_unpromised * larger(price, 0)
    return larger(larger(room - price, unpromised), _assured(state, seen))


def _assured(state: State, seen: Estimate) -> Floats:
    """[R]: overcommit up to the lowest factor is the platform team's choice, and has no price."""
    return (state.limits.factor_min - seen.charge) * (state.limits.factor_min > 1)


def _safe_room(view: View, seen: Estimate, margin: float) -> Floats:
    """[R]: how much may be granted on a guess. Capacity that is promised to nobody is always safe."""
    state = view.state
    safe = guard.room_to_overcommit(state, view.memory.of_pool) - margin
    if state.limits.lending:
        # Only a refused pod may borrow what one team could take back at once.
        safe = safe - guard.largest_idle_firm(state)
    return larger(safe, 1 - seen.charge)


def _within_room_to_lend(view: View, room: Floats, to_lend: Floats | None) -> Floats:
    """[R]: a guess gets no room that a refused pod would not."""
    if to_lend is None:
        return room
    idle_loans = larger(view.firm + view.lent - larger(view.firm, view.state.occupied), 0).sum(0)
    return smaller(room, (to_lend - idle_loans) / view.state.capacity)


def _tempered(view: View, seen: Estimate, target: Floats, growing: Flags) -> Floats:
    """What teams can count on, whatever was learnt."""
    state = view.state
    # Nobody waits in a pool that is mostly unpromised.
    stride = _open_stride(state, seen) / larger(growing.sum(0), 1)
    prompt = larger(target, (state.deployed / state.capacity + stride) * (growing & (stride > 0)))
    bounded = _devices_by_use(view, seen, prompt) if state.device.any() else prompt
    # A quota that has just been cut, and would come back nearly as it was, is not worth a write.
    before = state.total / state.capacity
    returns = (seen.base < smaller(before, bounded)) & (abs(bounded - before) < SMALLEST_RECLAIM * before)
    return where(returns, before, bounded)


def _devices_by_use(view: View, seen: Estimate, target: Floats) -> Floats:
    """Devices are too few to grant on a guess."""
    state = view.state
    used = larger(2 * (state.deployed + state.blocked), view.memory.of_tenants.before_reclaim)
    return where(state.device, smaller(target, larger(used / state.capacity, seen.base)), target)


def _unless_partner_is_full(state: State, growing: Flags) -> Flags:
    """A resource that lies idle must not hold back one that is full."""
    full = state.deployed + state.blocked >= FULL * state.total
    return growing & (full | ~pairs.together(state.given.resources, full))


def _in_amounts(view: View, seen: Estimate, target: Floats, growing: Flags) -> Floats:
    state, reclaimed = view.state, view.memory.of_tenants.before_reclaim
    amounts = pairs.share_lower_ratio(state, target * state.capacity, growing)
    if state.fitting.any():
        amounts = where(state.fitting & (reclaimed == 0), state.most_firm, amounts)
    if state.given.blocked is not None:
        # Reclaimed quota that is needed again pays no price for what is unpromised.
        unpromised = (seen.base + (state.limits.factor_min - seen.charge)) * state.capacity
        helps = (state.blocked > 0) & (state.occupied + state.blocked <= unpromised * (1 + TINY))
        amounts = larger(amounts, smaller(reclaimed, unpromised) * helps)
    return amounts * _HAIR


def _firm_part(view: View, total: Floats, open_share: float) -> Floats:
    """A firm grant may never come back. So but for lasting need, a crowded pool only lends."""
    state = view.state
    firm, lowest = larger(view.firm, state.owed), where(state.pooled, state.lowest, 0.0)
    opened = proportionally(firm, smaller(total, state.most_firm), open_share * lowest - firm.sum(0))
    lasting = smaller(view.memory.of_tenants.usual, state.deployed)
    return where(state.fitting, total, larger(opened, lasting))


def _factor(view: View, seen: Estimate, room: Floats) -> Floats:
    limits = view.state.limits
    carried = seen.charge + larger(room, 0) - seen.surplus * (view.firm >= view.state.owed).all(0)
    return between(carried * _HAIR * (seen.load <= OVERLOADED), limits.factor_min, limits.factor_max)
