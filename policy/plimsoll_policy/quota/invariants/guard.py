"""Holds the overrun budget on demand unlike any in training. Its constants are set by hand.

Steady services grow slowly into the quota that they hold, and never shrink. Their overrun would last for
days, so feedback alone comes too late, and the guard looks at the trend. Every result is [R].
"""

from plimsoll_policy.quota.arrays import (
    DAY,
    HOUR,
    Floats,
    between,
    exp,
    larger,
    largest,
    length,
    smaller,
    where,
    zeros_like,
)
from plimsoll_policy.quota.round.history import BUDGET_SECONDS, FAST_SECONDS, OVERRUN_TARGET, SLOW_SECONDS
from plimsoll_policy.quota.round.memory import Memory, PoolHistory
from plimsoll_policy.quota.round.state import SMALL_ASKS, State

HORIZON_SECONDS = 14 * DAY  # how far ahead a trend is followed
STEADY_SWING = 0.05  # of capacity: where the load swings by this much, a trend counts half
CREEP = 0.3  # of its use: a steady team is expected to grow into this much idle quota, trend or none
CREEPING_SWING = 0.04  # above this, the load falls often enough for an overrun to be brief
GRACE_SECONDS = HOUR / 2  # of overrun beyond the target, so that a new pool survives one bad minute
DEEPEST_DEBT_SECONDS = 2 * DAY  # of overrun beyond it, after which the load must stay under 60%
LENDING_TARGET = 0.004  # of the time: well under the budget, as the overrun that passes it may last for hours
LENDING_DEBT_SECONDS = HOUR  # of overrun beyond that, after which no idle firm quota is lent
LASTING_RESERVE = 0.05  # of capacity: not lent where the load never falls, if that much could be deployed
SLOW_FALL = 0.1  # of capacity in a day: where the load falls by this much, half of that is kept
OF_PEAK = 2.0  # a team's remembered peak has faded by this much after ten days
NEWCOMERS, MOST_FOR_NEWCOMERS = 3, 0.04  # so many teams may yet join, and take this much of capacity
USUAL_FIRM = 2 / 3  # of capacity: where more is firm, as after adoption, more is kept from loans
MARGIN = 0.02  # of capacity: kept beyond the load's expected growth, as most overruns are smaller than this
PLAIN_RESERVE = 0.05  # of capacity: never lent, where that much firm quota is idle


def rise(history: PoolHistory, capacity: Floats) -> Floats:
    """The share of capacity that the load's trend will add within the horizon."""
    slope = (history.fast_mean - history.slow_mean) / capacity / (SLOW_SECONDS - FAST_SECONDS)
    steadiness = 1 / (1 + (history.swing / capacity / STEADY_SWING) ** 2)
    return larger(slope, 0) * HORIZON_SECONDS * steadiness


def creep(state: State, history: PoolHistory) -> Floats:
    """The share of capacity that steady teams will add within the quota that they hold."""
    near: Floats = between(state.total - state.occupied, 0, CREEP * state.occupied).sum(0)
    return near / state.capacity / (1 + (history.swing / state.capacity / CREEPING_SWING) ** 4)


def largest_idle_firm(state: State) -> Floats:
    """The share of capacity that one team could take at once, without asking."""
    return larger(largest(state.firm - state.occupied), 0) / state.capacity


def room_to_overcommit(state: State, history: PoolHistory) -> Floats:
    """The share of capacity that may be overcommitted in one round, as if it were all deployed."""
    growth = larger(rise(history, state.capacity), creep(state, history))
    return _free(state, history) - growth


def overspent(history: PoolHistory) -> Floats:
    """From 0, while the pool's overruns so far are within the target for loans, to 1."""
    weight_of_past = 1 - exp(history.watched_seconds / -BUDGET_SECONDS)
    unspent = history.unspent - (OVERRUN_TARGET - LENDING_TARGET) * weight_of_past
    return between(unspent * (-BUDGET_SECONDS / LENDING_DEBT_SECONDS), 0, 1)


def assured(state: State, firm: Floats) -> Floats:
    """[N, R]: what each team can deploy without a loan. It gets its basic share as soon as it asks."""
    return larger(larger(firm, state.owed), state.basic_share * state.managed)


def room_to_lend(state: State, memory: Memory, firm: Floats, reserve: Floats) -> Floats:
    """The amount that may be lent, while teams could deploy the idle part of what they are assured of.

    The policy wants a `reserve` kept for that. An overrun ends only when pods do, so the less a pool's load
    falls, the more is kept. Once the pool has overspent its budget, all of it is. Then each loan that falls
    out of use stays unlent, until the pool can no longer be overrun.
    """
    history, theirs = memory.of_pool, assured(state, firm)
    idle = larger(theirs - state.occupied, 0).sum(0)
    # A team may deploy all of its own at once, as far as it has lately come near doing so. Steps that are
    # independent add up by their squares, which leaves room for any one team, or for several small ones.
    steps = larger(smaller(theirs, OF_PEAK * memory.of_tenants.peak) - state.occupied, 0)
    at_once = length(steps) * larger(firm.sum(0) / (USUAL_FIRM * state.capacity), 1)
    returning = larger(at_once, smaller(idle, PLAIN_RESERVE * state.capacity))
    exposed = idle + smaller(NEWCOMERS * largest(state.basic_share), MOST_FOR_NEWCOMERS * state.capacity)
    lasting = LASTING_RESERVE * state.capacity / (1 + (history.falls / state.capacity / SLOW_FALL) ** 2)
    kept = smaller(larger(larger(reserve, lasting), returning), exposed)
    room: Floats = state.capacity - state.occupied.sum(0) - kept - overspent(history) * (exposed - kept)
    # A pool that may not overcommit cannot be overrun, and one that must has been told to take the risk.
    chosen = (zeros_like(room) + state.limits.factor_min > 1) | (state.limits.factor_max <= 1)
    return where(chosen, larger(room, _unpromised(state, firm)), room) if chosen.any() else room


def plain_room_to_lend(state: State, history: PoolHistory, firm: Floats) -> Floats:
    """The same amount for a policy that names no reserve."""
    reserve = smaller(larger(firm - state.occupied, 0).sum(0), PLAIN_RESERVE * state.capacity)
    room = (_free(state, history) - rise(history, state.capacity)) * state.capacity - reserve
    return larger(room, _unpromised(state, firm))


def _unpromised(state: State, firm: Floats) -> Floats:
    """The amount under the lowest ceiling that is neither firm nor in use."""
    promised: Floats = larger(firm, state.occupied).sum(0)
    return where(state.pooled, state.lowest, 0.0) - promised


def _free(state: State, history: PoolHistory) -> Floats:
    """The further a pool has overspent its budget, the lower the line under which its load must fit."""
    debt = between((-history.unspent * BUDGET_SECONDS - GRACE_SECONDS) / DEEPEST_DEBT_SECONDS, 0, 1)
    load: Floats = state.occupied.sum(0) / state.capacity
    return 1 - (1 - SMALL_ASKS) * debt - load
