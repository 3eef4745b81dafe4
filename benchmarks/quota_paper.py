"""Repeats the MASP paper's Table 1 and rows of its Table 2, at its two million interactions for each learner.

python benchmarks/quota_paper.py DATA [--only 1 2] [--seeds 1] [--epochs 25]

Here MASP learns the paper's actions from nothing, without Plimsoll's rule. The invariants still apply.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from quota_common import heading, interval, row, side_by_side
from stable_baselines3 import DDPG, SAC
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import DummyVecEnv

from plimsoll_policy.quota import Model, Policy, Proposal, View, load_model
from plimsoll_policy.quota.proposers.constants import Mode
from plimsoll_policy.quota.proposers.features import POOL_FEATURES, TENANT_FEATURES
from plimsoll_simulation.quota.environment import QuotaEnvironment, observations
from plimsoll_simulation.quota.peers import Fixed, GreedyOracle, Random, direct
from plimsoll_simulation.quota.rewards import rewards
from plimsoll_simulation.quota.simulator import Simulator
from plimsoll_traces import QuotaTrace
from plimsoll_traces.base import DAY
from plimsoll_traces.composing import QuotaRecipe, compose_quota, read_demand_series
from plimsoll_training.quota import Settings
from plimsoll_training.quota.actor_critic import ActorCritic
from plimsoll_training.quota.blank import blank_model, blank_network
from plimsoll_training.quota.episodes import draw_episode
from plimsoll_training.quota.exploration import Explorer
from plimsoll_training.quota.stages import run_epochs

TENANTS, EPISODE_HOURS = 16, 168
BUDGET = Settings(
    modes=(Mode.FIRM, Mode.RECLAIM),
    epochs=25,
    episode_days=EPISODE_HOURS / 24,
    pools=240,
    updates=100,
    beta=10,
    hold_hours=1,
    restraint=0.001,
)
EPOCH_ROUNDS = len(BUDGET.modes) * EPISODE_HOURS
FIXED_WEIGHTS = ((0, 0), (1, 1), (1, 10))

Outcome = tuple[float, float, float]  # DR, AF and percent overrun


class ManyPools(DummyVecEnv):
    """The Gymnasium environment for many pools at once, stepped by one round."""

    def __init__(self, traces: list[QuotaTrace], seed: int) -> None:
        super().__init__([lambda: QuotaEnvironment.of(traces[0])] * BUDGET.pools)
        self.traces, self.rng, self.episodes = traces, np.random.default_rng(seed), 0

    def reset(self) -> np.ndarray:
        self.episodes += 1
        mode = BUDGET.modes[self.episodes % len(BUDGET.modes)]
        self.simulator = Simulator.in_mode(draw_episode(self.rng, self.traces, BUDGET), mode)
        return observations(self.simulator, np.full(self.simulator.quota.shape, 0.5))

    def step_wait(self) -> Any:
        decision = self.simulator.decide(given(self.actions))
        earned, seen = rewards(self.simulator, decision), observations(self.simulator, decision.credit)
        reward, over = (earned.of_factor + earned.of_allocation).sum(0), self.simulator.done
        infos = [{"terminal_observation": last, "TimeLimit.truncated": True} if over else {} for last in seen]
        return self.reset() if over else seen, reward, np.full(len(seen), over), infos


@dataclass(frozen=True)
class SingleAgent:
    learner: DDPG | SAC
    simulator: Simulator

    def propose(self, view: View) -> Proposal:
        credit = self.simulator.memory.aligned(view.memory.tenants, view.memory.resources).of_tenants.credit
        actions, _ = self.learner.predict(observations(self.simulator, credit), deterministic=True)
        return given(actions).propose(view)


def given(actions: np.ndarray) -> Fixed:
    bounded = np.clip(actions.T, -1, 1).astype(float)
    return Fixed(bounded[-1], bounded[:-1])


class Experiment:
    """Helios's 16 teams at hourly steps. Half of the episodes have reclaim, in training and in the test."""

    def __init__(self, data: Path, seeds: range, epochs: int) -> None:
        series = read_demand_series(data / "sources/demand-helios.csv.gz")
        traces = [compose_quota(QuotaRecipe(seed=seed, step=3600), series) for seed in range(201, 212)]
        self.training, self.seeds, self.epochs = traces[:6], seeds, epochs
        self.interactions = epochs * EPOCH_ROUNDS * BUDGET.pools
        starts = range(0, 25 * DAY, 5 * DAY)
        self.test = [t.window(s, s + 3600 * EPISODE_HOURS) for t, s in zip(traces[6:], starts, strict=True)]
        self.masp = cache(self._masp)

    def outcome(self, policy: Callable[[Simulator], Policy]) -> Outcome:
        means = []
        for mode in BUDGET.modes:
            simulator = Simulator.in_mode(side_by_side(self.test), mode)
            proposer = policy(simulator)
            while not simulator.done:
                earned = rewards(simulator, simulator.decide(proposer))
                parts = earned.deployment, earned.fairness, -100 * earned.overrun
                means.append(np.sum(parts, axis=1).mean(1))
        return tuple(np.mean(means, axis=0))

    def _masp(self, algorithm: str, alphas: tuple[float, float] | None) -> list[Outcome]:
        settings = replace(BUDGET, algorithm=algorithm)
        settings = replace(settings, alphas=alphas, beta=0) if alphas else settings
        outcomes = []
        for rng in map(np.random.default_rng, self.seeds):
            # The rule is there only for the features that read it. Each policy has one output, the action.
            start = Model(
                rule=blank_model(rng).rule,
                factor=blank_network(rng, tuple(POOL_FEATURES)[:14], 32, np.zeros((3, 1))),
                allocation=blank_network(rng, tuple(TENANT_FEATURES)[:18], 32, np.zeros((4, 1))),
            )
            learner = ActorCritic(start, self.training, rng, settings, direct)
            model = Model.from_file(run_epochs(learner, self.epochs))
            assert learner.interactions == self.interactions
            outcomes.append(self.outcome(lambda _, model=model: Explorer(model, None, direct)))
        return outcomes

    def single_agent(self, algorithm: type[DDPG | SAC], seed: int) -> Outcome:
        noise = NormalActionNoise(np.zeros(TENANTS + 1), np.full(TENANTS + 1, 0.3))
        learner = algorithm(
            "MlpPolicy",
            ManyPools(self.training, seed),
            learning_rate=BUDGET.learning_rate,
            batch_size=BUDGET.batch,
            gamma=BUDGET.discount,
            buffer_size=300_000,
            train_freq=EPOCH_ROUNDS,
            gradient_steps=BUDGET.updates,
            tau=0.02,
            action_noise=noise if algorithm is DDPG else None,
            policy_kwargs={"net_arch": [64, 64]},
            seed=seed,
        ).learn(self.interactions)
        return self.outcome(lambda simulator: SingleAgent(learner, simulator))


