"""Draws the pools that a model is fitted on: generated kinds, measured series, and stretches of traces."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from plimsoll_simulation.quota.kinds import (
    TRAINED_KINDS,
    VariedPool,
    is_demand,
    measured,
    varied_pools,
    whole,
)
from plimsoll_traces import QuotaTrace
from plimsoll_traces.composing.series import Series
from plimsoll_training.quota.batches import Batch, by_size, pack

SHORTEST_STEP = 900  # seconds; finer traces are thinned
MOST_TEAMS = 256


def draw_batches(
    rng: np.random.Generator,
    traces: Sequence[QuotaTrace],
    sources: Sequence[Series],
    *,
    rounds: int,
    count: int,
) -> list[Batch]:
    """`count` pools, in a batch for each size.

    With traces, every other pool is one of theirs. The rest keep the model fit for other demand.
    """
    kinds = TRAINED_KINDS | {f"source {number}": measured(one) for number, one in enumerate(sources)}
    # A series of demand is a real pool, so it is also played whole, and twice as often.
    real = [one for one in sources if is_demand(one) and len(one.values) <= MOST_TEAMS]
    kinds |= {f"whole {number}": whole(one) for number, one in enumerate(real * 2)}
    pools = varied_pools(rng, kinds, steps=rounds, most_teams=MOST_TEAMS)
    if traces:
        stretches = _stretches(rng, traces, steps=rounds, most_teams=MOST_TEAMS)
        pools = itertools.chain.from_iterable(zip(stretches, pools, strict=True))
    return [pack(same_size) for same_size in by_size(itertools.islice(pools, count))]


def _stretches(
    rng: np.random.Generator, traces: Sequence[QuotaTrace], *, steps: int, most_teams: int
) -> Iterator[VariedPool]:
    """One resource of one trace, from a random start. Of too many teams, some stand for all."""
    while True:
        trace = traces[int(rng.integers(len(traces)))]
        rows = np.arange(0, trace.steps, min(-(-SHORTEST_STEP // trace.step), max(trace.steps // 8, 1)))
        rows = rows[rng.integers(max(len(rows) - steps, 0) + 1) :][:steps]
        teams = np.sort(rng.permutation(len(trace.tenants))[:most_teams])
        resource = int(rng.integers(len(trace.resources)))
        cells = np.ix_(rows, teams, np.array([resource]))
        share = (trace.demand[cells].sum() + 1e-9) / (trace.demand[rows, :, resource].sum() + 1e-9)
        # A batch holds shares of capacity, so quota would follow a changing capacity for free.
        capacity = share * np.median(trace.capacity[rows, resource])
        stretch = replace(
            trace,
            times=trace.times[rows] - trace.times[rows[0]],
            tenants=tuple(trace.tenants[team] for team in teams),
            resources=trace.resources[resource : resource + 1],
            asked=trace.asked[cells],
            demand=trace.demand[cells],
            capacity=np.full((len(rows), 1), capacity),
            present=trace.present[np.ix_(rows, teams)],
        )
        yield VariedPool(kind="trace", trace=stretch, adopted=np.zeros(len(teams)))
