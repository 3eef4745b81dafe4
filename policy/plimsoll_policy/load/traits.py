"""The forecast's inputs, from a history: the terms that it weighs, and the traits ρ that set the weights.

Terms are in the series' own unit, and traits have none, so a series twice as large has twice the forecast.
The small numbers here only keep divisions and logarithms finite. Training uses this same code.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from plimsoll_policy.load.history import HOUR, HOURS, WINDOW, WINDOWS_AN_HOUR
from plimsoll_policy.load.records import Floats, Indices

AHEAD = WINDOW * np.array([1, 3, 9, 18, 36, 60, 84, 120, 156, 192, 240, 288])  # from 5 minutes to a day

TERMS = (
    *("latest", "quarter", "hour", "two_hours", "highest", "lowest", "median"),
    *(
        "six_hours",
        "day",
        "week",
        "day_peak",
        "week_peak",
        "usual_peak",
        "week_low",
        "quarter_low",
        "earlier_peak",
    ),
)
_DAYS = ("yesterday", "week_ago", "usual_day", "like_days", "busiest_day")
# These are read from earlier days, at the time of day of each horizon.
HORIZON_TERMS = (
    *_DAYS,
    *(f"{day}_stretch_peak" for day in _DAYS),
    *("usual_hour_peak", "usual_shifted", "like_shifted", "like_scaled", "week_ago_shifted"),
)
_SPREADS = ("roughness", "wobble", "swing", "drift", "day_miss", "week_miss", "best_miss", "mean_miss")
TRAITS = (
    *(f"{term}_{view}" for view in ("ratio", "gap") for term in (*TERMS, *(f"{day}_now" for day in _DAYS))),
    *(f"{spread}_{view}" for view in ("ratio", "share") for spread in _SPREADS),
    *("spread", "windows_seen", "hours_seen", "age", "silence", "yesterday_seen", "week_ago_seen", "minute"),
)
HORIZON_TRAITS = (
    *(f"{term}_{view}" for view in ("ratio", "gap") for term in HORIZON_TERMS),
    *("days_seen", "week_ago_seen", "days_differ", "minute"),
)

# The hour under way and the 24 after it, as they were 1 to 7 days ago.
_COMING = HOURS - 1 - 24 * np.arange(1, 8)[:, None] + np.arange(25)
_TINY = np.float32(1e-9)


@dataclass(frozen=True, kw_only=True)
class Inputs:
    terms: Floats  # (rows, TERMS)
    horizon_terms: Floats  # (rows, horizons, HORIZON_TERMS)
    traits: Floats  # (rows, TRAITS)
    horizon_traits: Floats  # (rows, horizons, HORIZON_TRAITS)
    spread: Floats  # (rows,): how far the series usually strays, which is one more term


def describe(windows: Floats, means: Floats, peaks: Floats, place: int) -> Inputs:
    """From 24 windows, of which the last is number `place` of its hour, and HOURS hours. NaN is unseen.

    Each row must have seen something.
    """
    # 1. Levels. Where nothing was seen, a longer mean stands in for a shorter one.
    week, hour_age = _mean(means, 0), (means[:, ::-1] >= 0).argmax(1)
    window_age, each = (windows[:, ::-1] >= 0).argmax(1), np.arange(len(means))
    latest = _or(windows[each, -1 - window_age], means[each, -1 - hour_age])
    day, two_hours = _mean(means[:, -25:], week), _mean(windows, latest)
    hour, quarter = _mean(windows[:, -12:], two_hours), _mean(windows[:, -3:], latest)
    ordered, windows_seen = np.sort(windows), (windows >= 0).sum(1)
    ranked = [_or(ordered[each, at], latest) for at in (windows_seen - 1, 0, windows_seen // 2)]
    week_peak = np.fmax.reduce(peaks, 1)
    usual_peak = _mean(peaks[:, -25:], week_peak)
    terms = np.column_stack((
        latest, quarter, hour, two_hours, *ranked, _mean(means[:, -7:], day), day, week,
        _or(np.fmax.reduce(peaks[:, -25:], 1), week_peak), week_peak,
        usual_peak, np.fmin.reduce(means, 1),
        _or(np.fmin.reduce(windows[:, -3:], 1), latest), _or(np.fmax.reduce(peaks[:, :-3], 1), week_peak),
    ))  # fmt: skip
    size = (week + hour) / 2 + _TINY

    # 2. How far it strays, and how well each earlier day would have foretold the last 24 hours.
    swing = _mean(abs(means - week[:, None]), 0)
    roughness = _mean(abs(np.diff(windows)), swing)
    spread = roughness + swing / 2 + size / 200
    misses = abs(means[:, : 7 * 24].reshape(-1, 7, 24)[:, ::-1] - means[:, None, -25:-1])
    miss = (_mean(misses, swing[:, None]) + _mean(misses[:, :, -4:], swing[:, None])) / 2
    spreads = np.column_stack((
        roughness, _mean(abs(windows - two_hours[:, None]), swing), swing,
        _mean(abs(np.diff(means[:, -25:])), swing), miss[:, 0], miss[:, 6], miss.min(1), miss.mean(1),
    ))  # fmt: skip

    # 3. Earlier days, at the present time of day and at each horizon's.
    likeness = (spread[:, None] / (miss + spread[:, None] / 20)) ** 3
    coming = means[:, _COMING]
    by_day, peak_by_day = _days(coming, likeness, day), _days(peaks[:, _COMING], likeness, usual_peak)
    between, target, stretches = _horizons(place)
    levels = (by_day.reshape(-1, 25) @ between).reshape(len(_DAYS), len(means), -1)
    now, ahead = levels[:, :, :1], levels[:, :, 1:]
    recent, damping = (quarter + hour)[:, None] / 2, size[:, None] / 4
    shifted = np.maximum(ahead + recent - now, 0)
    horizon_terms = np.dstack((
        *ahead, *peak_by_day[:, :, stretches].max(2), peak_by_day[2][:, target], shifted[2], shifted[3],
        ahead[3] * (recent + damping) / (now[3] + damping), shifted[1],
    ))  # fmt: skip

    # 4. The same without a unit, and how much of it was really seen.
    seen, seen_ahead = means >= 0, coming[:, :, target] >= 0
    traits = np.column_stack((
        _relative(np.hstack((terms, now[:, :, 0].T)), size[:, None], hour[:, None], spread[:, None]),
        np.log(spreads / size[:, None] + 0.003) / 2 + 1, np.log(spreads / spread[:, None] + 0.05),
        np.log(spread / size) / 2 + 1, np.log1p(windows_seen) - 2, np.log(seen.sum(1)) / 2 - 2,
        1 - seen.argmax(1) / 96, np.log1p(np.where(windows_seen, window_age, 12 * hour_age)) / 2,
        seen[:, -49:-25].mean(1), seen[:, :24].mean(1), np.full(len(means), place / 6 - 1),
    ))  # fmt: skip
    differ = _mean(abs(coming[:, :, target] - by_day[2][:, None, target]).swapaxes(1, 2), spread[:, None])
    horizon_traits = np.dstack((
        _relative(horizon_terms, size[:, None, None], hour[:, None, None], spread[:, None, None]),
        np.sqrt(seen_ahead.sum(1, dtype=np.float32)) - 1, seen_ahead[:, 6],
        np.log(differ / spread[:, None] + 0.05),
        np.broadcast_to((place + AHEAD / WINDOW) % 12 / 6 - 1, differ.shape).astype(np.float32),
    ))  # fmt: skip
    return Inputs(
        terms=terms,
        horizon_terms=horizon_terms,
        traits=traits.astype(np.float32),
        horizon_traits=horizon_traits,
        spread=spread,
    )


def _days(hours: Floats, likeness: Floats, otherwise: Floats) -> Floats:
    """(rows, 7 days, hours) -> (_DAYS, rows, hours)."""
    weights = np.stack((np.ones_like(likeness), likeness), axis=1)
    weight = weights @ (hours >= 0).astype(np.float32)
    mixed = (weights @ np.fmax(hours, 0)) / np.where(weight > 0, weight, np.nan)
    usual = _or(mixed[:, 0], otherwise[:, None])
    return _or(np.stack((hours[:, 0], hours[:, 6], usual, mixed[:, 1], np.fmax.reduce(hours, 1))), usual)


@cache
def _horizons(place: int) -> tuple[Floats, Indices, Indices]:
    """Where the present and the horizons lie among the 25 coming hours.

    Returns the matrix that interpolates the hours' means, each horizon's hour, and the hours of its stretch.
    """
    ends = place + np.concatenate(([0], AHEAD // WINDOW)).astype(np.intp)
    middles = np.concatenate(([place - 3], ends[1:] + 0.5)) * WINDOW / HOUR - 0.5
    between = np.array([np.interp(middles, np.arange(25), hour) for hour in np.eye(25)], np.float32)
    first, last = (ends[:-1] + 1) // WINDOWS_AN_HOUR, ends[1:] // WINDOWS_AN_HOUR
    return between, last, np.minimum(first + np.arange((last - first).max() + 1)[:, None], last)


def _relative(terms: Floats, size: Floats, centre: Floats, spread: Floats) -> Floats:
    gap = (terms - centre) / spread
    return np.concatenate((np.log(terms / size + 0.03), gap / (1 + abs(gap) / 4)), axis=-1)


def _mean(values: Floats, otherwise: Floats | float) -> Floats:
    """Along the last axis, of what was seen."""
    ones = np.ones(values.shape[-1], np.float32)  # a product is several times as quick as a sum of short rows
    if (seen := values >= 0).all():
        return values @ ones / len(ones)
    count = seen.astype(np.float32) @ ones
    return np.where(count > 0, np.fmax(values, 0) @ ones / np.maximum(count, 1), otherwise)


def _or(values: Floats, otherwise: Floats) -> Floats:
    return np.where(values >= 0, values, otherwise)
