"""The charts of a workload's week, as Plotly figures.

Plotly reads markup in its labels, so no text from the cluster goes into a figure.
"""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from plimsoll_kube.sizing.pods import size_of
from plimsoll_kube.sizing.profiles import Change
from plimsoll_policy.load.history import DAY, HOUR
from plimsoll_policy.load.records import CPU, GIB, MEMORY, Floats
from plimsoll_policy.savings.outlook import ContainerOutlook
from plimsoll_policy.sizing import Week

Figure = dict[str, Any]

_USE, _PEAK, _WRITTEN, _ACTUAL, _FORECAST = "#3b74ad", "#cfe0f1", "#6b7785", "#1b7f5c", "#b26b00"
_TICKS = [  # by the milliseconds between them
    {"dtickrange": [None, 1000 * DAY - 1], "value": "%a %H:%M"},
    {"dtickrange": [1000 * DAY, None], "value": "%a %d"},
]
_UNITS = {CPU: 1.0, MEMORY: GIB}


class Chart(NamedTuple):
    title: str
    summary: str  # for those who cannot see it
    figure: Figure


def charts_of(container: ContainerOutlook, week: Week, changes: Sequence[Change], now: float) -> list[Chart]:
    """There are none until an hour has been seen."""
    seen = week.times[np.isfinite(week.cpu) | np.isfinite(week.memory)]
    if not len(seen):
        return []
    hours = np.minimum(week.times + HOUR / 2, now)
    start = min(seen[0], now - DAY)
    span = start, max([now, *week.forecast_times])
    own = [each for each in changes if each.container == container.name]
    cpu = [
        _line("Busiest five minutes", hours, week.cpu_peak, _PEAK, filled=True),
        _line("Mean use", hours, week.cpu, _USE),
        *_requests(container, CPU, own, start, now),
    ]
    if len(week.forecast_times):
        cpu += [
            _line("Forecast", week.forecast_times, week.forecast[:, 0], _FORECAST),
            _line("High forecast", week.forecast_times, week.forecast[:, 1], _FORECAST, dash="dot"),
        ]
    memory = [
        _line("Peak use", hours, week.memory / GIB, _USE, filled=True),
        *_requests(container, MEMORY, own, start, now),
    ]
    replicas = [_line("Replicas", hours, week.replicas.round(1), _USE, filled=True, shape="hvh")]
    return [
        Chart("CPU of one pod, in cores", _range(week.cpu, "cores"), _figure(cpu, span, now, height=280)),
        Chart(
            "Memory of one pod, in GiB",
            _range(week.memory / GIB, "GiB"),
            _figure(memory, span, now, height=210),
        ),
        Chart("Replicas", _range(week.replicas, "replicas"), _figure(replicas, span, now, height=120)),
    ]


def _requests(
    container: ContainerOutlook, resource: int, changes: Sequence[Change], start: float, now: float
) -> list[Figure]:
    """The actual request is known only as far back as the changes that a profile keeps."""
    unit, written, current = _UNITS[resource], container.written[resource], container.current[resource]
    times: list[float] = []
    values: list[float] = []
    for change in changes:
        old, new = size_of(change.old)[resource], size_of(change.new)[resource]
        if not times:
            times, values = [change.time.timestamp()], [old or new]
        if new:
            times, values = [*times, change.time.timestamp()], [*values, new]
    actual = _line("Actual request", [*times, now], np.array([*values, current]) / unit, _ACTUAL, shape="hv")
    actual |= {"mode": "lines+markers", "marker": {"size": [0] * len(times) + [9], "opacity": 1}}
    actual["line"]["width"] = 2.5
    hours = [*np.arange(start, now, HOUR), now]  # so that it is named wherever the pointer is
    lines = [_line("Written request", hours, [written / unit] * len(hours), _WRITTEN, dash="dash"), actual]
    return lines if written or current else []


def _line(
    name: str,
    times: Sequence[float] | Floats,
    values: Sequence[float] | Floats,
    colour: str,
    *,
    filled: bool = False,
    dash: str = "solid",
    shape: str = "linear",
) -> Figure:
    points = [round(float(value), 3) if math.isfinite(value) else None for value in values]
    line = {
        "name": name,
        "x": list(map(_date, times)),
        "y": points,
        "mode": "lines" if len(points) - points.count(None) > 2 else "lines+markers",
        "line": {"color": colour, "width": 1.5, "dash": dash, "shape": shape},
    }
    return line | {"fill": "tozeroy", "fillcolor": _PEAK} if filled else line


def _figure(lines: list[Figure], span: tuple[float, float], now: float, *, height: int) -> Figure:
    axis = {"gridcolor": "#e9eef3", "zeroline": False}
    present = {"type": "line", "x0": _date(now), "x1": _date(now), "yref": "paper", "y0": 0, "y1": 1}
    margin = (span[1] - span[0]) / 100
    layout: Figure = {
        "height": height,
        "margin": {"l": 44, "r": 8, "t": 8, "b": 28},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#55626f"},
        "hovermode": "x unified",
        "showlegend": len(lines) > 1,
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "traceorder": "normal"},
        "xaxis": axis | {"type": "date", "range": [_date(span[0]), _date(span[1] + margin)]},
        "yaxis": axis | {"rangemode": "tozero", "fixedrange": True},
        "shapes": [present | {"line": {"color": "#9aa8b5", "width": 1}}],
    }
    layout["xaxis"] |= {"tickformatstops": _TICKS, "hoverformat": "%a %d %b, %H:%M UTC"}
    return {"data": lines, "layout": layout}


def _date(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}"


def _range(values: Floats, unit: str) -> str:
    seen = values[np.isfinite(values)]
    return f"From {seen.min():.2f} to {seen.max():.2f} {unit}." if len(seen) else "Nothing has been seen."
