"""The ledger's pods: where each one is, what it last used, and the footprint that its node carries for it."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.load import forecast, starts
from plimsoll_policy.load.forecast_model import Forecast
from plimsoll_policy.load.history import HOUR, LONGEST_SAMPLE
from plimsoll_policy.load.newcomers import Newcomers, declared_peak, requests
from plimsoll_policy.load.profiles import RECENT_MEMORY, Profiles, share
from plimsoll_policy.load.records import PAIR, Floats, Indices, Pod
from plimsoll_policy.load.renewal import Renewal
from plimsoll_policy.load.rows import Rows, blank
from plimsoll_policy.load.slices import Slices

# A replica's size beside its workload's mean is averaged for this long, and starts as if seen for a while.
SIZE_MEMORY, SIZE_PRIOR = 2 * HOUR, HOUR / 4
_NEXT_TO_NOTHING = 0.01  # cores or GiB

# These fields of a pod as a plain tuple, which replicas share and the garbage collector stops visiting.
Declared = tuple[str, str, float, float, float]
_DECLARED = ("workload", "revision", "cpu_request", "memory_request", "cpu_limit")
declared_by: Callable[[Pod], Declared] = attrgetter(*_DECLARED)
Tally = dict[str, dict[int, int]]  # group -> node row -> pods


class Pods(Rows):
    def __init__(self, model: Forecast) -> None:
        super().__init__(reserved=2**18)
        size = self.reserved
        self.live = blank(size, bool)
        self.node = blank(size, np.intp)
        self.profile = blank(size, np.intp)
        self.finite = blank(size, bool)
        self.twins = blank(size, np.float32)  # pods of its workload that were on the node before it
        self.request = blank((size, PAIR), np.float32)
        self.declared_peak = blank((size, PAIR), np.float32)
        self.started_at = blank(size)  # infinite until it runs
        self.ready_at = blank(size)  # and until it is ready
        self.startup = blank(size, np.float32)  # cores that its node carries for it until then
        self.start_peak = blank(size, np.float32)  # the most CPU that it was seen to use while it started
        self.settled = blank(size, bool)  # its start has nothing more to teach
        self.placed_at = blank(size)
        self.sampled_at = blank(size)
        self.estimated_at = blank(size)
        self.observed = blank(size)
        self.latest = blank((size, PAIR), np.float32)
        self.recent = blank((size, PAIR), np.float32)
        self.own_level = blank((size, PAIR), np.float32)
        self.workload_level = blank((size, PAIR), np.float32)  # over the same time
        self.present = blank((size, PAIR), np.float32)  # that part of its footprint
        self._packed = blank((size, forecast.WIDTH), np.uint16)  # and the rest of it
        self.declared: list[Declared] = []  # of each row
        self._last_declared: dict[str, Declared] = {}  # by workload
        self.profiles = Profiles()
        self.by_workload: Tally = {}
        self.by_revision: Tally = {}
        self.newcomers = Newcomers(self.profiles, model)
        self._model, self._renewal = model, Renewal(self.profiles, model)

    def place(self, pod: Pod, node: int, now: float) -> int:
        newcomer = self.newcomers.expect(pod, now)
        row = self.add(pod.uid)
        self._declare(row, pod)
        self.live[row], self.node[row], self.finite[row] = True, node, pod.finite
        self.profile[row] = self.profiles.join(pod.workload)
        if pod.revision:
            self.profiles.note_revision(self.profile.item(row), pod.revision, now)
        self.request[row], self.declared_peak[row] = requests(pod), declared_peak(pod)
        self.started_at[row], self.sampled_at[row], self.estimated_at[row] = np.inf, -np.inf, now
        self.placed_at[row], self.ready_at[row], footprint = now, np.inf, newcomer.faded.copy()
        self.startup[row], self.settled[row] = newcomer.startup, pod.finite
        if twins := self.count(pod.workload, pod.revision, node, +1) - 1:
            self.twins[row] = twins
            footprint[forecast.VARIANCE] *= 1 + 2 * twins
        self._keep(row, footprint)
        return row

    def footprints(self, rows: Indices | int) -> Floats:
        """Exactly what their nodes carry for them."""
        found = _unpacked(self._packed[rows])
        found[..., forecast.PRESENT], found[..., forecast.REQUEST] = self.present[rows], self.request[rows]
        return found

    def variance_soon(self, rows: Indices) -> Floats:
        return _unpacked(self._packed[rows, forecast.VARIANCE_SOON])

    def count(self, workload: str, revision: str, node: int, change: int) -> int:
        """Tallies a pod that comes to a node or leaves it. Returns how many like it are then there."""
        alike = _count(self.by_workload, workload, node, change)
        return _count(self.by_revision, revision, node, change) if revision else alike

    def record(self, row: int) -> Pod:
        known: dict[str, Any] = dict(zip(_DECLARED, self.declared[row], strict=True))
        return Pod(uid=self.key[row], finite=bool(self.finite[row]), **known)

    def resize(self, pod: Pod) -> Floats:
        """Returns the change in its requests."""
        row = self.row[pod.uid]
        self._declare(row, pod)
        before = self.request[row].astype(float)
        self.request[row], self.declared_peak[row] = requests(pod), declared_peak(pod)
        change: Floats = self.request[row] - before
        return change

    def take_away(self, uid: str) -> None:
        row = self.row[uid]
        workload, revision, *_ = self.declared[row]
        self.count(workload, revision, int(self.node[row]), -1)
        if workload not in self.by_workload:
            del self._last_declared[workload]
        self.profiles.leave(workload)
        self.live[row] = False
        self.remove(uid)

    def watch_starts(self, rows: Indices, cores: Floats, time: Floats, window: Floats) -> NDArray[np.bool_]:
        """Learns start-up load from samples. Marks those from before a pod was ready, which are not usual."""
        started_at, middle = self.started_at[rows], time - window / 2
        ready_at = np.minimum(self.ready_at[rows], started_at + starts.LONGEST_START)
        unready: NDArray[np.bool_] = (middle < ready_at) & ~self.finite[rows]
        starting = unready | (middle < started_at + starts.SHORTEST_START)
        watched = (self.start_peak[rows] > 0) | (time - window <= started_at + starts.FIRST_SAMPLE_WITHIN)
        peak = np.maximum(self.start_peak[rows], cores)
        over = ~starting & ~self.settled[rows]
        if (taught := over & watched).any():
            starts.learn_startup(self.profiles, self.profile[rows[taught]], (peak - cores)[taught])
        self.start_peak[rows[starting]], self.settled[rows[over]] = peak[starting], True
        return unready

    def observe(self, rows: Indices, usage: Floats, time: Floats, window: Floats) -> None:
        """Learns from one new sample for each of some distinct pods."""
        profile, before = self.profile[rows], self.observed[rows]
        first = before == 0
        seconds = np.clip(np.where(first, window, time - self.sampled_at[rows]), 1e-3, LONGEST_SAMPLE)
        added, observed = seconds[:, None], (before + seconds)[:, None]
        self.profiles.observe(profile, usage, seconds, time)
        mean_pod = self.profiles.recent.take(profile, 0)
        self.own_level[rows[first]] = self.workload_level[rows[first]] = mean_pod[first]
        self.recent[rows] += share(added, observed, RECENT_MEMORY) * (usage - self.recent[rows])
        gain = share(added, observed + SIZE_PRIOR, SIZE_MEMORY)
        self.own_level[rows] += gain * (self.recent[rows] - self.own_level[rows])
        self.workload_level[rows] += gain * (mean_pod - self.workload_level[rows])
        self.latest[rows], self.observed[rows], self.sampled_at[rows] = usage, observed[:, 0], time
        self.profiles.request[profile] = self.request.take(rows, 0)
        self.newcomers.forget()

    def recall(self, workload: str, usage: Floats, time: Floats) -> None:
        """Learns from the history of one replica, in order of time."""
        self.profiles.recall(self.profiles.claim(workload), usage, time)
        self.newcomers.forget()

    def renew_forecasts(self, now: float) -> Slices[None]:
        return self._renewal.renew(now, self.newcomers.forget)

    def estimate(self, rows: Indices, now: float, *, measured: bool) -> Floats:
        """Renews footprints, from the pods' own samples or else their workloads'. Returns the change."""
        profile = self.profile[rows]
        own, usual = (
            level.take(rows, 0) + _NEXT_TO_NOTHING for level in (self.own_level, self.workload_level)
        )
        renewed = forecast.footprints(
            self.profiles,
            profile,
            self._model,
            request=self.request.take(rows, 0),
            declared_peak=self.declared_peak.take(rows, 0),
            finite=self.finite[rows],
            recent=self.recent.take(rows, 0) if measured else None,
            size=own / usual if measured else None,
            now=now,
        )
        if measured:
            renewed[:, forecast.PRESENT] = self.latest.take(rows, 0)
        else:
            forecast.allow_for_growth(renewed, self.profiles.request[profile])
        # Replicas rise and fall together, so k of them have k² times the variance of one.
        renewed[:, forecast.VARIANCE] *= 1 + 2 * self.twins[rows][:, None]
        finite = np.flatnonzero(self.finite[rows])
        if len(finite):
            age = np.maximum(now - self.started_at[rows[finite]], 0)
            ending = renewed[finite]
            forecast.fade(ending, forecast.survival(self.profiles, profile[finite], age))
            renewed[finite] = ending
        before, self.estimated_at[rows] = self.footprints(rows), now
        self._keep(rows, renewed)
        return np.subtract(self.footprints(rows), before, dtype=np.float64)

    def _keep(self, rows: Indices | int, footprints: Floats) -> None:
        self._packed[rows], self.present[rows] = _packed(footprints), footprints[..., forecast.PRESENT]

    def _declare(self, row: int, pod: Pod) -> None:
        if self._last_declared.get(pod.workload) != (declared := declared_by(pod)):
            self._last_declared[pod.workload] = declared
        self.declared[row : row + 1] = [self._last_declared[pod.workload]]


def as_carried(footprint: Floats) -> Floats:
    """What a node would carry for it, which is within 0.2%. Its present load and its requests are exact."""
    carried = _unpacked(_packed(footprint))
    for exact in forecast.PRESENT, forecast.REQUEST:
        carried[exact] = footprint[exact]
    return carried


def _packed(values: Floats) -> NDArray[np.uint16]:
    """The exponent and the next eight bits of each float32, rounded. float16 has too short a range."""
    return ((values.view(np.uint32) + (1 << 14)) >> 15).astype(np.uint16)


def _unpacked(packed: NDArray[np.uint16]) -> Floats:
    return (packed.astype(np.uint32) << 15).view(np.float32)


def _count(tally: Tally, group: str, node: int, change: int) -> int:
    nodes = tally.setdefault(group, {})
    count = nodes[node] = nodes.get(node, 0) + change
    if not count:
        del nodes[node]
        if not nodes:
            del tally[group]
    return count
