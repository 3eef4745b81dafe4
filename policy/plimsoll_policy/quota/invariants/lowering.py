"""The two ways in which a quota falls: a lower ask, and reclaim."""

from dataclasses import replace

import numpy as np

from plimsoll_policy.quota.round.memory import Memory
from plimsoll_policy.quota.round.observing import LONGEST_GAP_SECONDS, elapsed_since
from plimsoll_policy.quota.round.snapshot import Floats, Limits, Snapshot
from plimsoll_policy.quota.round.standing import Standing, round_up

MARGIN = 0.1  # left above the peak
SMALLEST_RECLAIM = 0.03  # of the quota: less is not worth a write


def lower(
    pool: Snapshot, state: Standing, limits: Limits, memory: Memory, *, now: float
) -> tuple[Floats, Memory]:
    quota = np.where(state.managed, np.minimum(state.quota, state.asked), state.quota)
    period, elapsed = limits.reclaim_after_seconds, elapsed_since(memory, now)
    history = memory.of_tenants
    if period is None or elapsed > LONGEST_GAP_SECONDS:
        # Nobody watched the use, so a whole idle period must pass from here.
        return quota, replace(memory, of_tenants=history._replace(since_reclaim=np.zeros_like(quota)))

    used = state.used if pool.peak_used is None else np.fmax(state.used, pool.peak_used)
    # Quota that is new, or that a blocked tenant is about to use, has not been idle.
    busy = (state.quota > history.quota * (1 + 1e-6)) | (state.blocked > 0)
    high = np.maximum(np.maximum(history.high_0, used), busy * quota / (1 + MARGIN))
    peak = np.maximum(np.maximum(high, history.high_1), np.maximum(history.high_2, history.high_3))
    margin = np.fmax(MARGIN * peak, 0 if pool.largest_pod is None else pool.largest_pod)
    kept = np.maximum(round_up(peak + margin, state.unit), state.owed)

    since = np.minimum(history.since_reclaim + elapsed, period) * (state.managed & (history.asked > 0))
    due = (since >= period) & (kept < (1 - SMALLEST_RECLAIM) * quota) & state.managed & state.pooled
    history = history._replace(
        since_reclaim=since * ~due,
        before_reclaim=np.maximum(history.before_reclaim, quota * due),
        fresh_seconds=history.fresh_seconds * ~due,  # or a short idle period would end in a new grant
        high_0=high,
    )
    third = memory.of_pool.third_seconds + elapsed
    if third.max(initial=0) >= period / 3:
        third = np.zeros_like(third)
        history = history._replace(
            high_0=state.used, high_1=high, high_2=history.high_1, high_3=history.high_2
        )
    memory = replace(memory, of_tenants=history, of_pool=memory.of_pool._replace(third_seconds=third))
    return np.where(due, kept, quota), memory
