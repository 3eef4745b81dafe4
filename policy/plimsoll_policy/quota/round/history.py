"""Step 3, observe: brings a pool's history up to date.

Every rate is in seconds, so the rounds may come at any interval.
"""

from dataclasses import replace

from plimsoll_policy.quota.arrays import (
    DAY,
    HOUR,
    TINY,
    Floats,
    exp,
    larger,
    ones_where,
    smaller,
    where,
    zeros_like,
)
from plimsoll_policy.quota.round.memory import Memory, PoolHistory, TenantHistory
from plimsoll_policy.quota.round.state import State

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
RECENT_SECONDS = 2 * HOUR
FAST_SECONDS, SLOW_SECONDS = DAY, 4 * DAY  # of the two means whose gap is the trend


def elapsed_since(state: State, memory: Memory, now: Floats | float) -> Floats:
    """[R]: seconds since the last round. Pools that are played side by side each have their own clock."""
    return larger(zeros_like(state.capacity) + (0.0 if memory.time is None else now - memory.time), 0)


def observe(state: State, memory: Memory, elapsed: Floats) -> Memory:
    counted = smaller(elapsed, LONGEST_GAP_SECONDS)
    return replace(
        memory,
        of_tenants=_observe_teams(state, memory.of_tenants, counted),
        of_pool=_observe_pool(state, memory.of_pool, counted),
    )


def _observe_teams(state: State, old: TenantHistory, elapsed: Floats) -> TenantHistory:
    deployed, total = state.deployed, state.total
    share = where(total > 0, smaller(deployed / larger(total, TINY), 1), old.credit)
    fresh = larger(
        old.fresh_seconds - elapsed, FRESH_SECONDS * ones_where(state.asked > old.asked * (1 + 1e-6))
    )
    need = where(state.blocked > 0, state.occupied + state.blocked, deployed)
    pressing = ones_where(((need >= FULL * total) | (fresh > 0)) & (state.most_total > total))
    gives_back = ones_where(state.managed & (state.asked < 0.95 * state.firm))
    of_hour, of_fortnight = _kept(elapsed, 0.75 * HOUR), _kept(elapsed, 14 * DAY)
    return old._replace(
        credit=_mean(old.credit, share, _kept(elapsed, 2 * DAY)),
        usual=_mean(old.usual, deployed, _kept(elapsed, 7 * DAY)),
        peak=larger(deployed, old.peak * of_fortnight),
        # Just under 1 when no time has passed, so that 1 always means "pressing now".
        pressure=larger(pressing, smaller(old.pressure, 0.999999) * of_hour),
        pressed_lately=_mean(old.pressed_lately, pressing, of_hour),
        pressed_often=_mean(old.pressed_often, pressing, _kept(elapsed, DAY)),
        gave_back=larger(gives_back, old.gave_back * of_fortnight),
        asked=state.asked,
        fresh_seconds=fresh,
        quota=total,
    )


def _observe_pool(state: State, old: PoolHistory, elapsed: Floats) -> PoolHistory:
    watched = old.watched_seconds + elapsed

    def lasting_peak(peak: Floats, new: Floats, seconds: float) -> Floats:
        counted = peak + (new - peak) * smaller(elapsed / SPIKE_SECONDS, 1)
        return larger(smaller(new, counted), peak * _kept(elapsed, seconds))

    def mean_so_far(mean: Floats, new: Floats, seconds: float) -> Floats:
        """Owes nothing to its starting value, which would pass for a trend."""
        return mean + (new - mean) * smaller((elapsed + TINY) / (smaller(watched, seconds) + TINY), 1)

    load = state.occupied.sum(0) * state.pooled
    over = 1.0 * (load > state.capacity * (1 + ROUNDING))
    charge = larger(larger(state.total, state.held).sum(0), state.capacity)
    recent = where(old.evidence > FILLING, old.recent, load)
    fast_mean, of_evidence = mean_so_far(old.fast_mean, load, FAST_SECONDS), _kept(elapsed, 1.5 * DAY)
    return old._replace(
        fullness_sum=_mean(old.fullness_sum, (load / charge) ** POWER, of_evidence),
        evidence=_mean(old.evidence, 1.0, of_evidence),
        peak=lasting_peak(old.peak, load, 14 * DAY),
        recent=_mean(recent, load, _kept(elapsed, RECENT_SECONDS)),
        surge=lasting_peak(old.surge, load - recent, 7 * DAY),
        overrun=_mean(old.overrun, over, _kept(elapsed, 5 * DAY)),
        unspent=_mean(old.unspent, OVERRUN_TARGET - over, _kept(elapsed, BUDGET_SECONDS)),
        watched_seconds=watched,
        fast_mean=fast_mean,
        slow_mean=mean_so_far(old.slow_mean, load, SLOW_SECONDS),
        swing=mean_so_far(old.swing, abs(load - fast_mean), SLOW_SECONDS),
        falls=mean_so_far(old.falls, larger(recent - load, 0) * (DAY / RECENT_SECONDS), SLOW_SECONDS),
    )


def _kept(elapsed: Floats, seconds: float) -> Floats:
    """[R]: the weight that the past keeps, in a memory of this many seconds."""
    return exp(elapsed / -seconds)


def _mean(old: Floats, new: Floats | float, kept: Floats) -> Floats:
    return new + (old - new) * kept


def fullness(history: PoolHistory) -> Floats:
    """[R]: the share of the pool's quota that is deployed at once, at busy times."""
    prior = PRIOR * (1 - history.evidence)
    return ((history.fullness_sum + prior + TINY**3) / (history.evidence + prior)) ** (1 / POWER)
