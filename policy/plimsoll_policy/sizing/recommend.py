"""What each container needs, from its forecast and its peaks. Advice holds still until it is well off.

CPU rises before a foreseen peak, and falls only when the coming hours are all quiet. Memory is in GiB.
"""

from typing import NamedTuple

import numpy as np

from plimsoll_policy.load.forecast_model import Forecast
from plimsoll_policy.load.history import HOUR, HOURS, WINDOW, History, mean_and_peak
from plimsoll_policy.load.records import CPU, MEMORY, Floats, Indices
from plimsoll_policy.load.slices import Slices
from plimsoll_policy.load.traits import AHEAD
from plimsoll_policy.sizing import peaks
from plimsoll_policy.sizing.containers import ADVISED, BRIEF, KILLED, LASTING, Containers
from plimsoll_policy.sizing.margins import Margins


class Pacing(NamedTuple):
    """How far ahead advice looks, and how far off it must be to move. Each change makes pods move."""

    raise_ahead: float  # seconds: time to replace a workload's pods, and for nodes to boot
    hold_ahead: float  # advice is set for this long, so a shorter lull is not worth a cut
    surge: float  # it rises at once when present use passes it by this factor


EACH = Pacing(raise_ahead=1.5 * HOUR, hold_ahead=10 * HOUR, surge=1.25)  # for one replica's use
TOGETHER = Pacing(raise_ahead=0.75 * HOUR, hold_ahead=3 * HOUR, surge=1.05)  # for what an HPA sees
LEAST_RAISE, LEAST_CUT = 1.15, 1.6  # factors
LEAST_LASTING_CUT = 1.2  # of advice that no moment of the last day called for
OVER_PRESENT = 1.1  # new advice is at least this factor over present use
# No neighbour's slack keeps an HPA at rest, so its margin is the forecast's own range.
_FOR_AN_HPA = Margins(mean=1.0, spread=0.8, noise=1.0)
_DEVIATIONS_TO_UPPER = 1.28  # from the median to the forecast's level of 0.9
OVER_PEAK = 1.02  # of memory
_SEVERAL = 1.5  # replicas, as a mean: a rollout's extra pod does not make a lone replica several
DAY_HOURS = 25  # with the one under way
STARTING_SHARE = 0.25  # of the replicas start at once in a default rollout
PEAK_STEP = 1.035  # peaks are advised in steps, so that a slow climb is not a change with every sample
MEMORY_GRAIN, CPU_GRAIN = 2.0**-10, 0.005


def foresee(forecast: Forecast, history: History, rows: Indices, now: float, pacing: Pacing) -> Floats:
    """The highest use to expect within each of the pacing's two spans, and its spread: (rows, 2, 2)."""
    middle, upper = np.nan_to_num(forecast.peaks(history, rows, now)[:, :, :2]).transpose(2, 0, 1)
    found = np.zeros((len(rows), 2, 2))
    for at, ahead in enumerate((pacing.raise_ahead, pacing.hold_ahead)):
        found[:, at, 0] = middle[:, ahead >= AHEAD].max(1)
        found[:, at, 1] = (upper[:, ahead >= AHEAD].max(1) - found[:, at, 0]) / _DEVIATIONS_TO_UPPER
    return found


def highest_of_last(history: History, rows: Indices, now: float, *, hours: int) -> Floats:
    found: Floats = np.nan_to_num(np.fmax.reduce(history.hours(rows, now, hours)[1], 1))
    return found


def steady_cores(
    held: Floats,
    coming: Floats,
    *,
    present: Floats,
    least: Floats,
    day_peak: Floats,
    margins: Margins,
    hot: float,
    pacing: Pacing,
) -> Floats:
    """The advice that follows `held`, from what `foresee` gave. It is never under `least`."""
    soon, later = margins.cores(coming[:, :, 0], coming[:, :, 1], hot).T
    wanted = np.maximum(np.maximum(soon, later), np.maximum(OVER_PRESENT * present, least / hot))
    short = (soon - margins.noise * coming[:, 0, 1] > held) | (least > held) | (present > pacing.surge * held)
    wanted = np.where(short, np.maximum(wanted, LEAST_RAISE * held), wanted)
    ample = (LEAST_CUT * wanted < held) | (LEAST_LASTING_CUT * np.maximum(wanted, day_peak) < held)
    return np.where(short | ample | (held == 0), _in_grains(wanted, CPU_GRAIN), held)


