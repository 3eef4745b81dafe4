"""The history of many series, one a row: two hours by the window, and eight days by the hour.

Samples at any interval go into fixed five-minute windows, so the interval does not change the history.
Time that was not seen reads as NaN. Values are kept as float16, so give cores, GiB or counts, never bytes.
An hour's peak is kept in one byte, as a ratio to its mean: to within 1%, and far closer when they are near.
"""

import base64
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from plimsoll_policy.load.records import Floats, Indices
from plimsoll_policy.load.rows import blank, sum_by

WINDOW, HOUR, DAY = 300.0, 3600.0, 86400.0
WINDOWS_AN_HOUR = 12
WINDOWS, HOURS = 2 * WINDOWS_AN_HOUR + 1, 8 * 24 + 1  # that can be read, with the one under way
LONGEST_SAMPLE = 900.0  # seconds that one live sample may stand for
LARGEST = float(np.finfo(np.float16).max)
VERSION = 1

_KEPT_HOURS = 3  # whose windows are kept
_KEPT_WINDOWS = _KEPT_HOURS * WINDOWS_AN_HOUR
_OPEN = 4  # the latest windows, which still take samples
_ORIGIN = (
    2 * HOURS * WINDOWS_AN_HOUR
)  # the window after time 0, so that a row of zeros was last seen long ago
_PARTS = {"windows": _KEPT_WINDOWS, "means": HOURS, "peaks": HOURS}
_RATIOS = WINDOWS_AN_HOUR ** np.linspace(0, 1, 256, dtype=np.float32) ** 2  # that a peak can have to its mean
_BETWEEN_RATIOS = (_RATIOS[:-1] + _RATIOS[1:]) / 2


def window_of(time: ArrayLike) -> Indices:
    """The number of the window that a moment ends or lies in. Over WINDOWS_AN_HOUR, it is its hour's."""
    return np.ceil(np.divide(time, WINDOW)).astype(np.intp) + (_ORIGIN - 1)


