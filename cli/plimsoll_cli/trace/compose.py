"""`plimsoll trace compose`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from plimsoll_cli.errors import fail, reported

app = typer.Typer(no_args_is_help=True, help="Make a trace from measured series, or from none.")


class Split(StrEnum):
    all = "all"
    train = "train"
    held_out = "held-out"


Out = Annotated[Path, typer.Option(help="The folder to write.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same trace.")]
Part = Annotated[Split, typer.Option(help="Use all of the source, or one side of a fixed 3:1 split.")]
Credit = Annotated[str | None, typer.Option(help="Whose data the source is. Models keep this.")]
Burstiness = Annotated[float, typer.Option(help="With no source: the share of series that are bursty.")]


@app.command()
def placement(
    context: typer.Context,
    out: Out,
    source: Annotated[
        Path | None, typer.Argument(help="A table of workload, time, cpu, memory. Without it, generated.")
    ] = None,
    seed: Seed = 1,
    nodes: Annotated[int, typer.Option(help="How many nodes.")] = 60,
    zones: Annotated[str, typer.Option(help="Each zone's share of the nodes.")] = "1,1,1",
    load: Annotated[float, typer.Option(help="Mean CPU use over capacity.")] = 0.55,
    request: Annotated[float, typer.Option(help="The median CPU request over mean use.")] = 1.0,
    memory_request: Annotated[float, typer.Option(help="The median memory request over mean use.")] = 1.15,
    gib_per_core: Annotated[float, typer.Option(help="The median memory use over CPU use.")] = 2.6,
    guaranteed: Annotated[float, typer.Option(help="The share of workloads that are Guaranteed.")] = 0,
    wander: Annotated[float, typer.Option(help="How far a replica's CPU strays, such as 0.15.")] = 0,
    hpa: Annotated[float, typer.Option(help="The share of services marked as scaled on CPU.")] = 0,
    daemonsets: Annotated[int, typer.Option(help="How many DaemonSets.")] = 0,
    days: Annotated[float, typer.Option(help="The trace's length.")] = 5,
    step: Annotated[int, typer.Option(help="Seconds between samples.")] = 300,
    job_share: Annotated[float, typer.Option(help="The share of CPU that jobs use.")] = 0.2,
    priorities: Annotated[bool, typer.Option("--priorities", help="Give workloads priorities.")] = False,
    max_wait: Annotated[float | None, typer.Option(help="Seconds that a job's pod waits for a node.")] = None,
    split: Part = Split.all,
    burstiness: Burstiness = 0.4,
    credit: Credit = None,
) -> None:
    """Make a cluster of services and recurring jobs."""
    from rich.console import Console

    from plimsoll_traces import TraceError, write_placement
    from plimsoll_traces.composing import PlacementRecipe, compose_placement, read_usage_series
    from plimsoll_traces.doubts import excess_requests

    try:
        shares = tuple(float(share) for share in zones.split(","))
    except ValueError:
        fail(f"--zones takes each zone's share, such as 1,1,1 or 3,1, not {zones!r}")
    with reported(TraceError), Console(stderr=True).status("Composing"):
        recipe = PlacementRecipe(**_settings(context, zones=shares))
        trace = compose_placement(recipe, read_usage_series(source, credit) if source else None)
        write_placement(out, trace)
    typer.echo(f"Wrote {out}: {nodes:,} nodes, {len(trace.pods):,} pods, {trace.steps:,} steps of {step} s.")
    for warning in excess_requests(trace):
        typer.echo(f"warning: {warning}", err=True)


@app.command()
def estate(
    context: typer.Context,
    out: Out,
    source: Annotated[
        Path | None, typer.Argument(help="A table of workload, time, cpu, memory. Without it, generated.")
    ] = None,
    seed: Seed = 1,
    services: Annotated[int, typer.Option(help="How many Deployments and StatefulSets.")] = 60,
    cronjobs: Annotated[int, typer.Option(help="How many CronJobs.")] = 10,
    days: Annotated[float, typer.Option(help="The trace's length.")] = 14,
    step: Annotated[int, typer.Option(help="Seconds between samples.")] = 300,
    request: Annotated[float, typer.Option(help="The median CPU request over mean use.")] = 3,
    memory_request: Annotated[float, typer.Option(help="The median memory request over mean use.")] = 1.4,
    hpa: Annotated[float, typer.Option(help="The share of services under an HPA.")] = 0.35,
    office: Annotated[float, typer.Option(help="The share that idle outside office hours.")] = 0.3,
    stateful: Annotated[float, typer.Option(help="The share that are uneven StatefulSets.")] = 0.15,
    guaranteed: Annotated[float, typer.Option(help="The share that are Guaranteed.")] = 0.1,
    surge: Annotated[float, typer.Option(help="The load of a surge, as a multiple of the usual.")] = 2.5,
    node_gib: Annotated[float, typer.Option(help="The memory of each node, which has 16 cores.")] = 32,
    split: Part = Split.all,
    burstiness: Burstiness = 0.3,
    credit: Credit = None,
) -> None:
    """Make two weeks of a cluster that tests sizing: HPAs, office hours, memory peaks and a surge."""
    from rich.console import Console

    from plimsoll_traces import TraceError, write_placement
    from plimsoll_traces.composing import EstateRecipe, compose_estate, read_usage_series

    with reported(TraceError), Console(stderr=True).status("Composing"):
        recipe = EstateRecipe(**_settings(context))
        trace = compose_estate(recipe, read_usage_series(source, credit) if source else None)
        write_placement(out, trace)
    typer.echo(f"Wrote {out}: {len(trace.pods):,} pods, {trace.steps:,} steps of {step} s.")


@app.command()
def quota(
    context: typer.Context,
    out: Out,
    source: Annotated[
        Path | None,
        typer.Argument(help="A table of time and a column for each tenant. Without it, generated."),
    ] = None,
    seed: Seed = 1,
    capacity: Annotated[float, typer.Option(help="Capacity over the 95th percentile of demand.")] = 0.9,
    tenants: Annotated[int | None, typer.Option(help="How many. By default the source's, or 16.")] = None,
    days: Annotated[float | None, typer.Option(help="The length. By default the source's, or 30.")] = None,
    step: Annotated[int | None, typer.Option(help="Seconds. By default the source's, or 900.")] = None,
    resources: Annotated[str, typer.Option(help="Such as cpu,memory,nvidia.com/gpu.")] = "cpu",
    churn: Annotated[float, typer.Option(help="The share of tenants who come or go.")] = 0,
    capacity_swing: Annotated[float, typer.Option(help="How far capacity moves, as a share.")] = 0,
    split: Part = Split.all,
    burstiness: Burstiness = 0.5,
    credit: Credit = None,
) -> None:
    """Make a pool of tenants who pad their asks."""
    from plimsoll_traces import TraceError, write_quota
    from plimsoll_traces.composing import QuotaRecipe, compose_quota, read_demand_series

    with reported(TraceError):
        recipe = QuotaRecipe(**_settings(context, resources=tuple(map(str.strip, resources.split(",")))))
        trace = compose_quota(recipe, read_demand_series(source, credit) if source else None)
        write_quota(out, trace)
    typer.echo(f"Wrote {out}: {len(trace.tenants):,} tenants, {trace.steps:,} steps of {trace.step} s.")


def _settings(context: typer.Context, **parsed: Any) -> dict[str, Any]:
    """Each option is the recipe's field of the same name."""
    return {k: v for k, v in context.params.items() if k not in ("out", "source", "credit")} | parsed
