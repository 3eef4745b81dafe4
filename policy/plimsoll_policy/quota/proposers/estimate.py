"""What the rule makes of a pool, before the networks correct it. Amounts here are shares of capacity.

The pool has room for as long as its history says that the quota already granted will not all be deployed
at once. A team's price is the room that must be left before it grows.
"""

from typing import NamedTuple

from plimsoll_policy.quota.arrays import Floats, between, larger, length, smaller
from plimsoll_policy.quota.proposers.constants import Constants
from plimsoll_policy.quota.round.history import fullness
from plimsoll_policy.quota.round.memory import TenantHistory
from plimsoll_policy.quota.round.view import View

TOLERATED = 0.25  # the factor follows a charge this far past the long-run line, so that it does not flap


class Estimate(NamedTuple):
    base: Floats  # [N, R]: the quota, firm and lent, that each team gets whatever the policy says
    price: Floats  # [N, R]
    charge: Floats  # [R]
    load: Floats  # [R]
    peak_load: Floats  # [R]
    fullness: Floats  # [R]
    room: Floats  # [R]
    unasked: Floats  # [R]: basic shares that teams may yet ask for, and would get even in a full pool
    surplus: Floats  # [R]: the charge that the pool cannot be expected to carry in the long run


def estimate(view: View, c: Constants) -> Estimate:
    state, teams, pool = view.state, view.memory.of_tenants, view.memory.of_pool
    base = larger(view.firm + view.lent, state.owed) * state.scale
    charged, deployed = larger(base, state.held * state.scale), state.occupied * state.scale
    idle, usual = charged - deployed, teams.usual * state.scale
    load, full, peak_load = deployed.sum(0), fullness(pool), smaller(pool.peak / state.capacity, 2)

    # The room now, and the charge beyond what the pool can carry in the long run.
    room_now = (c.line - load - _waking(view, c, idle, deployed, usual)) / c.cost_now
    long_line = c.long_line + c.per_slack * (1 - full) - (c.per_peak_load * peak_load + c.per_load * load)
    weight = full + c.per_credit * teams.credit - c.per_kept * (1 - teams.gave_back)
    lasting = (weight * charged - c.per_wanted * teams.pressed_often * idle).sum(0)
    beyond = lasting + c.per_lumps * length(larger(charged - usual, 0)) - long_line
    feedback = c.per_unspent * pool.unspent - c.per_overrun * pool.overrun
    return Estimate(
        base=base,
        price=_price(teams, c, base, usual),
        charge=charged.sum(0),
        load=load,
        peak_load=peak_load,
        fullness=full,
        room=smaller(room_now, -beyond / c.cost_long) + feedback,
        unasked=(larger(state.basic_share * state.scale - charged, 0) * state.managed).sum(0),
        surplus=larger(beyond - TOLERATED, 0),
    )


def _waking(view: View, c: Constants, idle: Floats, deployed: Floats, usual: Floats) -> Floats:
    """[R]: how much idle quota may soon be deployed."""
    teams, scale, all_idle = view.memory.of_tenants, view.state.scale, idle.sum(0)
    waking: Floats = (
        c.wake_to_usual * between(usual - deployed, 0, idle).sum(0)
        + c.wake_to_peak * between(teams.peak * scale - deployed, 0, idle).sum(0)
        + ((c.wake_pressed * teams.pressure + c.wake_often * teams.pressed_often) * idle).sum(0)
        + smaller(c.wake_surge * view.memory.of_pool.surge * scale, all_idle)
        + c.wake_any * all_idle
        + c.wake_lumps * length(idle)
    )
    return waking


def _price(teams: TenantHistory, c: Constants, base: Floats, usual: Floats) -> Floats:
    """[N, R]: higher for large teams, and for those who seldom use or give back their quota."""
    record = (
        c.price_keeper * (1 - teams.gave_back)
        + c.price_seldom * (1 - teams.pressed_often)
        + c.price_brief * (1 - teams.pressed_lately)
        + c.price_credit * (1 - teams.credit)
    )
    return c.price_size * base + c.price_unusual * larger(base - usual, 0) + (record - c.discount)
