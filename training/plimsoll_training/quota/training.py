"""The training loop of the paper's Algorithm 1, with adaptive reward communication."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from plimsoll_policy.models.files import ModelError, ModelFile
from plimsoll_policy.quota import Model
from plimsoll_policy.quota.proposers import rule
from plimsoll_policy.quota.proposers.features import POOL_FEATURES, TENANT_FEATURES
from plimsoll_policy.quota.proposers.masp import FEATURES
from plimsoll_simulation.quota.simulator import Simulator
from plimsoll_traces import QuotaTrace
from plimsoll_training.quota.agents import ACTOR_WIDTH, Agent
from plimsoll_training.quota.episodes import by_step, draw_episode
from plimsoll_training.quota.playing import POOLED_RATIOS, Actions, Explorer, Score, explore, score
from plimsoll_training.quota.settings import Settings
from plimsoll_training.resuming import Checkpoint

MAX_ALPHA = 20.0


def train(
    traces: Sequence[QuotaTrace],
    *,
    seed: int,
    settings: Settings,
    start: ModelFile | None = None,
    checkpoint: Checkpoint | None = None,
    progress: Callable[[int], None] = lambda epochs_done: None,
    actions: Actions = rule.propose,
) -> ModelFile:
    """Returns the policies of the epoch that scored best on episodes which were set aside at the start.

    By default the policies learn corrections to the rule. Only such a model can be served.
    """
    torch.set_num_threads(1)  # the networks are tiny, and sums repeat exactly only on one thread
    torch.manual_seed(seed)
    run = _Run(traces, np.random.default_rng(seed), settings, actions)
    if start is not None:
        run.start_from(Model.from_file(start))
    if checkpoint and (saved := checkpoint.load()):
        run.restore(saved)
    else:
        run.validate()
    while (done := len(run.history) - 1) < settings.epochs:
        progress(done)
        run.epoch()
        if checkpoint:
            checkpoint.save(run.saved())
    progress(settings.epochs)
    return ModelFile(
        kind="quota",
        tensors=run.best,
        features=FEATURES,
        recipe={
            "seed": seed,
            "settings": asdict(settings),
            "traces": [trace.provenance.recipe for trace in traces],
            "interactions": run.interactions,
            "validation": run.history,  # the first is before any learning
            "chosen_epoch": run.best_epoch(),
        },
        credit=sorted({c for t in traces for c in t.provenance.credit} | set(start.credit if start else ())),
    )


def adapted(alpha: float, *, previous: float, current: float, beta: float) -> float:
    """The weight on a reward rises when that reward's measure worsens."""
    momentum = (previous - current) / (abs(previous) + 1e-6)
    return min(max(alpha + beta * momentum, 0.0), MAX_ALPHA)


class _Run:
    def __init__(
        self, traces: Sequence[QuotaTrace], rng: np.random.Generator, settings: Settings, actions: Actions
    ) -> None:
        self.rng, self.settings, self.actions = rng, settings, actions
        self.groups = by_step(traces)
        self.validation = [draw_episode(rng, group, settings) for group in self.groups]
        pool, tenant = len(POOL_FEATURES), len(TENANT_FEATURES)
        self.factor = Agent(actor_inputs=pool, critic_inputs=pool + POOLED_RATIOS, settings=settings)
        self.allocation = Agent(actor_inputs=tenant, critic_inputs=tenant, settings=settings)
        self.history: list[dict[str, Any]] = []
        self.best: dict[str, Any] = {}
        self.interactions = 0

    def start_from(self, model: Model) -> None:
        for agent, network in ((self.factor, model.factor), (self.allocation, model.allocation)):
            if any(len(bias) != ACTOR_WIDTH for _, bias in network.layers[:-1]):
                raise ModelError(f"only a model with layers {ACTOR_WIDTH} wide can be trained further")
            agent.start_from(network)

    def epoch(self) -> None:
        sizes = np.array([len(group) for group in self.groups])
        for reclaim in (False, True):
            group = self.groups[self.rng.choice(len(sizes), p=sizes / sizes.sum())]
            simulator = Simulator(draw_episode(self.rng, group, self.settings), reclaim=reclaim)
            transitions = explore(self.rng, simulator, self._explorer(), hold_hours=self.settings.hold_hours)
            self.factor.remember(transitions[0])
            self.allocation.remember(transitions[1])
            self.interactions += simulator.step * len(simulator.scenario.resources)
        for agent, alpha in zip((self.factor, self.allocation), self.history[-1]["alphas"], strict=True):
            agent.learn(self.rng, alpha=alpha, updates=self.settings.updates)
        self.validate()

    def validate(self) -> None:
        simulators = [Simulator(episode, reclaim=on) for episode in self.validation for on in (False, True)]
        result = score(simulators, self._explorer())
        self.history.append(asdict(result) | {"total": result.total, "alphas": self._alphas(result)})
        if self.best_epoch() == len(self.history) - 1:
            self.best = {
                f"{name}.{number}.{part}": tensor
                for name, agent in (("factor", self.factor), ("allocation", self.allocation))
                for number, layer in enumerate(agent.network().layers)
                for part, tensor in zip(("weight", "bias"), layer, strict=True)
            }

    def best_epoch(self) -> int:
        return max(range(1, len(self.history)), key=lambda epoch: self.history[epoch]["total"], default=0)

    def saved(self) -> dict[str, Any]:
        return {
            "agents": [self.factor.saved(), self.allocation.saved()],
            "rng": self.rng.bit_generator.state,
            "history": self.history,
            "best": self.best,
            "interactions": self.interactions,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self.factor.restore(saved["agents"][0])
        self.allocation.restore(saved["agents"][1])
        self.rng.bit_generator.state = saved["rng"]
        self.history, self.best, self.interactions = saved["history"], saved["best"], saved["interactions"]

    def _explorer(self) -> Explorer:
        return Explorer(self.factor, self.allocation, self.actions)

    def _alphas(self, result: Score) -> list[float]:
        """α₁ is the factor agent's weight on fairness, and α₂ the allocation agent's on efficiency."""
        if not self.history:
            return list(self.settings.alphas)
        last, beta = self.history[-1], self.settings.beta
        measures = ("allocation_fairness", "deployment_ratio")
        return [
            adapted(alpha, previous=last[measure], current=getattr(result, measure), beta=beta)
            for alpha, measure in zip(last["alphas"], measures, strict=True)
        ]
