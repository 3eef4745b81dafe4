"""The placement simulator as a Gymnasium environment.

Gymnasium comes with the extra `train`, so nothing else in this package imports this module.
"""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.placement import features
from plimsoll_simulation.placement.plimsoll import Informed
from plimsoll_simulation.placement.simulator import Question, Replay
from plimsoll_traces import PlacementTrace
from plimsoll_traces.base import Flags, Ints

Observation = NDArray[np.float32]

INFEASIBLE_REWARD = -1.0
_LARGEST = 20.0  # features are clipped to this size


class PlacementEnvironment(gymnasium.Env[Observation, np.int64]):
    """An episode replays one of the traces, and a step places one pod.

    An observation has a row of `features.NAMES` for each node, or zeros where the pod may not go. An action
    is a node. The reward is minus the hours that pods spent on hot nodes before the next decision. An
    infeasible action is penalised, and the pod goes to a feasible node at random.
    """

    def __init__(self, traces: Sequence[PlacementTrace]) -> None:
        sizes = {len(trace.nodes) for trace in traces}
        if len(sizes) != 1:
            raise ValueError("the environment needs one or more traces with the same number of nodes")
        self._traces, self._shape = traces, (sizes.pop(), len(features.NAMES))
        self.observation_space = gymnasium.spaces.Box(-_LARGEST, _LARGEST, self._shape)
        self.action_space = gymnasium.spaces.Discrete(self._shape[0])
        self._question: Question | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._trace = self._traces[int(self.np_random.integers(len(self._traces)))]
        self._informed, self._charged = Informed(), 0.0
        self._replay = Replay(self._trace, self._informed, warm_up=0)
        self._questions = self._replay.questions()
        self._question = next(self._questions, None)
        if self._question is None:
            raise ValueError("the trace has no pod that fits a node")
        return self._observation(), {"action_mask": self.action_masks()}

    def step(self, action: np.int64) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if self._question is None:
            raise gymnasium.error.ResetNeeded("the episode is over, or has not begun")
        candidates, node, reward = self._question[1], int(action), 0.0
        if node not in candidates:
            node, reward = int(self.np_random.choice(candidates)), INFEASIBLE_REWARD
        try:
            self._question = self._questions.send(node)
        except StopIteration:
            self._question = None
        hours = self._replay.tally.hot_pod_steps * self._trace.step / 3600
        reward, self._charged = reward - (hours - self._charged), hours
        info: dict[str, Any] = {"action_mask": self.action_masks()}
        if self._question is None:
            info["measures"] = self._replay.tally.measures()
        return self._observation(), reward, self._question is None, False, info

    def action_masks(self) -> Flags:
        """The nodes that the pod may go to, under the name that maskable learners look for."""
        mask = np.zeros(self._shape[0], bool)
        if self._question is not None:
            mask[self._question[1]] = True
        return mask

    def _observation(self) -> Observation:
        return observe(self._informed, *self._question) if self._question else np.zeros(self._shape, "f4")


def observe(scheduler: Informed, pod: int, candidates: Ints) -> Observation:
    """The observation for a decision, so that what was learned here can be replayed as a scheduler."""
    observation = np.zeros((len(scheduler.node_names), len(features.NAMES)), np.float32)
    observation[candidates] = scheduler.describe(pod, candidates)[1].T.clip(-_LARGEST, _LARGEST)
    return observation
