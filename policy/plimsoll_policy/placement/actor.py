"""The IRL actor: the inferred reward θᵀφ, plus a small network that every candidate shares."""

import operator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plimsoll_policy.load import Ledger
from plimsoll_policy.load.records import Floats
from plimsoll_policy.placement.features import INDEX, both

# φ: what the inferred reward may depend on. The expert's own score is not among them.
REWARD_FEATURES = (
    *both("now", "life", "spread_life", "headroom", "zone", "pod"),
    *("harm_soon", "stacked", "siblings", "single_zone", "zone_siblings"),
)
REWARD_ROWS = [INDEX[name] for name in REWARD_FEATURES]
_ONE, _ZERO = INDEX["one"], np.array(0, np.float32)


@dataclass(frozen=True, kw_only=True)
class Actor:
    centre: Floats  # (features,): these two standardise the inputs
    scale: Floats
    low: Floats  # (features,): the inputs that it can be trusted with
    high: Floats
    theta: Floats  # (reward features,)
    weights: tuple[Floats, ...]  # each layer's (outputs, inputs); the last has one output
    biases: tuple[Floats, ...]

    @cached_property
    def _matrices(self) -> list[Floats]:
        """The same function, but for a constant, as bare matrices on raw features.

        Three more units pass through each hidden layer: 1 for the biases, and the two signs of the reward.
        """
        first = self.weights[0] / self.scale
        first[:, _ONE] += self.biases[0] - first @ self.centre
        one, reward = np.zeros((2, len(self.scale)))
        one[_ONE], reward[REWARD_ROWS] = 1, self.theta / self.scale[REWARD_ROWS]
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
        return self.logits(described)

    def logits(self, described: Floats) -> Floats:
        """(features, candidates) -> (candidates,). Higher is better."""
        *hidden, last = self._matrices
        for matrix in hidden:
            described = matrix @ described
            np.maximum(described, _ZERO, out=described)
        logits: Floats = last @ described
        return logits

    def knows(self, candidate: list[float]) -> bool:
        low, high = self._range
        return all(map(operator.le, low, candidate)) and all(map(operator.le, candidate, high))
