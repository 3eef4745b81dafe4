"""What each replica's containers use, to tell those that differ from their workload. Memory is in GiB."""

from array import array
from bisect import bisect_left

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.load.records import Floats, Indices
from plimsoll_policy.load.rows import Table, blank
from plimsoll_policy.sizing import peaks
from plimsoll_policy.sizing.containers import BRIEF, LASTING
from plimsoll_policy.sizing.spans import Spans

MAX_REPLICAS = 10_000  # of a container; a new one replaces the longest unseen


class Replicas(Table):
    def __init__(self) -> None:
        super().__init__(reserved=2**19)
        size = self.reserved
        self.sampled_at = blank(size)
        self.observed = blank(size, np.float32)  # seconds while Ready
        self.recent = blank((size, 2), np.float32)  # its present cores, and its sustained ones
        self.compared = blank((size, 2), np.float32)  # its mean cores, and its workload's at those times
        self.factor = blank(size, np.float32)  # its CPU over its workload's, as advised; 0 if alike
        self.memory = blank((size, 2), np.float32)  # as advised, lasting and brief; 0 for its workload's
        self.stretch = blank((size, 2), np.float32)  # seconds so far, and the least memory in them
        self.squeezed = blank((size, 2), np.float32)  # seconds for which each resource has been short
        self.peaks = blank((size, 2, peaks.DAYS), np.float16)
        # By the container's row: its replicas in order, and their rows. Dicts would take twice the room.
        self._names: dict[int, list[str]] = {}
        self._rows: dict[int, array[int]] = {}

    def of(self, container: int) -> dict[str, int]:
        """Each replica's row."""
        return dict(zip(self._names.get(container, ()), self._rows.get(container, ()), strict=True))

    def differing(self, container: int) -> dict[str, int]:
        """The row of each replica that has advice of its own."""
        rows = np.array(self._rows.get(container, ()), np.intp)
        found = np.flatnonzero((self.factor[rows] != 0) | self.memory[rows].any(1))
        return {self._names[container][at]: rows.item(at) for at in found.tolist()}

    def claim(self, container: int, replica: str) -> int:
        if container < 0:
            return -1
        if (names := self._names.get(container)) is None:
            names = self._names[container] = []
            self._rows[container] = array("i")
        rows, at = self._rows[container], bisect_left(names, replica)
        if at < len(names) and names[at] == replica:
            return rows[at]
        if len(names) >= MAX_REPLICAS:
            seen_at = self.sampled_at.take(np.array(rows))  # 0 for those that have only just come
            self.drop(container, names[np.where(seen_at > 0, seen_at, np.inf).argmin()])
            at = bisect_left(names, replica)
        names.insert(at, replica)
        rows.insert(at, self._new_row())
        return rows[at]

    def drop(self, container: int, replica: str) -> None:
        at = bisect_left(self._names[container], replica)
        del self._names[container][at]
        self._free.append(self._rows[container].pop(at))

    def drop_all(self, container: int) -> None:
        self._names.pop(container, None)
        self._free += self._rows.pop(container, ())

    def take(
        self,
        rows: Indices,
        cores: Floats,
        memory: Floats,
        seconds: Floats,
        now: float,
        *,
        spans: Spans,
    ) -> Floats:
        """One sample for each of some distinct rows. Returns the memory that each has held long, or 0."""
        peaks.age(self.peaks, rows, self.sampled_at[rows], now)
        self.sampled_at[rows] = now
        serving = cores >= 0
        taught, added = rows[serving], seconds[serving]
        self.observed[taught] += added
        gain = spans.gains(added, self.observed[taught])
        self.recent[taught] += gain * (cores[serving, None] - self.recent[taught])

        # A stretch begins with the last one's final sample, so that one sample alone is never lasting.
        length, least = self.stretch[rows].T
        length, least = (
            (length + seconds) * (least > 0),
            np.where(least > 0, np.minimum(least, memory), memory),
        )
        over = length >= spans.lasting
        self.stretch[rows] = np.column_stack((length * ~over, np.where(over, memory, least)))
        lasting: Floats = least * over
        for kind, value in (LASTING, lasting), (BRIEF, memory):
            self.peaks[rows, kind, 0] = np.maximum(self.peaks[rows, kind, 0], np.minimum(value, 60_000))
        return lasting

    def squeeze(self, rows: Indices, short: NDArray[np.bool_], seconds: Floats) -> Floats:
        """Returns for how long each has been short of each resource without a break."""
        lasted: Floats = (self.squeezed[rows] + seconds[:, None]) * short
        self.squeezed[rows] = lasted
        return lasted
