"""`plimsoll trace`."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from plimsoll_cli import prometheus
from plimsoll_cli.errors import fail, reported
from plimsoll_cli.trace import compose as trace_compose
from plimsoll_kube.objects.durations import duration_seconds

if TYPE_CHECKING:
    from plimsoll_traces import PlacementTrace, QuotaTrace

app = typer.Typer(no_args_is_help=True, help="Record, compose and check traces.")
app.add_typer(trace_compose.app, name="compose")

_INTERRUPTED = 130


@app.command()
def record(
    out: Annotated[Path, typer.Option(help="The folder to write. It serves for placement and for quota.")],
    duration: Annotated[str, typer.Option(help="How much to record, such as 7d, 12h or 90m.")] = "7d",
    step: Annotated[str, typer.Option(help="The time between samples.")] = "5m",
    prometheus_url: Annotated[
        str | None, typer.Option(help="Read history from here. Without it, sample the cluster from now on.")
    ] = None,
    prometheus_token_file: prometheus.TokenFile = None,
    prometheus_ca_file: prometheus.CaFile = None,
    prometheus_basic_auth_file: prometheus.BasicAuthFile = None,
    prometheus_header: prometheus.Headers = None,
    prometheus_header_file: prometheus.HeaderFiles = None,
    selector: Annotated[
        str, typer.Option(help='Label matchers for every query, such as cluster="prod".')
    ] = "",
    end: Annotated[str | None, typer.Option(help="Where the history ends, as an ISO or Unix time.")] = None,
    kubeconfig: Annotated[Path | None, typer.Option(help="The cluster, if not the current one.")] = None,
    cluster_rules: Annotated[
        bool,
        typer.Option("--cluster-rules", help="With Prometheus: ask the cluster for what Prometheus lacks."),
    ] = False,
    anonymize: Annotated[bool, typer.Option("--anonymize", help="Replace all names with numbers.")] = False,
) -> None:
    """Record a cluster as a trace, with read access alone. Run it again to go on after an interruption."""
    from plimsoll_traces import TraceError
    from plimsoll_traces.recording.running import Plan, record

    if not prometheus_url and (selector or end):
        fail("--selector and --end need --prometheus-url")
    access = prometheus.access_to(
        prometheus_url,
        token_file=prometheus_token_file,
        ca_file=prometheus_ca_file,
        basic_auth_file=prometheus_basic_auth_file,
        headers=prometheus_header,
        header_files=prometheus_header_file,
    )
    plan = Plan(
        folder=out,
        duration=_seconds("--duration", duration, most="366d"),
        step=_seconds("--step", step, most="1h"),
        prometheus=access,
        selector=selector,
        end=_instant(end) if end else None,
        kubeconfig=kubeconfig,
        ask_cluster=cluster_rules or kubeconfig is not None,
        anonymize=anonymize,
    )
    if plan.duration < 2 * plan.step:
        fail(f"--duration {duration} must cover at least two steps of --step {step}: shorten the step")
    if not prometheus_url:
        typer.echo(f"Sampling every {step} for {duration}. Ctrl-C keeps what there is.", err=True)
    with reported(TraceError), _progress() as progress:
        recording = record(plan, progress)
    typer.echo(f"Wrote {out}.")
    _print_summary(recording.placement, recording.quota)
    if not recording.quota:
        typer.echo(recording.why_no_quota)
    if reason := recording.cut_short_by:
        advice = "" if anonymize else " The same command goes on from here."
        typer.echo(f"The recording was cut short: {reason}.{advice}", err=True)
        raise typer.Exit(_INTERRUPTED if reason == "interrupted" else 1)


@app.command()
def check(
    trace: Annotated[Path, typer.Argument(help="The trace's folder.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Sum up a trace, or name the file, row and column at fault."""
    from rich.console import Console

    from plimsoll_traces import TraceError, read_placement, read_quota
    from plimsoll_traces.tables.files import table_files

    with reported(TraceError), Console(stderr=True).status("Reading"):
        is_placement = any(table_files(trace, table) for table in ("nodes", "pods", "usage"))
        is_quota = any(table_files(trace, table) for table in ("tenants", "capacity"))
        if not (is_placement or is_quota):
            fail(
                f"{trace} is not a trace: it needs the tables nodes, pods and usage, or tenants and capacity"
            )
        placement, quota = (
            read_placement(trace) if is_placement else None,
            read_quota(trace) if is_quota else None,
        )
    _print_summary(placement, quota, as_json=as_json)


@contextmanager
def _progress() -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal, and a line for every tenth in a log."""
    from rich.console import Console
    from rich.progress import Progress

    console, tenths = Console(stderr=True), {0}
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Recording")

        def update(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total)
            if not console.is_terminal and 10 * done // total not in tenths:
                tenths.add(10 * done // total)
                typer.echo(f"Recorded {done:,} of {total:,} steps", err=True)

        yield update


def _print_summary(
    placement: "PlacementTrace | None", quota: "QuotaTrace | None", *, as_json: bool = False
) -> None:
    from plimsoll_traces.summary import summarize_placement, summarize_quota

    summaries = {"placement": summarize_placement(placement)} if placement else {}
    summaries |= {"quota": summarize_quota(quota)} if quota else {}
    sources = [trace.provenance for trace in (placement, quota) if trace]
    notes = list(dict.fromkeys(note for source in sources for note in source.notes))
    credit = list(sources[0].credit)
    if as_json:
        parts = {kind: asdict(summary) for kind, summary in summaries.items()}
        typer.echo(json.dumps({**parts, "notes": notes, "credit": credit}, indent=2))
        return
    for kind, summary in summaries.items():
        typer.echo(f"A {kind} trace")
        for name, fact in [*summary.facts.items(), *(("warning", text) for text in summary.warnings)]:
            typer.echo(f"  {name:<11} {fact}")
    for label, lines in (("Note", notes), ("Data", credit)):
        for line in lines:
            typer.echo(f"{label}: {line}")


def _seconds(flag: str, text: str, *, most: str) -> int:
    try:
        seconds = duration_seconds(text)
    except ValueError as error:
        fail(f"{flag}: {error}")
    if seconds % 1 or not 0 < seconds <= duration_seconds(most):
        fail(f"{flag} must be from 1s to {most}, in whole seconds")
    return int(seconds)


def _instant(text: str) -> float:
    try:
        if text.isdecimal():
            return float(text)
        moment = datetime.fromisoformat(text)
    except ValueError:
        fail(f"--end takes a time such as 2026-03-01T09:00:00Z, or Unix seconds, not {text!r}")
    if moment.tzinfo is None:
        fail(f"--end needs a time zone, as in {moment.isoformat()}Z")
    return moment.timestamp()
