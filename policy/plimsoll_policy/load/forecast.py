"""A pod's footprint: its expected load at several horizons, laid out so that footprints can be added."""

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.load.profiles import HOUR, Profiles, hour_of_day
from plimsoll_policy.load.records import PAIR, Floats, Indices
from plimsoll_policy.load.rows import Columns

HORIZONS = HOUR * np.array([0.04, 0.25, 0.7, 1.5, 3, 5, 7, 10, 13, 16, 19, 22])
STEPS = len(HORIZONS)

# The columns of a footprint. The first three blocks are series: they have a column for each horizon.
_columns = Columns()
MEAN, VARIANCE = _columns.block(PAIR * STEPS), _columns.block(PAIR * STEPS)  # each (resource, horizon)
ALIVE = _columns.block(STEPS)
SERIES = slice(_columns.width)
PODS, PRESENT, REQUEST = _columns.one(), _columns.block(PAIR), _columns.block(PAIR)
BURST = _columns.block(PAIR)  # the square of the way from the present to the peak
WIDTH, FOOTPRINT = _columns.width, slice(_columns.width)
VARIANCE_SOON = slice(VARIANCE.start, VARIANCE.stop, STEPS)

# All of these were set by hand, and no command fits them. The first five are priors for what has not been
# measured, which samples soon outweigh. The actors were trained on forecasts made with these values, so
# train them again after a change.
NO_REQUEST = np.array([0.25, 0.5])  # cores and GiB, for a pod that declares nothing and has no profile
REQUEST_DOUBT = np.array([0.7, 0.35]) ** 2  # the relative variance of usage around a request
YOUTH_DOUBT = np.array([0.4, 0.1]) ** 2  # and around a first sample; it halves after YOUTH
YOUTH = 2 * HOUR
STARTING, STARTING_FADE = 0.1, 0.25 * HOUR  # a new job under this share of its request may yet wake
BURST_CHANCE = 0.025  # that a pod is at its peak, however calm it has been of late

# How much of a departure from the usual is left after a time: a quick part, and one that lasts. These began
# as plain decays of one and eight hours, and were adjusted by hand when the simulator was written. On
# which traces was not recorded.
QUICK_FADE, SLOW_FADE = 0.5 * HOUR, 5 * HOUR
_QUICK = (0.12 + 0.55 * np.exp(-HORIZONS / QUICK_FADE)).astype(np.float32)
_SLOW = (0.3 + 0.67 * np.exp(-HORIZONS / SLOW_FADE)).astype(np.float32)
_UNFORESEEN = (1 - np.exp(-HORIZONS / (2 * HOUR))).astype(np.float32)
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
    *,
    request: Floats,
    declared_peak: Floats,
    finite: NDArray[np.bool_],
    recent: Floats,
    offset: Floats,
    silence: Floats,
    now: float,
) -> Floats:
    """Footprints of pods that stay: (pods, WIDTH). `recent` and `offset` were true `silence` seconds ago."""
    level, unsure = _by_workload(profiles, rows, now)
    quick = (recent - level[:, :, 0] - offset) * np.exp(silence / -QUICK_FADE)[:, None]
    slow = offset * np.exp(silence / -SLOW_FADE)[:, None]
    present = np.maximum(level[:, :, 0] + quick + slow, 0)
    quick, slow = quick.astype(np.float32)[:, :, None], slow.astype(np.float32)[:, :, None]
    mean = np.maximum(level[:, :, 1:] + quick * _QUICK + slow * _SLOW, 0)

    observed = profiles.observed.take(rows)[:, None]
    youth = present * present * YOUTH_DOUBT * (YOUTH / (YOUTH + observed))
    seen = np.maximum(profiles.peak.take(rows, 0) - present, 0) + 2 * np.sqrt(youth)
    burst = np.maximum(seen, declared_peak - present) ** 2
    dormant = np.maximum(request - profiles.peak.take(rows, 0) / STARTING, 0) * finite[:, None]
    youth += dormant * dormant * REQUEST_DOUBT * np.exp(observed / -STARTING_FADE)
    always = (youth + BURST_CHANCE * burst).astype(np.float32)[:, :, None] + 0.25 * quick**2

    out = _laid_out(mean, unsure + always, present, request, burst)
    if not observed.all():
        unknown = observed[:, 0] == 0
        out[unknown] = from_requests(request[unknown], declared_peak[unknown])
    return out


def _by_workload(profiles: Profiles, rows: Indices, now: float) -> tuple[Floats, Floats]:
    """The usual level, (pods, resource, now and the horizons), and the variance around it at the horizons."""
    if len(rows) > 1:  # replicas share both
        distinct, which = np.unique(rows, return_inverse=True)
        if len(distinct) < len(rows):
            level, variance = _by_workload(profiles, distinct, now)
            return level.take(which, 0), variance.take(which, 0)
    usual = profiles.usual(rows, hour_of_day(now + _FROM_NOW)[None]).transpose(2, 0, 3, 1)
    level, square = np.ascontiguousarray(usual)
    soon = profiles.surprise.take(rows, 0).astype(np.float32)[:, :, None]
    later = np.maximum(square - level * level, 0)[:, :, 1:]
    return level, soon + (later - soon) * _UNFORESEEN


def from_requests(request: Floats, declared_peak: Floats) -> Floats:
    """Footprints of pods whose workload has never been measured: (pods, 2) -> (pods, WIDTH)."""
    guess = np.where(request > 0, request, NO_REQUEST)
    doubt = guess * guess * REQUEST_DOUBT
    burst = np.maximum(2 * np.sqrt(doubt), declared_peak - guess) ** 2
    variance = doubt + BURST_CHANCE * burst
    return _laid_out(guess.repeat(STEPS, 1), variance.repeat(STEPS, 1), guess, request, burst)


def _laid_out(mean: Floats, variance: Floats, present: Floats, request: Floats, burst: Floats) -> Floats:
    out = np.ones((len(mean), WIDTH), np.float32)
    out[:, MEAN], out[:, VARIANCE] = mean.reshape(len(out), -1), variance.reshape(len(out), -1)
    out[:, PRESENT], out[:, REQUEST], out[:, BURST] = present, request, burst
    return out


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
