"""Reads and checks the tables of a quota trace."""

import math
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np

from plimsoll_traces.base import MAX_QUOTA_CELLS, Floats, TraceError
from plimsoll_traces.manifest import read_manifest
from plimsoll_traces.quota import QuotaTrace
from plimsoll_traces.tables.clock import calendar_start
from plimsoll_traces.tables.columns import Number, Seconds, Text
from plimsoll_traces.tables.files import find_table
from plimsoll_traces.tables.table import Table, read_table, shown

# A trace is held as a full table of times × tenants × resources, which must stay in proportion to the file.
_FEW_CELLS, _CELLS_FOR_EACH_ROW = 2_000_000, 50


def read_quota(folder: Path) -> QuotaTrace:
    manifest = read_manifest(folder)
    rows = read_table(
        find_table(folder, "tenants"),
        {
            "time": Seconds(),
            "tenant": Text(),
            "resource": Text(canonical=resource_name),
            "asked": Number(),
            "demand": Number(),
        },
        max_rows=MAX_QUOTA_CELLS,
    )
    changes = read_table(
        find_table(folder, "capacity"),
        {"time": Seconds(), "resource": Text(canonical=resource_name), "capacity": Number()},
        max_rows=MAX_QUOTA_CELLS,
    )
    start = calendar_start(rows, changes)
    times, step = np.unique(rows.numbers("time"), return_inverse=True)
    if len(times) < 2:
        raise TraceError(f"{rows.path} has only one time, so there is nothing to replay")
    tenants, resources = (tuple(sorted(rows.distinct(name)[0])) for name in ("tenant", "resource"))
    shape = len(times), len(tenants), len(resources)
    if np.prod(shape, dtype=float) > MAX_QUOTA_CELLS:
        raise TraceError(f"{rows.path}: times × tenants × resources is over the limit of {MAX_QUOTA_CELLS:,}")
    if math.prod(shape) > max(_FEW_CELLS, _CELLS_FOR_EACH_ROW * rows.length):
        raise TraceError(
            f"{rows.path} has {rows.length:,} rows for {len(times):,} times and {len(tenants):,} tenants, so "
            "nearly all are missing: put the tenants on one grid of times, and check the column tenant"
        )
    cell = step, rows.lookup("tenant", tenants, "tenants"), rows.lookup("resource", resources, "resources")
    rows.repeats(np.ravel_multi_index(cell, shape), ("asked", "demand"), "time, tenant and resource")
    asked, demand, present = np.zeros(shape), np.zeros(shape), np.zeros(shape[:2], bool)
    asked[cell], demand[cell], present[cell[:2]] = rows.numbers("asked"), rows.numbers("demand"), True
    _check_grid(rows, times, cell, shape)
    return QuotaTrace(
        times=times.astype(np.int64) - start,
        tenants=tenants,
        resources=resources,
        asked=asked,
        demand=demand,
        capacity=_capacity(changes, rows, times, resources),
        present=present,
        origin=start or manifest.origin,
        provenance=manifest.provenance,
    )


def resource_name(cell: str) -> str:
    """`CPU` and `requests.cpu` are `cpu`."""
    name = unicodedata.normalize("NFKC", cell).removeprefix("requests.")
    return name if name.startswith("hugepages-") else name.lower()


def _check_grid(rows: Table, times: Floats, cell: tuple[Any, ...], shape: tuple[int, int, int]) -> None:
    """A row that is off the others' times would count as a moment in which they ask for nothing."""
    given = np.zeros((len(times), shape[1] * shape[2]), bool)
    given.reshape(shape)[cell] = True
    series, step = np.nonzero(given.T)
    gaps = np.diff(times[step])[np.diff(series) == 0]
    if not len(gaps):
        return
    apart = (np.diff(times) <= np.median(gaps) / 2) & ~(given[1:] & given[:-1]).any(axis=1)
    if apart.any():
        first, second = (int(np.argmax(cell[0] == apart.argmax() + later)) for later in (0, 1))
        problem = f"it is off the time of row {rows.row(first)}. Resample tenants and resources to one grid"
        rows.fail(second, "time", problem)


def _capacity(changes: Table, rows: Table, times: Floats, resources: tuple[str, ...]) -> Floats:
    names, resource = changes.distinct("resource")
    since, amount = changes.numbers("time"), changes.numbers("capacity")
    changes.repeats(since.astype(np.int64) * len(names) + resource, ("capacity",), "time and resource")
    capacity = np.empty((len(times), len(resources)))
    for column, name in enumerate(resources):
        own = np.flatnonzero((names == name)[resource])
        if not len(own):
            rows.refuse(
                rows.texts("resource") == name, "resource", f"{shown(name)} is not in {changes.path.name}"
            )
        own = own[since[own].argsort()]
        if since[own[0]] > times[0]:
            changes.fail(
                own[0], "time", f"the first capacity of {shown(name)} is later than {rows.path.name} starts"
            )
        capacity[:, column] = amount[own[np.searchsorted(since[own], times, side="right") - 1]]
    return capacity
