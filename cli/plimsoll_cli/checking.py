"""What `evaluate` and `train` check before the long work starts."""

from pathlib import Path
from typing import TYPE_CHECKING

import typer

from plimsoll_cli.errors import fail

if TYPE_CHECKING:
    from plimsoll_traces import PlacementTrace, QuotaTrace

_TRACE_FILES = ("nodes", "pods", "usage", "allowed", "tenants", "capacity", "trace")


def check_outputs(*outputs: Path | None, traces: list[Path]) -> None:
    folders = {trace.resolve() for trace in traces}
    for path in filter(None, outputs):
        if path.is_dir() or not path.parent.is_dir():
            fail(f"cannot write {path}: it must be a file in a folder that exists")
        if path.resolve().parent in folders and path.name.lower().partition(".")[0] in _TRACE_FILES:
            fail(f"cannot write {path}: that name belongs to the trace")


def checked_placement(folder: Path) -> "PlacementTrace":
    from plimsoll_traces import read_placement
    from plimsoll_traces.summary import summarize_placement

    trace = read_placement(folder)
    _warn(folder, summarize_placement(trace).warnings)
    return trace


def checked_quota(folder: Path) -> "QuotaTrace":
    from plimsoll_traces import read_quota
    from plimsoll_traces.summary import summarize_quota

    trace = read_quota(folder)
    _warn(folder, summarize_quota(trace).warnings)
    return trace


def _warn(folder: Path, warnings: list[str]) -> None:
    for warning in warnings:
        typer.echo(f"warning: {folder}: {warning}", err=True)
