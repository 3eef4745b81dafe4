"""Pools of one size that are played on from update to update, each at its own age."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from plimsoll_policy.quota import Model
from plimsoll_policy.quota.proposers.constants import Mode
from plimsoll_policy.quota.proposers.rule import Rule
from plimsoll_policy.quota.round.history import ROUNDING
from plimsoll_policy.quota.round.memory import PoolHistory, TenantHistory
from plimsoll_training.quota.batches import Batch
from plimsoll_training.quota.rollouts import Pools, limits_in, play_round

CAPACITY_SPREAD = 0.05  # each time that a pool is played, its capacity is this much off
SOFTNESS = 0.02  # of capacity: an overrun by this much counts half in `soft_overrun`
STEEPEST = 1000.0  # points of cost for each capacity of quota. Feedback between teams could explode past it.


class Stretch(NamedTuple):
    """Percentages, [P]. The first three have gradients."""

    unserved: Tensor
    refused_first: Tensor
    soft_overrun: Tensor
    overrun_so_far: Tensor  # since the pool began


class Cohort:
    def __init__(self, batch: Batch, mode: Mode, *, columns: int) -> None:
        self.batch, self.limits = batch, limits_in(mode)
        # Each is [P]. All start at their end, so that the first stretch draws them.
        self.number, self.round, self.last_round = np.zeros((3, columns), dtype=int)
        self.scale, self.overrun_rounds = np.zeros((2, columns), dtype=np.float32)
        self.pools = Pools.new(_tensor(np.zeros((batch.asked.shape[1], columns))))

    def play(self, rng: np.random.Generator, policy: Model | Rule, rounds: int) -> Stretch:
        self._replace_ended(rng)
        rounds = min(rounds, len(self.batch.asked))
        asked, demand, elapsed, scored, avoidable = self._inputs(rounds)
        pools, played = self.pools, []
        for inputs in zip(asked, demand, elapsed, strict=True):
            pools, loads = play_round(policy, self.limits, pools, *inputs)
            played.append(loads)
            for table in pools[:3]:
                if getattr(table, "requires_grad", False):
                    table.register_hook(_bounded)  # type: ignore[attr-defined]
        self.pools = _from_tables(pools, [table.detach() for table in _tables(pools)])

        load, stressed, refused_first = map(torch.stack, zip(*played, strict=True))
        servable, beyond = demand.sum(1).clamp(max=1), (stressed - 1 - ROUNDING).relu()
        # A pool that is nearly idle for a stretch must not count for more than one that is full.
        weight = 100 * scored / rounds
        self.round += rounds
        self.overrun_rounds += ((load > 1 + ROUNDING) * avoidable).sum(0).numpy()
        judged = np.maximum(self.round, self.batch.rounds[self.number] / 2)
        return Stretch(
            unserved=(weight * (servable - load.clamp(max=1))).sum(0),
            refused_first=(weight * refused_first).sum(0),
            soft_overrun=(weight * beyond / (beyond + SOFTNESS)).sum(0),
            overrun_so_far=_tensor(100 * self.overrun_rounds / judged),
        )

    def saved(self) -> list[Any]:
        return [
            self.number,
            self.round,
            self.last_round,
            self.scale,
            self.overrun_rounds,
            *_tables(self.pools),
        ]

    def restore(self, saved: list[Any]) -> None:
        self.number, self.round, self.last_round, self.scale, self.overrun_rounds, *tables = saved
        self.pools = _from_tables(self.pools, tables)

    def _replace_ended(self, rng: np.random.Generator) -> None:
        ended, first = self.round >= self.last_round, not self.last_round.any()
        count = int(ended.sum())
        self.number[ended] = rng.integers(len(self.batch.rounds), size=count)
        self.scale[ended] = rng.lognormal(0, CAPACITY_SPREAD, count)
        self.round[ended] = self.overrun_rounds[ended] = 0
        # The first pools end early, at random, so that every later stretch has pools of every age.
        whole = self.batch.rounds[self.number[ended]]
        self.last_round[ended] = rng.integers(whole) + 1 if first else whole
        new = Pools.new(_tensor(self.batch.adopted[:, self.number]))
        pairs = zip(_tables(new), _tables(self.pools), strict=True)
        self.pools = _from_tables(new, [torch.where(torch.from_numpy(ended), *pair) for pair in pairs])

    def _inputs(self, rounds: int) -> tuple[Any, ...]:
        """The batch's first five tables, for each pool's next rounds."""
        batch, rows = self.batch, self.round + np.arange(rounds)[:, None]
        within = rows < len(batch.asked)
        rows = np.where(within, rows, len(batch.asked) - 1)
        asked, demand = (
            _tensor(table[rows, :, self.number].transpose(0, 2, 1) * self.scale)
            for table in (batch.asked, batch.demand)
        )
        counted = (_tensor(table[rows, self.number] * within) for table in (batch.scored, batch.avoidable))
        return asked, demand, _tensor(batch.elapsed[rows, self.number]), *counted


def _tensor(array: Any) -> Any:
    return torch.from_numpy(np.ascontiguousarray(array, dtype=np.float32))


def _bounded(gradient: Tensor | None) -> Tensor | None:
    return None if gradient is None else gradient.nan_to_num().clamp(-STEEPEST, STEEPEST)


def _tables(pools: Pools) -> list[Any]:
    return [*pools[:3], *pools.memory.of_tenants, *pools.memory.of_pool]


def _from_tables(like: Pools, tables: list[Any]) -> Pools:
    firm, lent, used, *history = tables
    memory, split = like.memory, len(like.memory.of_tenants)
    of_tenants, of_pool = TenantHistory(*history[:split]), PoolHistory(*history[split:])
    return Pools(firm, lent, used, replace(memory, of_tenants=of_tenants, of_pool=of_pool))
