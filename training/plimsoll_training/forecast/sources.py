"""Measured series, as training takes them."""

import numpy as np

from plimsoll_policy.load.history import DAY, WINDOW
from plimsoll_policy.load.records import CPU, MEMORY, Floats
from plimsoll_traces import TraceError
from plimsoll_traces.composing import Series

_CPU_WEIGHT = 4  # memory is easier to foresee, so a series of CPU is drawn this many times as often


def in_windows(source: Series, *, hold_out: int) -> list[Floats]:
    """The CPU and memory of each workload but the first `hold_out` by name, with a value for every window."""
    found: list[Floats] = []
    for name in sorted(source.values)[hold_out:]:
        values = source.values[name]
        if len(values) * source.interval >= DAY:
            times = np.arange(len(values) + 1) * source.interval
            edges = np.arange(0, times[-1] + 1, WINDOW)
            totals = np.vstack((np.zeros(2), values.cumsum(0))) * source.interval / WINDOW
            means = [np.maximum(np.diff(np.interp(edges, times, total)), 0) for total in totals.T]
            found += [means[CPU]] * _CPU_WEIGHT + [means[MEMORY]]
    if not found:
        raise TraceError(f"{source.source} has no series of a day or more, after the {hold_out} held out")
    return found
