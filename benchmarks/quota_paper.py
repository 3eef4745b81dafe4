"""Repeats the MASP paper's Table 1 and rows of its Table 2, on a small budget that is the same for all.

python benchmarks/quota_paper.py DATA [--only 1 2]

Here MASP learns the paper's actions from nothing, without Plimsoll's rule. The invariants still apply.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from quota_common import heading, interval, row, side_by_side
from stable_baselines3 import DDPG, SAC
from stable_baselines3.common.noise import NormalActionNoise

from plimsoll_policy.quota import Model, Policy, Proposal, View, load_model
from plimsoll_policy.quota.proposers import rule
from plimsoll_policy.quota.proposers.features import pool_features, tenant_features
from plimsoll_simulation.quota.environment import QuotaEnvironment
from plimsoll_simulation.quota.peers import Fixed, GreedyOracle, Random, direct
from plimsoll_simulation.quota.rewards import rewards
from plimsoll_simulation.quota.simulator import Simulator
from plimsoll_traces.base import DAY
from plimsoll_traces.composing import QuotaRecipe, compose_quota, read_demand_series
from plimsoll_training.quota import Settings, train
from plimsoll_training.quota.episodes import draw_episode

SEEDS = (1, 2, 3)
TENANTS, EPISODE_HOURS = 16, 168
BUDGET = Settings(
    epochs=6,
    episode_days=EPISODE_HOURS / 24,
    pools=4,
    updates=100,
    beta=10,
    batch=128,
    hold_hours=1,
    restraint=0.001,
)
INTERACTIONS = BUDGET.epochs * 2 * BUDGET.pools * EPISODE_HOURS
UPDATES = BUDGET.epochs * BUDGET.updates
FIXED_WEIGHTS = ((0, 0), (1, 1), (1, 10))

Outcome = tuple[float, float, float]  # DR, AF and percent overrun


class Unaided:
    """Runs policies that were trained on the paper's actions."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def propose(self, view: View) -> Proposal:
        outlook = rule.look(view)
        factor = self.model.factor(pool_features(view, outlook))
        return direct(view, np.tanh(factor), np.tanh(self.model.allocation(tenant_features(view, outlook))))


class Experiment:
    """Helios's 16 teams at hourly steps. Half of the episodes have reclaim, in training and in the test."""

    def __init__(self, data: Path) -> None:
        series = read_demand_series(data / "sources/demand-helios.csv.gz")
        traces = [compose_quota(QuotaRecipe(seed=seed, step=3600), series) for seed in range(201, 212)]
        self.training = traces[:6]
        starts = range(0, 25 * DAY, 5 * DAY)
        self.test = [t.window(s, s + 3600 * EPISODE_HOURS) for t, s in zip(traces[6:], starts, strict=True)]
        self.masp = cache(self._masp)

    def outcome(self, policy: Callable[[Simulator], Policy]) -> Outcome:
        means = []
        for reclaim in (False, True):
            simulator = Simulator(side_by_side(self.test), reclaim=reclaim)
            proposer = policy(simulator)
            while not simulator.done:
                earned = rewards(simulator, simulator.decide(proposer))
                means.append(
                    np.sum([earned.deployment, earned.fairness, -100 * earned.overrun], axis=1).mean(1)
                )
        return tuple(np.mean(means, axis=0))

    def _masp(self, algorithm: str, alphas: tuple[float, float] | None) -> list[Outcome]:
        settings = replace(BUDGET, algorithm=algorithm)
        settings = replace(settings, alphas=alphas, beta=0) if alphas else settings
        outcomes = []
        for seed in SEEDS:
            file = train(self.training, seed=seed, settings=settings, actions=lambda v, _, *a: direct(v, *a))
            assert file.recipe["interactions"] == INTERACTIONS
            outcomes.append(self.outcome(lambda _, file=file: Unaided(Model.from_file(file))))
        return outcomes

    def single_agent(self, algorithm: type[DDPG | SAC], seed: int) -> Outcome:
        draw = partial(draw_episode, traces=self.training, settings=replace(BUDGET, pools=1))
        noise = NormalActionNoise(np.zeros(TENANTS + 1), np.full(TENANTS + 1, 0.3))
        learner = algorithm(
            "MlpPolicy",
            QuotaEnvironment(draw, tenants=TENANTS, reclaim=(False, True)),
            learning_rate=BUDGET.learning_rate,
            batch_size=BUDGET.batch,
            gamma=BUDGET.discount,
            buffer_size=INTERACTIONS,
            train_freq=INTERACTIONS // BUDGET.epochs,
            gradient_steps=BUDGET.updates,
            tau=0.02,
            action_noise=noise if algorithm is DDPG else None,
            policy_kwargs={"net_arch": [64, 64]},
            seed=seed,
        ).learn(INTERACTIONS)
        steps = []
        for trace in self.test:
            for reclaim in (False, True):
                environment = QuotaEnvironment.of(trace, reclaim=reclaim)
                observation, _ = environment.reset()
                for _ in trace.times:
                    observation, *_, parts = environment.step(
                        learner.predict(observation, deterministic=True)[0]
                    )
                    steps.append([parts["deployment"], parts["fairness"], -100 * parts["overrun"]])
        return tuple(np.mean(steps, axis=0))


def cells(outcomes: list[Outcome]) -> list[str]:
    return [
        interval(column, digits) for column, digits in zip(np.transpose(outcomes), (3, 3, 1), strict=True)
    ]


def table_1(experiment: Experiment) -> None:
    heading("Table 1", "Policy", "DR", "AF", "Overrun")
    row(
        "random", *cells([experiment.outcome(lambda _, s=s: Random(np.random.default_rng(s))) for s in SEEDS])
    )
    row("fixed", *cells([experiment.outcome(lambda _: Fixed())]))
    row("greedy (oracle)", *cells([experiment.outcome(GreedyOracle)]))
    for algorithm in ("ddpg", "sac"):
        row(f"MASP-{algorithm.upper()}", *cells(experiment.masp(algorithm, (1, 1))))
    for algorithm in (DDPG, SAC):
        row(algorithm.__name__, *cells([experiment.single_agent(algorithm, seed) for seed in SEEDS]))
    row("shipped", *cells([experiment.outcome(lambda _: load_model())]))


def table_2(experiment: Experiment) -> None:
    columns = (f"{measure} ({name})" for name in ("DDPG", "SAC") for measure in ("DR", "AF", "Overrun"))
    heading("Table 2", "α₁, α₂", *columns)
    for alphas in (*FIXED_WEIGHTS, None):
        figures = (cell for name in ("ddpg", "sac") for cell in cells(experiment.masp(name, alphas)))
        row(f"{alphas[0]}, {alphas[1]}" if alphas else "adaptive", *figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", type=int, choices=(1, 2), default=(1, 2))
    args = parser.parse_args()
    torch.set_num_threads(1)
    experiment = Experiment(args.data)
    print(f"Each run: {INTERACTIONS:,} interactions, and {UPDATES:,} updates of each agent.")
    for number in args.only:
        (table_1, table_2)[number - 1](experiment)


if __name__ == "__main__":
    main()
