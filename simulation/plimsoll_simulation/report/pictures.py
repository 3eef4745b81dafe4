"""The page's pictures, as data that needs no other file."""

import base64
import io

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.image import imsave
from numpy.typing import NDArray

from plimsoll_policy.placement import HOT
from plimsoll_simulation.placement import Result
from plimsoll_traces.base import DAY, Floats

COOL, WARM, HOT_COLOUR, ABSENT = "#f3f7fb", "#6f9cc6", "#d7301f", "#d0d0d0"
LINE_BOX = 300, 80  # the width and height in which a line is drawn
_MAP_BOX = 720, 600  # the most columns and rows
_SHADES = LinearSegmentedColormap.from_list("load", [COOL, WARM], N=24).with_extremes(
    over=HOT_COLOUR, bad=ABSENT
)


def heat_map(result: Result, first_step: int) -> str:
    """A row for each node, by zone. A large trace is sampled evenly, which keeps the share that is red."""
    trace, load = result.trace, result.load
    steps = first_step + _evenly(trace.steps - first_step, _MAP_BOX[0])
    nodes = np.argsort(trace.zone_id, kind="stable")[_evenly(len(trace.nodes), _MAP_BOX[1])]
    heat = (load[np.ix_(steps, nodes)] / (HOT * trace.nodes.capacity[nodes])).max(axis=2)
    heat[~result.up[np.ix_(steps, nodes)]] = np.nan
    image = io.BytesIO()
    imsave(image, heat.T, cmap=_SHADES, vmin=0, vmax=1, format="png")
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def line(values: Floats, top: float) -> str:
    """The points of an SVG polyline. Each column shows the highest value in it."""
    width, height = LINE_BOX
    peaks = np.maximum.reduceat(values, _evenly(len(values), width))
    edges, levels = np.linspace(0, width, len(peaks) + 1), height * (1 - peaks / top)
    changes = np.flatnonzero(np.diff(levels.round(1), prepend=np.inf))
    ends = [*changes[1:], len(peaks)]
    return " ".join(
        f"{edges[start]:.0f},{levels[start]:.1f} {edges[end]:.0f},{levels[start]:.1f}"
        for start, end in zip(changes, ends, strict=True)
    )


def time_ticks(start: int, stop: int) -> list[tuple[float, str]]:
    """Percentages along an axis, each with the time since the trace began."""
    unit, name = next(
        (u, n)
        for u, n in ((DAY, "day"), (3600, "hour"), (60, "minute"), (1, "second"))
        if stop - start >= 2 * u or u == 1
    )
    every = unit * max(-(-(stop - start) // unit // 6), 1)
    times = range(-(-start // every) * every, stop - (stop - start) // 8, every)
    return [(100 * (time - start) / (stop - start), f"{name} {time // unit}") for time in times]


def _evenly(count: int, most: int) -> NDArray[np.int64]:
    return np.arange(min(count, most)) * count // min(count, most)
