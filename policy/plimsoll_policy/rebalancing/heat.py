"""A node is hot by its mean load over a fixed window, so frequent samples decide as rare ones do."""

from collections import deque

import numpy as np

from plimsoll_policy.load.records import Floats

# Heat is over once the last third of the window is this far under the hot line, which noise seldom is.
_LATELY, _COOLED = 1 / 3, 0.94


class HotSpell:
    """One node's samples since its first hot one. A sample is (CPU, memory) over the hot line."""

    def __init__(self, *, since: float, window_seconds: float) -> None:
        self._since = self._until = self._hot_at = since
        self._window_seconds = window_seconds
        self._samples: deque[tuple[float, float, Floats]] = deque()  # from, until, load
        self.lasting = False  # a whole window has been seen, and it is hot on average
        self.over = False

    def add(self, load: Floats, time: float) -> None:
        """A sample stands for all the time since the last one. A repeated one is ignored."""
        if self._samples and time <= self._until:
            return
        self._samples.append((self._until, time, load))
        self._until = time
        if load.max() > 1:
            self._hot_at = time
        while self._samples[0][1] < time - self._window_seconds:
            self._samples.popleft()
        window = self._window_seconds
        self.over = time - self._hot_at > window or self._mean(_LATELY * window) < _COOLED
        self.lasting = not self.over and time - self._since >= window and self._mean(window) > 1

    def _mean(self, seconds: float) -> float:
        """Of the hotter resource."""
        starts, ends, loads = map(np.array, zip(*self._samples, strict=True))
        weights = np.maximum(ends - np.maximum(starts, self._until - seconds), 0)
        return float((np.average(loads, 0, weights) if weights.any() else loads[-1]).max())
