"""Packs pools of any size into tables of one shape, so that a round is compiled only once."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.quota.amounts import TINY
from plimsoll_simulation.quota.kinds import VariedPool
from plimsoll_simulation.quota.replaying import warm_up_seconds

ROWS = 16
Singles = NDArray[np.float32]


class Batch(NamedTuple):
    """Amounts are shares of their pool's capacity. Columns that are left over make one empty pool."""

    asked: Singles  # [T, ROWS, C]; NaN where there is no tenant
    demand: Singles  # [T, ROWS, C]
    adopted: Singles  # [ROWS, C]
    elapsed: Singles  # [T, C]: seconds since the round before
    scored: Singles  # [T, C]: 1 after the warm-up, and until the trace ends
    pools: NDArray[np.int32]  # [C]: the number of each column's pool


def columns_of(pool: VariedPool) -> int:
    return -(-len(pool.trace.tenants) // ROWS)


def packed(pools: Iterable[VariedPool], *, steps: int, columns: int) -> Iterator[tuple[Batch, list[str]]]:
    """Yields each batch, with its pools' kinds, once the next pool does not fit."""
    waiting: list[VariedPool] = []
    for pool in pools:
        if sum(map(columns_of, [*waiting, pool])) > columns:
            yield pack(waiting, steps=steps, columns=columns), [one.kind for one in waiting]
            waiting = []
        waiting.append(pool)
    yield pack(waiting, steps=steps, columns=columns), [one.kind for one in waiting]


def pack(pools: list[VariedPool], *, steps: int, columns: int) -> Batch:
    asked = np.full((steps, columns * ROWS), np.nan, dtype=np.float32)
    demand, adopted = np.zeros_like(asked), np.zeros_like(asked[0])
    elapsed, scored = np.zeros((2, steps, columns), dtype=np.float32)
    numbers, first = np.full(columns, len(pools), dtype=np.int32), 0
    for number, pool in enumerate(pools):
        trace, capacity = pool.trace, np.maximum(pool.trace.capacity, TINY)
        own = slice(first, first + columns_of(pool))
        cells = slice(trace.steps), slice(first * ROWS, first * ROWS + len(trace.tenants))
        asked[cells] = np.where(trace.present, trace.asked[..., 0] / capacity, np.nan)
        demand[cells], adopted[cells[1]] = trace.demand[..., 0] / capacity, pool.adopted / capacity[0]
        elapsed[1 : trace.steps, own] = np.diff(trace.times)[:, None]
        scored[: trace.steps, own] = (trace.times >= warm_up_seconds(trace))[:, None]
        numbers[own], first = number, own.stop

    def folded(table: Singles) -> Singles:
        return np.ascontiguousarray(table.reshape(*table.shape[:-1], columns, ROWS).swapaxes(-1, -2))

    return Batch(folded(asked), folded(demand), folded(adopted), elapsed, scored, numbers)
