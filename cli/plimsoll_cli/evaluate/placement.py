"""`plimsoll evaluate placement`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from plimsoll_cli.checking import check_outputs, checked_placement
from plimsoll_cli.errors import fail, reported
from plimsoll_cli.evaluate.reporting import Report, write_placement_report

if TYPE_CHECKING:
    from plimsoll_simulation.placement import Result

_COLUMNS = ("hot_pods", "hot_capacity", "starved_cpu", "pending", "stacked", "single_zone")


def placement(
    trace: Annotated[Path, typer.Argument(help="The folder of a placement trace.")],
    policy: Annotated[
        list[str] | None,
        typer.Option(
            help="irl, lpv, default, koordinator, trimaran, greedy, threshold or recorded. "
            "Repeat it for several; all by default."
        ),
    ] = None,
    model: Annotated[Path | None, typer.Option(help="A model file, in place of the shipped one.")] = None,
    decisions: Annotated[
        Path | None, typer.Option(help="Write the first policy's decisions here, as CSV.")
    ] = None,
    report: Report = None,
    seed: Annotated[int, typer.Option(min=0, help="Breaks the peers' ties.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Replay a trace under Plimsoll and models of other schedulers, and compare the time on hot nodes."""
    from functools import partial

    from rich.console import Console
    from rich.progress import Progress

    from plimsoll_policy.models.files import ModelError
    from plimsoll_policy.placement import load_model
    from plimsoll_simulation.placement import POLICIES, policies_for, replay, scheduler, write_decisions
    from plimsoll_traces import TraceError

    for name in policy or ():
        if name not in POLICIES:
            fail(f"there is no policy {name!r}: choose from {', '.join(POLICIES)}")
    check_outputs(decisions, report, traces=[trace])
    with reported(TraceError, ModelError):
        trained, replayed = load_model(model), checked_placement(trace)
        names = list(dict.fromkeys(policy or policies_for(replayed)))
        if "recorded" in names and not replayed.has_real_nodes:
            fail("the policy 'recorded' needs a trace that says where its pods really ran")
        results, console = {}, Console(stderr=True)
        with Progress(console=console, transient=console.is_terminal) as progress:
            for name in names:
                advance = partial(progress.advance, progress.add_task(name, total=replayed.steps))
                results[name] = replay(replayed, scheduler(name, trained), seed=seed, progress=advance)
        if decisions:
            write_decisions(decisions, replayed, results[names[0]])
        if report:
            write_placement_report(report, trace, replayed, results, trained, seed=seed)
    if as_json:
        typer.echo(json.dumps({name: _summary(result) for name, result in results.items()}, indent=2))
    else:
        _print_table(results)


def _summary(result: "Result") -> dict[str, object]:
    return {**result.measures, "decided_by": result.decided_by}


def _print_table(results: dict[str, "Result"]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    from plimsoll_simulation.placement import MEANINGS
    from plimsoll_traces.summary import duration_text

    table = Table(
        "policy", *(Column(name, justify="right") for name in _COLUMNS), box=None, padding=(0, 1, 0, 0)
    )
    for name, result in results.items():
        table.add_row(name, *(f"{result.measures[column]:.3f}" for column in _COLUMNS))
    Console(highlight=False).print(table)
    warm_up = duration_text(next(iter(results.values())).warm_up)
    typer.echo(f"\nhot_pods is the {MEANINGS['hot_pods']}.")
    typer.echo(f"All are percentages, and lower is better. The first {warm_up} are not scored.")
    typer.echo("The other schedulers are models of their published formulas, at default settings.")
    if "irl" in results and (total := sum(results["irl"].decided_by.values())):
        guarded = total - results["irl"].decided_by.get("irl", 0)
        typer.echo(f"The guard gave {100 * guarded / total:.2f}% of irl's decisions to the LPV expert.")
