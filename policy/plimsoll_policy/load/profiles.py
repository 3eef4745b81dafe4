"""Workload profiles: what one pod of each workload really uses, by time of day, and how long it runs.

Every average is weighted by seconds of observation. It is a plain mean until it has seen its
memory's worth of seconds, and decays from then on, so the interval between samples does not matter.
"""

import math
from collections import OrderedDict

import numpy as np

from plimsoll_policy.load.records import PAIR, Floats, Indices
from plimsoll_policy.load.rows import Rows, sum_by

HOUR, DAY = 3600.0, 86400.0
MAX_IDLE_PROFILES = 20_000  # of workloads with no pod at present; the longest idle goes first

LEVEL_MEMORY = 3 * DAY
HOURLY_MEMORY = 4 * HOUR  # an hour of the day is seen for one hour a day, so this is four days
PEAK_MEMORY = 7 * DAY
OFFSET_MEMORY = 2 * HOUR
RECENT_MEMORY = 300.0
HOURLY_DOUBT = 1.0 * HOUR  # an hour of the day is trusted by half once it has been seen for this long
LIFE_MEMORY_PODS = 200
PRIOR_LOG_LIFE, PRIOR_LOG_LIFE_VARIANCE = math.log(HOUR), 1.0


def hour_of_day(time: Floats) -> Indices:
    return (time // HOUR % 24).astype(np.intp)


class Profiles(Rows):
    def __init__(self) -> None:
        super().__init__(reserved=2**16)
        size = self.reserved
        self.pods = np.zeros(size, np.int32)
        self.observed = np.zeros(size)  # seconds
        self.sampled_at = np.zeros(size)
        # The last axis of these is the resource.
        self.moments = np.zeros((size, 2, PAIR))  # the mean of usage, and of its square
        self.surprise = np.zeros((size, PAIR))  # the mean square of a sample less the recent level
        self.request = np.zeros((size, PAIR))  # of the pod that was last sampled
        self.peak = np.zeros((size, PAIR))
        self.recent = np.zeros((size, PAIR))
        self.offset = np.zeros((size, PAIR))  # how far usage has lately been above the usual for the hour
        self.hourly = np.zeros((size, 24, 2, PAIR), np.float32)
        self.hourly_observed = np.zeros((size, 24), np.float32)
        self.lives = np.zeros((size, 3))  # pods that ended, and the mean of log(life) and of its square
        self.startup = np.zeros(size)  # cores that a pod uses until it is ready, above its use afterwards
        self.starts = np.zeros(size)  # that this was learned from
        self._idle: OrderedDict[str, None] = OrderedDict()

    def knows(self, row: int) -> bool:
        return bool(self.observed[row] or self.lives[row, 0] or self.starts[row])

    def claim(self, workload: str) -> int:
        if workload not in self.row:
            self.add(workload)
            self._rest(workload)
        return self.row[workload]

    def join(self, workload: str) -> int:
        row = self.claim(workload)
        self._idle.pop(workload, None)
        self.pods[row] += 1
        return row

    def leave(self, workload: str) -> None:
        row = self.row[workload]
        self.pods[row] -= 1
        if self.pods[row] == 0:
            self._rest(workload)

    def _rest(self, workload: str) -> None:
        self._idle[workload] = None
        if len(self._idle) > MAX_IDLE_PROFILES:
            self.remove(self._idle.popitem(last=False)[0])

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

    def usual(self, rows: Indices, hours: Indices) -> Floats:
        """The moments to expect at hours of the day: (pods,), (pods, hours) -> (pods, hours, 2, 2)."""
        cells = rows[:, None] * 24 + hours
        seen = self.hourly_observed.take(cells)
        trust = (seen / (seen + np.float32(HOURLY_DOUBT)))[:, :, None]
        overall = self.moments.take(rows, 0).astype(np.float32).reshape(-1, 1, 2 * PAIR)
        blend: Floats = overall + trust * (self.hourly.reshape(-1, 2 * PAIR).take(cells, 0) - overall)
        return blend.reshape(len(rows), -1, 2, PAIR)

    def observe(
        self, rows: Indices, usage: Floats, offset: Floats, surprise: Floats, seconds: Floats, time: Floats
    ) -> None:
        """Learns from one sample for each of some pods, which stands for `seconds` up to `time`."""
        # Replicas share the weight, so that a profile ages with the clock whatever their number.
        weight = (seconds / self.pods[rows])[:, None]
        values = np.hstack((usage, usage * usage, surprise, offset, (time - seconds / 2)[:, None]))
        seen, sums = sum_by(rows, np.hstack((values * weight, weight)))
        added = sums[:, -1:]
        means = sums[:, :-1] / added
        level, square, surprise, offset = means[:, :-1].reshape(len(seen), -1, PAIR).swapaxes(0, 1)
        moments, hours = np.stack((level, square), axis=1), hour_of_day(means[:, -1])

        self.observed[seen] += added[:, 0]
        observed = self.observed[seen][:, None]
        gain = share(added, observed, LEVEL_MEMORY)
        self.moments[seen] += gain[:, None] * (moments - self.moments[seen])
        self.surprise[seen] += gain * (surprise - self.surprise[seen])
        self.peak[seen] -= added / PEAK_MEMORY * (self.peak[seen] - self.moments[seen, 0])
        for resource in range(PAIR):
            np.maximum.at(self.peak[:, resource], rows, usage[:, resource])

        gain = share(added, observed, RECENT_MEMORY)
        self.recent[seen] += gain * (level - self.recent[seen])
        self.offset[seen] += gain * (offset - self.offset[seen])
        np.maximum.at(self.sampled_at, rows, time)

        self.hourly_observed[seen, hours] += added[:, 0]
        gain = share(added, self.hourly_observed[seen, hours][:, None], HOURLY_MEMORY)
        self.hourly[seen, hours] += gain[:, None] * (moments - self.hourly[seen, hours])

    def recall(self, row: int, usage: Floats, time: Floats) -> None:
        """Merges a replica's past samples, two or more in order of time, into a profile at once."""
        seconds = float(np.median(np.diff(time)))
        added, moments = seconds * len(time), np.stack((usage, usage * usage), axis=1)
        self.observed[row] += added
        gain = added / self.observed[row]
        self.moments[row] += gain * (moments.mean(0) - self.moments[row])
        self.surprise[row] += gain * ((np.diff(usage, axis=0) ** 2).mean(0) - self.surprise[row])
        self.peak[row] = np.maximum(self.peak[row], usage.max(0))
        hours, sums = sum_by(hour_of_day(time - seconds / 2), moments)
        counts = np.bincount(hour_of_day(time - seconds / 2))[hours]
        self.hourly_observed[row, hours] += seconds * counts
        gains = (seconds * counts / self.hourly_observed[row, hours])[:, None, None]
        self.hourly[row, hours] += gains * (sums / counts[:, None, None] - self.hourly[row, hours])
        if time[-1] > self.sampled_at[row]:
            self.recent[row], self.sampled_at[row] = usage[-1], time[-1]


def share(seconds: Floats, observed: Floats, memory: float) -> Floats:
    """The weight of the latest `seconds` in an average over `observed` seconds, which include them."""
    return np.minimum(seconds / np.minimum(observed, memory), 1.0)
