"""A pod's footprint: its expected load at several horizons, laid out so that footprints can be added."""

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.load.forecast_model import AHEAD, Forecast
from plimsoll_policy.load.history import HOUR, WINDOW
from plimsoll_policy.load.profiles import SURPRISE, Profiles
from plimsoll_policy.load.records import CPU, PAIR, Floats, Indices
from plimsoll_policy.load.rows import Columns

HORIZONS = AHEAD
STEPS = len(HORIZONS)

# The columns of a footprint. The first four blocks are series: they have a column for each horizon.
_columns = Columns()
MEAN, VARIANCE = _columns.block(PAIR * STEPS), _columns.block(PAIR * STEPS)  # each (resource, horizon)
ALIVE = _columns.block(STEPS)
# The part of CPU's standard deviation that comes with other workloads'. The rest averages out.
SHARED = _columns.block(STEPS)
SERIES = slice(_columns.width)
PODS, PRESENT, REQUEST = _columns.one(), _columns.block(PAIR), _columns.block(PAIR)
BURST = _columns.block(PAIR)  # the square of the way from the present to the peak
WIDTH, FOOTPRINT = _columns.width, slice(_columns.width)
VARIANCE_SOON = slice(VARIANCE.start, VARIANCE.stop, STEPS)

# What is assumed of a pod until it is measured. These describe how people write requests, and no public
# series has requests beside use, so training cannot fit them.
NO_REQUEST = np.array([0.25, 0.5])  # cores and GiB, for a pod that declares nothing and has no profile
REQUEST_DOUBT = np.array([0.7, 0.35]) ** 2  # the relative variance of usage around a request
STARTING, STARTING_FADE = 0.1, 0.25 * HOUR  # a new job under this share of its request may yet wake

_FROM_NOW = np.concatenate(([0.0], HORIZONS))


def survival(profiles: Profiles, rows: Indices, age: Floats) -> Floats:
    """The chance that pods which run to completion are still there at each horizon: (pods, horizons)."""
    mean, deviation = profiles.lifetime(rows)
    # A log-logistic life (1.8 is π/√3, which gives it that deviation):
    # a pod that outlives its kind is expected to go on for a while yet.
    lateness = (np.log(age[:, None] + _FROM_NOW + 1) - mean[:, None]) * (1.8 / deviation[:, None])
    odds = 1 + np.exp(np.minimum(lateness, 200))
    alive: Floats = odds[:, :1] / odds[:, 1:]
    return alive