class History:
    """The caller hands out the rows, from 0 up. Row -1, like any row that has had no sample, reads as NaN."""

    def __init__(self, reserved: int = 2**17) -> None:
        # All but the first of these are rings.
        self._latest = blank(reserved, np.int32)  # the last window that was seen
        self._sums = blank((reserved, _OPEN, 2), np.float32)  # of value times seconds, and of seconds
        self._windows = blank((reserved, _KEPT_WINDOWS), np.float16)
        self._means = blank((reserved, HOURS), np.float16)
        self._ratios = blank((reserved, HOURS), np.uint8)  # places in _RATIOS

    def add(self, rows: Indices, values: ArrayLike, seconds: ArrayLike, time: ArrayLike) -> None:
        """Each value stands for the `seconds` up to `time`, which are one number or one for each value.

        A row may repeat, here or in a later call, and then holds the mean. A value that is negative or NaN
        is left out, and so is one that comes more than a quarter of an hour behind its row's latest.
        """
        sample, window, sums = _split(values, np.minimum(seconds, LONGEST_SAMPLE), time)
        if not len(sample):
            return
        rows = np.asarray(rows)[sample]
        self._advance(rows, window)
        sums[window <= self._latest[rows] - _OPEN] = 0
        cells, sums = sum_by(rows * _OPEN + window % _OPEN, sums)
        cells, sums = cells[sums[:, 1] > 0], sums[sums[:, 1] > 0]
        self._sums.reshape(-1, 2)[cells] = sums = sums + self._sums.reshape(-1, 2)[cells]

        rows = cells // _OPEN
        latest = self._latest[rows].astype(np.intp)
        window = latest - (latest - cells) % _OPEN
        self._windows[rows, window % _KEPT_WINDOWS] = sums[:, 0] / sums[:, 1]
        hour = window // WINDOWS_AN_HOUR
        of_hour = self._windows.reshape(-1, _KEPT_HOURS, WINDOWS_AN_HOUR)[rows, hour % _KEPT_HOURS]
        self._set_hours(rows, hour % HOURS, *mean_and_peak(of_hour))

    def windows(self, rows: Indices, now: float, count: int = WINDOWS) -> Floats:
        """The mean of each of the last windows, oldest first and ending with that of `now`: (rows, count)."""
        if count > WINDOWS:
            raise ValueError(f"a history holds {WINDOWS} windows, not {count}")
        rows = self._known(rows)
        return _read(self._windows, rows, self._latest[rows], int(window_of(now)), count)

    def hours(self, rows: Indices, now: float, count: int = HOURS) -> tuple[Floats, Floats]:
        """The mean and the highest window of each of the last hours, ordered likewise: each (rows, count)."""
        if count > HOURS:
            raise ValueError(f"a history holds {HOURS} hours, not {count}")
        rows = self._known(rows)
        last = int(window_of(now)) // WINDOWS_AN_HOUR
        means = _read(self._means, rows, self._latest[rows] // WINDOWS_AN_HOUR, last, count)
        ratios = self._ratios.take(rows, 0).take(np.arange(last + 1 - count, last + 1) % HOURS, 1)
        return means, means * _RATIOS.take(ratios)

    def merge(self, row: int, values: ArrayLike, seconds: ArrayLike, time: ArrayLike) -> None:
        """Takes a past series at once, given as for `add`. What the row has seen itself stands."""
        _, window, sums = _split(values, np.minimum(seconds, HOUR), time)
        if not len(window):
            return
        window, sums = sum_by(window, sums)
        latest = int(window[-1])
        first = (latest // WINDOWS_AN_HOUR + 1 - HOURS) * WINDOWS_AN_HOUR
        series, kept = np.full(HOURS * WINDOWS_AN_HOUR, np.nan), window >= first
        series[window[kept] - first] = sums[kept, 0] / sums[kept, 1]
        means, peaks = mean_and_peak(series.reshape(HOURS, WINDOWS_AN_HOUR))
        self._fill(row, latest, windows=series[: latest + 1 - first], means=means, peaks=peaks)

    def clear(self, row: int) -> None:
        self._latest[self._known(np.array([row]))] = 0

    def export(self, row: int) -> dict[str, Any] | None:
        """A JSON object of at most 1.2 kB, or None if the row has seen nothing."""
        rows = self._known(np.array([row]))
        if not self._latest[rows].any():
            return None
        until = (int(self._latest[row]) + 1 - _ORIGIN) * WINDOW
        series = self.windows(rows, until), *self.hours(rows, until)
        parts = {name: _encoded(values[0]) for name, values in zip(_PARTS, series, strict=True)}
        return {"version": VERSION, "until": until, **parts}

    def restore(self, row: int, exported: Mapping[str, Any], now: float = math.inf) -> None:
        """As `merge`, from an export. Raises ValueError, before it changes anything, if that is malformed."""
        latest, parts = parsed(exported, now)
        self._fill(row, latest, **parts)

    def _known(self, rows: Indices) -> Indices:
        return np.where(np.asarray(rows) < len(self._latest), rows, -1)

    def _fill(self, row: int, latest: int, *, windows: Floats, means: Floats, peaks: Floats) -> None:
        """Each series ends at the window `latest`."""
        self._advance(np.array([row]), np.array([latest]))
        own = int(self._latest[row])
        own_hour, hour = own // WINDOWS_AN_HOUR, latest // WINDOWS_AN_HOUR
        own_means = self._means[row].astype(np.float32)
        own_peaks = own_means * _RATIOS[self._ratios[row]]
        for ring, values, last, oldest in (
            (self._windows[row], windows, latest, (own_hour + 1 - _KEPT_HOURS) * WINDOWS_AN_HOUR),
            (own_means, means, hour, own_hour + 1 - HOURS),
            (own_peaks, peaks, hour, own_hour + 1 - HOURS),
        ):
            numbers = np.arange(last + 1 - len(values), last + 1)
            slots, past = numbers[numbers >= oldest] % len(ring), values[numbers >= oldest]
            seen = ring[slots]
            ring[slots] = np.fmax(seen, past) if ring is own_peaks else np.where(seen >= 0, seen, past)
        # A past peak is one of its hour's windows, even where the row's own mean of that hour missed it.
        self._set_hours(row, slice(None), np.fmax(own_means, own_peaks / WINDOWS_AN_HOUR), own_peaks)

    def _set_hours(self, rows: Indices | int, slots: Indices | slice, means: Floats, peaks: Floats) -> None:
        self._means[rows, slots] = means
        self._ratios[rows, slots] = _BETWEEN_RATIOS.searchsorted(np.fmax(peaks / np.fmax(means, 1e-9), 1))

    def _advance(self, rows: Indices, window: Indices) -> None:
        """Brings rows up to their newest window, and empties the places in the rings that they pass."""
        while rows.max() >= len(self._latest) - 1:
            for name, column in list(vars(self).items()):
                setattr(self, name, longer := blank((2 * len(column), *column.shape[1:]), column.dtype))
                longer[: len(column)] = column
        ahead = window > self._latest[rows]
        if not ahead.any():
            return
        moved = np.unique(rows[ahead])
        before = self._latest[moved]
        np.maximum.at(self._latest, rows[ahead], window[ahead].astype(np.int32))
        after = self._latest[moved]
        self._sums[_passed(moved, before, after, _OPEN)] = 0
        hours = moved, before // WINDOWS_AN_HOUR, after // WINDOWS_AN_HOUR
        self._windows.reshape(-1, _KEPT_HOURS, WINDOWS_AN_HOUR)[_passed(*hours, _KEPT_HOURS)] = np.nan
        self._means[_passed(*hours, HOURS)] = np.nan


def mean_and_peak(windows: Floats) -> tuple[Floats, Floats]:
    """Of what was seen along the last axis, and NaN where nothing was."""
    windows = windows.astype(np.float32)
    seen = (windows >= 0).sum(-1, dtype=np.float32)
    return np.fmax(windows, 0).sum(-1) / np.where(seen > 0, seen, np.nan), np.fmax.reduce(windows, -1)


def parsed(exported: Mapping[str, Any], now: float = math.inf) -> tuple[int, dict[str, Floats]]:
    """The last window of an export, and its series. Raises ValueError if it is malformed."""
    try:
        version, until = exported["version"], float(exported["until"])
        if version != VERSION:
            raise ValueError(f"this release reads version {VERSION}")
        parts: dict[str, Floats] = {
            name: np.frombuffer(base64.b64decode(exported[name], validate=True), "<f2") for name in _PARTS
        }
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"its history cannot be read: {error!r}") from error
    if not 0 <= until <= min(now + HOUR, 2**30 * WINDOW):
        raise ValueError("its history ends at an impossible time")
    for name, values in parts.items():
        if len(values) > _PARTS[name] or (values < 0).any() or np.isinf(values).any():
            raise ValueError(f"the {name} of its history are out of range")
    return int(window_of(until)), parts


def _encoded(values: Floats) -> str:
    seen = np.minimum(values[(values >= 0).argmax() :], LARGEST)
    return base64.b64encode(seen.astype("<f2").tobytes()).decode()


def _split(values: ArrayLike, seconds: ArrayLike, time: ArrayLike) -> tuple[Indices, Indices, Floats]:
    """Cuts sound samples at the ends of windows. For each piece: its sample, its window and its two sums."""
    value, length, end = np.broadcast_arrays(np.asarray(values, float), np.maximum(seconds, 1e-3), time)
    sound = np.flatnonzero((value >= 0) & (end >= 0) & np.isfinite(value + length + end))
    last = window_of(end[sound])
    sample, back = _counted(last + 1 - window_of(end[sound] - length[sound] + 1e-4))
    sample, window = sound[sample], last[sample] - back
    opens = (window - _ORIGIN) * WINDOW
    overlap = np.minimum(end[sample], opens + WINDOW) - np.maximum(end[sample] - length[sample], opens)
    return sample, window, np.column_stack((np.minimum(value[sample], LARGEST) * overlap, overlap))


def _counted(counts: Indices) -> tuple[Indices, Indices]:
    """Each index as many times as its count, and beside it 0, 1, 2 and so on."""
    index = np.arange(len(counts)).repeat(counts)
    return index, np.arange(len(index)) - (counts.cumsum() - counts)[index]


def _passed(rows: Indices, before: np.ndarray, after: np.ndarray, size: int) -> tuple[Indices, Indices]:
    index, back = _counted(np.minimum(after - before, size))
    return rows[index], (after[index] - back) % size


def _read(ring: Floats, rows: Indices, latest: np.ndarray, last: int, count: int) -> Floats:
    numbers, size = np.arange(last + 1 - count, last + 1), ring.shape[1]
    values: Floats = ring.take(rows, 0).take(numbers % size, 1).astype(np.float32)
    if (latest != last).any():
        values[(numbers > latest[:, None]) | (numbers <= latest[:, None] - size)] = np.nan
    return values
