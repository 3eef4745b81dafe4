"""Keeps each profile's standing forecast up to date, a few at a time, so that no decision waits for it."""

import math
from collections.abc import Callable

import numpy as np

from plimsoll_policy.load.forecast_model import Forecast
from plimsoll_policy.load.history import DAY, HOUR, WINDOW
from plimsoll_policy.load.profiles import SURPRISE, Profiles
from plimsoll_policy.load.records import CPU, PAIR, Indices
from plimsoll_policy.load.slices import Slices

SERIES_A_SECOND = 64
_SLICES = 3  # of one renewal. Most of the cost of each is fixed, so more would be no shorter.
# Seconds between forecasts of CPU and memory: when young or out of its range, usually, and with no pods.
SOONEST, USUALLY, WHEN_IDLE = 60.0, np.array([3 * WINDOW, HOUR]), HOUR
_SMALLEST_SURPRISE = 0.05  # of the level
_SHORTEST_PAUSE = 0.5
_SURPRISE_MEMORY, _LARGEST_SURPRISE = 7 * DAY, 3.0


class Renewal:
    def __init__(self, profiles: Profiles, forecast: Forecast) -> None:
        self._profiles, self._forecast = profiles, forecast
        self._renewed_at = self._compared_at = -math.inf

    def renew(self, now: float, changed: Callable[[], None]) -> Slices[None]:
        """Calls `changed` whenever some forecasts have."""
        waited = min(abs(now - self._renewed_at), HOUR)
        if waited < _SHORTEST_PAUSE:
            return
        self._renewed_at, profiles = now, self._profiles
        if abs(now - self._compared_at) >= WINDOW:
            self._compared_at = now
            yield
            self._compare_surprises(now)
        yield
        most = math.ceil(waited * SERIES_A_SECOND)
        due, size = self._due(now)[:most], math.ceil(most / _SLICES)
        for start in range(0, len(due), size):
            yield
            series = due[start : start + size]
            series = series[profiles.observed[series // PAIR] > 0]  # a row may have gone to a new workload
            at = np.divmod(series, PAIR)
            profiles.forecast_at[at], profiles.basis[at] = now, profiles.recent[at]
            profiles.mean[at], profiles.variance[at] = self._forecast.mean_and_variance(
                profiles.history, series, now
            )
            changed()

    def _due(self, now: float) -> Indices:
        """Rows of the history, the most overdue first."""
        profiles, used = self._profiles, slice(self._profiles.end)
        observed, made_at, basis = (
            profiles.observed[used, None],
            profiles.forecast_at[used],
            profiles.basis[used],
        )
        interval = np.where(profiles.pods[used, None] > 0, np.clip(observed / 4, SOONEST, USUALLY), WHEN_IDLE)
        usual = SURPRISE * np.sqrt(profiles.variance[used, :, 0]) + _SMALLEST_SURPRISE * basis
        interval[abs(profiles.recent[used] - basis) > usual] = SOONEST
        lateness = np.where(made_at == 0, np.inf, abs(now - made_at) / interval)
        due = np.flatnonzero((lateness >= 1) & (observed > 0))
        return due[np.argsort(-lateness.take(due), kind="stable")]

    def _compare_surprises(self, now: float) -> None:
        """Learns which workloads leave their forecasts at the same moments, and in the same direction."""
        profiles, used = self._profiles, slice(self._profiles.end)
        fresh = profiles.sampled_at[used] > np.maximum(profiles.forecast_at[used, CPU], now - WINDOW)
        rows = np.flatnonzero(
            fresh & (profiles.forecast_at[used, CPU] > 0) & (profiles.variance[used, CPU, 0] > 0)
        )
        if len(rows) > 1:
            miss = profiles.recent[rows, CPU] - profiles.mean[rows, CPU, 0]
            own = np.clip(
                miss / np.sqrt(profiles.variance[rows, CPU, 0]), -_LARGEST_SURPRISE, _LARGEST_SURPRISE
            )
            others = (own.sum() - own) / (len(rows) - 1)
            profiles.surprises[rows] *= 1 - WINDOW / _SURPRISE_MEMORY
            profiles.surprises[rows] += np.column_stack((np.ones(len(rows)), own * others, own**2, others**2))
