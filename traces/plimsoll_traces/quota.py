"""A quota trace in memory. Times are seconds from its start."""

from dataclasses import dataclass, field, replace

import numpy as np

from plimsoll_traces.base import Flags, Floats, Ints, Provenance, TraceError


@dataclass(frozen=True, kw_only=True, eq=False)
class QuotaTrace:
    times: Ints  # [steps], rising
    tenants: tuple[str, ...]  # sorted
    resources: tuple[str, ...]  # sorted; "cpu" in cores, "memory" in bytes, others such as "nvidia.com/gpu"
    asked: Floats  # [steps, tenants, resources]: the whole quota wanted
    demand: Floats  # [steps, tenants, resources]
    capacity: Floats  # [steps, resources]
    present: Flags  # [steps, tenants]; a tenant with no row at a time asks for and uses nothing
    origin: int = 0  # the Unix time of time 0; a trace with no calendar starts in 1970
    provenance: Provenance = field(default_factory=Provenance)

    @property
    def steps(self) -> int:
        return len(self.times)

    @property
    def step(self) -> int:
        """The usual number of seconds between two times."""
        return int(np.median(np.diff(self.times))) if self.steps > 1 else 1

    @property
    def duration(self) -> int:
        return int(self.times[-1]) + self.step

    def window(self, start: int, stop: int) -> "QuotaTrace":
        """The steps with start <= time < stop, as a trace that starts at 0."""
        rows = slice(*np.searchsorted(self.times, [start, stop]))
        times = self.times[rows]
        if not len(times):
            raise TraceError(f"the trace lasts {self.duration} s, and has no step from {start} s to {stop} s")
        return replace(
            self,
            times=times - times[0],
            asked=self.asked[rows],
            demand=self.demand[rows],
            capacity=self.capacity[rows],
            present=self.present[rows],
            origin=self.origin + int(times[0]),
        )
