"""Brings a pool's history up to date. Every rate is in seconds, so the rounds may come at any interval."""

from dataclasses import replace

import numpy as np

from plimsoll_policy.quota.amounts import DAY, HOUR, TINY, Floats
from plimsoll_policy.quota.round.memory import Memory, PoolHistory
from plimsoll_policy.quota.round.standing import Standing

LONGEST_GAP_SECONDS = 2 * HOUR  # one sample does not stand for a whole outage
FULL = 0.99  # a tenant who deploys this much of its quota presses on it
FRESH_SECONDS = 300.0  # as does one who raised its ask this lately
OVERRUN_TARGET = 0.006  # of the time, against a budget of 0.01
BUDGET_SECONDS = 20 * DAY  # over which that is counted
ROUNDING = 1e-5  # of capacity: a load that passes it by less is no overrun, even in single precision
SPIKE_SECONDS = 900.0  # a shorter spike counts towards the pool's peak only in part
FILLING = 0.02  # until it has this much evidence, some 45 minutes, a new pool's rise is no surge
POWER = 16  # a mean of this order leans towards the peaks
PRIOR = 0.25  # the weight of the starting belief, that all quota is deployed at once
FAST_SECONDS, SLOW_SECONDS = DAY, 4 * DAY  # of the two means whose gap is the trend


def elapsed_since(memory: Memory, now: float) -> Floats:
    elapsed: Floats = np.maximum(0.0 if memory.time is None else now - memory.time, 0.0)
    return elapsed


def observe(state: Standing, memory: Memory, *, now: float) -> Memory:
    tenants, pool, deployed = memory.of_tenants, memory.of_pool, state.deployed
    elapsed = np.minimum(elapsed_since(memory, now), LONGEST_GAP_SECONDS)
    watched = pool.watched_seconds + elapsed

    def faded(old: Floats, new: Floats, seconds: float) -> Floats:
        return np.maximum(new, old * np.exp(-elapsed / seconds))

    def lasting_peak(old: Floats, new: Floats, seconds: float) -> Floats:
        counted = old + (new - old) * np.minimum(elapsed / SPIKE_SECONDS, 1)
        return faded(old, np.minimum(new, counted), seconds)

    def mean(old: Floats, new: Floats | float, seconds: float) -> Floats:
        kept: Floats = np.exp(-elapsed / seconds)
        return new + (old - new) * kept

    def mean_so_far(old: Floats, new: Floats, seconds: float) -> Floats:
        """Owes nothing to its starting value, which would pass for a trend."""
        return old + (new - old) * np.minimum((elapsed + TINY) / (np.minimum(watched, seconds) + TINY), 1)

    share = np.where(state.total > 0, np.minimum(deployed / np.maximum(state.total, TINY), 1), tenants.credit)
    raised_ask = state.asked > tenants.asked * (1 + 1e-6)
    fresh = np.maximum(tenants.fresh_seconds - elapsed, FRESH_SECONDS * raised_ask)
    need = np.where(state.blocked > 0, state.occupied + state.blocked, deployed)
    pressing = ((need >= FULL * state.total) | (fresh > 0)) & (state.reach > state.total)
    pressed = pressing.astype(float)
    gives_back = state.managed & (state.asked < 0.95 * state.quota)
    tenants = tenants._replace(
        credit=mean(tenants.credit, share, 2 * DAY),
        usual=mean(tenants.usual, deployed, 7 * DAY),
        peak=faded(tenants.peak, deployed, 14 * DAY),
        # Just under 1 when no time has passed, so that 1 always means "pressing now".
        pressure=faded(np.minimum(tenants.pressure, 0.999999), pressed, 0.75 * HOUR),
        pressed_lately=mean(tenants.pressed_lately, pressed, 0.75 * HOUR),
        pressed_often=mean(tenants.pressed_often, pressed, DAY),
        gave_back=faded(tenants.gave_back, gives_back.astype(float), 14 * DAY),
        asked=state.asked,
        fresh_seconds=fresh,
        quota=state.total,
    )

    total = state.occupied.sum(0) * state.pooled
    over = (total > state.capacity * (1 + ROUNDING)).astype(float)
    charge = np.maximum(np.maximum(state.total, state.held).sum(0), state.capacity)
    recent = np.where(pool.evidence > FILLING, pool.recent, total)
    fast_mean = mean_so_far(pool.fast_mean, total, FAST_SECONDS)
    pool = pool._replace(
        fullness_sum=mean(pool.fullness_sum, (total / charge) ** POWER, 1.5 * DAY),
        evidence=mean(pool.evidence, 1.0, 1.5 * DAY),
        peak=lasting_peak(pool.peak, total, 14 * DAY),
        recent=mean(recent, total, 2 * HOUR),
        surge=lasting_peak(pool.surge, total - recent, 7 * DAY),
        overrun=mean(pool.overrun, over, 5 * DAY),
        unspent=mean(pool.unspent, OVERRUN_TARGET - over, BUDGET_SECONDS),
        watched_seconds=watched,
        fast_mean=fast_mean,
        slow_mean=mean_so_far(pool.slow_mean, total, SLOW_SECONDS),
        swing=mean_so_far(pool.swing, np.abs(total - fast_mean), SLOW_SECONDS),
    )
    return replace(memory, of_tenants=tenants, of_pool=pool, time=now)


def fullness(history: PoolHistory) -> Floats:
    """[R]: the share of the pool's quota that is deployed at once, at busy times."""
    prior = PRIOR * (1 - history.evidence)
    return ((history.fullness_sum + prior + TINY**3) / (history.evidence + prior)) ** (1 / POWER)
