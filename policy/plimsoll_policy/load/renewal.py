"""Keeps each profile's standing forecast up to date, a few at a time, so that no decision waits for it."""

import math

import numpy as np

from plimsoll_policy.load.forecast_model import Forecast
from plimsoll_policy.load.history import DAY, HOUR, WINDOW
from plimsoll_policy.load.profiles import SURPRISE, Profiles, series_of
from plimsoll_policy.load.records import CPU, PAIR, Indices

WORKLOADS_A_SECOND = 48  # which take a few milliseconds
# Seconds between a workload's forecasts: when it is young or has left its range, usually, and with no pods.
SOONEST, USUALLY, WHEN_IDLE = 60.0, 3 * WINDOW, HOUR
_SHORTEST_PAUSE = 0.5
_SURPRISE_MEMORY, _LARGEST_SURPRISE = 7 * DAY, 3.0


class Renewal:
    def __init__(self, profiles: Profiles, forecast: Forecast) -> None:
        self._profiles, self._forecast = profiles, forecast
        self._renewed_at = self._compared_at = -math.inf

    def renew(self, now: float) -> bool:
        """Returns whether any forecast changed."""
        waited = min(abs(now - self._renewed_at), HOUR)
        if waited < _SHORTEST_PAUSE:
            return False
        self._renewed_at, profiles = now, self._profiles
        if abs(now - self._compared_at) >= WINDOW:
            self._compared_at = now
            self._compare_surprises(now)
        rows = self._due(now)[: math.ceil(waited * WORKLOADS_A_SECOND)]
        if len(rows):
            mean, variance = (
                part.reshape(len(rows), PAIR, -1)
                for part in self._forecast.mean_and_variance(profiles.history, series_of(rows), now)
            )
            profiles.forecast_at[rows], profiles.basis[rows] = now, profiles.recent[rows]
            profiles.mean[rows], profiles.variance[rows] = mean, variance
        return bool(len(rows))

    def _due(self, now: float) -> Indices:
        """The most overdue first."""
        profiles, used = self._profiles, slice(self._profiles.end)
        observed, made_at = profiles.observed[used], profiles.forecast_at[used]
        interval = np.where(profiles.pods[used] > 0, np.clip(observed / 4, SOONEST, USUALLY), WHEN_IDLE)
        moved = (profiles.recent[used] - profiles.basis[used]) ** 2
        surprised = moved > SURPRISE**2 * profiles.variance[used, :, 0]
        interval[surprised[:, 0] | surprised[:, 1]] = SOONEST
        lateness = np.where(made_at == 0, np.inf, abs(now - made_at) / interval)
        due = np.flatnonzero((lateness >= 1) & (observed > 0))
        return due[np.argsort(-lateness[due], kind="stable")]

    def _compare_surprises(self, now: float) -> None:
        """Learns which workloads leave their forecasts at the same moments, and in the same direction."""
        profiles, used = self._profiles, slice(self._profiles.end)
        fresh = profiles.sampled_at[used] > np.maximum(profiles.forecast_at[used], now - WINDOW)
        rows = np.flatnonzero(
            fresh & (profiles.forecast_at[used] > 0) & (profiles.variance[used, CPU, 0] > 0)
        )
        if len(rows) > 1:
            miss = profiles.recent[rows, CPU] - profiles.mean[rows, CPU, 0]
            own = np.clip(
                miss / np.sqrt(profiles.variance[rows, CPU, 0]), -_LARGEST_SURPRISE, _LARGEST_SURPRISE
            )
            others = (own.sum() - own) / (len(rows) - 1)
            profiles.surprises[rows] *= 1 - WINDOW / _SURPRISE_MEMORY
            profiles.surprises[rows] += np.column_stack((np.ones(len(rows)), own * others, own**2, others**2))
