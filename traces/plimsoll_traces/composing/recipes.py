"""What the recipes share: checks on their settings, and rounding."""

import numpy as np

from plimsoll_traces.base import DAY, MAX_STEPS, Floats, TraceError


def check_ranges(recipe: object, **ranges: tuple[float, float]) -> None:
    for name, (low, high) in ranges.items():
        value = getattr(recipe, name)
        if value is not None and not low <= value <= high:
            raise TraceError(f"{name.replace('_', ' ')} must be from {low:g} to {high:g}, not {value:g}")


def count_steps(days: float, step: int) -> int:
    steps = round(days * DAY / step)
    if not 2 <= steps <= MAX_STEPS:
        raise TraceError(f"{days:g} days at {step} s make {steps:,} steps; a trace has 2 to {MAX_STEPS:,}")
    return steps


def round_up(values: Floats, units: list[float]) -> Floats:
    rounded: Floats = np.ceil(values / units) * units
    return rounded
