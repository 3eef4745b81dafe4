"""Holds the overrun budget on demand unlike any in training, by looking at the trend.

Steady services grow slowly into the quota that they hold, and never shrink. Their overrun would last for
days, so feedback alone comes too late. Its constants are set by hand, and no training moves them.
"""

import numpy as np

from plimsoll_policy.quota.amounts import DAY, HOUR, Floats
from plimsoll_policy.quota.round.memory import PoolHistory
from plimsoll_policy.quota.round.observing import BUDGET_SECONDS, FAST_SECONDS, SLOW_SECONDS
from plimsoll_policy.quota.round.standing import CALM, Standing

HORIZON_SECONDS = 14 * DAY  # how far ahead a trend is followed
STEADY_SWING = 0.05  # of capacity: where the load swings by this much, a trend counts half
CREEP = 0.3  # of its use: a steady team is expected to grow into this much idle quota, trend or none
CREEPING_SWING = 0.04  # above this, the load falls often enough for an overrun to be brief
GRACE_SECONDS = HOUR / 2  # of overrun beyond the target, so that a new pool survives one bad minute
DEEPEST_DEBT_SECONDS = 2 * DAY  # of overrun beyond it, after which a pool must stay calm


def rise(history: PoolHistory, capacity: Floats) -> Floats:
    """[R]: the share of capacity that the load's trend will add within the horizon."""
    slope = (history.fast_mean - history.slow_mean) / capacity / (SLOW_SECONDS - FAST_SECONDS)
    steadiness = 1 / (1 + (history.swing / capacity / STEADY_SWING) ** 2)
    return np.maximum(slope, 0) * HORIZON_SECONDS * steadiness


def creep(state: Standing, history: PoolHistory) -> Floats:
    """[R]: the share of capacity that steady teams will add within the quota that they hold."""
    near: Floats = np.clip(state.total - state.occupied, 0, CREEP * state.occupied).sum(0)
    return near / state.capacity / (1 + (history.swing / state.capacity / CREEPING_SWING) ** 4)


def largest_sleeper(state: Standing) -> Floats:
    """[R]: the share of capacity that one team could take at once, without asking."""
    idle: Floats = (state.quota - state.occupied).max(0, initial=0)
    return idle / state.capacity


def safe_room(state: Standing, history: PoolHistory) -> Floats:
    """[R]: the share of capacity that may be overcommitted in one round, as if it were all deployed."""
    return _free(state, history) - np.maximum(rise(history, state.capacity), creep(state, history))


def room_for_refused(state: Standing, history: PoolHistory) -> Floats:
    """[R]: the same for a refused pod, whose need is real. Only growth that was seen counts against it."""
    return _free(state, history) - rise(history, state.capacity)


def _free(state: Standing, history: PoolHistory) -> Floats:
    """The further a pool has overspent its budget, the lower the line under which its load must fit."""
    debt = np.clip((-history.unspent * BUDGET_SECONDS - GRACE_SECONDS) / DEEPEST_DEBT_SECONDS, 0, 1)
    load: Floats = state.occupied.sum(0) / state.capacity
    return 1 - (1 - CALM) * debt - load
