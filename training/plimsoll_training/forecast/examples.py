"""Cuts series into examples: what a history would have held at some moment, and what came next."""

from collections.abc import Sequence

import numpy as np

from plimsoll_policy.load.history import HOURS, WINDOW, mean_and_peak
from plimsoll_policy.load.records import Floats
from plimsoll_policy.load.traits import AHEAD, describe
from plimsoll_training.forecast.series import DAY, HOUR, LENGTH, draw_series

Examples = dict[str, Floats]  # the fields of Inputs, and `use`, `peak` and `unit`

_SERIES_AT_ONCE, _FROM_A_SERIES = 32, 16
_YOUNG_SHARE = 0.25  # of the examples, whose history is cut to between a window and eight days
_STEPPED_SHARE = 0.06  # that have just stepped up or down, which is too rare in series to be learned
_ENDS = (AHEAD / WINDOW).astype(np.intp)
_KEPT = HOURS * HOUR


def draw_examples(
    rng: np.random.Generator, sources: Sequence[Sequence[Floats]], count: int, *, plain: bool = False
) -> Examples:
    parts: list[Examples] = []
    while sum(len(part["unit"]) for part in parts) < count:
        series = np.array([draw_series(rng, sources, plain=plain) for _ in range(_SERIES_AT_ONCE)])
        parts.append(_cut(rng, series, place=len(parts) % HOUR, stepped_share=0 if plain else _STEPPED_SHARE))
    return {name: np.concatenate([part[name] for part in parts])[:count] for name in parts[0]}


def _cut(rng: np.random.Generator, series: Floats, place: int, stepped_share: float) -> Examples:
    # The loss is in units of how far a series strays, or steady ones would teach nothing.
    mean = mean_and_peak(series)[0]
    unit = mean_and_peak(abs(series - mean[:, None]))[0] + 0.1
    which = np.arange(len(series)).repeat(_FROM_A_SERIES)
    last_seen = LENGTH - (series[:, ::-1] >= 0).argmax(1)
    now = rng.integers(np.maximum(last_seen[which] // HOUR - 1, 1)) * HOUR + place
    padded = np.pad(series, ((0, 0), (_KEPT, DAY)), constant_values=np.nan)
    spans = np.lib.stride_tricks.sliding_window_view(padded, _KEPT + DAY, axis=1)[which, now + 1]
    past, future = spans[:, :_KEPT], spans[:, _KEPT:]
    stepped = np.flatnonzero(rng.random(len(spans)) < stepped_share)
    factor = _steps(rng, len(stepped))
    spans[stepped] *= factor
    units = unit[which]
    units[stepped] *= factor.max(1)
    age = np.where(rng.random(len(past)) < _YOUNG_SHARE, _KEPT ** rng.random(len(past)), _KEPT)
    past[np.arange(_KEPT, 0, -1) > age[:, None]] = np.nan

    rest = HOUR - 1 - place  # of the hour under way
    hours = np.pad(past[:, rest:], ((0, 0), (0, rest)), constant_values=np.nan).reshape(-1, HOURS, HOUR)
    means, peaks = mean_and_peak(hours)
    seen = (means >= 0).any(1)
    return vars(describe(past[seen, -2 * HOUR :], means[seen], peaks[seen], place)) | {
        "use": future[seen][:, _ENDS - 1],
        "peak": np.fmax.reduceat(future[seen], np.concatenate(([0], _ENDS[:-1])), axis=1),
        "unit": units[seen],
    }


def _steps(rng: np.random.Generator, count: int) -> Floats:
    """Factors over a past and its future. Each began within two hours, and half of them last."""
    time = np.arange(-_KEPT, DAY)
    start = -np.floor((2 * HOUR) ** rng.random((count, 1)) + 0.5)
    end = np.where(rng.random((count, 1)) < 0.5, DAY, (8 * HOUR) ** rng.random((count, 1)))
    size = 1.3 * 6 ** (rng.random((count, 1)) ** 1.5)
    size = np.where(rng.random((count, 1)) < 0.75, size, 1 / size)
    return np.where((time >= start) & (time < end), size, 1)
