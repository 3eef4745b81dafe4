"""One workload's profile as a small JSON object, which carries it across a restart."""

import base64
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from plimsoll_policy.load import history
from plimsoll_policy.load.history import DAY, HOUR, WINDOW, History
from plimsoll_policy.load.profiles import Profiles, series_of
from plimsoll_policy.load.records import MAX_POD_LOAD, PAIR, RESOURCES, Floats

VERSION = 2
# `numbers` is these, of these shapes, as little-endian float32 in base64. A change needs a new version.
_Layout = dict[str, tuple[int, ...]]
_LAYOUTS: dict[int, _Layout] = {
    1: {"observed": (), "moments": (2, PAIR)}
    | dict.fromkeys(("surprise", "request", "peak", "recent", "offset"), (PAIR,))
    | {"hourly": (24, 2, PAIR), "hourly_observed": (24,), "lives": (3,), "startup": (), "starts": ()},
    2: {"observed": ()}
    | dict.fromkeys(("request", "peak", "recent"), (PAIR,))
    | {"lives": (3,), "startup": (), "starts": (), "surprises": (4,)},
}
_DAYS_OF_VERSION_1 = 4  # that its averages remembered
_SIGNED = ("offset", "surprises")


def export(profiles: Profiles, workload: str) -> dict[str, Any] | None:
    row = profiles.row.get(workload, -1)
    if not profiles.knows(row):
        return None
    numbers = np.concatenate(
        [getattr(profiles, name)[row].ravel() for name in _LAYOUTS[VERSION]], dtype="<f4"
    )
    series = zip(RESOURCES, map(profiles.history.export, series_of(np.array([row]))), strict=True)
    return {
        "version": VERSION,
        "sampledAt": float(profiles.sampled_at[row]),
        "numbers": base64.b64encode(numbers.tobytes()).decode(),
        **{resource: past for resource, past in series if past},
    }


def restore(profiles: Profiles, workload: str, exported: Mapping[str, Any]) -> None:
    try:
        sampled_at, columns, pasts = _parsed(exported)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"the stored profile of {workload} cannot be read: {error!r}") from error
    row = profiles.claim(workload)
    if columns["observed"] < profiles.observed[row]:
        return
    if sampled_at < profiles.sampled_at[row]:
        del columns["recent"], columns["request"]
    columns["peak"] = np.maximum(columns["peak"], profiles.recent[row])
    profiles.sampled_at[row], profiles.forecast_at[row] = max(sampled_at, profiles.sampled_at[row]), 0
    for name in columns.keys() & _LAYOUTS[VERSION].keys():
        getattr(profiles, name)[row] = columns[name]
    for series, past in zip(series_of(np.array([row])), pasts, strict=True):
        if past:
            profiles.history.restore(series, past)


def _parsed(exported: Mapping[str, Any]) -> tuple[float, dict[str, Floats], list[Any]]:
    if not (layout := _LAYOUTS.get(exported["version"])):
        raise ValueError(f"this release reads versions up to {VERSION}")
    ends = np.cumsum([math.prod(shape) for shape in layout.values()])
    numbers = np.frombuffer(base64.b64decode(exported["numbers"], validate=True), "<f4")
    if len(numbers) != ends[-1]:
        raise ValueError(f"it has {len(numbers)} numbers, and needs {ends[-1]}")
    parts = zip(layout.items(), np.split(numbers, ends[:-1]), strict=True)
    columns: dict[str, Floats] = {name: part.reshape(shape) for (name, shape), part in parts}
    sampled_at = float(exported["sampledAt"])
    negative = any((part < 0).any() for name, part in columns.items() if name not in _SIGNED)
    if negative or not (abs(numbers) <= MAX_POD_LOAD**2).all() or not 0 <= sampled_at < 1e11:
        raise ValueError("a number is out of range")
    if "hourly" in columns:
        return sampled_at, columns, _last_days(columns, sampled_at)
    if (columns["surprises"][[0, 2, 3]] < 0).any():
        raise ValueError("a number is out of range")
    pasts = [exported.get(resource) for resource in RESOURCES]
    for past in filter(None, pasts):
        history.parsed(past, sampled_at)
    return sampled_at, columns, pasts


def _last_days(columns: dict[str, Floats], sampled_at: float) -> list[Any]:
    """Version 1 kept a mean and a mean square for each hour of the day. They become days of history."""
    ago = np.arange(_DAYS_OF_VERSION_1 * DAY // WINDOW)[::-1]
    ends = WINDOW * (sampled_at // WINDOW - ago)
    hours = ((ends - 1) // HOUR % 24).astype(np.intp)
    mean, square = columns["hourly"][hours].swapaxes(0, 1)
    swing = np.minimum(np.sqrt(np.maximum(square - mean * mean, 0)), mean)
    values = mean + swing * np.resize([1, -1], (len(ends), 1))
    values[columns["hourly_observed"][hours] <= HOUR * (ago * WINDOW // DAY)] = np.nan
    days = History(reserved=PAIR + 1)
    for resource in range(PAIR):
        days.merge(resource, values[:, resource], WINDOW, ends)
    return [days.export(resource) for resource in range(PAIR)]
