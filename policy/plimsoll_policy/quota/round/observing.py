"""Brings a pool's history up to date. Every rate is in seconds, so the rounds may come at any interval."""

import math
from dataclasses import replace

import numpy as np

from plimsoll_policy.quota.round.memory import Memory, PoolHistory
from plimsoll_policy.quota.round.snapshot import Floats
from plimsoll_policy.quota.round.standing import DAY, HOUR, TINY, Standing

LONGEST_GAP_SECONDS = 2 * HOUR  # one sample does not stand for a whole outage
FULL = 0.99  # a tenant who deploys this much of its quota presses on it
FRESH_SECONDS = 300.0  # as does one who raised its ask this lately
OVERRUN_TARGET = 0.006  # of the time, against a budget of 0.01
SPIKE_SECONDS = 900.0  # a shorter spike counts towards the pool's peak only in part
FILLING = 0.02  # until it has this much evidence, some 45 minutes, a new pool's rise is no surge
POWER = 16  # a mean of this order leans towards the peaks
PRIOR = 0.25  # the weight of the starting belief, that all quota is deployed at once


def elapsed_since(memory: Memory, now: float) -> float:
    return 0.0 if memory.time is None else max(now - memory.time, 0.0)


def observe(state: Standing, memory: Memory, *, now: float) -> Memory:
    elapsed = min(elapsed_since(memory, now), LONGEST_GAP_SECONDS)

    def faded(old: Floats, new: Floats, seconds: float) -> Floats:
        return np.maximum(new, old * math.exp(-elapsed / seconds))

    def lasting_peak(old: Floats, new: Floats, seconds: float) -> Floats:
        return faded(old, np.minimum(new, old + (new - old) * min(elapsed / SPIKE_SECONDS, 1)), seconds)

    def mean(old: Floats, new: Floats | float, seconds: float) -> Floats:
        return new + (old - new) * math.exp(-elapsed / seconds)

    tenants, pool, deployed = memory.of_tenants, memory.of_pool, state.deployed
    share = np.where(state.quota > 0, np.minimum(deployed / np.maximum(state.quota, TINY), 1), tenants.credit)
    raised_ask = state.asked > tenants.asked * (1 + 1e-6)
    fresh = np.maximum(tenants.fresh_seconds - elapsed, FRESH_SECONDS * raised_ask)
    pressing = (deployed + state.blocked >= FULL * state.quota) | (fresh > 0)
    pressing &= state.allowed > state.quota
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
        quota=state.quota,
    )

    total = deployed.sum(0) * state.pooled
    over = (total > state.capacity * (1 + TINY)).astype(float)
    charge = np.maximum(np.maximum(state.quota, state.held).sum(0), state.capacity)
    recent = np.where(pool.evidence > FILLING, pool.recent, total)
    pool = pool._replace(
        fullness_sum=mean(pool.fullness_sum, (total / charge) ** POWER, 1.5 * DAY),
        evidence=mean(pool.evidence, 1.0, 1.5 * DAY),
        peak=lasting_peak(pool.peak, total, 14 * DAY),
        recent=mean(recent, total, 2 * HOUR),
        surge=lasting_peak(pool.surge, total - recent, 7 * DAY),
        overrun=mean(pool.overrun, over, 5 * DAY),
        unspent=mean(pool.unspent, OVERRUN_TARGET - over, 20 * DAY),
    )
    return replace(memory, of_tenants=tenants, of_pool=pool, time=now)


def fullness(history: PoolHistory) -> Floats:
    """[R]: the share of the pool's quota that is deployed at once, at busy times."""
    prior = PRIOR * (1 - history.evidence)
    return np.asarray(((history.fullness_sum + prior) / (history.evidence + prior)) ** (1 / POWER))
