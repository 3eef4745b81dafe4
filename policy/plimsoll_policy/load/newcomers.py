"""What is expected of a pod that has no node yet. Replicas come in bursts, so the answer is kept a while."""

from dataclasses import dataclass

import numpy as np

from plimsoll_policy.load import forecast
from plimsoll_policy.load.profiles import Profiles
from plimsoll_policy.load.records import CPU, GIB, MAX_POD_LOAD, Floats, Pod
from plimsoll_policy.load.starts import startup_cores

KEPT_SECONDS, MAX_KEPT = 10.0, 1024


@dataclass(frozen=True, eq=False)
class Newcomer:
    made_at: float
    staying: Floats  # its footprint while it runs
    faded: Floats  # and allowing for its end
    finite: bool
    startup: float  # cores on top of its footprint, until it is ready
    startup_seen: bool  # or else that is a guess


def requests(pod: Pod) -> tuple[float, float]:
    return min(pod.cpu_request, MAX_POD_LOAD), min(pod.memory_request / GIB, MAX_POD_LOAD)


def declared_peak(pod: Pod) -> tuple[float, float]:
    """A CPU limit hints at bursts that no sample has shown yet, unless it is far above the request."""
    return min(0.85 * pod.cpu_limit, 8 * max(pod.cpu_request, 0.25), MAX_POD_LOAD), 0.0


class Newcomers:
    def __init__(self, profiles: Profiles) -> None:
        self._profiles = profiles
        self._kept: dict[tuple[str, bool, float, float, float], Newcomer] = {}

    def forget(self) -> None:
        self._kept.clear()

    def expect(self, pod: Pod, now: float) -> Newcomer:
        # Workloads that nothing is known of differ only in their requests.
        known = self._profiles.knows(self._profiles.row.get(pod.workload, -1))
        key = (pod.workload if known else "", pod.finite, pod.cpu_request, pod.memory_request, pod.cpu_limit)
        kept = self._kept.get(key)
        if kept is None or abs(now - kept.made_at) > KEPT_SECONDS:
            if len(self._kept) >= MAX_KEPT:
                self.forget()
            kept = self._kept[key] = self._estimate(pod, now)
        return kept

    def _estimate(self, pod: Pod, now: float) -> Newcomer:
        profiles, (request, peak) = self._profiles, np.array([[requests(pod)], [declared_peak(pod)]])
        row = profiles.row.get(pod.workload, -1)
        rows, one = np.array([row]), slice(row, row + 1)
        if profiles.observed[row]:
            staying = forecast.footprints(
                profiles,
                rows,
                request=request,
                declared_peak=peak,
                finite=np.array([pod.finite]),
                recent=profiles.recent[one],
                offset=profiles.offset[one],
                silence=np.maximum(now - profiles.sampled_at[one], 0),
                now=now,
            )
            forecast.allow_for_growth(staying, profiles.request[one])
        else:
            staying = forecast.from_requests(request, peak)
        faded = staying
        if pod.finite:
            faded = staying.copy()
            forecast.fade(faded, forecast.survival(profiles, rows, np.zeros(1)))
        startup = startup_cores(profiles, row, pod, float(staying[0, forecast.PRESENT][CPU]))
        return Newcomer(now, staying[0], faded[0], pod.finite, startup, bool(profiles.starts[row]))
