"""The IRL actor: the inferred reward θᵀφ, plus a small network that every candidate shares."""

import operator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plimsoll_policy.load import Ledger
from plimsoll_policy.load.records import Floats
from plimsoll_policy.placement.goals import INPUTS, NAMES, REWARDED, Goal

REWARD_ROWS = {goal: [INPUTS[goal].index(name) for name in names] for goal, names in REWARDED.items()}
_INPUT_ROWS = {goal: np.array([NAMES[goal].index(name) for name in names]) for goal, names in INPUTS.items()}
_ZERO = np.array(0, np.float32)


def inputs(goal: Goal, described: Floats) -> Floats:
    """The actor's rows of the goal's features."""
    return described if INPUTS[goal] is NAMES[goal] else described.take(_INPUT_ROWS[goal], 0)


@dataclass(frozen=True, kw_only=True)
class Actor:
    goal: Goal = "spread"
    centre: Floats  # (inputs,): these two standardise the inputs
    scale: Floats
    low: Floats  # (inputs,): the inputs that it can be trusted with
    high: Floats
    theta: Floats  # (reward features,)
    weights: tuple[Floats, ...]  # each layer's (outputs, inputs); the last has one output
    biases: tuple[Floats, ...]

    @cached_property
    def _matrices(self) -> list[Floats]:
        """The same function, but for a constant, as bare matrices on raw features.

        Three more units pass through each hidden layer: 1 for the biases, and the two signs of the reward.
        """
        first, constant = self.weights[0] / self.scale, INPUTS[self.goal].index("one")
        rewarded = REWARD_ROWS[self.goal]
        first[:, constant] += self.biases[0] - first @ self.centre
        one, reward = np.zeros((2, len(self.scale)))
        one[constant], reward[rewarded] = 1, self.theta / self.scale[rewarded]
        matrices = [np.vstack((first, one, reward, -reward))]
        for weight, bias in zip(self.weights[1:-1], self.biases[1:-1], strict=True):
            own = np.column_stack((weight, bias, np.zeros((len(bias), 2))))
            matrices.append(np.vstack((own, np.eye(3, own.shape[1], weight.shape[1]))))
        matrices.append(np.concatenate((self.weights[-1][0], [0, 1, -1])))
        return [matrix.astype(np.float32) for matrix in matrices]

    @cached_property
    def _range(self) -> tuple[list[float], list[float]]:
        return self.low.tolist(), self.high.tolist()

    def scores(self, ledger: Ledger, rows: list[int], described: Floats, now: float) -> Floats:
        return self.logits(inputs(self.goal, described))

    def logits(self, described: Floats) -> Floats:
        """(inputs, candidates) -> (candidates,). Higher is better."""
        *hidden, last = self._matrices
        for matrix in hidden:
            described = matrix @ described
            np.maximum(described, _ZERO, out=described)
        logits: Floats = last @ described
        return logits

    def knows(self, described: Floats) -> bool:
        """Whether one candidate's features are like those that it was trained on."""
        (low, high), candidate = self._range, inputs(self.goal, described).tolist()
        return all(map(operator.le, low, candidate)) and all(map(operator.le, candidate, high))
