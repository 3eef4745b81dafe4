"""Holds the overrun budget on demand unlike any in training, by looking at the trend.

Steady services grow slowly into the quota that they hold, and never shrink. Their overrun would last for
days, so feedback alone comes too late. No constant here is fitted.
"""

import numpy as np

from plimsoll_policy.quota.amounts import DAY, HOUR, Floats
from plimsoll_policy.quota.round.memory import PoolHistory
from plimsoll_policy.quota.round.observing import BUDGET_SECONDS, FAST_SECONDS, SLOW_SECONDS
from plimsoll_policy.quota.round.standing import CALM, Standing

HORIZON_SECONDS = 14 * DAY  # how far ahead a trend is followed
STEADY_SWING = 0.05  # of capacity: where the load swings by this much, a trend counts half
GRACE_SECONDS = HOUR / 2  # of overrun beyond the target, so that a new pool survives one bad minute


def rise(history: PoolHistory, capacity: Floats) -> Floats:
    """[R]: the share of capacity that the load's trend will add within the horizon."""
    slope = (history.fast_mean - history.slow_mean) / capacity / (SLOW_SECONDS - FAST_SECONDS)
    steadiness = 1 / (1 + (history.swing / capacity / STEADY_SWING) ** 2)
    return np.maximum(slope, 0) * HORIZON_SECONDS * steadiness


def safe_room(state: Standing, history: PoolHistory) -> Floats:
    """[R]: the share of capacity that may be overcommitted in one round, as if it were all deployed.

    Once the pool has spent its budget, that is only what would leave it calm.
    """
    line = np.where(history.unspent < -GRACE_SECONDS / BUDGET_SECONDS, CALM, 1.0)
    load: Floats = state.occupied.sum(0) / state.capacity
    return line - load - rise(history, state.capacity)
