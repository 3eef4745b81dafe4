"""The rule, which decides alone or under MASP's networks. Amounts here are shares of capacity.

A tenant grows in steps tied to its use, never to its ask, so padding earns nothing. The pool has room
for as long as its history says that the quota already granted will not all wake at once.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from plimsoll_policy.quota.amounts import TINY, Flags, Floats, round_up
from plimsoll_policy.quota.invariants import pairing
from plimsoll_policy.quota.invariants.guard import largest_sleeper, safe_room
from plimsoll_policy.quota.invariants.lowering import SMALLEST_RECLAIM
from plimsoll_policy.quota.proposers.stances import Mode, Stance, mode_of
from plimsoll_policy.quota.round.observing import FULL, fullness
from plimsoll_policy.quota.round.standing import Standing
from plimsoll_policy.quota.round.view import Loans, Proposal, View
from plimsoll_policy.quota.sharing import proportionally

# These are choices about how a pool behaves, and are not fitted.
STEP_OPEN, OPEN_BEYOND = 0.25, 0.15  # a step takes this much of the unpromised capacity beyond that
TOLERATED = 0.25  # the factor follows a charge this far past the long-run line, so that it does not flap
OVERLOADED = 1.25  # above this load, as after losing nodes, not even a basic share raises the factor
FIRM_OPEN, FIRM_LASTING = 0.5, 0.6  # with loans: any growth is firm up to the first, usual use to the second


class Outlook(NamedTuple):
    """The rule's reading of a round."""

    base: Floats  # [N, R]: the quota, firm and lent, that each tenant gets whatever the policy says
    price: Floats  # [N, R]
    charge: Floats  # [R]
    load: Floats  # [R]
    peak_load: Floats  # [R]
    fullness: Floats  # [R]
    room: Floats  # [R]
    unasked: Floats  # [R]: basic shares that teams may yet ask for, and would get even in a full pool
    surplus: Floats  # [R]: the charge that the pool cannot be expected to carry in the long run


class Correction(NamedTuple):
    """What MASP's networks make of the rule's reading."""

    room: Floats | float = 0.0  # [R], added
    reserve: Floats | float = 0.0  # [R]: the logarithm of a factor on it
    price: Floats | float = 0.0  # [N, R], added
    step: Floats | float = 0.0  # [N, R]: the logarithm of a factor on a pressing tenant's step
    headroom: Floats | float = 0.0  # [N, R]: and of one on the headroom above any tenant's use


