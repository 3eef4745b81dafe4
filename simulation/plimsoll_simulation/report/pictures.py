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

COOL, WARM, HOT_COLOUR, ABSENT = "#e3edf7", "#6f9cc6", "#d7301f", "#ffffff"
LINE_BOX = 300, 80  # the width and height in which a line is drawn
_MAP_BOX = 720, 600  # the most columns and rows
_SHADES = LinearSegmentedColormap.from_list("load", [COOL, WARM], N=24).with_extremes(
    over=HOT_COLOUR, bad=ABSENT
)


def heat(result: Result) -> NDArray[np.float32]:
    """[steps, nodes]: load over the hot line. Each step lists its nodes by zone, and then NaN for the absent.

    A long trace is sampled evenly, which keeps the share that is hot.
    """
    trace, first = result.trace, first_scored(result)
    steps = first + _evenly(trace.steps - first, _MAP_BOX[0])
    nodes = np.argsort(trace.zone_id, kind="stable")
    shares = (result.load[np.ix_(steps, nodes)] / (HOT * trace.nodes.capacity[nodes])).max(axis=2)
    up = result.up[np.ix_(steps, nodes)]
    present_first = np.argsort(~up, axis=1, kind="stable")[:, : up.sum(axis=1).max()]
    return np.take_along_axis(np.where(up, shares, np.nan).astype(np.float32), present_first, axis=1)


def first_scored(result: Result) -> int:
    return -(-result.warm_up // result.trace.step)


def heat_map(shares: NDArray[np.float32], rows: int) -> str:
    """Maps that are drawn with the same number of `rows` have the same scale."""
    rows = max(rows, 1)
    padded = np.pad(shares, ((0, 0), (0, rows - shares.shape[1])), constant_values=np.nan)
    picture, image = padded[:, _evenly(rows, _MAP_BOX[1])].T, io.BytesIO()
    imsave(image, picture, cmap=_SHADES, vmin=0, vmax=1, origin="lower", format="png")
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
