"""The rule that MASP corrects. Amounts here are shares of capacity.

A tenant grows in steps tied to its use, never to its ask, so padding earns nothing. The pool has room
for as long as its history says that the quota already granted will not all wake at once.
"""

from typing import NamedTuple

import numpy as np

from plimsoll_policy.quota.invariants import pairing
from plimsoll_policy.quota.proposers.interface import Proposal, View
from plimsoll_policy.quota.proposers.stances import LASTING, REVERSIBLE, Stance
from plimsoll_policy.quota.round.observing import fullness
from plimsoll_policy.quota.round.snapshot import Floats
from plimsoll_policy.quota.round.standing import HOUR, TINY, round_up

FACTOR_REACH = 0.03  # the most that the factor policy adds to the room, or takes from it
PRICE_REACH = 0.02  # likewise for the allocation policy and a tenant's price
STEP_REACH = 1.5  # and the most by which it multiplies or divides a tenant's step
STEP_OPEN, OPEN_BEYOND = 0.25, 0.15  # a step takes this much of the unpromised capacity beyond that
TOLERATED = 0.25  # the factor follows a charge this far past the long-run line, so that it does not flap
OVERLOADED = 1.25  # above this load, as after losing nodes, not even a basic share raises the factor


class Outlook(NamedTuple):
    """The rule's reading of a round."""

    base: Floats  # [N, R]: the quota that each tenant gets whatever the policy says
    step: Floats  # [N, R]: the growth that each would get in an empty pool
    price: Floats  # [N, R]
    charge: Floats  # [R]
    load: Floats  # [R]
    peak_load: Floats  # [R]
    fullness: Floats  # [R]
    room: Floats  # [R]
    surplus: Floats  # [R]: the charge that the pool cannot be expected to carry in the long run


def reclaims_soon(view: View) -> bool:
    period = view.limits.reclaim_after_seconds
    return period is not None and period <= 12 * HOUR


def _stance(view: View) -> Stance:
    return REVERSIBLE if reclaims_soon(view) else LASTING


def look(view: View) -> Outlook:
    state, tenants, pool = view.state, view.memory.of_tenants, view.memory.of_pool
    stance = _stance(view)
    scale = state.pooled / state.capacity
    floor = np.maximum(state.owed, np.minimum(np.minimum(state.used, state.free), state.allowed))
    base = np.maximum(view.quota, floor) * scale
    charged = np.maximum(base, state.held * scale)
    deployed, usual = state.deployed * scale, tenants.usual * scale
    charge, load, full = charged.sum(0), deployed.sum(0), fullness(pool)
    peak_load = np.minimum(pool.peak / state.capacity, 2)

    idle = charged - deployed
    room_now = (stance.line - load - _waking(view, stance, idle, deployed, usual)) / stance.cost_now
    long_line = stance.long_line + stance.per_slack * (1 - full)
    long_line -= stance.per_peak_load * peak_load + stance.per_load * load
    weight = full + stance.per_credit * tenants.credit - stance.per_kept * (1 - tenants.gave_back)
    lasting = weight * charged - stance.per_wanted * tenants.pressed_often * idle
    lumps = stance.per_lumps * np.linalg.norm(np.maximum(charged - usual, 0), axis=0)
    beyond = lasting.sum(0) + lumps - long_line
    feedback = stance.per_unspent * pool.unspent - stance.per_overrun * pool.overrun
    room = np.minimum(room_now, -beyond / stance.cost_long) + feedback

    price = stance.price_size * base + stance.price_unusual * np.maximum(base - usual, 0) - stance.discount
    price += stance.price_keeper * (1 - tenants.gave_back) + stance.price_seldom * (1 - tenants.pressed_often)
    price += stance.price_brief * (1 - tenants.pressed_lately) + stance.price_credit * (1 - tenants.credit)
    steps, surplus = _steps(view, stance, base, charge, load), np.maximum(beyond - TOLERATED, 0)
    return Outlook(base, steps, price, charge, load, peak_load, full, room, surplus)