def cells(outcomes: list[Outcome]) -> list[str]:
    columns = zip(np.transpose(outcomes), (3, 3, 1), strict=True)
    return [interval(column, digits) for column, digits in columns]


def table_1(experiment: Experiment) -> None:
    heading("Table 1", "Policy", "DR", "AF", "Overrun")
    randoms = [Random(np.random.default_rng(seed)) for seed in experiment.seeds]
    row("random", *cells([experiment.outcome(lambda _, one=one: one) for one in randoms]))
    row("fixed", *cells([experiment.outcome(lambda _: Fixed())]))
    row("greedy (oracle)", *cells([experiment.outcome(GreedyOracle)]))
    row("shipped", *cells([experiment.outcome(lambda _: load_model())]))
    for algorithm in ("ddpg", "sac"):
        row(f"MASP-{algorithm.upper()}", *cells(experiment.masp(algorithm, (1, 1))))
    for algorithm in (DDPG, SAC):
        row(algorithm.__name__, *cells([experiment.single_agent(algorithm, s) for s in experiment.seeds]))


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
    parser.add_argument("--seeds", type=int, default=1, help="how many times each learner is trained")
    parser.add_argument("--epochs", type=int, default=BUDGET.epochs, help="fewer, for a quick look")
    args = parser.parse_args()
    torch.set_num_threads(1)
    experiment = Experiment(args.data, range(1, args.seeds + 1), args.epochs)
    print(f"Each run: {experiment.interactions:,} interactions, {args.epochs * BUDGET.updates:,} updates.")
    for number in args.only:
        (table_1, table_2)[number - 1](experiment)


if __name__ == "__main__":
    main()
