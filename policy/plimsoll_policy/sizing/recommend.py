"""What each container needs, from its forecast and its peaks. Advice holds still until it is well off.

CPU rises before a foreseen peak, and falls only when the coming hours are all quiet. Memory is in GiB.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.load.history import HOUR, History
from plimsoll_policy.load.records import CPU, MEMORY, Floats, Indices
from plimsoll_policy.sizing import peaks
from plimsoll_policy.sizing.containers import ADVISED, BRIEF, KILLED, LASTING, Containers
from plimsoll_policy.sizing.margins import Margins
from plimsoll_policy.sizing.replicas import Replicas

RAISE_AHEAD = 1.5 * HOUR  # time to replace a workload's pods, and for nodes to boot
HOLD_AHEAD = 6 * HOUR  # a request is set for this long, so a short lull is not worth a cut
RAISE_BEYOND, CUT_BEYOND = 1.05, 1.25
STARTING_SHARE = 0.25  # of the replicas start at once in a default rollout
DIFFERS = 1.25  # a replica this far from the others, either way, is sized by itself
_PEAK_STEP = 1.04  # peaks are advised in steps, so that a slow climb is not a change with every sample
_MIB, _CPU_GRAIN = 2.0**-10, 0.005


class Coming(NamedTuple):
    """The most that is expected of some series before a time, and the spread around it."""

    mean: Floats
    spread: Floats


def coming(history: History, rows: Indices, now: float) -> tuple[Coming, Coming]:
    """Within RAISE_AHEAD, and within HOLD_AHEAD."""
    _, highs = history.hours(rows, now)
    days = np.nan_to_num(highs[:, :-1].reshape(len(rows), 8, 24)[:, 1:])
    recent = np.nan_to_num(np.fmax.reduce(history.windows(rows, now, 7), 1))
    found = []
    for ahead in RAISE_AHEAD, HOLD_AHEAD:
        most = days[:, :, : int(ahead // HOUR) + 2].max(2)
        ordered = np.sort(most, 1)
        seen = (most > 0).sum(1)
        mean = np.maximum(np.maximum(np.where(seen > 4, ordered[:, -2], ordered[:, -1]), most[:, 0]), recent)
        found.append(Coming(0.9 * mean, 0 * mean))
    return found[0], found[1]


def advise(
    table: Containers, rows: Indices, startup: Floats, margins: Margins, hot: Floats, now: float
) -> Floats:
    """The columns of ADVISED, but for `busiest_cpu`. `startup` is the cores that a start takes beyond use."""
    held = dict(zip(ADVISED, table.advised[rows].T, strict=True))
    present, present_total = table.recent[rows].T

    soon, later = coming(table.cpu, rows, now)
    least = np.maximum(present / hot[CPU], present + STARTING_SHARE * startup)
    least = np.maximum(least, table.inherited_cpu[rows] * (now < table.inherited_until[rows]))
    cpu = _steady(
        held["cpu"],
        soon=np.maximum(margins.cores(*soon, hot[CPU]), least),
        later=np.maximum(margins.cores(*later, hot[CPU]), least),
        noise=margins.noise * later.spread,
    )

    soon, later = coming(table.total_cpu, rows, now)
    total = _steady(
        held["total_cpu"],
        soon=np.maximum(margins.cores(*soon, 1), present_total),
        later=np.maximum(margins.cores(*later, 1), present_total),
        noise=margins.noise * later.spread,
    )

    busiest = np.nan_to_num(np.fmax.reduce(table.cpu.hours(rows, now)[1], 1))
    memory = peaks.highest(table.peaks[rows])
    advised = held | {
        "cpu": cpu,
        "total_cpu": total,
        "peak_cpu": np.maximum(_in_steps(busiest / hot[CPU], _CPU_GRAIN), cpu),
        "memory": memory_for(memory[:, LASTING], hot),
        "brief_memory": _in_steps(memory[:, BRIEF], _MIB),
        "killed_memory": _in_grains(memory[:, KILLED], _MIB),
    }
    return np.column_stack([advised[name] for name in ADVISED])


def memory_for(peak: Floats, hot: Floats) -> Floats:
    """A node that is full by such requests stays under its hot line."""
    return _in_steps(peak / hot[MEMORY], _MIB)


def _steady(held: Floats, *, soon: Floats, later: Floats, noise: Floats) -> Floats:
    short = soon > RAISE_BEYOND * held
    ample = (CUT_BEYOND * later < held) & (held - later > noise)
    return np.where(short | ample, _in_grains(later, _CPU_GRAIN), held)


def _in_grains(values: Floats, grain: float) -> Floats:
    found: Floats = (np.ceil(values / grain - 1e-6) * grain).round(12)
    return found


def _in_steps(values: Floats, grain: float) -> Floats:
    steps = np.ceil(np.log(np.maximum(values, 1e-9)) / np.log(_PEAK_STEP) - 1e-6)
    return _in_grains(_PEAK_STEP**steps * (values > 0), grain)


def own_factors(
    replicas: Replicas, rows: Indices, advised: Floats, known: NDArray[np.bool_], hot: Floats
) -> Floats:
    """Each replica's CPU over its workload's `advised`, or 0 if they are alike. Only a `known` one may get less."""
    held, recent = replicas.factor[rows], replicas.recent[rows]
    held = np.where(held > 0, held, 1)
    own, others = replicas.compared[rows].T
    wanted = np.maximum(own / np.maximum(others, 1e-6), recent / hot[CPU] / np.maximum(advised, _CPU_GRAIN))
    wanted = np.maximum(wanted, np.where(known, 0.01, 1))
    short = recent > held * np.maximum(advised, _CPU_GRAIN)
    moves = short | (wanted > DIFFERS * held) | (DIFFERS * wanted < held)
    alike = ~short & (wanted <= 1.1) & (DIFFERS * wanted >= 1)
    factor = np.where(moves, np.where(alike, 1, np.ceil(wanted * 100) / 100), held)
    return np.where(factor == 1, 0, factor).astype(np.float32)


def own_memory(
    replicas: Replicas, rows: Indices, advised: Floats, apart: NDArray[np.bool_], hot: Floats
) -> Floats:
    """Each replica's lasting and brief memory, or 0 where its workload's `advised` will do: (rows, 2).

    Only one that is learned `apart` may get less. Any may get more for a brief peak of its own.
    """
    lasting, brief = peaks.highest(replicas.peaks[rows]).T
    lasting = memory_for(lasting, hot)
    lasting *= apart & (lasting * _PEAK_STEP**2 < advised)
    brief = _in_steps(brief, _MIB)
    return np.column_stack((lasting, brief * (brief > np.where(lasting > 0, lasting, advised)))).astype(
        np.float32
    )
