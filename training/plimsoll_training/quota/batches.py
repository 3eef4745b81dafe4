"""Puts pools side by side, one in each column, so that a single round plays them all."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.quota.arrays import TINY
from plimsoll_policy.quota.round.history import ROUNDING
from plimsoll_policy.quota.round.state import BASIC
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
    avoidable: Singles  # [T, P]: `scored`, but 0 where adopted quotas overrun the pool by themselves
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
    elapsed, scored, avoidable = np.zeros((3, *shape[:2]), dtype=np.float32)
    adopted = np.zeros_like(demand[:, 0])
    for column, pool in enumerate(pools):
        trace, capacity = pool.trace, np.maximum(pool.trace.capacity, TINY)
        cells = column, slice(trace.steps), slice(len(trace.tenants))
        asked[cells] = np.where(trace.present, trace.asked[..., 0] / capacity, np.nan)
        demand[cells] = trace.demand[..., 0] / capacity
        adopted[column, cells[2]] = pool.adopted / capacity[0]
        elapsed[column, 1 : trace.steps] = np.diff(trace.times)
        scored[column, : trace.steps] = trace.times >= warm_up_seconds(trace)
        inherited = _load_without_grants(asked[column], demand[column], adopted[column])
        avoidable[column] = scored[column] * (inherited <= 1 + ROUNDING)
    tables = asked.transpose(1, 2, 0), demand.transpose(1, 2, 0)
    return Batch(*tables, elapsed.T, scored.T, avoidable.T, adopted.T, rounds)


def _load_without_grants(asked: Singles, demand: Singles, adopted: Singles) -> Singles:
    """[T]: of one pool, if teams had only what no policy can deny them: adopted quotas and basic shares."""
    kept = np.minimum(adopted, np.minimum.accumulate(np.nan_to_num(asked)))
    basic_share = BASIC / np.maximum((asked >= 0).sum(1, keepdims=True), 1)
    load: Singles = np.minimum(demand, np.maximum(kept, basic_share)).sum(1)
    return load