@dataclass(frozen=True, kw_only=True)
class Rule:
    stances: dict[Mode, Stance]
    unguarded: frozenset[Mode] = frozenset()  # where a model from before the guard behaves as it did

    def propose(self, view: View) -> Proposal:
        return self.corrected(view, self.look(view), Correction())

    def look(self, view: View) -> Outlook:
        state, tenants, pool = view.state, view.memory.of_tenants, view.memory.of_pool
        stance, scale = self.stances[mode_of(view.limits)], state.pooled / state.capacity
        base = np.maximum(view.quota + view.lent, state.owed) * scale
        charged = np.maximum(base, state.held * scale)
        deployed, usual = state.occupied * scale, tenants.usual * scale
        charge, load, full = charged.sum(0), deployed.sum(0), fullness(pool)
        peak_load = np.minimum(pool.peak / state.capacity, 2)

        idle = charged - deployed
        room_now = (stance.line - load - _waking(view, stance, idle, deployed, usual)) / stance.cost_now
        long_line = stance.long_line + stance.per_slack * (1 - full)
        long_line = long_line - (stance.per_peak_load * peak_load + stance.per_load * load)
        weight = full + stance.per_credit * tenants.credit - stance.per_kept * (1 - tenants.gave_back)
        lasting = weight * charged - stance.per_wanted * tenants.pressed_often * idle
        beyond = lasting.sum(0) + stance.per_lumps * length(np.maximum(charged - usual, 0)) - long_line
        feedback = stance.per_unspent * pool.unspent - stance.per_overrun * pool.overrun
        room = np.minimum(room_now, -beyond / stance.cost_long) + feedback

        price = (
            stance.price_size * base
            + stance.price_unusual * np.maximum(base - usual, 0)
            + stance.price_keeper * (1 - tenants.gave_back)
            + stance.price_seldom * (1 - tenants.pressed_often)
            + stance.price_brief * (1 - tenants.pressed_lately)
            + stance.price_credit * (1 - tenants.credit)
            - stance.discount
        )
        unasked = (np.maximum(state.basic_share * scale - charged, 0) * state.managed).sum(0)
        surplus = np.maximum(beyond - TOLERATED, 0)
        return Outlook(base, price, charge, load, peak_load, full, room, unasked, surplus)

    def corrected(self, view: View, outlook: Outlook, correction: Correction) -> Proposal:
        state, limits, tenants = view.state, view.limits, view.memory.of_tenants
        stance, guarded = self.stances[mode_of(limits)], mode_of(limits) not in self.unguarded
        room, price = outlook.room + correction.room, np.maximum(outlook.price + correction.price, -1)
        unpromised = 1 - outlook.charge
        affordable = np.maximum(room - price, unpromised - stance.price_unpromised * np.maximum(price, 0))
        # Overcommit up to the lowest factor is the platform team's choice, and has no price.
        assured = limits.factor_min - outlook.charge
        affordable = np.maximum(affordable, np.where(limits.factor_min > 1, assured, 0))

        step = _steps(view, stance, outlook, correction)
        growing = (tenants.pressure >= 1) & (step > 0)
        step = np.maximum(step * np.exp(correction.step * growing), growing * state.unit / state.capacity)
        target = outlook.base + np.minimum(step, affordable)
        # Only a refused pod may borrow what the largest sleeper would need. Growth on a guess leaves it free.
        asleep = largest_sleeper(state) if limits.lending else 0
        safe = np.maximum(safe_room(state, view.memory.of_pool) - asleep, unpromised) if guarded else np.inf
        if guarded:
            reserve = (stance.reserve + stance.reserve_shares * outlook.unasked) * np.exp(correction.reserve)
            spare = np.maximum(np.minimum(room, safe), unpromised) - reserve
            spare = np.maximum(spare, np.where(limits.factor_min > 1, assured, 0))
            target = proportionally(outlook.base, target, spare)
            affordable = np.minimum(affordable, spare)
            target = _tempered(view, outlook, target, growing)
            # A resource that lies idle must not hold back one that is full.
            full = state.deployed + state.blocked >= FULL * state.total
            growing = growing & (full | ~pairing.together(view.memory.resources, full))
        target = pairing.share_lower_ratio(view.memory.resources, state, target * state.capacity, growing)
        target = np.where(state.fitting & (tenants.before_reclaim == 0), state.allowed, target)
        if state.blocked.any():
            # A refused pod pays no price for what is unpromised. Nor does the return of reclaimed quota.
            most, need = (outlook.base + assured) * state.capacity, state.occupied + state.blocked
            wanted = np.minimum(np.maximum(round_up(need, state.unit), tenants.before_reclaim), most)
            target = np.maximum(target, wanted * ((state.blocked > 0) & (need <= most * (1 + TINY))))

        factor = outlook.charge + np.maximum(np.minimum(room, safe), 0)
        factor = factor - outlook.surplus * (view.quota >= state.owed).all(0)
        # A hair more than is meant, so that rounding never cuts a basic share or a refused pod.
        factor, target = factor * (1 + 1e-12) * (outlook.load <= OVERLOADED), target * (1 + 1e-12)
        firm, loans = _split(view, target) if limits.lending else (target, None)
        return Proposal(
            factor=np.minimum(np.maximum(factor, limits.factor_min), limits.factor_max),
            ratio=np.minimum(firm / np.maximum(state.allowed, TINY), 1),
            withheld=(affordable < step) & (target < state.reach),
            loans=loans,
            guarded=np.maximum(safe, 0) < room,
        )


def length(table: Floats) -> Floats:
    """[R]: the Euclidean length of each column, with a slope that is finite at 0."""
    squares: Floats = (table**2).sum(0)
    return np.sqrt(squares + TINY**2)


