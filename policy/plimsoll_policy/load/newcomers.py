"""What is expected of a pod that has no node yet. Replicas come in bursts, so the answer is kept a while."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from plimsoll_policy.load import forecast
from plimsoll_policy.load.forecast_model import Forecast
from plimsoll_policy.load.profiles import Profiles
from plimsoll_policy.load.records import CPU, GIB, MAX_POD_LOAD, Floats, Pod
from plimsoll_policy.load.starts import startup_cores

KEPT_SECONDS, MAX_KEPT = 10.0, 1024

_Key = tuple[str, bool, float, float, float]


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
    def __init__(self, profiles: Profiles, model: Forecast) -> None:
        self._profiles, self._model = profiles, model
        self._kept: dict[_Key, Newcomer] = {}

    def forget(self) -> None:
        self._kept.clear()

    def expect(self, pod: Pod, now: float) -> Newcomer:
        key = self._key(pod)
        if not self._has(key, now):
            self._keep({key: pod}, now)
        return self._kept[key]

    def prepare(self, pods: Iterable[Pod], now: float) -> None:
        """Only saves `expect` time: dozens of estimates at once take about as long as two."""
        if missing := {key: pod for pod in pods if not self._has(key := self._key(pod), now)}:
            self._keep(missing, now)

    def _key(self, pod: Pod) -> _Key:
        # Workloads that nothing is known of differ only in their requests.
        known = self._profiles.knows(self._profiles.row.get(pod.workload, -1))
        return pod.workload if known else "", pod.finite, pod.cpu_request, pod.memory_request, pod.cpu_limit

    def _has(self, key: _Key, now: float) -> bool:
        kept = self._kept.get(key)
        return kept is not None and abs(now - kept.made_at) <= KEPT_SECONDS

    def _keep(self, pods: dict[_Key, Pod], now: float) -> None:
        if len(self._kept) >= MAX_KEPT:
            self.forget()
        self._kept.update(zip(pods, self._estimate(list(pods.values()), now), strict=True))

    def _estimate(self, pods: list[Pod], now: float) -> list[Newcomer]:
        profiles, finite = self._profiles, np.array([pod.finite for pod in pods])
        request, peak = np.array([list(map(requests, pods)), list(map(declared_peak, pods))])
        rows = profiles.find([pod.workload for pod in pods])
        if (observed := profiles.observed.take(rows) > 0).any():
            staying = forecast.footprints(
                profiles, rows, self._model, request=request, declared_peak=peak, finite=finite, now=now
            )
            forecast.allow_for_growth(staying, profiles.request.take(rows, 0) * observed[:, None])
        else:
            staying = forecast.from_requests(request, peak, self._model)
        faded = staying
        if finite.any():
            faded = staying.copy()
            forecast.fade(faded, forecast.survival(profiles, rows, np.zeros(len(rows))))
        return [
            Newcomer(
                made_at=now,
                staying=staying[at],
                faded=(faded if pod.finite else staying)[at],
                finite=pod.finite,
                startup=startup_cores(profiles, row, pod, staying.item(at, forecast.PRESENT.start + CPU)),
                startup_seen=bool(profiles.starts[row]),
            )
            for at, (pod, row) in enumerate(zip(pods, rows.tolist(), strict=True))
        ]