def advise(
    table: Containers, rows: Indices, startup: Floats, margins: Margins, hot: Floats, now: float
) -> Floats:
    """The columns of ADVISED, but for `busiest_cpu`. `startup` is the cores that a start takes beyond use."""
    held = dict(zip(ADVISED, table.advised[rows].T, strict=True))
    (present, present_total), coming = table.recent[rows].T, table.coming[rows]
    day_peak, day_peak_total = table.day_peak[rows].T
    least = table.sustained[rows] + STARTING_SHARE * startup
    cpu = steady_cores(
        held["cpu"],
        coming[:, 0],
        present=present,
        least=least,
        day_peak=day_peak,
        margins=margins,
        hot=hot[CPU],
        pacing=EACH,
    )
    cpu = np.maximum(cpu, table.inherited_cpu[rows] * (now < table.inherited_until[rows]))
    total = steady_cores(
        held["total_cpu"],
        coming[:, 1],
        present=present_total,
        least=present_total / TOGETHER.surge,
        day_peak=day_peak_total,
        margins=_FOR_AN_HPA,
        hot=1.0,
        pacing=TOGETHER,
    )
    memory = peaks.highest(table.peaks[rows])
    advised = held | {
        "cpu": cpu,
        "total_cpu": np.maximum(total, CPU_GRAIN) * (now >= table.inherited_until[rows]),
        "peak_cpu": np.maximum(in_steps(table.busiest[rows] / hot[CPU], CPU_GRAIN, step=OVER_PRESENT), cpu),
        "memory": memory_for(memory[:, LASTING], table.usual_memory[rows], hot),
        "brief_memory": in_steps(memory[:, BRIEF], MEMORY_GRAIN),
        "killed_memory": _in_grains(memory[:, KILLED], MEMORY_GRAIN),
    }
    return np.column_stack([advised[name] for name in ADVISED])


def renew_forecasts(
    table: Containers, rows: Indices, forecast: Forecast, now: float, *, every: float
) -> Slices[None]:
    """At fixed times, and whenever use has passed what was foreseen, as after a step or with a new image."""
    soon = table.coming[rows, 0, 0]
    surprised = table.recent[rows, 0] > soon[:, 0] + _DEVIATIONS_TO_UPPER * soon[:, 1]
    period = np.where(surprised, min(every, WINDOW), every)
    if len(rows := rows[table.foreseen_at[rows] // period != now // period]):
        table.foreseen_at[rows] = now  # first, so that a row which is restored meanwhile is due again
        for series, (history, pacing) in enumerate(((table.cpu, EACH), (table.total_cpu, TOGETHER))):
            yield
            table.coming[rows, series] = foresee(forecast, history, rows, now, pacing)
            table.day_peak[rows, series] = highest_of_last(history, rows, now, hours=DAY_HOURS)
        yield
        table.busiest[rows] = highest_of_last(table.cpu, rows, now, hours=HOURS)
        table.usual_memory[rows] = _usual_memory(table.memory, rows, now)
        each, together = (mean_and_peak(one.windows(rows, now))[0] for one in (table.cpu, table.total_cpu))
        table.replicated[rows] = np.where(
            each > 0, together > _SEVERAL * each, table.replicated[rows] | (each == 0)
        )


def memory_for(peak: Floats, usual: Floats, hot: Floats) -> Floats:
    """It covers the peak, and a node that is full by such requests is usually under its hot line."""
    return in_steps(np.maximum(OVER_PEAK * peak, np.minimum(usual, peak) / hot[MEMORY]), MEMORY_GRAIN)


def _usual_memory(history: History, rows: Indices, now: float) -> Floats:
    """The mean of the week, or a higher level that has held for the last two hours. Infinite if unknown."""
    week, _ = mean_and_peak(history.hours(rows, now)[0])
    found: Floats = np.nan_to_num(
        np.fmax(week, np.fmin.reduce(history.windows(rows, now), 1)), nan=np.inf, posinf=np.inf
    )
    return found


def _in_grains(values: Floats, grain: float) -> Floats:
    found: Floats = abs(np.ceil(values / grain - 1e-6) * grain).round(12)
    return found


def in_steps(values: Floats, grain: float, *, step: float = PEAK_STEP) -> Floats:
    steps = np.ceil(np.log(np.maximum(values, 1e-9)) / np.log(step) - 1e-6)
    return _in_grains(step**steps * (values > 0), grain)