def _waking(view: View, stance: Stance, idle: Floats, deployed: Floats, usual: Floats) -> Floats:
    """[R]: how much idle quota may soon be deployed."""
    tenants, scale = view.memory.of_tenants, view.state.pooled / view.state.capacity
    each = (
        stance.wake_to_usual * np.clip(usual - deployed, 0, idle)
        + stance.wake_to_peak * np.clip(tenants.peak * scale - deployed, 0, idle)
        + (stance.wake_pressed * tenants.pressure + stance.wake_often * tenants.pressed_often) * idle
    )
    surge = np.minimum(stance.wake_surge * view.memory.of_pool.surge * scale, idle.sum(0))
    waking: Floats = surge + each.sum(0) + stance.wake_any * idle.sum(0) + stance.wake_lumps * length(idle)
    return waking


def _open_stride(state: Standing, outlook: Outlook) -> Floats:
    return STEP_OPEN * np.maximum((1 - OPEN_BEYOND) * state.sharable / state.capacity - outlook.charge, 0)


def _steps(view: View, stance: Stance, outlook: Outlook, correction: Correction) -> Floats:
    """The growth that each tenant would get in an empty pool."""
    state, tenants, resources = view.state, view.memory.of_tenants, view.memory.resources
    scale = state.pooled / state.capacity
    need, share = (state.deployed + state.blocked) * scale, state.basic_share * scale
    headroom = (stance.headroom * need + stance.headroom_shares * share) * np.exp(correction.headroom)
    cushion = need + np.minimum(headroom, need / 2 + share)
    stride = (
        stance.step_free * np.maximum(state.sharable * scale - outlook.load, 0) + stance.step_shares * share
    )
    growth = stance.step + stance.step_giver * tenants.gave_back + stance.step_lately * tenants.pressed_lately
    leap = need * (1 + growth) + stride + _open_stride(state, outlook)
    leap = np.maximum(leap, np.maximum(tenants.peak, tenants.before_reclaim) * scale)
    pressing = tenants.pressure >= 1
    target = np.where(pairing.together(resources, pressing), np.maximum(leap, cushion), cushion)
    target = target * ((target > 1.05 * outlook.base) | pressing)
    return np.maximum(np.minimum(target, state.reach * scale) - outlook.base, 0)


def _tempered(view: View, outlook: Outlook, target: Floats, growing: Flags) -> Floats:
    """What teams can count on, whatever was learnt."""
    state, tenants = view.state, view.memory.of_tenants
    # Nobody waits in a pool that is mostly unpromised.
    stride = _open_stride(state, outlook) / np.maximum(growing.sum(0), 1)
    target = np.maximum(target, (state.deployed / state.capacity + stride) * (growing & (stride > 0)))
    # Devices are too few to grant on a guess.
    used = np.maximum(2 * (state.deployed + state.blocked), tenants.before_reclaim) / state.capacity
    target = np.where(state.device, np.minimum(target, np.maximum(used, outlook.base)), target)
    # A quota that has just been cut, and would come back nearly as it was, is not worth a write.
    before = state.total / state.capacity
    returns = (outlook.base < np.minimum(before, target)) & (abs(target - before) < SMALLEST_RECLAIM * before)
    return np.where(returns, before, target)


def _split(view: View, target: Floats) -> tuple[Floats, Loans]:
    """A firm grant may never come back. So but for lasting need, a crowded pool only lends."""
    state = view.state
    lowest = np.where(state.pooled, state.lowest, 0)
    firm, most = np.maximum(view.quota, state.owed), np.minimum(target, state.allowed)
    opened = proportionally(firm, most, FIRM_OPEN * lowest - firm.sum(0))
    lasting = np.minimum(view.memory.of_tenants.usual, state.deployed)
    firm_factor = np.where(state.fitting, 1, FIRM_LASTING) * lowest / state.capacity
    return np.where(state.fitting, target, np.maximum(opened, lasting)), Loans(target, firm_factor)
