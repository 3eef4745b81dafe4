"""One workload's profile as a small JSON object, which carries it across a restart."""

import base64
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from plimsoll_policy.load.profiles import Profiles
from plimsoll_policy.load.records import MAX_POD_LOAD

VERSION = 1
# `numbers` is these columns of Profiles, as little-endian float32 in base64. A change needs a new version.
_COLUMNS = (
    *("observed", "moments", "surprise", "request", "peak", "recent", "offset"),
    *("hourly", "hourly_observed", "lives", "startup", "starts"),
)


def export(profiles: Profiles, workload: str) -> dict[str, Any] | None:
    row = profiles.row.get(workload, -1)
    if not profiles.knows(row):
        return None
    numbers = np.concatenate([getattr(profiles, name)[row].ravel() for name in _COLUMNS], dtype="<f4")
    encoded = base64.b64encode(numbers.tobytes()).decode()
    return {"version": VERSION, "sampledAt": float(profiles.sampled_at[row]), "numbers": encoded}


def restore(profiles: Profiles, workload: str, exported: Mapping[str, Any]) -> None:
    try:
        sampled_at, columns = _parsed(profiles, exported)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"the stored profile of {workload} cannot be read: {error!r}") from error
    row = profiles.claim(workload)
    if columns["observed"] < profiles.observed[row]:
        return
    if sampled_at < profiles.sampled_at[row]:
        del columns["recent"], columns["request"]
    columns["peak"] = np.maximum(columns["peak"], profiles.recent[row])
    profiles.sampled_at[row] = max(sampled_at, profiles.sampled_at[row])
    for name, values in columns.items():
        getattr(profiles, name)[row] = values


def _parsed(profiles: Profiles, exported: Mapping[str, Any]) -> tuple[float, dict[str, np.ndarray]]:
    if exported["version"] != VERSION:
        raise ValueError(f"this release reads version {VERSION}")
    shapes = [getattr(profiles, name).shape[1:] for name in _COLUMNS]
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    numbers = np.frombuffer(base64.b64decode(exported["numbers"], validate=True), "<f4")
    if len(numbers) != ends[-1]:
        raise ValueError(f"it has {len(numbers)} numbers, and needs {ends[-1]}")
    parts = zip(_COLUMNS, np.split(numbers, ends[:-1]), shapes, strict=True)
    columns = {name: part.reshape(shape) for name, part, shape in parts}
    sampled_at = float(exported["sampledAt"])
    negative = any((part < 0).any() for name, part in columns.items() if name != "offset")
    if negative or not (abs(numbers) <= MAX_POD_LOAD**2).all() or not math.isfinite(sampled_at):
        raise ValueError("a number is out of range")
    return sampled_at, columns
