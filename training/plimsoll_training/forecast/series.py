"""Series to train on: measured or made-up ones, under the calendars, steps and gaps that services have.

Each has a value for every five-minute window of DAYS days, and NaN where it did not run.
"""

from collections.abc import Sequence

import numpy as np

from plimsoll_policy.load.records import Floats

HOUR, DAY, WEEK = 12, 288, 7 * 288  # in windows
DAYS = 16
LENGTH = DAYS * DAY
MEASURED_SHARE = 0.55
_HIGHEST = 20  # times the mean: a few spikes above this would be most of the loss
_TIME = np.arange(LENGTH)


def draw_series(
    rng: np.random.Generator, sources: Sequence[Sequence[Floats]], *, plain: bool = False
) -> Floats:
    """Each source is a list of measured series, and is drawn from as often as any other.

    A `plain` one is measured, if there is any source, and has nothing laid over it.
    """
    measured = bool(sources) and (plain or rng.random() < MEASURED_SHARE)
    series = _measured(rng, sources[int(rng.integers(len(sources)))]) if measured else _made_up(rng)
    if not plain and rng.random() < (0.3 if measured else 0.6):
        for change, chance in (
            (_office_hours, 0.4),
            (_tasks, 0.3),
            (_steps, 0.4),
            (_surges, 0.2),
            (_runs, 0.15),
        ):
            if rng.random() < chance:
                series = series * change(rng)
    if rng.random() < 0.1:  # nobody was watching
        series[rng.integers(LENGTH) :][: int(_log_uniform(rng, 1, 2 * DAY))] = np.nan
    mean = float(np.nansum(series)) / max(int(np.count_nonzero(series >= 0)), 1)
    return np.asarray(np.minimum(series / (mean or 1), _HIGHEST), np.float32)


def _measured(rng: np.random.Generator, source: Sequence[Floats]) -> Floats:
    whole = source[int(rng.integers(len(source)))]
    part = whole[rng.integers(max(len(whole) - LENGTH, HOUR)) :][:LENGTH]
    series = np.concatenate((part, np.full(LENGTH - len(part), np.nan)))
    return series ** rng.uniform(0.7, 1.5) if rng.random() < 0.3 else series


def _made_up(rng: np.random.Generator) -> Floats:
    """From a flat line to request traffic that follows the day, changes its level and comes in bursts."""
    wildness = _log_uniform(rng, 0.03, 1.2) if rng.random() < 0.4 else rng.uniform(0.3, 1.2)
    level = sum(rng.random() ** 2 * _noise(rng, _log_uniform(rng, *span)) for span in ((1, 12), (12, DAY)))
    level += rng.random() ** 2 * _noise(rng, 3 * DAY) / 2
    for period, chance in (DAY, 0.75), (WEEK, 0.3):
        if rng.random() < chance:
            shape = _noise(rng, _log_uniform(rng, HOUR, DAY / 2), period, smooth=rng.random() < 0.6)
            level += rng.uniform(0.2, 1.3) * np.resize(shape, LENGTH)
    if rng.random() < 0.35:
        level += rng.uniform(0.3, 1.5) * _spells(rng, _log_uniform(rng, HOUR, 4 * DAY))
    series = np.exp(wildness * level) if rng.random() < 0.6 else np.logaddexp(0, 3 + 3 * wildness * level) / 3
    if rng.random() < 0.25:  # it is on, or all but off
        off = _spells(rng, _log_uniform(rng, 3, 2 * DAY)) > rng.uniform(-1, 1.5)
        series = np.where(off, series * rng.choice([0, 0.03, 0.2]), series)
    if rng.random() < 0.3:
        bursts = _spells(rng, _log_uniform(rng, 1, 2 * HOUR)) - rng.uniform(1, 2.8)
        series = series + np.maximum(bursts, 0) * series.mean() * wildness * _log_uniform(rng, 1, 15)
    steadiness = (wildness * _log_uniform(rng, 0.03, 0.8)) ** -2
    series = series * rng.gamma(steadiness, 1 / steadiness, LENGTH)
    if rng.random() < 0.15:
        series = rng.poisson(series / (series.mean() or 1) * _log_uniform(rng, 1, 100))
    return np.asarray(series, float)


def _office_hours(rng: np.random.Generator) -> Floats:
    """In any time zone, with weekends, the odd holiday and now and then a change of the clocks."""
    clock = _TIME + rng.integers(WEEK) + HOUR * (rng.random() < 0.05) * (rng.integers(LENGTH) < _TIME)
    day, hour = np.divmod(clock / HOUR, 24)
    days = np.where(np.arange(DAYS + 8) % 7 < rng.choice([5, 5, 5, 5, 6, 7]), 1, rng.choice([0, 0, 0.3, 0.6]))
    days = days * (rng.random(len(days)) > 0.02) * rng.lognormal(0, rng.uniform(0, 0.15), len(days))
    opens, closes, ramp = rng.uniform(6, 10), rng.uniform(15, 22), _log_uniform(rng, 0.1, 3)
    busy = np.clip(np.minimum(hour - opens, closes - hour) / ramp, 0, 1) * days[day.astype(int)]
    factor: Floats = _log_uniform(rng, 0.02, 0.8) + busy
    return factor


def _tasks(rng: np.random.Generator) -> Floats:
    factor: Floats = 1 + _log_uniform(rng, 0.4, 10) * _schedule(rng)
    return factor


def _runs(rng: np.random.Generator) -> Floats:
    """A job, on a schedule or not."""
    running = _schedule(rng) if rng.random() < 0.5 else _spells(rng, _log_uniform(rng, 3, 30)) > rng.random()
    return np.where(running, 1, np.nan)


def _schedule(rng: np.random.Generator) -> Floats:
    period = rng.choice([HOUR, 6 * HOUR, DAY, DAY, DAY, WEEK, WEEK])
    run, since = np.divmod(_TIME + rng.integers(period), period)
    lengths = _log_uniform(rng, 1, min(period / 2, 4 * HOUR)) * rng.lognormal(
        0, rng.random() / 4, run[-1] + 1
    )
    return np.asarray(since < lengths[run], float)


def _steps(rng: np.random.Generator) -> Floats:
    """Releases that need more, or less."""
    changes = rng.random(LENGTH) < rng.uniform(1, 5) / LENGTH
    factor: Floats = np.exp(np.cumsum(changes * rng.normal(0.05, rng.uniform(0.15, 0.8), LENGTH)))
    return factor


def _surges(rng: np.random.Generator) -> Floats:
    factor = np.ones(LENGTH)
    for start in rng.integers(LENGTH, size=rng.integers(1, 4)):
        factor[start : start + int(_log_uniform(rng, 3, 8 * HOUR))] *= _log_uniform(rng, 1.4, 4)
    return factor


def _noise(rng: np.random.Generator, memory: float, length: int = LENGTH, *, smooth: bool = False) -> Floats:
    """With a deviation of one. It forgets itself in `memory` windows, and its end joins its start."""
    gain = (1 + (2 * np.pi * memory * np.fft.rfftfreq(length)) ** 2) ** (-1 if smooth else -0.5)
    noise = np.fft.irfft(np.fft.rfft(rng.standard_normal(length)) * gain, length)
    scaled: Floats = (noise - noise.mean()) / noise.std()
    return scaled


def _spells(rng: np.random.Generator, length: float) -> Floats:
    """A normal draw that holds for about `length` windows, and for some spells much longer."""
    ends = np.cumsum(1 + length * rng.lognormal(-0.5, 1, LENGTH))
    return rng.standard_normal(LENGTH)[np.searchsorted(ends, _TIME)]


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())
