"""Workload profiles: what one pod of each workload has used and is forecast to use, and how long it runs.

Every average is weighted by seconds of observation. It is a plain mean until it has seen its
memory's worth of seconds, and decays from then on, so the interval between samples does not matter.
"""

import math

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.load.history import DAY, HOUR, WINDOW, History
from plimsoll_policy.load.idle import IdleWorkloads
from plimsoll_policy.load.records import PAIR, Floats, Indices
from plimsoll_policy.load.rows import Rows, blank, sum_by
from plimsoll_policy.load.traits import AHEAD

PEAK_MEMORY = 7 * DAY
RECENT_MEMORY = WINDOW / 2  # so that it lags as far behind quick samples as the mean of a window does
LIFE_MEMORY_PODS = 200
PRIOR_LOG_LIFE, PRIOR_LOG_LIFE_VARIANCE = math.log(HOUR), 1.0
NEW_IMAGE_SECONDS = 2 * HOUR  # by then the forecast's windows hold nothing of the old one
SURPRISE = 2.0  # standard deviations


class Profiles(Rows):
    def __init__(self) -> None:
        super().__init__(reserved=2**16)
        size = self.reserved
        self.pods = blank(size, np.int32)
        self.observed = blank(size)  # seconds
        self.sampled_at = blank(size)
        self.history = History()  # see `series_of`
        self.request = blank((size, PAIR))  # of the pod that was last sampled
        self.peak = blank((size, PAIR))  # of any one pod
        self.recent = blank((size, PAIR))
        self.lives = blank((size, 3))  # pods that ended, and the mean of log(life) and of its square
        self.startup = blank(size)  # cores that a pod uses until it is ready, above its use afterwards
        self.starts = blank(size)  # that this was learned from
        # Of its surprises x and the other workloads' y: how many were seen, and the sums of xy, x² and y².
        self.surprises = blank((size, 4))
        self.revision = blank(size, np.int64)  # a hash of the latest
        self.released_at = blank(size)
        self.before_release = blank((size, PAIR))  # the most that the old revision was expected to use
        # The standing forecast, which `Renewal` keeps up to date.
        self.forecast_at = blank((size, PAIR))  # 0 if it has none
        self.basis = blank((size, PAIR))  # `recent` at that time
        self.mean = blank((size, PAIR, len(AHEAD)), np.float32)
        self.variance = blank((size, PAIR, len(AHEAD)), np.float32)
        self._idle = IdleWorkloads()

    def knows(self, row: int) -> bool:
        return bool(self.observed[row] or self.lives[row, 0] or self.starts[row])

    def claim(self, workload: str) -> int:
        if workload not in self.row:
            for series in series_of(np.array([self.add(workload)])):
                self.history.clear(series)
            self._rest(workload)
        return self.row[workload]

    def join(self, workload: str) -> int:
        row = self.claim(workload)
        self._idle.discard(workload)
        self.pods[row] += 1
        return row

    def leave(self, workload: str) -> None:
        row = self.row[workload]
        self.pods[row] -= 1
        if self.pods[row] == 0:
            self._rest(workload)

    def _rest(self, workload: str) -> None:
        if (forgotten := self._idle.add(workload)) is not None:
            self.remove(forgotten)

    def note_revision(self, row: int, revision: str, now: float) -> None:
        """Call it for each new replica."""
        if self.revision.item(row) != hash(revision):
            self.revision[row] = hash(revision)
            if self.forecast_at[row].all() and not self.is_new_image(row, now):
                self.released_at[row] = now
                soon = self.mean[row] + SURPRISE * np.sqrt(self.variance[row])
                self.before_release[row] = soon[:, AHEAD <= NEW_IMAGE_SECONDS].max(1)

    def is_new_image(self, rows: Indices | int, now: float) -> NDArray[np.bool_]:
        return np.asarray(self.released_at[rows] > max(now - NEW_IMAGE_SECONDS, 0))

    def correlation(self, rows: Indices) -> Floats:
        """How far each workload's CPU rises with the others', from 0 to 1. A short record counts for less."""
        count, both, own, others = self.surprises.take(rows, 0).T
        trust: Floats = count / (count + 2 * HOUR / WINDOW)
        correlation: Floats = np.clip(both / np.sqrt(own * others + 1e-9), 0, 1)
        return trust * correlation

    def record_life(self, row: int, seconds: float) -> None:
        count, mean, square = self.lives[row].tolist()
        count, life = min(count + 1, LIFE_MEMORY_PODS), math.log(max(seconds, 1.0))
        self.lives[row] = count, mean + (life - mean) / count, square + (life * life - square) / count

    def lifetime(self, rows: Indices) -> tuple[Floats, Floats]:
        """The mean and standard deviation of the logarithm of a pod's life in seconds."""
        count, mean, square = self.lives.take(rows, 0).T
        doubt = 0.5 / (count + 0.5)
        variance = square - mean * mean + 0.05
        variance += doubt * (PRIOR_LOG_LIFE_VARIANCE - variance)
        return mean + doubt * (PRIOR_LOG_LIFE - mean), np.sqrt(variance)

    def observe(self, rows: Indices, usage: Floats, seconds: Floats, time: Floats) -> None:
        """Learns from one sample for each of some pods, which stands for `seconds` up to `time`."""
        self.history.add(series_of(rows), usage.ravel(), seconds.repeat(PAIR), time.repeat(PAIR))
        # Replicas share the weight, so that a profile ages with the clock whatever their number.
        weight = (seconds / self.pods[rows])[:, None]
        seen, sums = sum_by(rows, np.hstack((usage * weight, weight)))
        added = sums[:, -1:]
        level = sums[:, :-1] / added
        self.observed[seen] += added[:, 0]
        self.peak[seen] -= added / PEAK_MEMORY * (self.peak[seen] - level)
        for resource in range(PAIR):
            np.maximum.at(self.peak[:, resource], rows, usage[:, resource])
        gain = share(added, self.observed[seen][:, None], RECENT_MEMORY)
        self.recent[seen] += gain * (level - self.recent[seen])
        np.maximum.at(self.sampled_at, rows, time)

    def recall(self, row: int, usage: Floats, time: Floats) -> None:
        """Merges a replica's past samples, two or more in order of time, into a profile at once."""
        seconds = float(np.median(np.diff(time)))
        for series, values in zip(series_of(np.array([row])), usage.T, strict=True):
            self.history.merge(series, values, seconds, time)
        self.observed[row] += seconds * len(time)
        self.peak[row] = np.maximum(self.peak[row], usage[time > time[-1] - PEAK_MEMORY].max(0))
        self.forecast_at[row] = 0
        if time[-1] > self.sampled_at[row]:
            self.recent[row], self.sampled_at[row] = usage[-1], time[-1]


def series_of(rows: Indices) -> Indices:
    """The rows of `Profiles.history` that hold these profiles' CPU and memory, in turn."""
    return (PAIR * rows[:, None] + np.arange(PAIR)).ravel()


def share(seconds: Floats, observed: Floats, memory: float) -> Floats:
    """The weight of the latest `seconds` in an average over `observed` seconds, which include them."""
    return np.minimum(seconds / np.minimum(observed, memory), 1.0)