def _waking(view: View, stance: Stance, idle: Floats, deployed: Floats, usual: Floats) -> Floats:
    """[R]: how much idle quota may soon be deployed."""
    tenants, scale = view.memory.of_tenants, view.state.pooled / view.state.capacity
    each = stance.wake_to_usual * np.clip(usual - deployed, 0, idle)
    each += stance.wake_to_peak * np.clip(tenants.peak * scale - deployed, 0, idle)
    each += (stance.wake_pressed * tenants.pressure + stance.wake_often * tenants.pressed_often) * idle
    together = stance.wake_any * idle.sum(0) + stance.wake_lumps * np.linalg.norm(idle, axis=0)
    together += np.minimum(stance.wake_surge * view.memory.of_pool.surge * scale, idle.sum(0))
    return np.asarray(each.sum(0) + together)


def _steps(view: View, stance: Stance, base: Floats, charge: Floats, load: Floats) -> Floats:
    state, tenants, resources = view.state, view.memory.of_tenants, view.memory.resources
    scale = state.pooled / state.capacity
    need, share = (state.deployed + state.blocked) * scale, state.basic_share * scale
    cushion = need * (1 + stance.headroom) + stance.headroom_shares * share
    stride = stance.step_free * np.maximum(1 - load, 0) + stance.step_shares * share
    stride += STEP_OPEN * np.maximum(1 - charge - OPEN_BEYOND, 0)
    growth = stance.step + stance.step_giver * tenants.gave_back + stance.step_lately * tenants.pressed_lately
    leap = np.maximum(need * (1 + growth) + stride, np.maximum(tenants.peak, tenants.before_reclaim) * scale)
    pressing = tenants.pressure >= 1
    target = np.where(pairing.together(resources, pressing), np.maximum(leap, cushion), cushion)
    target *= (target > 1.05 * base) | pressing
    return np.maximum(np.minimum(target, state.allowed * scale) - base, 0)


def propose(view: View, outlook: Outlook, boldness: Floats | float, favour: Floats | float) -> Proposal:
    """`boldness` [R] and `favour` [N, R] are the two policies' corrections, from -1 to 1."""
    state, limits, tenants = view.state, view.limits, view.memory.of_tenants
    room, unpromised = outlook.room + FACTOR_REACH * boldness, 1 - outlook.charge
    price = outlook.price - PRICE_REACH * favour
    affordable = np.maximum(room - price, unpromised - _stance(view).price_unpromised * np.maximum(price, 0))
    # Overcommit up to the lowest factor is the platform team's choice, and has no price.
    assured = limits.factor_min - outlook.charge
    affordable = np.maximum(affordable, np.where(limits.factor_min > 1, assured, 0))
    growing = (tenants.pressure >= 1) & (outlook.step > 0)
    step = np.maximum(outlook.step * STEP_REACH ** (favour * growing), growing * state.unit / state.capacity)
    target = (outlook.base + np.minimum(step, affordable)) * state.capacity
    target = pairing.share_lower_ratio(view.memory.resources, state, target, growing)
    target = np.where(state.fitting & (tenants.before_reclaim == 0), state.allowed, target)
    if state.blocked.any():
        # Nor has a refused pod, or the return of reclaimed quota to its team, while that much is free.
        most, need = (outlook.base + assured) * state.capacity, state.deployed + state.blocked
        wanted = np.minimum(np.maximum(round_up(need, state.unit), tenants.before_reclaim), most)
        target = np.maximum(target, wanted * ((state.blocked > 0) & (need <= most * (1 + TINY))))

    # A hair more than is meant, so that rounding never cuts a basic share or a refused pod.
    ratio = np.minimum(target * (1 + 1e-12) / np.maximum(state.allowed, TINY), 1)
    factor = outlook.charge + np.maximum(room, 0) - outlook.surplus * (view.quota >= state.owed).all(0)
    factor *= (1 + 1e-12) * (outlook.load <= OVERLOADED)
    return Proposal(
        factor=np.minimum(np.maximum(factor, limits.factor_min), limits.factor_max),
        ratio=ratio,
        withheld=(affordable < step) & (ratio < 1),
    )


class Rule:
    """The rule with no correction."""

    def propose(self, view: View) -> Proposal:
        return propose(view, look(view), 0.0, 0.0)
