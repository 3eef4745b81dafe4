"""Plays episodes with the two agents: lines 4 to 9 of the paper's Algorithm 1."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from plimsoll_policy.quota import Proposal, View
from plimsoll_policy.quota.proposers import rule
from plimsoll_policy.quota.proposers.features import Features, pool_features, tenant_features
from plimsoll_policy.quota.round.snapshot import Flags, Floats
from plimsoll_policy.quota.round.standing import HOUR, TINY
from plimsoll_simulation.quota.rewards import CONFINED_WEIGHT, Rewards, rewards
from plimsoll_simulation.quota.simulator import Simulator
from plimsoll_training.quota.agents import DDPG_NOISE, Agent, Transitions

# Turns the factor action [R] and the allocation actions [N, R] into a proposal.
Actions = Callable[[View, rule.Outlook, Floats, Floats], Proposal]
POOLED_RATIOS = 3


class Moment(NamedTuple):
    pool_state: Features  # [R, F], with the pooled ratios last
    pool_action: Floats  # [R]
    tenant_state: Features  # [N, R, F]
    tenant_action: Floats  # [N, R]
    asking: Flags  # [N, R]


class Explorer:
    """The agents as a policy, with noise that stays the same until it is drawn again."""

    def __init__(self, factor: Agent, allocation: Agent, actions: Actions) -> None:
        self._means = factor.network(), allocation.network()
        self._spreads = (factor.network(1), allocation.network(1)) if factor.soft else None
        self._actions = actions
        self.noise: tuple[Floats, Floats] | None = None
        self._last: tuple[View, Features, Features, Floats, Floats, Floats] | None = None

    def propose(self, view: View) -> Proposal:
        outlook = rule.look(view)
        states = pool_features(view, outlook), tenant_features(view, outlook)
        boldness, favour = (self._act(agent, state) for agent, state in enumerate(states))
        proposal = self._actions(view, outlook, boldness, favour)
        self._last = view, *states, boldness, favour, proposal.ratio
        return proposal

    def moment(self) -> Moment:
        assert self._last is not None
        view, pool_state, tenant_state, boldness, favour, ratio = self._last
        pool_state = np.column_stack([pool_state, pooled_ratios(ratio, view.state.allowed)])
        return Moment(pool_state, boldness, tenant_state, favour, view.state.allowed > 0)

    def _act(self, agent: int, state: Features) -> Floats:
        output = self._means[agent](state)
        if self.noise is not None:
            spread = np.exp(self._spreads[agent](state).clip(-4, 1)) if self._spreads else DDPG_NOISE
            output = output + spread * self.noise[agent]
        return np.tanh(output)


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
        explorer.noise = rng.standard_normal(shape[1:]), rng.standard_normal(shape)
        for round_ in range(hold):
            reward = rewards(simulator, simulator.decide(explorer))
            total += np.array([_blame(simulator, reward), reward.of_allocation]) / hold
            if round_ == 0:
                moments.append(explorer.moment())

    pool_state, pool_action, tenant_state, tenant_action, asking = map(np.array, zip(*moments, strict=True))
    efficiency, fairness = earned[:-1, 0], earned[:-1, 1]
    pools = np.ones(pool_action[:-1].shape, dtype=bool)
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
