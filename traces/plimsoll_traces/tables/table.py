"""A whole table, as typed columns that remember where their rows came from."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from plimsoll_traces.base import MAX_ROWS, Flags, Floats, Ints, Texts, TraceError, texts
from plimsoll_traces.tables.columns import CellError, Column, Text, tidy
from plimsoll_traces.tables.files import Cells, column_key, open_cells
from plimsoll_traces.tables.spelling import Mark

_SHOWN = 60  # characters of a cell


@dataclass(frozen=True)
class _Cell:
    index: int
    column: str
    text: str


@dataclass(kw_only=True)
class Table:
    """Indices count the rows of data, without blank ones."""

    path: Path
    columns: dict[str, Column]
    first_row: int
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    length: int = 0
    blanks: list[int] = field(default_factory=list)  # for each blank row, the index of the row after it
    marks: dict[Mark, _Cell] = field(default_factory=dict)

    def numbers(self, column: str, empty: float | None = None) -> Floats:
        values = self.arrays.get(column, np.broadcast_to(np.nan, self.length))
        return values if empty is None else np.where(np.isnan(values), empty, values)

    def distinct(self, column: str) -> tuple[Texts, NDArray[np.int32]]:
        """A text column's distinct values, and each row's position among them."""
        text = self.columns[column]
        if column not in self.arrays or not isinstance(text, Text):
            return texts([""]), np.zeros(self.length, np.int32)
        return texts(list(text.values)), self.arrays[column]

    def texts(self, column: str) -> Texts:
        values, positions = self.distinct(column)
        return values[positions]

    def unique_names(self, column: str) -> Texts:
        names, positions = self.distinct(column)
        if len(names) < self.length:
            index = int(np.argmax(positions != np.arange(self.length)))
            first = self.row(positions[index])
            self.fail(
                index, column, f"{shown(names[positions[index]])} is in row {first} too: names must differ"
            )
        if names[-1].casefold().rstrip(":") in ("total", "totals", "grand total", "sum"):
            self.fail(self.length - 1, column, f"{shown(names[-1])} looks like a row of totals: remove it")
        return names

    def lookup(self, column: str, names: Any, where: str) -> NDArray[np.int32]:
        """Each row's position in `names`, or -1 for an empty cell."""
        values, positions = self.distinct(column)
        known = {"": -1} | {name: position for position, name in enumerate(names)}
        found = np.array([known.get(value, -2) for value in values], np.int32)[positions]
        self.refuse(found == -2, column, lambda index: f"{shown(values[positions[index]])} is not in {where}")
        return found

    def repeats(self, key: Ints, columns: tuple[str, ...], meaning: str) -> Flags:
        """The rows that repeat an earlier one. Rows with one key must agree in `columns`."""
        repeated = np.zeros(self.length, bool)
        if (key[1:] > key[:-1]).all():
            return repeated
        order = key.argsort(kind="stable")
        ties = np.flatnonzero(np.diff(key[order]) == 0)
        earlier, later = order[ties], order[ties + 1]
        for column in columns:
            for tie in np.flatnonzero(self.numbers(column)[earlier] != self.numbers(column)[later])[:1]:
                self.fail(
                    later[tie], column, f"row {self.row(earlier[tie])} has another value for this {meaning}"
                )
        repeated[later] = True
        return repeated

    def row(self, index: int) -> int:
        return int(self.first_row + index + np.searchsorted(self.blanks, index, side="right"))

    def fail(self, index: int, column: str, problem: str) -> NoReturn:
        raise TraceError(f"{self.path}, row {self.row(index)}, column {column}: {problem}")

    def refuse(self, faulty: Flags, column: str, problem: str | Callable[[int], str]) -> None:
        if faulty.any():
            index = int(faulty.argmax())
            self.fail(index, column, problem if isinstance(problem, str) else problem(index))


def shown(cell: object) -> str:
    text = str(cell)
    return repr(text[:_SHOWN] + "…" * (len(text) > _SHOWN))


def read_table(
    path: Path, columns: dict[str, Column], *, max_rows: int = MAX_ROWS, others: Column | None = None
) -> Table:
    """Columns that are not named are read as `others`, or else left out."""
    with open_cells(path, columns) as cells:
        if others:
            named = set(map(column_key, columns))
            columns = columns | {
                name: others for name in cells.header if column_key(name) not in {"", *named}
            }
        table = Table(path=path, columns=columns, first_row=cells.first_row)
        places = _places(table, cells)
        parts: dict[str, list[NDArray[Any]]] = {name: [] for name in places}
        for batch in cells.batches:
            if (cells.rows or table.length + len(table.blanks) + len(batch[0])) > max_rows:
                raise TraceError(f"{path} is over the limit of {max_rows:,} rows")
            filled = _without_blanks(table, {name: tidy(batch[place]) for name, place in places.items()})
            for name, column in filled.items():
                parts[name].append(_convert(table, name, column))
            table.length += len(column)
    if not table.length:
        raise TraceError(f"{path} has no rows of data")
    _refuse_unsure_numbers(table)
    table.arrays = {name: np.concatenate(parts.pop(name)) for name in places}
    pa.default_memory_pool().release_unused()
    return table


def _places(table: Table, cells: Cells) -> dict[str, int]:
    keys, places = [column_key(name) for name in cells.header], {}
    for name, column in table.columns.items():
        if keys.count(column_key(name)) > 1:
            raise TraceError(f"{table.path} has more than one column {shown(name)}: keep one")
        if column_key(name) in keys:
            places[name] = keys.index(column_key(name))
        elif column.required:
            found = ", ".join(map(shown, cells.header[:20]))
            raise TraceError(f"{table.path} has no column {name}. Its header has {found}")
    return places


def _without_blanks(table: Table, batch: dict[str, Any]) -> dict[str, Any]:
    if not all(cells.null_count for cells in batch.values()):
        return batch
    filled = reduce(pc.or_, (cells.is_valid() for cells in batch.values()))
    blanks = np.flatnonzero(~filled.to_numpy(zero_copy_only=False))
    table.blanks += (table.length + blanks - np.arange(len(blanks))).tolist()
    return {name: cells.filter(filled) for name, cells in batch.items()}


def _convert(table: Table, name: str, cells: Any) -> NDArray[Any]:
    column = table.columns[name]
    if cells.null_count and column.required and not column.may_be_empty:
        table.fail(table.length + pc.index(cells.is_null(), True).as_py(), name, "the cell is empty")
    try:
        values, marks = column.convert(cells)
    except CellError as error:
        table.fail(table.length + error.index, name, f"{shown(cells[error.index])} {error.problem}")
    for mark, index in marks.items():
        table.marks.setdefault(mark, _Cell(table.length + index, name, str(cells[index])))
    return values


def _refuse_unsure_numbers(table: Table) -> None:
    """1.234 and 1,234 are read as fractions, which the rest of the table must bear out."""
    marks = table.marks
    unsure = None
    if Mark.DECIMAL_COMMA in marks:
        unsure = marks.get(Mark.UNSURE_POINT)
    if Mark.DECIMAL_COMMA not in marks or Mark.DECIMAL_POINT in marks:
        unsure = unsure or marks.get(Mark.UNSURE_COMMA)
    if unsure:
        problem = "could be a fraction or thousands: use one decimal mark, and no thousands separator"
        table.fail(unsure.index, unsure.column, f"{shown(unsure.text)} {problem}")
