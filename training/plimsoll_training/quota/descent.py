"""Fits the rule's constants, or the two networks, by following the simulator's own gradient.

There is no critic: the slope of an episode's cost is carried back through every round's quota and use.
The cost is unserved demand plus a price on overruns, and dual ascent sets that price for each mode.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax

from plimsoll_policy.quota import Model, Policy
from plimsoll_policy.quota.amounts import Floats
from plimsoll_policy.quota.proposers.features import Features
from plimsoll_policy.quota.proposers.masp import Network
from plimsoll_policy.quota.proposers.rule import Rule
from plimsoll_policy.quota.proposers.stances import Mode, Stance
from plimsoll_simulation.quota.measures import OVERRUN_BUDGET
from plimsoll_training.quota.batches import Batch
from plimsoll_training.quota.compiled import Outcome, play
from plimsoll_training.quota.settings import Settings
from plimsoll_training.quota.tracing import fixed, jit, traced

# The cost of an overrun, in points of unserved demand: a little for any, and steeply more near the budget.
OVERRUN_COST, TOLERATED, EXCESS_COST = 0.6, 0.3, 10.0
PRICE_PACE = 1.0  # of the logarithm of a mode's price on that cost
PRICE_RANGE = 0.1, 10.0  # some pools overrun under any policy, and would push the price up for ever
CAPACITY_SPREAD = 0.05  # each time that a pool is played, its capacity is this much off
# The first learning rate, and the longest gradient. A low cap would hide the rare overruns, which are what
# must be learnt.
_STEPS = {"rule": (0.15, 30.0), "networks": (0.0015, 400.0)}
_LINE_PACE = 0.15  # a line is a share of capacity near 1, and must move more slowly than the rest
_PACE = np.array([_LINE_PACE if name.endswith("line") else 1 for name in Stance._fields])


def overrun_cost(overrun: jax.Array) -> jax.Array:
    """It levels off, or the few pools that no policy can save would drown the rest."""
    return OVERRUN_COST * overrun + EXCESS_COST * jnp.log1p(jnp.maximum(overrun - TOLERATED, 0) ** 2)


class Descent:
    def __init__(
        self,
        part: Literal["rule", "networks"],
        start: Model,
        *,
        training: Sequence[Batch],
        validation: Sequence[Batch],
        rng: np.random.Generator,
        settings: Settings,
    ) -> None:
        self.start, self.rng, self.settings, self.of_rule = start, rng, settings, part == "rule"
        self.training, self.validation, self.interactions = training, validation, 0
        # The rule has a set of constants for each mode. The networks serve them all.
        if self.of_rule:
            self.numbers: list[Any] = [jnp.zeros(len(Stance._fields)) for _ in settings.modes]
        else:
            self.numbers = [(start.factor.layers, start.allocation.layers)]
        updates = max(settings.epochs * settings.updates // len(self.numbers), 1)
        first_rate, longest = _STEPS[part]
        rate = optax.cosine_decay_schedule(first_rate, updates, alpha=0.03)
        optimiser = optax.chain(optax.clip_by_global_norm(longest), optax.adam(rate, b1=0.8))
        self.states = [optimiser.init(numbers) for numbers in self.numbers]
        self.prices, self.turn = [1.0 for _ in settings.modes], 0
        self._usual_count = np.mean([_count(batch) for batch in training])
        self._update = jax.jit(optimiser.update)
        self._slope = {
            mode: jit(jax.grad(partial(self._cost, mode), has_aux=True)) for mode in settings.modes
        }
        self._outcome = {mode: jit(partial(self._play, mode)) for mode in settings.modes}

    def model(self) -> Model:
        if not self.of_rule:
            return _with_layers(self.start, jax.tree.map(np.asarray, self.numbers[0]))
        fitted = zip(self.settings.modes, self.numbers, strict=True)
        stances = {mode: Stance(*self._constants(mode, numbers).tolist()) for mode, numbers in fitted}
        return replace(self.start, rule=replace(self.start.rule, stances=self.start.rule.stances | stances))

    def epoch(self, last: dict[str, Any], advance: Callable[[float], None]) -> None:
        for _ in range(self.settings.updates):
            turn = self.turn
            self.turn = (turn + 1) % len(self.settings.modes)
            own, batch = turn % len(self.numbers), self.training[int(self.rng.integers(len(self.training)))]
            scale = self.rng.lognormal(0, CAPACITY_SPREAD, len(batch.pools)).astype(np.float32)[batch.pools]
            batch = batch._replace(asked=batch.asked * scale, demand=batch.demand * scale)
            price = np.float32(self.prices[turn])
            slope, overrun = self._slope[self.settings.modes[turn]](self.numbers[own], batch, price)
            slope = jax.tree.map(lambda part: part / self._usual_count, slope)
            surplus = int((overrun > OVERRUN_BUDGET).sum()) - self.settings.over_budget * _count(batch)
            moved = self.prices[turn] * np.exp(PRICE_PACE * surplus / self._usual_count)
            self.prices[turn] = float(np.clip(moved, *PRICE_RANGE))
            if all(np.isfinite(part).all() for part in jax.tree.leaves(slope)):
                change, self.states[own] = self._update(slope, self.states[own])
                self.numbers[own] = optax.apply_updates(self.numbers[own], change)
            self.interactions += len(batch.asked) * _count(batch)
            advance(1 / self.settings.updates)

    def validate(self, last: dict[str, Any] | None) -> dict[str, Any]:
        scores: dict[str, Any] = {"total": 0.0}
        for turn, mode in enumerate(self.settings.modes):
            numbers = self.numbers[turn % len(self.numbers)]
            tables = [np.array(self._outcome[mode](numbers, b))[:, : _count(b)] for b in self.validation]
            unserved, overrun, _ = np.concatenate(tables, axis=1)
            scores[mode] = {
                "unserved": float(unserved.mean()),
                "over_budget": float(100 * (overrun > OVERRUN_BUDGET).mean()),
                "worst_overrun": float(overrun.max()),
                "price": self.prices[turn],
            }
            scores["total"] -= float((unserved + overrun_cost(overrun)).mean()) / len(self.settings.modes)
        return scores

    def saved(self) -> list[Any]:
        return [list(self.prices), self.turn, *map(np.asarray, jax.tree.leaves((self.numbers, self.states)))]

    def restore(self, saved: list[Any]) -> None:
        self.prices, self.turn, *leaves = saved
        self.numbers, self.states = jax.tree.unflatten(
            jax.tree.structure((self.numbers, self.states)), leaves
        )

    def _constants(self, mode: Mode, numbers: jax.Array) -> jax.Array:
        return np.array(self.start.rule.stances[mode]) * jnp.exp(_PACE * numbers)  # type: ignore[no-any-return]

    def _play(self, mode: Mode, numbers: Any, batch: Batch) -> Outcome:
        policy: Policy
        if self.of_rule:
            policy = Rule(stances={mode: traced(Stance(*self._constants(mode, numbers)), batch.pools)})
        else:
            policy = _with_layers(self.start, traced(numbers, batch.pools), _WithFixedInputs)
        return play(policy, batch, mode)

    def _cost(self, mode: Mode, numbers: Any, batch: Batch, price: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Whether a round overran has no slope, so that of a softer measure stands in for it."""
        unserved, overrun, soft = self._play(mode, numbers, batch)
        cost = unserved + price * overrun_cost(soft + jax.lax.stop_gradient(overrun - soft))
        return cost.sum(), overrun


class _WithFixedInputs(Network):
    """The slope through the features would cost as much again to carry back."""

    def __call__(self, features: Features) -> Floats:
        return super().__call__(fixed(features))


def _count(batch: Batch) -> int:
    return len(np.unique(batch.pools[batch.scored.any(0)]))


def _with_layers(model: Model, layers: Any, kind: type[Network] = Network) -> Model:
    factor, allocation = (
        kind(inputs=network.inputs, layers=own, reach=network.reach)
        for network, own in zip((model.factor, model.allocation), layers, strict=True)
    )
    return replace(model, factor=factor, allocation=allocation)
