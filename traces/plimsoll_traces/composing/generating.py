"""Made-up series, for when no measured ones are at hand. They range from steady to very bursty."""

import numpy as np

from plimsoll_traces.base import DAY, Floats
from plimsoll_traces.composing.series import Series

_USAGE_INTERVAL, _DEMAND_INTERVAL = 300, 900
_WORKLOADS = 120


def generate_usage(rng: np.random.Generator, *, days: float, burstiness: float) -> Series:
    """`burstiness` is the share of workloads that idle and spike; the rest follow the day."""
    times = np.arange(0, np.ceil(days) * DAY + 1, _USAGE_INTERVAL, dtype=float)
    values = {}
    for number in range(_WORKLOADS):
        cpu = _daily(rng, times, swing=rng.uniform(0, 0.45), scatter=0.15)
        cpu *= np.exp(rng.uniform(0.03, 0.2) * wander(rng, times, memory=rng.uniform(600, 10_800)))
        memory = cpu**0.15 * np.exp(rng.uniform(0.01, 0.08) * wander(rng, times, memory=DAY / 2))
        if rng.random() < burstiness:
            spikes = _bursts(rng, times, per_day=rng.uniform(0.5, 6), length=rng.uniform(600, 7200))
            cpu *= 1 + rng.lognormal(1, 0.7) * spikes
            memory *= 1 + rng.uniform(0, 1.5) * np.minimum(spikes, 1)
        values[f"shape-{number}"] = np.column_stack([cpu, memory])
    return Series(source="generated", values=values, interval=_USAGE_INTERVAL)


def generate_demand(rng: np.random.Generator, *, days: float, tenants: int, burstiness: float) -> Series:
    """`burstiness` is the share of tenants who run batches; the rest run services that peak together."""
    times = np.arange(0, days * DAY, _DEMAND_INTERVAL, dtype=float)
    season = np.exp(0.08 * wander(rng, times, memory=5 * DAY)) * np.where(times // DAY % 7 < 5, 1, 0.8)
    values = {}
    for number in range(tenants):
        if rng.random() < burstiness:
            per_day = rng.lognormal(-0.7, 1)
            shape = _bursts(rng, times, per_day=per_day, length=rng.lognormal(np.log(DAY / 4), 0.7))
        else:
            shape = season * _daily(rng, times, swing=rng.uniform(0.05, 0.4), scatter=0.05)
            shape *= np.exp(rng.uniform(0.05, 0.35) * wander(rng, times, memory=rng.uniform(0.2, 4) * DAY))
        values[f"team-{number:02}"] = rng.lognormal(np.log(50), 0.9) * shape[:, None]
    return Series(source="generated", values=values, interval=_DEMAND_INTERVAL)


def wander(rng: np.random.Generator, times: Floats, *, memory: float) -> Floats:
    """Noise of about unit variance that forgets itself within `memory` seconds."""
    knots = np.arange(-rng.random(), times[-1] / memory + 2) * memory
    slow = np.interp(times, knots, rng.standard_normal(len(knots)))
    return 1.15 * slow + 0.3 * rng.standard_normal(len(times))


def _daily(rng: np.random.Generator, times: Floats, *, swing: float, scatter: float) -> Floats:
    peak = rng.normal(0.6, scatter)  # as a share of the day
    return 1 + swing * np.cos(2 * np.pi * (times / DAY - peak))


def _bursts(rng: np.random.Generator, times: Floats, *, per_day: float, length: float) -> Floats:
    level = np.zeros(len(times))
    for start in rng.uniform(-length, times[-1], 1 + rng.poisson(per_day * times[-1] / DAY)):
        first, last = np.searchsorted(times, [start, start + rng.exponential(length)])
        level[first : last + 1] += rng.lognormal(0, 0.6)
    return level
