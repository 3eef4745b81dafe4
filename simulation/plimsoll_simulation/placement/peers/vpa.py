"""A model of the Vertical Pod Autoscaler, resizing in place, at its default settings."""

import numpy as np

from plimsoll_simulation.placement.cluster import Cluster, Resize, Sizer
from plimsoll_traces.base import DAY, Floats, Ints

_FIRST_BUCKET, _GROWTH, _BUCKETS = np.array([0.01, 1e7]), 1.05, 176
_FLOOR = np.array([0.025, 250 * 2.0**20])
_MARGIN = 1.15
_BUCKETS_AFTER_A_KILL = 4  # 1.05 ** 4 is about 1.2
_PERCENTILES = (0.5, 0.9, 0.95)  # of the lower bound, the target and the upper bound
_SETTLED_SECONDS, _WORTH_A_CHANGE = DAY / 2, 0.1
_REFRESH_SECONDS = 900  # the real one recommends each minute, but a histogram of days moves slowly


class Vpa(Sizer):
    """CPU by a decaying histogram of samples, and memory by one of each pod's daily peaks."""

    def begin(self, cluster: Cluster, rng: np.random.Generator) -> None:
        super().begin(cluster, rng)
        trace = cluster.trace
        workloads = trace.workload_id.max() + 1
        self._histograms = np.zeros((workloads, 2, _BUCKETS))
        self._minutes, self._first_seen = np.zeros(workloads), np.full(workloads, np.inf)
        self._lower, self._target, self._upper = np.full((3, workloads, 2), np.nan)
        self._bound_at = np.zeros(len(trace.pods))
        self._peak, self._peak_day = np.zeros(len(trace.pods), np.int64), np.full(len(trace.pods), -np.inf)
        self._refreshed_at = -np.inf

    def bound(self, pod: int, node: int) -> None:
        self._bound_at[pod] = self.cluster.now

    def sampled(self, pods: Ints, usage: Floats) -> None:
        trace, now = self.cluster.trace, self.cluster.now
        workload = trace.workload_id[pods]
        edges = np.log1p(usage * (_GROWTH - 1) / _FIRST_BUCKET) / np.log(_GROWTH)
        cpu, memory = np.minimum(edges, _BUCKETS - 1).astype(np.int64).T
        np.add.at(self._histograms[:, 0], (workload, cpu), self._weight(now))
        self._minutes += np.bincount(workload, minlength=len(self._minutes)) * trace.step / 60
        self._first_seen[workload] = np.minimum(self._first_seen[workload], now - trace.step)

        # A pod's day has one entry, which moves up with its peak.
        new_day = now - self._peak_day[pods] >= DAY
        risen = ~new_day & (memory > self._peak[pods])
        self._add_peaks(pods[risen], -1)
        self._peak_day[pods[new_day]] = now
        self._peak[pods[new_day | risen]] = memory[new_day | risen]
        self._add_peaks(pods[new_day | risen], +1)
        if now - self._refreshed_at >= _REFRESH_SECONDS:
            self._recommend(now)

    def killed(self, pod: int) -> None:
        """As after an OOM kill: the day's peak becomes a fifth more than it was."""
        pods = np.array([pod])
        self._add_peaks(pods, -1)
        self._peak[pod] = min(self._peak[pod] + _BUCKETS_AFTER_A_KILL, _BUCKETS - 1)
        self._add_peaks(pods, +1)

    def _weight(self, time: Floats | float) -> Floats:
        """Doubles each day, which is a half-life of one."""
        return np.asarray(np.exp2((time - self.cluster.trace.duration) / DAY))

    def _add_peaks(self, pods: Ints, sign: int) -> None:
        cells = self.cluster.trace.workload_id[pods], self._peak[pods]
        np.add.at(self._histograms[:, 1], cells, sign * self._weight(self._peak_day[pods]))

    def _recommend(self, now: float) -> None:
        self._refreshed_at, seen = now, np.flatnonzero(self._minutes)
        below = self._histograms[seen].cumsum(axis=2)
        lower, target, upper = (
            _MARGIN
            * _FIRST_BUCKET
            * (_GROWTH ** (1 + (below >= share * below[..., -1:]).argmax(2)) - 1)
            / (_GROWTH - 1)
            for share in _PERCENTILES
        )
        days = np.minimum((now - self._first_seen[seen]) / DAY, self._minutes[seen] / 1440)[:, None]
        self._lower[seen] = np.maximum(lower * (1 + 0.001 / days) ** -2, _FLOOR)
        self._target[seen] = np.maximum(target, _FLOOR)
        self._upper[seen] = np.maximum(upper * (1 + 1 / days), _FLOOR)

    def _wanted(self, pods: Ints | int) -> Floats:
        trace = self.cluster.trace
        target, limit = self._target[trace.workload_id[pods]], trace.pods.limit[pods]
        target = np.where(limit > 0, np.minimum(target, limit), target)
        return np.where(trace.sizable[pods] & ~np.isnan(target), target, trace.pods.request[pods])

    def size(self, pod: int) -> Floats:
        return self._wanted(pod)

    def resizes(self) -> list[Resize]:
        cluster, pods = self.cluster, self.cluster.running()
        held, wanted, workload = cluster.request[pods], self._wanted(pods), cluster.trace.workload_id[pods]
        astray = ((held < self._lower[workload]) | (held > self._upper[workload])) & (held != wanted)
        settled = cluster.now - self._bound_at[pods] >= _SETTLED_SECONDS
        off = (np.abs(wanted - held) / np.maximum(held, _FIRST_BUCKET)).sum(axis=1) >= _WORTH_A_CHANGE
        due = astray.any(axis=1) | (settled & off)
        return list(zip(pods[due].tolist(), wanted[due], strict=True))
