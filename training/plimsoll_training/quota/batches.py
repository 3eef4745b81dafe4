"""Puts pools side by side, one in each column, so that a single round plays them all."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.quota.arrays import TINY
from plimsoll_simulation.quota.kinds import VariedPool
from plimsoll_simulation.quota.replays import warm_up_seconds

FEWEST_ROWS = 16
Singles = NDArray[np.float32]


class Batch(NamedTuple):
    """P pools of up to N teams, through T rounds. Amounts are shares of their pool's capacity."""

    asked: Singles  # [T, N, P]; NaN where there is no team
    demand: Singles  # [T, N, P]
    elapsed: Singles  # [T, P]: seconds since the round before
    scored: Singles  # [T, P]: 1 after the warm-up, and until the trace ends
    adopted: Singles  # [N, P]
    rounds: NDArray[np.intp]  # [P]: before its trace ends


def rows_for(teams: int) -> int:
    """Pools share a batch with those of up to twice their size, so that few rows are empty."""
    return max(FEWEST_ROWS, 1 << (teams - 1).bit_length())


def by_size(pools: Iterable[VariedPool]) -> list[list[VariedPool]]:
    sizes: dict[int, list[VariedPool]] = {}
    for pool in pools:
        sizes.setdefault(rows_for(len(pool.trace.tenants)), []).append(pool)
    return [sizes[rows] for rows in sorted(sizes)]


def pack(pools: list[VariedPool]) -> Batch:
    rounds = np.array([pool.trace.steps for pool in pools])
    # Stored pool by pool, which is how it is written here and read in training.
    shape = len(pools), rounds.max(), max(len(pool.trace.tenants) for pool in pools)
    asked, demand = np.full(shape, np.nan, dtype=np.float32), np.zeros(shape, dtype=np.float32)
    elapsed, scored = np.zeros((2, *shape[:2]), dtype=np.float32)
    adopted = np.zeros_like(demand[:, 0])
    for column, pool in enumerate(pools):
        trace, capacity = pool.trace, np.maximum(pool.trace.capacity, TINY)
        cells = column, slice(trace.steps), slice(len(trace.tenants))
        asked[cells] = np.where(trace.present, trace.asked[..., 0] / capacity, np.nan)
        demand[cells] = trace.demand[..., 0] / capacity
        adopted[column, cells[2]] = pool.adopted / capacity[0]
        elapsed[column, 1 : trace.steps] = np.diff(trace.times)
        scored[column, : trace.steps] = trace.times >= warm_up_seconds(trace)
    return Batch(asked.transpose(1, 2, 0), demand.transpose(1, 2, 0), elapsed.T, scored.T, adopted.T, rounds)
