"""What each container needs, from its forecast and its peaks. Advice holds still until it is well off.

CPU rises before a foreseen peak, and falls only when the coming hours need far less. Memory is in GiB.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.load.forecast_model import Forecast
from plimsoll_policy.load.history import HOUR, HOURS, WINDOW, History, mean_and_peak
from plimsoll_policy.load.records import CPU, MEMORY, Floats, Indices
from plimsoll_policy.load.slices import Slices
from plimsoll_policy.load.traits import AHEAD
from plimsoll_policy.sizing import peaks
from plimsoll_policy.sizing.containers import ADVISED, BRIEF, KILLED, LASTING, Containers
from plimsoll_policy.sizing.margins import Margins


class Outlook(NamedTuple):
    """How far ahead advice looks, in seconds."""

    soon: float  # time to replace a workload's pods, and for nodes to boot
    later: float  # a lull that is shorter than this is seldom worth a cut


EACH = Outlook(soon=1.5 * HOUR, later=10 * HOUR)  # for one replica's use
TOGETHER = Outlook(soon=0.75 * HOUR, later=3 * HOUR)  # for what an HPA sees
OVER_PRESENT = 1.1  # new advice is at least this factor over present use
# No neighbour's slack keeps an HPA at rest, so its margin is the forecast's own range.
_FOR_AN_HPA = Margins(
    mean=1.0,
    spread=0.8,
    later=1.0,
    noise=1.0,
    surge=1.05,
    least_raise=1.15,
    least_cut=1.6,
    least_lasting_cut=1.2,
)
_DEVIATIONS_TO_UPPER = 1.28  # from the median to the forecast's level of 0.9
_OVER_ADVICE = 1.05  # usual use may be foreseen this far above the advice, since forecasts waver
_SMALLEST_PEAK = 0.05  # cores
OVER_PEAK = 1.02  # of memory
_SEVERAL = 1.5  # replicas, as a mean: a rollout's extra pod does not make a lone replica several
DAY_HOURS = 25  # with the one under way
STARTING_SHARE = 0.25  # of the replicas start at once in a default rollout
PEAK_STEP = 1.035  # peaks are advised in steps, so that a slow climb is not a change with every sample
MEMORY_GRAIN, CPU_GRAIN = 2.0**-10, 0.005


def foresee(forecast: Forecast, history: History, rows: Indices, now: float, outlook: Outlook) -> Floats:
    """For each of the outlook's spans, the highest window, its spread and the usual use: (rows, 2, 3)."""
    usual, highest = map(np.nan_to_num, forecast.usual_and_peaks(history, rows, now))
    middle, upper, found = highest[:, :, 0], highest[:, :, 1], np.zeros((len(rows), 2, 3))
    for at, ahead in enumerate(outlook):
        found[:, at, 0] = middle[:, ahead >= AHEAD].max(1)
        found[:, at, 1] = (upper[:, ahead >= AHEAD].max(1) - found[:, at, 0]) / _DEVIATIONS_TO_UPPER
        found[:, at, 2] = usual[:, ahead >= AHEAD].max(1)
    return found


def is_surprising(present: Floats, coming: Floats) -> NDArray[np.bool_]:
    """Whether present use is above the range that `foresee` gave."""
    return present > coming[:, 0, 0] + _DEVIATIONS_TO_UPPER * coming[:, 0, 1]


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
    pod_peak: Floats,
    margins: Margins,
    hot: float,
) -> Floats:
    """The advice that follows `held`, from what `foresee` gave. It is never under `least`.

    `pod_peak` is one pod's highest use in the last day. Resizing a small pod disturbs as much as resizing a
    large one, and saves less, so its advice is slacker by the root of that.
    """
    slack = np.maximum(pod_peak, _SMALLEST_PEAK) ** -0.5
    least_raise, least_cut = 1 + slack * (margins.least_raise - 1), 1 + slack * (margins.least_cut - 1)
    soon, later = (margins.cores(coming[:, span, 0], coming[:, span, 1], hot) for span in range(2))
    foreseen = soon + np.minimum(slack * margins.later, 1) * np.maximum(later - soon, 0)
    # Margins may count on peaks not to coincide, but a morning's usual use comes to every service at once.
    usual = coming[:, 0, 2]
    wanted = np.maximum(foreseen, np.maximum(OVER_PRESENT * present, np.maximum(usual, least / hot)))
    short = (
        (soon - margins.noise * coming[:, 0, 1] > held) | (least > held) | (present > margins.surge * held)
    )
    short |= usual > _OVER_ADVICE * held
    wanted = np.where(short, np.maximum(wanted, least_raise * held), wanted)
    ample = np.minimum(least_cut * wanted, margins.least_lasting_cut * np.maximum(wanted, day_peak)) < held
    return np.where(short | ample | (held == 0), _in_grains(wanted, CPU_GRAIN), held)


def advise(
    table: Containers, rows: Indices, startup: Floats, margins: Margins, hot: Floats, now: float
) -> Floats:
    """The columns of ADVISED, but for `busiest_cpu`. `startup` is the cores that a start takes beyond use."""
    held = dict(zip(ADVISED, table.advised[rows].T, strict=True))
    (present, present_total), coming = table.recent[rows].T, table.coming[rows]
    day_peak, day_peak_total = table.day_peak[rows].T
    # With frequent samples, a step in use raises the advice while present use is still on its way up.
    # The advice then follows it for a window, and so ends where it would with rare samples.
    stepping = (table.surged_at[rows] < now) & (now < table.surged_at[rows] + WINDOW)
    table.surged_at[rows[(present > margins.surge * held["cpu"]) & (held["cpu"] > 0)]] = now
    least = np.maximum(table.sustained[rows] + STARTING_SHARE * startup, present * stepping)
    cpu = steady_cores(
        held["cpu"],
        coming[:, 0],
        present=present,
        least=least,
        day_peak=day_peak,
        pod_peak=day_peak,
        margins=margins,
        hot=hot[CPU],
    )
    cpu = np.maximum(cpu, table.inherited_cpu[rows] * (now < table.inherited_until[rows]))
    total = steady_cores(
        held["total_cpu"],
        coming[:, 1],
        present=present_total,
        least=present_total / _FOR_AN_HPA.surge,
        day_peak=day_peak_total,
        pod_peak=day_peak,
        margins=_FOR_AN_HPA,
        hot=1.0,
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
    surprised = is_surprising(table.recent[rows, 0], table.coming[rows, 0])
    period = np.where(surprised, min(every, WINDOW), every)
    if len(rows := rows[table.foreseen_at[rows] // period != now // period]):
        table.foreseen_at[rows] = now  # first, so that a row which is restored meanwhile is due again
        for series, (history, outlook) in enumerate(((table.cpu, EACH), (table.total_cpu, TOGETHER))):
            yield
            table.coming[rows, series] = foresee(forecast, history, rows, now, outlook)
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
