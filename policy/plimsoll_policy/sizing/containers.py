"""What each container of each workload has used, over all its replicas. Memory is in GiB."""

import numpy as np

from plimsoll_policy.load.history import DAY, History
from plimsoll_policy.load.records import Floats, Indices
from plimsoll_policy.load.rows import Table, blank
from plimsoll_policy.sizing import peaks
from plimsoll_policy.sizing.spans import Spans

MAX_CONTAINERS = 32  # of a workload; a new one replaces the longest unseen
REMEMBER = 8 * DAY  # a kill, a container that has left its workload, and a replica that outlives its pod
LASTING, BRIEF, KILLED = range(3)  # the kinds of memory peak
# The columns of `advised`, which are those of a Need.
ADVISED = ("cpu", "memory", "peak_cpu", "busiest_cpu", "brief_memory", "killed_memory", "total_cpu")


class Containers(Table):
    def __init__(self) -> None:
        super().__init__(reserved=2**16)
        size = self.reserved
        self.observed = blank(size)  # seconds for which a Ready pod reported it
        self.first_at = blank(size)
        self.runs = blank(size)  # unbroken stretches of samples
        self.sampled_at = blank(size)
        self.idle_at = blank(size)  # when its workload was last seen to have no pods
        self.reviewed_at = blank(size)
        self.recent = blank((size, 2))  # the present cores of a mean replica, and of all together
        self.sustained = blank(size)  # the cores of a mean replica, over a longer time
        self.surged_at = blank(size)  # when present use last passed the advice by far
        self.foreseen_at = blank(size)
        self.coming = blank((size, 2, 2, 3), np.float32)  # of each of those, from `recommend.foresee`
        self.day_peak = blank((size, 2))  # of each of those, in the last day
        self.usual_memory = blank(size)
        self.busiest = blank(size)  # the cores of a mean replica in its busiest five minutes
        self.peaks = blank((size, 3, peaks.DAYS), np.float32)
        self.kills = blank(size)
        self.killed_at = blank(size)
        self.throttled = blank(size)
        self.inherited_cpu = blank(size)  # advice stored without a history: a floor for a day
        self.inherited_until = blank(size)
        self.advised = blank((size, len(ADVISED)))
        self.replicated = blank(size, bool)
        self.learned = blank(size, bool)
        # Samples that the histories have yet to take. Replicas may report in separate calls.
        self.pending_span = blank(size)  # seconds on the clock
        self.pending_seconds = blank(size)  # summed over replicas
        self.pending_core_seconds = blank(size)
        self.pending_memory = blank(size)
        self.cpu, self.total_cpu, self.memory = History(), History(), History()
        self.of: dict[str, dict[str, int]] = {}  # workload -> container -> row

    def claim(self, workload: str, container: str) -> int:
        row = self.of.setdefault(workload, {})[container] = self._new_row()
        return row

    def drop(self, workload: str, container: str) -> None:
        row = self.of[workload].pop(container)
        for history in (self.cpu, self.total_cpu, self.memory):
            history.clear(row)
        self._free.append(row)

    def take(
        self,
        rows: Indices,
        cores: Floats,
        lasting: Floats,
        seconds: Floats,
        now: float,
        *,
        longest_gap: float,
    ) -> None:
        """One sample for each replica. `cores` is NaN unless it is Ready; `lasting` may be 0."""
        seen, which = np.unique(rows, return_inverse=True)
        before = self.sampled_at[seen]
        peaks.age(self.peaks, seen, before, now)
        unbroken = (before > 0) & (now - before <= longest_gap)
        self.runs[seen] += ~unbroken
        self.first_at[seen] = np.where(self.first_at[seen] > 0, self.first_at[seen], now)
        # Nothing is known of a break, so it is no history.
        longest = np.zeros(len(seen))
        np.maximum.at(longest, which, seconds)
        self.pending_span[seen] += np.clip(now - before, 0, longest)
        self.sampled_at[seen] = np.maximum(before, now)
        serving = cores >= 0
        np.add.at(self.pending_seconds, rows[serving], seconds[serving])
        np.add.at(self.pending_core_seconds, rows[serving], (cores * seconds)[serving])
        np.maximum.at(self.pending_memory, rows, lasting)
        self.peaks[seen, LASTING, 0] = np.maximum(self.peaks[seen, LASTING, 0], self.pending_memory[seen])

    def settle(self, rows: Indices, *, spans: Spans) -> None:
        """Moves the pending samples of some distinct rows into their histories."""
        rows = rows[self.pending_span[rows] > 0]
        if not len(rows):
            return
        span, time, memory = self.pending_span[rows], self.sampled_at[rows], self.pending_memory[rows]
        self.memory.add(rows, np.where(memory > 0, memory, np.nan), span, time)
        served = self.pending_seconds[rows] > 0
        if len(taught := rows[served]):
            span, time, core_seconds = span[served], time[served], self.pending_core_seconds[taught]
            cores = np.column_stack((core_seconds / self.pending_seconds[taught], core_seconds / span))
            self.cpu.add(taught, cores[:, 0], span, time)
            self.total_cpu.add(taught, cores[:, 1], span, time)
            self.observed[taught] += span
            gain = spans.gains(span, self.observed[taught])
            self.recent[taught] += gain[:, :1] * (cores - self.recent[taught])
            self.sustained[taught] += gain[:, 1] * (cores[:, 0] - self.sustained[taught])
        for column in (
            self.pending_span,
            self.pending_seconds,
            self.pending_core_seconds,
            self.pending_memory,
        ):
            column[rows] = 0
