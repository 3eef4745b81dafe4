"""`plimsoll evaluate placement`."""

import json
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from plimsoll_cli.checking import check_outputs, checked_placement
from plimsoll_cli.errors import fail, reported
from plimsoll_cli.evaluate.reporting import Report, write_placement_report
from plimsoll_cli.prices import CorePrice, GibPrice

if TYPE_CHECKING:
    from plimsoll_simulation.placement import Result
    from plimsoll_simulation.report.replays import Outcome

_COLUMNS = ("hot_pods", "hot_capacity", "starved_cpu", "pending", "stacked", "single_zone")
_HARM_AND_CHURN = ("short_minutes", "memory_evictions", "moves", "resizes")
_ELASTIC_COLUMNS = ("cores", "nodes", "memory_gib", "hot_pods", "pending", *_HARM_AND_CHURN)
_DIGITS = {"cores": 0, "nodes": 1, "memory_gib": 0, "cost": 0, "moves": 2, "resizes": 2}
_DIGITS |= {"short_minutes": 0, "memory_evictions": 1}


def placement(
    trace: Annotated[Path, typer.Argument(help="The folder of a placement trace.")],
    policy: Annotated[
        list[str] | None,
        typer.Option(
            help="irl, lpv, default, packed, koordinator, trimaran, greedy, threshold or recorded. "
            "Add features with +: pack, sizing, moves, vpa or descheduler. Repeat it for several."
        ),
    ] = None,
    autoscaler: Annotated[
        Literal["none", "karpenter", "cluster-autoscaler"] | None,
        typer.Option(help="What adds and removes nodes. By default, what the recording found."),
    ] = None,
    core_price: CorePrice = None,
    gib_price: GibPrice = None,
    model: Annotated[Path | None, typer.Option(help="A model file, in place of the shipped one.")] = None,
    decisions: Annotated[
        Path | None, typer.Option(help="Write the first policy's decisions here, as CSV.")
    ] = None,
    report: Report = None,
    seed: Annotated[int, typer.Option(min=0, help="Breaks the peers' ties.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Replay a trace under Plimsoll and models of its peers, and compare cores and time on hot nodes."""
    from rich.console import Console
    from rich.progress import Progress

    from plimsoll_policy.models.files import ModelError
    from plimsoll_policy.placement import load_model
    from plimsoll_simulation import placement as simulator
    from plimsoll_simulation.report.verdicts import length_warning
    from plimsoll_traces import TraceError

    with reported(TraceError, ModelError, simulator.PolicyError):
        for name in policy or ():
            simulator.parse_policy(name)
        check_outputs(decisions, report, traces=[trace])
        trained, replayed = load_model(model), checked_placement(trace)
        scaler = simulator.AUTOSCALERS.get(autoscaler or replayed.autoscaler)
        names = list(dict.fromkeys(policy or simulator.policies_for(replayed, scaler)))
        if "recorded" in names and not replayed.has_real_nodes:
            fail("the policy 'recorded' needs a trace that says where its pods really ran")
        price = None
        if core_price is not None or gib_price is not None:
            price = partial(simulator.monthly_cost, core_price=core_price or 0, gib_price=gib_price or 0)
        results: dict[str, Result] = {}
        if policy or decisions or as_json or not report:  # or else only what the page needs is replayed
            console = Console(stderr=True)
            with Progress(console=console, transient=console.is_terminal) as progress:
                tasks = {name: progress.add_task(name, total=replayed.steps) for name in names}
                results = simulator.replay_policies(
                    replayed,
                    names,
                    model=trained,
                    autoscaler=scaler,
                    seed=seed,
                    progress=lambda name, steps: progress.update(tasks[name], completed=steps),
                )
        if decisions:
            simulator.write_decisions(decisions, results[names[0]])
        shown: Mapping[str, Result | Outcome] = results
        if report:
            on_page = write_placement_report(
                report, trace, replayed, results, trained, autoscaler=scaler, seed=seed, price=price
            )
            shown = results or on_page
    if price:
        for each in shown.values():
            each.measures["cost"] = price(each.measures)
    judges_sizes = scaler or any("+" in name for name in names)
    if judges_sizes and not report and (warning := length_warning(replayed.duration)):
        typer.echo(f"{warning}\n", err=as_json)
    if as_json:
        typer.echo(json.dumps({name: _summary(result) for name, result in results.items()}, indent=2))
    else:
        _print_table(shown, scaler.name if scaler else None)


def _summary(result: "Result") -> dict[str, object]:
    return {**result.measures, "decided_by": result.decided_by}


def _print_table(results: "Mapping[str, Result | Outcome]", autoscaler: str | None) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    from plimsoll_simulation.placement import MEANINGS
    from plimsoll_traces.summary import duration_text

    first = next(iter(results.values()))
    columns = list(_ELASTIC_COLUMNS if autoscaler else _COLUMNS)
    if not autoscaler and any("+" in name for name in results):
        columns += _HARM_AND_CHURN
    columns += first.measures.keys() & {"cost"}
    table = Table(
        "policy", *(Column(name, justify="right") for name in columns), box=None, padding=(0, 1, 0, 0)
    )
    for name, result in results.items():
        table.add_row(name, *(f"{result.measures[column]:.{_DIGITS.get(column, 3)}f}" for column in columns))
    Console(highlight=False, width=200).print(table)
    typer.echo(f"\nhot_pods is the {MEANINGS['hot_pods']}.")
    if autoscaler:
        typer.echo(f"cores, nodes and memory_gib are the means that a model of {autoscaler} provisions.")
    if "moves" in columns:
        typer.echo(f"short_minutes are the {MEANINGS['short_minutes']}.")
        typer.echo(f"memory_evictions are the {MEANINGS['memory_evictions']}.")
        typer.echo("moves (evictions by anybody) and resizes are for each day of a pod's life.")
    if "cost" in columns:
        typer.echo("cost is for a month, in the currency of your prices.")
    rest = "All" if len(columns) == len(_COLUMNS) else "The rest"
    warm_up = duration_text(first.warm_up)
    typer.echo(f"{rest} are percentages, and lower is better. The first {warm_up} are not scored.")
    typer.echo("The other schedulers are models of their published formulas, at default settings.")
    if "irl" in results and (total := sum(results["irl"].decided_by.values())):
        guarded = total - results["irl"].decided_by.get("irl", 0)
        typer.echo(f"The guard gave {100 * guarded / total:.2f}% of irl's decisions to the LPV expert.")