def footprints(
    profiles: Profiles,
    rows: Indices,
    forecast: Forecast,
    *,
    request: Floats,
    declared_peak: Floats,
    finite: NDArray[np.bool_],
    recent: Floats | None = None,
    size: Floats | None = None,
    now: float,
) -> Floats:
    """Footprints of pods that stay: (pods, WIDTH).

    Pods that are measured give their own `recent` use, and their `size` beside their workload's mean pod.
    """
    # 1. The workload's standing forecast. Until it has one, its recent use is taken to go on.
    level, basis = profiles.recent.take(rows, 0), profiles.basis.take(rows, 0)
    mean, variance = profiles.mean.take(rows, 0), profiles.variance.take(rows, 0)
    if (lacking := (profiles.forecast_at.take(rows, 0) == 0) | np.isnan(mean[:, :, 0])).any():
        basis[lacking], mean[lacking] = level[lacking], level[lacking, None]
        variance[lacking] = (level * level * REQUEST_DOUBT)[lacking, None]

    # 2. The pod's own part of it, and what is left of its departure from it.
    if size is not None:
        factor = size.astype(np.float32)[:, :, None]
        basis, mean, variance = basis * size, mean * factor, variance * factor**2
    present = level if recent is None else recent
    departure = (present - basis).astype(np.float32)[:, :, None]
    mean = np.maximum(mean + departure * forecast.persistence, 0)
    if recent is None:
        present = np.where(profiles.sampled_at.take(rows)[:, None] < now - 2 * WINDOW, mean[:, :, 0], level)

    # 3. A rise that comes with a new revision is no passing burst.
    if (released := profiles.is_new_image(rows, now)).any():
        heavier = released[:, None] & (level > profiles.before_release.take(rows, 0))
        mean = np.maximum(mean, (present * heavier)[:, :, None], dtype=np.float32)

    # 4. Bursts, and the doubt about a job that has not woken yet.
    observed, peak = profiles.observed.take(rows)[:, None], profiles.peak.take(rows, 0)
    burst = np.maximum(np.maximum(peak, declared_peak) - present, SURPRISE * np.sqrt(variance[:, :, 0])) ** 2
    dormant = np.maximum(request - peak / STARTING, 0) * finite[:, None]
    waking = dormant * dormant * REQUEST_DOUBT * np.exp(observed / -STARTING_FADE)
    shared = np.sqrt(variance[:, CPU]) * profiles.correlation(rows).astype(np.float32)[:, None]
    variance[:, CPU] -= shared * shared
    variance += burst.astype(np.float32)[:, :, None] * forecast.burst_chance
    variance += waking.astype(np.float32)[:, :, None] + departure**2 * _unsure(forecast.persistence)

    out = _laid_out(mean, variance, shared, present, request, burst)
    if not observed.all():
        unknown = observed[:, 0] == 0
        out[unknown] = from_requests(request[unknown], declared_peak[unknown], forecast)
    return out


def _unsure(chance: Floats) -> Floats:
    """The variance of a departure that either lasts or does not."""
    return chance * (1 - chance)


def from_requests(request: Floats, declared_peak: Floats, forecast: Forecast) -> Floats:
    """Footprints of pods whose workload has never been measured: (pods, 2) -> (pods, WIDTH)."""
    guess = np.where(request > 0, request, NO_REQUEST)
    doubt = guess * guess * REQUEST_DOUBT
    burst = np.maximum(SURPRISE * np.sqrt(doubt), declared_peak - guess) ** 2
    variance = doubt[:, :, None] + burst[:, :, None] * forecast.burst_chance
    return _laid_out(guess.repeat(STEPS, 1), variance, 0, guess, request, burst)


def _laid_out(
    mean: Floats, variance: Floats, shared: Floats | float, present: Floats, request: Floats, burst: Floats
) -> Floats:
    out = np.ones((len(mean), WIDTH), np.float32)
    out[:, MEAN], out[:, VARIANCE] = mean.reshape(len(out), -1), variance.reshape(len(out), -1)
    out[:, SHARED], out[:, PRESENT], out[:, REQUEST], out[:, BURST] = shared, present, request, burst
    return out


def whole_variance(footprint: Floats) -> Floats:
    """Of footprints or their sums, with the shared part: (..., WIDTH) -> (..., 2, horizons)."""
    variance = footprint[..., VARIANCE].reshape(*footprint.shape[:-1], PAIR, STEPS).copy()
    variance[..., CPU, :] += footprint[..., SHARED] ** 2
    return variance


def allow_for_growth(footprint: Floats, profiled_request: Floats) -> None:
    """A pod that asks for over twice what its profile's pods did may well use the difference. In place."""
    request = footprint[:, REQUEST]
    grown = (request > 2 * profiled_request) & (profiled_request > 0)
    if grown.any():
        extra = (request - profiled_request) * grown
        footprint[:, PRESENT] += extra
        footprint[:, MEAN] += extra.repeat(STEPS, 1)
        footprint[:, VARIANCE] += (extra * extra * REQUEST_DOUBT).repeat(STEPS, 1)


def fade(footprint: Floats, alive: Floats) -> None:
    """Weighs footprints, in place, by the chance that each pod is still there."""
    footprint[:, SERIES] *= np.concatenate((alive,) * (SERIES.stop // STEPS), axis=1)
