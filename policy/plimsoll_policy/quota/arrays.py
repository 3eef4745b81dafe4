"""Tables of amounts, and the arithmetic that NumPy and torch share.

A table is [N, R]: a row for each team and a column for each resource. A vector is [R]. Each resource keeps
its own unit (cores, bytes, devices). Columns with unrelated names do not affect each other, so a simulator
can play many pools at once, one in each column.

The operator runs a round on NumPy arrays. Training runs the same lines on torch tensors, one at a time, to
get their gradients. So use operators, `sum`, `any`, `all` and the functions here, which both libraries have.
Training has no groups, units, paired resources or single pods, and the code for those uses NumPy freely.
"""

import sys
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

TINY = 1e-9
HOUR, DAY = 3600.0, 86400.0


def namespace(array: Any) -> Any:
    """The library that made `array`. Only training has tensors, so only training imports torch."""
    return np if isinstance(array, np.ndarray | np.generic) else sys.modules["torch"]


def larger(first: Floats, second: Floats | float) -> Floats:
    return first.clip(min=second)


def smaller(first: Floats, second: Floats | float) -> Floats:
    return first.clip(max=second)


def between(value: Floats, low: Floats | float, high: Floats | float) -> Floats:
    return smaller(larger(value, low), high)


def where(condition: Flags, then: Floats | float, otherwise: Floats | float) -> Floats:
    chosen: Floats = namespace(condition).where(condition, then, otherwise)
    return chosen


def ones_where(condition: Flags) -> Floats:
    return cast(Floats, 1.0 * condition)


def zeros_like(array: Floats) -> Floats:
    zeros: Floats = namespace(array).zeros_like(array)
    return zeros


def exp(array: Floats) -> Floats:
    powers: Floats = namespace(array).exp(array)
    return powers


def log(array: Floats) -> Floats:
    logarithms: Floats = namespace(array).log(array)
    return logarithms


def largest(table: Floats) -> Floats:
    """[R]: the largest of each column, or 0 in a pool with no teams."""
    values: Floats = namespace(table).amax(table, 0) if len(table) else table.sum(0)
    return values


def length(table: Floats) -> Floats:
    """[R]: the Euclidean length of each column, with a gradient that is finite at 0."""
    squares: Floats = (table * table).sum(0)
    return (squares + TINY**2) ** 0.5


def round_up(amount: Floats, unit: Floats) -> Floats:
    return -round_down(-amount, unit) + 0.0 if unit.any() else amount


def round_down(amount: Floats, unit: Floats) -> Floats:
    if not unit.any():
        return amount
    return np.where(unit > 0, np.floor(amount / np.where(unit > 0, unit, 1) + TINY) * unit, amount)
