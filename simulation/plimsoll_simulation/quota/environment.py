"""The paper's whole problem as one Gymnasium environment, for single-agent learners.

Gymnasium comes with the extra `train`, so nothing else in this package imports this module.
"""

from collections.abc import Callable, Sequence
from typing import Any, Self

import gymnasium
import numpy as np

from plimsoll_policy.quota.arrays import TINY
from plimsoll_policy.quota.proposers.features import Features
from plimsoll_simulation.quota.peers import Fixed
from plimsoll_simulation.quota.rewards import rewards
from plimsoll_simulation.quota.simulator import Scenario, Simulator
from plimsoll_traces import QuotaTrace
from plimsoll_traces.base import Floats

_LARGEST = 10.0  # observations are shares of capacity, up to this


class QuotaEnvironment(gymnasium.Env[Features, Features]):
    """One resource, and a fixed number of tenants.

    An observation is every tenant's ask, credit, deployment and quota, then the capacity that is not
    promised. An action is every tenant's ratio, then the relax factor, each from -1 to 1.
    Each episode takes one of the `reclaim` settings at random.
    """

    def __init__(
        self,
        draw: Callable[[np.random.Generator], Scenario],
        *,
        tenants: int,
        reclaim: Sequence[bool] = (False,),
    ) -> None:
        self._draw, self._reclaim, self._shape = draw, reclaim, (tenants, 1)
        self.observation_space = gymnasium.spaces.Box(-_LARGEST, _LARGEST, (4 * tenants + 1,))
        self.action_space = gymnasium.spaces.Box(-1, 1, (tenants + 1,))

    @classmethod
    def of(cls, trace: QuotaTrace, *, reclaim: bool = False) -> Self:
        """Each episode is the whole trace."""
        scenario = Scenario.of(trace)
        return cls(lambda _: scenario, tenants=len(trace.tenants), reclaim=(reclaim,))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Features, dict[str, Any]]:
        super().reset(seed=seed)
        scenario = self._draw(self.np_random)
        if scenario.asked.shape[1:] != self._shape:
            raise ValueError(f"an episode must have {self._shape[0]} tenants and one resource")
        self._simulator = Simulator(scenario, reclaim=bool(self.np_random.choice(self._reclaim)))
        return observations(self._simulator, np.full(self._shape, 0.5))[0], {}

    def step(self, action: Features) -> tuple[Features, float, bool, bool, dict[str, Any]]:
        bounded = np.clip(action, -1, 1).astype(float)
        decision = self._simulator.decide(Fixed(bounded[-1:], bounded[:-1, None]))
        earned = rewards(self._simulator, decision)
        reward = float((earned.of_factor + earned.of_allocation).sum())
        parts = {name: float(part.sum()) for name, part in earned._asdict().items()}
        return observations(self._simulator, decision.credit)[0], reward, False, self._simulator.done, parts


def observations(simulator: Simulator, credit: Floats) -> Features:
    """[R, 4N + 1]: a row for each pool that the simulator holds."""
    scenario = simulator.scenario
    step = min(simulator.step, len(scenario.times) - 1)
    capacity = np.maximum(scenario.capacity[step], TINY)
    asked, quota = np.fmax(scenario.asked[step], 0) / capacity, simulator.quota / capacity
    parts = asked, credit, simulator.deployed / capacity, quota, 1 - quota.sum(0)
    return np.vstack(parts).T.clip(-_LARGEST, _LARGEST).astype(np.float32)
