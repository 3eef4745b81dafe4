"""What is expected of a pod that has no node yet. Replicas come in bursts, so the answer is kept a while."""

import math
from dataclasses import dataclass

import numpy as np

from plimsoll_policy.load import forecast
from plimsoll_policy.load.forecast import ALIVE, BURST, HORIZONS, PRESENT, STEPS, VARIANCE
from plimsoll_policy.load.profiles import DAY, HOUR, Profiles
from plimsoll_policy.load.records import GIB, MAX_POD_LOAD, Floats, Pod

KEPT_SECONDS, MAX_KEPT = 10.0, 1024
CREDIT_HORIZON = 4 * HOUR  # later load counts for less, because later placements can make up for it

_EDGES = np.concatenate(([0], (HORIZONS[1:] + HORIZONS[:-1]) / 2, [DAY]))
_CREDIT = -np.diff(np.exp(-_EDGES / CREDIT_HORIZON))
_VIEWS = np.array([np.eye(STEPS)[0], _CREDIT, np.diff(_EDGES) / DAY], np.float32)
_AFTER_THE_FIRST = np.arange(ALIVE.stop) % STEPS > 0


@dataclass(frozen=True, slots=True)
class Newcomer:
    made_at: float
    staying: Floats  # its footprint while it runs
    faded: Floats  # and allowing for its end
    views: (
        Floats  # (3, horizons): weights for the next minutes, for its expected life, and for the coming day
    )
    effects: Floats  # (2 × horizon columns, 3): on a node without it and with it, see features.describe
    own: Floats  # (features, 1): its part of the features that are not views

    @classmethod
    def of(cls, staying: Floats, faded: Floats, *, finite: bool, now: float) -> "Newcomer":
        views, life = _VIEWS.copy(), _CREDIT * faded[ALIVE] + 1e-9
        credited = float(life.sum())
        views[1] = life / credited

        effects = np.zeros((2, ALIVE.stop, 3), np.float32)
        effects[1, :, 0] = staying[: ALIVE.stop]
        effects[1, VARIANCE, 1] = 2 * staying[VARIANCE]  # a twin on the node rises and falls with it
        effects[:, :, 2] = -staying[: ALIVE.stop] * _AFTER_THE_FIRST  # the pod it replaces is about to end

        totals = staying[PRESENT.start : BURST.stop].tolist()
        spread = np.sqrt(staying[VARIANCE].reshape(2, STEPS) @ views[1]).tolist()
        own = [*totals[:4], *spread, *totals, *[0] * 5, math.log(credited + 0.005), finite, 1, *[0] * 5]
        return cls(now, staying, faded, views, effects.reshape(-1, 3), np.array(own, np.float32)[:, None])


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
        row = self._profiles.row.get(pod.workload)
        # Workloads that nothing is known of differ only in their requests.
        known = row is not None and (self._profiles.observed[row] or self._profiles.lives[row, 0])
        key = (pod.workload if known else "", pod.finite, pod.cpu_request, pod.memory_request, pod.cpu_limit)
        kept = self._kept.get(key)
        if kept is None or abs(now - kept.made_at) > KEPT_SECONDS:
            if len(self._kept) >= MAX_KEPT:
                self.forget()
            kept = self._kept[key] = self._estimate(pod, now)
        return kept

    def _estimate(self, pod: Pod, now: float) -> Newcomer:
        profiles, (request, peak) = self._profiles, np.array([[requests(pod)], [declared_peak(pod)]])
        row = profiles.claim(pod.workload)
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
        return Newcomer.of(staying[0], faded[0], finite=pod.finite, now=now)
