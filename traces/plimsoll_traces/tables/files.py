"""Finds a table's file and its header, and yields its cells in batches."""

import csv
import gzip
import io
import math
import re
import unicodedata
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq
from charset_normalizer import from_bytes

from plimsoll_traces.base import GIB, MIB, TraceError

SUFFIXES = (".parquet", ".csv", ".csv.gz", ".tsv")
MAX_BYTES = 32 * GIB
_MAX_LINE = MIB
_SHORT_ROW = "If it is not cut off, add delimiters for its empty cells, or remove it"
_NOT_CSV = "If it is a workbook, Parquet or a compressed file, save it as CSV"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # the first that fits is taken
_HEADER_WITHIN = 50  # rows
_CSV_BATCH, _PARQUET_BATCH = 50_000, 1_000_000


@dataclass(frozen=True, kw_only=True)
class Cells:
    header: list[str]
    first_row: int  # the number of the first row of data, as a spreadsheet shows it
    batches: Iterator[list[Any]]  # an Arrow array for each column of the header
    rows: int | None = None  # if known without reading them


def column_key(name: str) -> str:
    """`CPU Request`, `cpuRequest` and `cpu_request` are one column."""
    return re.sub(r"[\s_\ufeff-]", "", unicodedata.normalize("NFKC", name)).casefold()


def table_files(folder: Path, name: str) -> list[Path]:
    if not folder.is_dir():
        problem = "is a file" if folder.exists() else "does not exist"
        raise TraceError(f"{folder} {problem}: a trace is a folder of tables")
    return sorted(path for path in folder.iterdir() if path.name.lower() in {name + s for s in SUFFIXES})


def find_table(folder: Path, name: str) -> Path:
    found = table_files(folder, name)
    if not found:
        raise TraceError(f"{folder} has no {name}.csv or {name}.parquet")
    if len(found) > 1:
        raise TraceError(f"{folder} has both {found[0].name} and {found[1].name}: keep one")
    return found[0]


@contextmanager
def open_cells(path: Path, expected: Collection[str]) -> Iterator[Cells]:
    """`expected` names some columns, by which the header is told from a title."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise TraceError(f"{path} is over the limit of {MAX_BYTES // GIB} GiB for a table")
        if path.suffix.lower() == ".parquet":
            with pq.ParquetFile(path) as file:
                batches = (batch.columns for batch in file.iter_batches(_PARQUET_BATCH))
                yield Cells(
                    header=file.schema_arrow.names, first_row=1, batches=batches, rows=file.metadata.num_rows
                )
        else:
            with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as binary:
                yield _csv_cells(path, binary, {column_key(name) for name in expected})
    except UnicodeError as error:
        raise TraceError(f"{path} is not UTF-8 throughout: save it as UTF-8") from error
    except (OSError, EOFError, zlib.error, csv.Error, pa.ArrowException) as error:
        raise TraceError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def _csv_cells(path: Path, binary: Any, expected: set[str]) -> Cells:
    encoding = _encoding(path, binary.read(MIB))
    binary.seek(0)
    text = io.TextIOWrapper(binary, encoding, newline="")
    title_lines, delimiter = _find_header(path, text, expected)
    text.seek(0)
    # Strict parsing finds unclosed quotes, but would also refuse a space after a closed one.
    padding = re.compile(rf'" +(?=[{delimiter}\r\n]|$)')
    lines = (padding.sub('"', line) if '" ' in line else line for line in _lines(text))
    rows = csv.reader(
        islice(lines, title_lines, None), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    header = [name.strip() for name in next(rows)]
    while not header[-1]:
        header.pop()
    first_row = title_lines + 2
    return Cells(header=header, first_row=first_row, batches=_batches(path, rows, len(header), first_row))


def _lines(text: IO[str]) -> Iterator[str]:
    return (line.removeprefix("\ufeff") for line in iter(partial(text.readline, _MAX_LINE), ""))


def _encoding(path: Path, start: bytes) -> str:
    if len(start) == MIB:  # end at a line's end, and so between characters
        start = start[: (max(start.rfind(b"\n"), start.rfind(b"\r")) + 1) // 2 * 2]
    found = from_bytes(start, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    if not found:
        raise TraceError(f"{path} is not text. {_NOT_CSV}")
    return min((match.encoding for match in found), key=_ENCODINGS.index)


def _find_header(path: Path, text: IO[str], expected: set[str]) -> tuple[int, str]:
    """The first line, and the delimiter, that give the most expected names."""
    most, best, blank = 0, (0, ","), True
    for number, line in enumerate(islice(_lines(text), _HEADER_WITHIN)):
        blank = blank and not line.strip()
        for delimiter in ",;\t|":
            names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            if (found := len(expected & set(map(column_key, names)))) > most:
                most, best = found, (number, delimiter)
    if not most:
        problem = "is empty" if blank else f"has no header in its first {_HEADER_WITHIN} rows. {_NOT_CSV}"
        raise TraceError(f"{path} {problem}")
    return best


def _batches(path: Path, rows: Iterator[list[str]], width: int, number: int) -> Iterator[list[Any]]:
    while batch := _next_rows(path, rows, max(4 * _CSV_BATCH // width, 1), number):
        if set(map(len, batch)) != {width}:
            for offset, row in enumerate(batch):
                short = len(row) < width
                if any(cell.strip() for cell in (row if short else row[width:])):
                    advice = _SHORT_ROW if short else "A cell that holds the delimiter needs quotes"
                    problem = f"it has {len(row)} cells and the header has {width}. {advice}"
                    raise TraceError(f"{path}, row {number + offset}: {problem}")
                row[:] = (row + [""] * width)[:width]
        number += len(batch)
        yield [pa.array(column, pa.string()) for column in zip(*batch, strict=True)]


def _next_rows(path: Path, rows: Iterator[list[str]], count: int, number: int) -> list[list[str]]:
    batch: list[list[str]] = []
    try:
        batch.extend(islice(rows, count))  # keeps the rows before a faulty one
    except csv.Error as error:
        raise TraceError(
            f"{path}, row {number + len(batch)}: a quote is not closed properly ({error})"
        ) from error
    return batch
