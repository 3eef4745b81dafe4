"""Checks that the times of a trace's tables are counted from one point."""

import numpy as np

from plimsoll_traces.tables.columns import Seconds
from plimsoll_traces.tables.spelling import Mark
from plimsoll_traces.tables.table import Table

FIRST_DATE = 10**8  # in 1973: a smaller time counts from the start of the trace


def calendar_start(main: Table, *others: Table) -> int:
    """The first time of the main table if times are dates, and 0 if they count from the start."""
    times = main.numbers("time")
    dated = bool(times[0] >= FIRST_DATE)
    kinds = "counts from the start of the trace", "is a date"
    for table in (main, *others):
        for name, column in table.columns.items():
            if isinstance(column, Seconds) and column.instant:
                values = table.numbers(name)
                problem = f"this time {kinds[not dated]}, and the first in {main.path.name} {kinds[dated]}"
                table.refuse(values < FIRST_DATE if dated else values >= FIRST_DATE, name, problem)
    if dated:
        _refuse_mixed_zones(main, *others)
    return int(np.min(times)) if dated else 0


def _refuse_mixed_zones(*tables: Table) -> None:
    zoned = next((table for table in tables if Mark.ZONED in table.marks), None)
    for table in tables:
        if zoned and (cell := table.marks.get(Mark.NO_ZONE)):
            problem = f"{cell.text!r} has no time zone, and other times in {zoned.path.name} have one"
            table.fail(cell.index, cell.column, f"{problem}: add Z or an offset")
