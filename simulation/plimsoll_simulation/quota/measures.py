"""Scores the quotas of one resource. Tables are [T, N]."""

import numpy as np

from plimsoll_traces import QuotaTrace
from plimsoll_traces.base import DAY, Floats, Ints

OVERRUN_BUDGET = 1.0  # percent of the time
TOLERANCE = 1e-9  # relative, as bytes are too large for an absolute one


def measure(
    *, times: Ints, asked: Floats, demand: Floats, capacity: Floats, quota: Floats, warm_up_seconds: float
) -> dict[str, float]:
    reclaims = _most_reclaims_in_a_day(times, asked, quota)
    scored = times >= warm_up_seconds
    asked, demand, capacity, quota = asked[scored], demand[scored], capacity[scored], quota[scored]
    deployed = np.minimum(demand, quota)
    load = deployed.sum(1)
    carried = np.minimum(load, capacity)
    basic = np.minimum(demand, capacity[:, None] / (4 * demand.shape[1]))

    wanting = demand.any(axis=0) if demand.any() else np.ones(demand.shape[1], dtype=bool)
    met = share_met(demand, quota)[wanting]
    padding = _share(asked.sum(0), demand.sum(0))[wanting]
    modest = padding <= np.median(padding)
    measures = {
        "served": 100 * _share(carried.sum(), np.minimum(demand.sum(1), capacity).sum()),
        "overrun": 100 * np.mean(load > capacity * (1 + TOLERANCE)),
        "deployment_ratio": _share(carried, capacity).mean(),
        "idle_quota": _share(quota.sum(1) - load, capacity, otherwise=0).mean(),
        "floor_met": 100 * share_met(basic, quota).min(),
        "reclaims": reclaims,
        "jain": _share(met.mean() ** 2, (met**2).mean(0)),
        "modest_met": 100 * met[modest].mean(),
        "inflated_met": 100 * (met if modest.all() else met[~modest]).mean(),
    }
    return {name: float(value) for name, value in measures.items()}


def measure_resources(
    trace: QuotaTrace, quota: Floats, warm_up_seconds: float
) -> dict[str, dict[str, float]]:
    """Scores each resource of a whole trace. `quota` is [T, N, R]."""
    return {
        resource: measure(
            times=trace.times,
            asked=trace.asked[..., column],
            demand=trace.demand[..., column],
            capacity=trace.capacity[:, column],
            quota=quota[..., column],
            warm_up_seconds=warm_up_seconds,
        )
        for column, resource in enumerate(trace.resources)
    }


def share_met(demand: Floats, quota: Floats) -> Floats:
    """[N]: how much of each tenant's demand fitted within its quota."""
    return _share(np.minimum(demand, quota).sum(0), demand.sum(0))


def _share(part: Floats, whole: Floats, otherwise: float = 1) -> Floats:
    return np.where(whole > 0, part / np.where(whole > 0, whole, 1), otherwise)


def _most_reclaims_in_a_day(times: Ints, asked: Floats, quota: Floats) -> int:
    steps, tenants = np.nonzero(quota[1:] < np.minimum(quota[:-1], asked[1:]) * (1 - TOLERANCE))
    _, counts = np.unique(times[steps + 1] // DAY * quota.shape[1] + tenants, return_counts=True)
    return int(counts.max(initial=0))
