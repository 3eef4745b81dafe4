"""Hands out rows of NumPy columns to things that come and go."""

import mmap
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import repeat

import numpy as np
from numpy.typing import DTypeLike

from plimsoll_policy.load.records import Indices


def blank(shape: int | tuple[int, ...], dtype: DTypeLike = float) -> np.ndarray:
    """Zeros that cost no memory or time until they are written. `np.zeros` may clear reused memory whole."""
    memory = mmap.mmap(-1, int(np.prod(shape)) * np.dtype(dtype).itemsize, access=mmap.ACCESS_COPY)
    # Where huge pages are always on, as in RHEL and Debian, each column's first row would cost up to 2 MB.
    with suppress(AttributeError, OSError):  # the system has none
        memory.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(memory, dtype).reshape(shape)


class Columns:
    """Lays out a row of numbers, one named part after another."""

    def __init__(self, width: int = 0) -> None:
        self.width = width

    def block(self, count: int) -> slice:
        self.width += count
        return slice(self.width - count, self.width)

    def one(self) -> int:
        return int(self.block(1).start)


class Table:
    """Its columns are a subclass's arrays. A new row is all zeros, and so is row -1: "none"."""

    def __init__(self, reserved: int) -> None:
        self.reserved = reserved  # rows, which avoids a pause to grow
        self.end = 0  # no row from here on has been used
        self._free: list[int] = []

    @cached_property
    def _columns(self) -> dict[str, np.ndarray]:
        return {name: column for name, column in vars(self).items() if isinstance(column, np.ndarray)}

    def _new_row(self) -> int:
        if self._free:
            row = self._free.pop()
            for column in self._columns.values():
                column[row] = 0
            return row
        self.end += 1
        if self.end == self.reserved:
            self._grow()
        return self.end - 1

    def _grow(self) -> None:
        for name, column in self._columns.items():
            self._columns[name] = longer = blank((2 * self.reserved, *column.shape[1:]), column.dtype)
            longer[: self.reserved] = column
            setattr(self, name, longer)
        self.reserved *= 2


class Rows(Table):
    """A table with a key for each row."""

    def __init__(self, reserved: int) -> None:
        super().__init__(reserved)
        self.row: dict[str, int] = {}
        self.key: list[str] = []  # of each row

    def add(self, key: str) -> int:
        row = self.row[key] = self._new_row()
        self.key[row : row + 1] = [key]  # which appends, for a row that was never used
        return row

    def remove(self, key: str) -> None:
        self._free.append(self.row.pop(key))

    def find(self, keys: Sequence[str]) -> Indices:
        """The row of each key, or -1."""
        return np.fromiter(map(self.row.get, keys, repeat(-1)), np.intp, len(keys))


def grouped(keys: Indices) -> tuple[Indices, Indices, Indices]:
    """The order that sorts one or more keys, the distinct keys, and where each starts in that order."""
    order = keys.argsort(kind="stable")
    ordered = keys[order]
    starts = np.flatnonzero(np.concatenate(([True], ordered[1:] != ordered[:-1])))
    return order, ordered[starts], starts


def sum_by(keys: Indices, values: np.ndarray) -> tuple[Indices, np.ndarray]:
    """The distinct keys, and the sum of each one's rows of `values`. There must be at least one key."""
    order, distinct, starts = grouped(keys)
    return distinct, np.add.reduceat(values.take(order, 0), starts)
