"""The training loop of the paper's Algorithm 1, with adaptive reward communication."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch

from plimsoll_policy.quota import Model
from plimsoll_simulation.quota.simulator import Simulator
from plimsoll_traces import QuotaTrace
from plimsoll_training.quota.agents import Agent
from plimsoll_training.quota.episodes import by_step, draw_episode
from plimsoll_training.quota.exploration import POOLED_RATIOS, Actions, Explorer, Score, explore, score
from plimsoll_training.quota.settings import Settings

MAX_ALPHA = 20.0
VALIDATION_POOLS = 16


def adapted(alpha: float, *, previous: float, current: float, beta: float) -> float:
    """The weight on a reward rises when that reward's measure worsens."""
    momentum = (previous - current) / (abs(previous) + 1e-6)
    return min(max(alpha + beta * momentum, 0.0), MAX_ALPHA)


class ActorCritic:
    """Trains a model's two networks by DDPG or SAC. With `actions`, they act without the rule."""

    keeps_best = True

    def __init__(
        self,
        start: Model,
        traces: Sequence[QuotaTrace],
        rng: np.random.Generator,
        settings: Settings,
        actions: Actions | None = None,
    ) -> None:
        torch.set_num_threads(1)  # the networks are tiny, and sums repeat exactly only on one thread
        torch.manual_seed(int(rng.integers(2**32)))
        self.start, self.rng, self.settings, self.actions = start, rng, settings, actions
        self.groups = by_step(traces)
        few = replace(settings, pools=min(settings.pools, VALIDATION_POOLS))
        self.validation = [draw_episode(rng, group, few) for group in self.groups]
        self.factor = Agent(start.factor, critic_extras=POOLED_RATIOS, settings=settings)
        self.allocation = Agent(start.allocation, critic_extras=0, settings=settings)
        self.interactions = 0

    def model(self) -> Model:
        return replace(self.start, factor=self.factor.network(), allocation=self.allocation.network())

    def epoch(self, last: dict[str, Any], advance: Callable[[float], None]) -> None:
        sizes = np.array([len(group) for group in self.groups])
        for mode in self.settings.modes:
            group = self.groups[self.rng.choice(len(sizes), p=sizes / sizes.sum())]
            simulator = Simulator.in_mode(draw_episode(self.rng, group, self.settings), mode)
            transitions = explore(self.rng, simulator, self._explorer(), hold_hours=self.settings.hold_hours)
            self.factor.remember(transitions[0])
            self.allocation.remember(transitions[1])
            self.interactions += simulator.step * len(simulator.scenario.resources)
            advance(0.5 / len(self.settings.modes))
        for agent, alpha in zip((self.factor, self.allocation), last["alphas"], strict=True):
            agent.learn(self.rng, alpha=alpha, updates=self.settings.updates)
            advance(0.25)

    def validate(self, last: dict[str, Any] | None) -> dict[str, Any]:
        simulators = [Simulator.in_mode(one, mode) for one in self.validation for mode in self.settings.modes]
        result = score(simulators, self._explorer())
        return asdict(result) | {"total": result.total, "alphas": self._alphas(result, last)}

    def saved(self) -> list[Any]:
        return [self.factor.saved(), self.allocation.saved()]

    def restore(self, saved: list[Any]) -> None:
        self.factor.restore(saved[0])
        self.allocation.restore(saved[1])

    def _explorer(self) -> Explorer:
        spreads = (self.factor.spread(), self.allocation.spread()) if self.factor.soft else None
        return Explorer(self.model(), spreads, self.actions)

    def _alphas(self, result: Score, last: dict[str, Any] | None) -> list[float]:
        """α₁ is the factor agent's weight on fairness, and α₂ the allocation agent's on efficiency."""
        if last is None:
            return list(self.settings.alphas)
        measures = ("allocation_fairness", "deployment_ratio")
        return [
            adapted(alpha, previous=last[measure], current=getattr(result, measure), beta=self.settings.beta)
            for alpha, measure in zip(last["alphas"], measures, strict=True)
        ]
