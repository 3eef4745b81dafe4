"""Cuts traces into episodes, with many pools side by side so that one round serves them all."""

from collections.abc import Sequence

import numpy as np

from plimsoll_simulation.quota.simulator import Scenario
from plimsoll_traces import QuotaTrace, TraceError
from plimsoll_traces.base import DAY
from plimsoll_training.quota.settings import Settings

MIN_STEPS = 8
MAX_ROUNDS = 2016  # finer traces are thinned to this
MAX_CELLS = 4096  # tenants × pools; a larger pool runs alone


def check_length(traces: Sequence[QuotaTrace]) -> None:
    for trace in traces:
        if trace.steps < MIN_STEPS:
            raise TraceError(f"a trace has {trace.steps} steps, and training needs at least {MIN_STEPS}")


def by_step(traces: Sequence[QuotaTrace]) -> list[list[QuotaTrace]]:
    """Only traces with the same step can share rounds."""
    groups: dict[int, list[QuotaTrace]] = {}
    for trace in traces:
        groups.setdefault(trace.step, []).append(trace)
    return list(groups.values())


def draw_episode(rng: np.random.Generator, traces: Sequence[QuotaTrace], settings: Settings) -> Scenario:
    """Each pool is one resource of one trace, from a random start. The traces share a step."""
    most = max(len(trace.tenants) for trace in traces)
    pools = min(settings.pools, max(MAX_CELLS // most, 1))
    chosen = [traces[index] for index in np.resize(rng.permutation(len(traces)), pools).tolist()]
    step, tenants = traces[0].step, max(len(trace.tenants) for trace in chosen)
    span = min(max(int(settings.episode_days * DAY / step), MIN_STEPS), *(trace.steps for trace in chosen))
    rows = np.arange(0, span, -(-span // MAX_ROUNDS))

    asked, demand = np.full((len(rows), tenants, pools), np.nan), np.zeros((len(rows), tenants, pools))
    capacity = np.empty((len(rows), pools))
    for pool, trace in enumerate(chosen):
        window = rows + rng.integers(trace.steps - span + 1)
        resource, count = rng.integers(len(trace.resources)), len(trace.tenants)
        asked[:, :count, pool] = np.where(trace.present[window], trace.asked[window, :, resource], np.nan)
        demand[:, :count, pool] = trace.demand[window, :, resource]
        capacity[:, pool] = trace.capacity[window, resource]
    return Scenario(
        times=rows * step,
        tenants=tuple(map(str, range(tenants))),
        resources=tuple(map(str, range(pools))),
        asked=asked,
        demand=demand,
        capacity=capacity,
        side_by_side=True,
    )
