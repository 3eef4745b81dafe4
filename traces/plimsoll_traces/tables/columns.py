"""The types of column. Each turns a batch of cells into an array."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from plimsoll_traces.base import Floats
from plimsoll_traces.tables.spelling import Mark, SpellingError, parse_number, parse_time

MAX_NAME = 600  # a namespace, a name and a suffix
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}

Marks = dict[Mark, int]  # the first cell of a batch that shows each


class CellError(Exception):
    def __init__(self, index: int, problem: str) -> None:
        self.index, self.problem = index, problem


def tidy(cells: Any) -> Any:
    """Trims text, and makes every empty cell null."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_floating(cells.type):
        return pc.if_else(pc.is_nan(cells), None, cells)  # pandas writes an empty cell so
    if _is_numeric(cells) or pa.types.is_timestamp(cells.type) or pa.types.is_duration(cells.type):
        return cells
    text = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    return pc.if_else(pc.is_in(text, pa.array(["", "<none>"])), None, text)


@dataclass(kw_only=True)
class Column:
    required: bool = True  # in the header
    may_be_empty: bool = False

    def convert(self, cells: Any) -> tuple[NDArray[Any], Marks]:
        raise NotImplementedError


@dataclass(kw_only=True)
class Text(Column):
    """Gives each cell's position in `values`."""

    canonical: Callable[[str], str] = str
    values: dict[str, int] = field(default_factory=dict)
    _known: dict[str | None, int] = field(default_factory=dict)

    def convert(self, cells: Any) -> tuple[NDArray[np.int32], Marks]:
        encoded = cells.cast(pa.string()).dictionary_encode(null_encoding="encode")
        distinct, positions = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        for position, cell in enumerate(distinct):
            if cell not in self._known:
                name = self.canonical(unicodedata.normalize("NFC", cell or ""))
                if len(name) > MAX_NAME or any(c < " " or "\x7f" <= c <= "\x9f" for c in name):
                    problem = f"is not a name: it has a control character, or over {MAX_NAME} characters"
                    raise CellError(int(np.argmax(positions == position)), problem)
                if name.startswith(("=", "+", "-", "@")):  # names reach decision logs, which are CSV
                    problem = "is not a name: " + (
                        "a spreadsheet would run it as a formula"
                        if name.strip("-")
                        else "if there is none, leave the cell empty"
                    )
                    raise CellError(int(np.argmax(positions == position)), problem)
                self._known[cell] = self.values.setdefault(name, len(self.values))
        return np.array([self._known[cell] for cell in distinct], np.int32)[positions], {}


@dataclass(kw_only=True)
class Number(Column):
    """An empty cell gives NaN."""

    least: float = 0
    most: float = 2**63
    whole: bool = False

    def convert(self, cells: Any) -> tuple[Floats, Marks]:
        values, marks = self._parse(cells)
        _refuse(values < self.least, "is negative" if self.least == 0 else f"is under {self.least:g}")
        _refuse(values > self.most, f"is over the limit of {self.most:,.0f}")
        if self.whole:
            _refuse(values % 1 > 0, "is not a whole number")
        return values, marks

    def _parse(self, cells: Any) -> tuple[Floats, Marks]:
        return _numbers(cells, parse_number)


@dataclass(kw_only=True)
class Seconds(Number):
    instant: bool = True  # and not a length of time
    most: float = 3e11  # past the year 9999, so a larger count is in a smaller unit

    def _parse(self, cells: Any) -> tuple[Floats, Marks]:
        if pa.types.is_timestamp(cells.type) or pa.types.is_duration(cells.type):
            no_zone = pa.types.is_timestamp(cells.type) and not cells.type.tz
            seconds = _floats(cells.cast(pa.int64())) / _PER_SECOND[cells.type.unit]
            return seconds.round(), self._zone(seconds, Mark.NO_ZONE if no_zone else Mark.ZONED)
        values, marks = _numbers(cells, parse_time)
        for _ in ("ms", "us", "ns"):
            values = np.where(values >= self.most, values / 1000, values)
        return values.round(), marks if Mark.NO_ZONE in marks else marks | self._zone(values, Mark.ZONED)

    def _zone(self, values: Floats, mark: Mark) -> Marks:
        filled = ~np.isnan(values)
        return {mark: int(filled.argmax())} if self.instant and filled.any() else {}


def _numbers(cells: Any, parse: Callable[[str], tuple[float, Mark | None]]) -> tuple[Floats, Marks]:
    if _is_numeric(cells):
        return _floats(cells), {}
    cells = cells.cast(pa.string())
    if pc.all(pc.match_substring_regex(cells, r"^\d+(\.\d+)?$")).as_py():  # the usual case, without Python
        unsure = pc.match_substring_regex(cells, r"^[1-9]\d{0,2}\.\d{3}$")
        sure = pc.and_not(pc.match_substring(cells, "."), unsure)
        firsts = {Mark.UNSURE_POINT: pc.index(unsure, True), Mark.DECIMAL_POINT: pc.index(sure, True)}
        return _floats(cells), {mark: first.as_py() for mark, first in firsts.items() if first.as_py() >= 0}
    encoded = cells.dictionary_encode(null_encoding="encode")
    positions, values, marks = encoded.indices.to_numpy(), [], {}
    for position, cell in enumerate(encoded.dictionary.to_pylist()):
        try:
            value, mark = (np.nan, None) if cell is None else parse(cell)
        except SpellingError as error:
            raise CellError(int(np.argmax(positions == position)), str(error)) from None
        values.append(value)
        if mark and mark not in marks:
            marks[mark] = int(np.argmax(positions == position))
    return np.array(values, float)[positions], marks


def _is_numeric(cells: Any) -> bool:
    return bool(pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type))


def _floats(cells: Any) -> Floats:
    return np.array(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _refuse(faulty: NDArray[np.bool_], problem: str) -> None:
    if faulty.any():
        raise CellError(int(faulty.argmax()), problem)
