"""Step 2, lower: firm quota follows its ask down, and reclaim takes back what was idle."""

from dataclasses import replace

import numpy as np

from plimsoll_policy.quota.arrays import Floats, larger, round_up, smaller, where, zeros_like
from plimsoll_policy.quota.round.history import LONGEST_GAP_SECONDS
from plimsoll_policy.quota.round.memory import Memory
from plimsoll_policy.quota.round.state import State

MARGIN = 0.1  # left above the peak
SMALLEST_RECLAIM = 0.03  # of the quota: less is not worth a write


def lower_firm(state: State, memory: Memory, elapsed: Floats) -> tuple[Floats, Memory]:
    """Returns the firm quota that stays, [N, R]."""
    firm = where(state.managed, smaller(state.firm, state.asked), state.firm)
    period, history, given = state.limits.reclaim_after_seconds, memory.of_tenants, state.given
    if period is None:
        return firm, replace(memory, of_tenants=history._replace(since_reclaim=zeros_like(firm)))

    used = state.used if given.peak_used is None else np.fmax(state.used, given.peak_used)
    # Quota that is new, or that a refused pod is about to use, has not been idle.
    busy = (state.total > history.quota * (1 + 1e-6)) | (state.blocked > 0)
    high = larger(larger(history.high_0, used), busy * firm / (1 + MARGIN))
    peak = larger(larger(high, history.high_1), larger(history.high_2, history.high_3))
    margin = MARGIN * peak if given.largest_pod is None else np.fmax(MARGIN * peak, given.largest_pod)
    kept = larger(round_up(peak + margin, state.unit), state.owed)

    # If nobody watched the use, a whole idle period must pass from here.
    watched = state.managed & (history.asked > 0) & (elapsed <= LONGEST_GAP_SECONDS)
    since = smaller(history.since_reclaim + elapsed, period) * watched
    due = (since >= period) & (kept < (1 - SMALLEST_RECLAIM) * firm) & state.managed & state.pooled
    third = memory.of_pool.third_seconds + elapsed
    turns = third >= period / 3
    history = history._replace(
        since_reclaim=since * ~due,
        before_reclaim=larger(history.before_reclaim, firm * due),
        fresh_seconds=history.fresh_seconds * ~due,  # or a short idle period would end in a new grant
        high_0=where(turns, state.used, high),
        high_1=where(turns, high, history.high_1),
        high_2=where(turns, history.high_1, history.high_2),
        high_3=where(turns, history.high_2, history.high_3),
    )
    of_pool = memory.of_pool._replace(third_seconds=third * ~turns)
    return where(due, kept, firm), replace(memory, of_tenants=history, of_pool=of_pool)
