"""Plays episodes with the two agents: lines 4 to 9 of the paper's Algorithm 1."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from plimsoll_policy.quota import Model, Proposal, View
from plimsoll_policy.quota.arrays import HOUR, TINY, Flags, Floats
from plimsoll_policy.quota.proposers.features import Features
from plimsoll_policy.quota.proposers.masp import Network
from plimsoll_simulation.quota.rewards import CONFINED_WEIGHT, Rewards, rewards
from plimsoll_simulation.quota.simulator import Simulator
from plimsoll_training.quota.agents import DDPG_NOISE, Transitions

# Turns the factor action [R] and the allocation actions [N, R] into a proposal.
Actions = Callable[[View, Floats, Floats], Proposal]
POOLED_RATIOS = 3


class Moment(NamedTuple):
    pool_state: Features  # [R, F], with the pooled ratios last
    pool_action: Floats  # [R, A]
    tenant_state: Features  # [N, R, F]
    tenant_action: Floats  # [N, R, A]
    asking: Flags  # [N, R]


class Explorer:
    """A model as a policy, with noise that stays the same until it is drawn again."""

    def __init__(
        self, model: Model, spreads: tuple[Network, Network] | None, actions: Actions | None
    ) -> None:
        self._model, self._spreads, self._actions = model, spreads, actions
        self._means = model.factor, model.allocation
        self._noise: list[Floats] = []
        self._last: tuple[View, list[Features], list[Floats], Floats] | None = None

    def draw_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> None:
        shapes = zip(self._means, (shape[1:], shape), strict=True)
        self._noise = [rng.standard_normal((network.span.shape[1], *each)) for network, each in shapes]

    def propose(self, view: View) -> Proposal:
        model, seen = self._model, self._model.rule.estimate(view)
        states = list(model.features(view, seen))
        outputs = [self._output(agent, state) for agent, state in enumerate(states)]
        if self._actions:
            proposal = self._actions(view, np.tanh(outputs[0][0]), np.tanh(outputs[1][0]))
        else:
            proposal = model.rule.corrected(view, seen, model.correction(*outputs))
        self._last = view, states, outputs, proposal.ratio
        return proposal

    def moment(self) -> Moment:
        assert self._last is not None
        view, states, outputs, ratio = self._last
        pool_state, tenant_state = (np.moveaxis(state, 0, -1) for state in states)
        pool_action, tenant_action = (np.moveaxis(np.tanh(output), 0, -1) for output in outputs)
        pool_state = np.column_stack([pool_state, pooled_ratios(ratio, view.state.most_firm)])
        return Moment(pool_state, pool_action, tenant_state, tenant_action, view.state.most_firm > 0)

    def _output(self, agent: int, state: Features) -> Floats:
        output = self._means[agent](state)
        if self._noise:
            spread = np.exp(self._spreads[agent](state).clip(-4, 1)) if self._spreads else DDPG_NOISE
            output = output + spread * self._noise[agent]
        return output


def pooled_ratios(ratio: Floats, asked: Floats) -> Features:
    """[R, 3] for the factor's critic (line 7): the ratios' mean, their spread, and their mean by ask."""
    even = (asked > 0) / np.maximum((asked > 0).sum(0), 1)
    mean = (even * ratio).sum(0)
    spread = np.sqrt((even * (ratio - mean) ** 2).sum(0))
    by_ask = (asked * ratio).sum(0) / np.maximum(asked.sum(0), TINY)
    return np.column_stack([mean, spread, by_ask]).astype(np.float32)


def explore(
    rng: np.random.Generator, simulator: Simulator, explorer: Explorer, *, hold_hours: float
) -> tuple[Transitions, Transitions]:
    """Returns the factor agent's transitions, and the allocation agent's."""
    times, shape = simulator.scenario.times, simulator.quota.shape
    hold = int(np.clip(hold_hours * HOUR / (times[1] - times[0]), 1, len(times) // 4))
    moments, earned = [], np.zeros((len(times) // hold, 2, *shape))
    for total in earned:
        explorer.draw_noise(rng, shape)
        for round_ in range(hold):
            reward = rewards(simulator, simulator.decide(explorer))
            total += np.array([_blame(simulator, reward), reward.of_allocation]) / hold
            if round_ == 0:
                moments.append(explorer.moment())

    pool_state, pool_action, tenant_state, tenant_action, asking = map(np.array, zip(*moments, strict=True))
    efficiency, fairness = earned[:-1, 0], earned[:-1, 1]
    pools = np.ones(pool_action[:-1].shape[:-1], dtype=bool)
    count = asking[:-1].sum(1, keepdims=True)  # so that the mean over tenants is the pool's reward
    return (
        _transitions(pools, pool_state, pool_action, efficiency.sum(1), fairness.sum(1)),
        _transitions(asking[:-1], tenant_state, tenant_action, count * fairness, count * efficiency),
    )


@dataclass(frozen=True)
class Score:
    """Means over rounds and pools."""

    factor_reward: float
    allocation_reward: float
    deployment_ratio: float
    allocation_fairness: float
    overrun: float  # percent

    @property
    def total(self) -> float:
        return self.factor_reward + self.allocation_reward


def score(simulators: list[Simulator], explorer: Explorer) -> Score:
    means = []
    for simulator in simulators:
        total = np.zeros(len(Rewards._fields))
        while not simulator.done:
            total += np.sum(rewards(simulator, simulator.decide(explorer)), axis=(1, 2))
        means.append(total / simulator.scenario.capacity.size)
    mean = Rewards(*np.mean(means, axis=0))
    parts = mean.of_factor, mean.of_allocation, mean.deployment, mean.fairness, -100 * mean.overrun
    return Score(*map(float, parts))


def _blame(simulator: Simulator, reward: Rewards) -> Floats:
    """R₁ less the best that demand allowed, which no action changes and which would drown the rest.

    Half of the pool's shortfall is laid on those who hold idle quota, or every tenant would learn greed.
    """
    step = simulator.step - 1
    demand = simulator.scenario.demand[step] / np.maximum(simulator.scenario.capacity[step], TINY)
    servable = demand / np.maximum(demand.sum(0), 1)
    best = servable - CONFINED_WEIGHT * np.minimum(demand - servable, 1)
    shortfall = reward.of_factor - best
    idle = simulator.quota - simulator.deployed + TINY
    return np.asarray((shortfall + shortfall.sum(0) * idle / idle.sum(0)) / 2)


def _transitions(kept: Flags, state: Features, action: Floats, own: Floats, other: Floats) -> Transitions:
    columns = state[:-1], action[:-1], own, other, state[1:]
    return Transitions(*(column[kept].astype(np.float32) for column in columns))
