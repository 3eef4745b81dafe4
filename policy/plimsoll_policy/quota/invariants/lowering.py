"""How firm quota falls: by a lower ask, and by reclaim."""

from dataclasses import replace

import numpy as np

from plimsoll_policy.quota.amounts import Floats, round_up
from plimsoll_policy.quota.round.memory import Memory
from plimsoll_policy.quota.round.observing import LONGEST_GAP_SECONDS, elapsed_since
from plimsoll_policy.quota.round.snapshot import Limits, Snapshot
from plimsoll_policy.quota.round.standing import Standing

MARGIN = 0.1  # left above the peak
SMALLEST_RECLAIM = 0.03  # of the quota: less is not worth a write


def lower(
    pool: Snapshot, state: Standing, limits: Limits, memory: Memory, *, now: float
) -> tuple[Floats, Memory]:
    quota = np.where(state.managed, np.minimum(state.quota, state.asked), state.quota)
    period, elapsed = limits.reclaim_after_seconds, elapsed_since(memory, now)
    history = memory.of_tenants
    if period is None:
        return quota, replace(memory, of_tenants=history._replace(since_reclaim=np.zeros(quota.shape)))

    used = state.used if pool.peak_used is None else np.fmax(state.used, pool.peak_used)
    # Quota that is new, or that a blocked tenant is about to use, has not been idle.
    busy = (state.total > history.quota * (1 + 1e-6)) | (state.blocked > 0)
    high = np.maximum(np.maximum(history.high_0, used), busy * quota / (1 + MARGIN))
    peak = np.maximum(np.maximum(high, history.high_1), np.maximum(history.high_2, history.high_3))
    margin = MARGIN * peak if pool.largest_pod is None else np.fmax(MARGIN * peak, pool.largest_pod)
    kept = np.maximum(round_up(peak + margin, state.unit), state.owed)

    # If nobody watched the use, a whole idle period must pass from here.
    watched = state.managed & (history.asked > 0) & (elapsed <= LONGEST_GAP_SECONDS)
    since = np.minimum(history.since_reclaim + elapsed, period) * watched
    due = (since >= period) & (kept < (1 - SMALLEST_RECLAIM) * quota) & state.managed & state.pooled
    third = memory.of_pool.third_seconds + elapsed
    turns = third >= period / 3
    history = history._replace(
        since_reclaim=since * ~due,
        before_reclaim=np.maximum(history.before_reclaim, quota * due),
        fresh_seconds=history.fresh_seconds * ~due,  # or a short idle period would end in a new grant
        high_0=np.where(turns, state.used, high),
        high_1=np.where(turns, high, history.high_1),
        high_2=np.where(turns, history.high_1, history.high_2),
        high_3=np.where(turns, history.high_2, history.high_3),
    )
    of_pool = memory.of_pool._replace(third_seconds=third * ~turns)
    return np.where(due, kept, quota), replace(memory, of_tenants=history, of_pool=of_pool)
