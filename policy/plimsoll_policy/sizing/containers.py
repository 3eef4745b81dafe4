"""What each container of each workload has used, and the size last advised for it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from plimsoll_policy.load.profiles import DAY, HOUR, share
from plimsoll_policy.load.records import CPU, MAX_POD_LOAD, MEMORY, PAIR, UNITS, Floats, Indices
from plimsoll_policy.load.rows import Rows, sum_by

MAX_CONTAINERS = 32  # of a workload; a new one replaces the longest unseen
MEAN_MEMORY, PEAK_MEMORY, KILL_MEMORY = 6 * HOUR, 2 * DAY, 7 * DAY
_STORED = ("observed", "sampled_at", "cpu", "peak", "killed", "advised")


class Containers(Rows):
    """Cores and bytes. Peaks fade only while a container is seen, so a job's waits for its next run."""

    def __init__(self, *, longest_gap: float) -> None:
        super().__init__(reserved=2**16)
        self._longest_gap, self._interval = longest_gap, 0.0
        size = self.reserved
        self.observed = np.zeros(size)  # seconds
        self.sampled_at = np.zeros(size)
        self.idle_at = np.zeros(size)  # when its workload was last seen to have no pods
        self.latest = 0.0  # the time of the last sample of any container
        self.cpu = np.zeros(size)  # the mean
        self.peak = np.zeros(size)  # of memory, over all replicas
        self.killed = np.zeros(size)  # the memory that its latest kills call for
        self.advised = np.zeros((size, PAIR))
        self.of: dict[str, dict[str, int]] = {}  # workload -> container -> row

    def claim(self, workload: str, container: str) -> int:
        rows = self.of.setdefault(workload, {})
        if (row := rows.get(container)) is None:
            if len(rows) >= MAX_CONTAINERS:
                self.drop(workload, min(rows, key=lambda name: self.sampled_at[rows[name]]))
            row = rows[container] = self.add(f"{workload} {container}")
        return row

    def drop(self, workload: str, container: str) -> None:
        self.remove(self.key[self.of[workload].pop(container)])

    def forget(self, workload: str) -> None:
        for row in self.of.pop(workload, {}).values():
            self.remove(self.key[row])

    def observe(self, workloads: Sequence[str], names: Sequence[str], usage: Floats, now: float) -> None:
        """`usage` has a row for each container of each pod. Replicas may come in separate calls."""
        sound = (usage >= 0) & (usage < MAX_POD_LOAD * UNITS)
        rows: Indices = np.fromiter(map(self.claim, workloads, names), np.intp, len(usage))
        # Memory alone, as of a pod that is still starting, raises the peak but is no history.
        np.maximum.at(self.peak, rows[sound[:, MEMORY]], usage[sound[:, MEMORY], MEMORY])
        if (whole := sound.all(1)).any():
            self._learn(rows[whole], usage[whole], now)

    def _learn(self, rows: Indices, usage: Floats, now: float) -> None:
        seen, sums = sum_by(rows, np.column_stack((usage[:, CPU], np.ones(len(rows)))))
        gap = np.maximum(now - self.sampled_at[seen], 0)
        unbroken = (gap <= self._longest_gap) & (self.sampled_at[seen] > 0)
        if (usual := gap[unbroken & (gap > 0)]).size:
            self._interval = float(usual.min())
        seconds = np.where(unbroken, gap, self._interval)  # nothing is known of a break, so it is no history
        self.observed[seen] += seconds
        self.sampled_at[seen] = self.latest = now
        gain = share(seconds + 1e-3, self.observed[seen] + 1e-3, MEAN_MEMORY)
        self.cpu[seen] += gain * (sums[:, 0] / sums[:, 1] - self.cpu[seen])

        highest = np.zeros(len(seen))
        np.maximum.at(highest, seen.searchsorted(rows), usage[:, MEMORY])
        for column, memory in (self.peak, PEAK_MEMORY), (self.killed, KILL_MEMORY):
            column[seen] -= seconds / memory * np.maximum(column[seen] - highest, 0)

    def export(self, workload: str) -> dict[str, Any]:
        return {
            name: {column: getattr(self, column)[row].round(3).tolist() for column in _STORED}
            for name, row in self.of.get(workload, {}).items()
        }

    def restore(self, workload: str, stored: dict[str, Any]) -> None:
        """Raises before it changes anything, if `stored` is malformed."""
        if len(stored) > MAX_CONTAINERS:
            raise ValueError(f"it has more than {MAX_CONTAINERS} containers")
        read = {
            name: {column: np.array(values[column], float) for column in _STORED}
            for name, values in stored.items()
        }
        for values in read.values():
            for column, value in values.items():
                if (
                    value.shape != getattr(self, column).shape[1:]
                    or not (np.isfinite(value) & (value >= 0)).all()
                ):
                    raise ValueError(f"its '{column}' is not valid")
        for name, values in read.items():
            row = self.claim(workload, name)
            peak = self.peak[row]  # samples may have come first
            for column, value in values.items():
                getattr(self, column)[row] = value
            self.peak[row] = max(self.peak[row], peak)
