"""`plimsoll evaluate quota`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from plimsoll_cli.checking import check_outputs, checked_quota
from plimsoll_cli.errors import fail, reported
from plimsoll_cli.evaluate.reporting import Report, write_quota_report

if TYPE_CHECKING:
    from plimsoll_simulation.quota import Result

_COLUMNS = {
    "served": "served",
    "overrun": "overrun",
    "floor_met": "floor_met",
    "jain": "jain",
    "reclaims": "reclaims",
    "deployment_ratio": "DR",
    "allocation_fairness": "AF",
    "modest_met": "modest",
    "inflated_met": "inflated",
}
_LEGEND = """\
served: percent of the demand that capacity could have served.
overrun: percent of the time that deployments exceeded capacity. The budget is 1.
floor_met: percent of the worst-off tenant's demand, up to a basic share, that was met.
DR, AF: the paper's deployment ratio and allocation fairness.
jain: how evenly demand was met, where 1 is even.
reclaims: the most times that one tenant's quota or loan was taken back in a day.
modest, inflated: percent of demand met, for tenants who pad their asks least and most.
rule is masp without its networks. greedy is an oracle: it sees the coming demand."""


def quota(
    trace: Annotated[Path, typer.Argument(help="The folder of a quota trace.")],
    policy: Annotated[
        list[str] | None,
        typer.Option(
            help="masp, rule, all-or-nothing, max-min, random, fixed or greedy (an oracle). "
            "Repeat it for several; all by default."
        ),
    ] = None,
    model: Annotated[Path | None, typer.Option(help="A model file, in place of the shipped one.")] = None,
    reclaim: Annotated[
        bool, typer.Option("--reclaim", help="Under every policy, take back quota that was idle for 6 h.")
    ] = False,
    lend: Annotated[
        bool,
        typer.Option(
            "--lend", help="Under masp and rule, lend quota to refused pods. An idle loan lasts 1 h."
        ),
    ] = False,
    ratio: Annotated[
        float, typer.Option(help="The fixed overcommit ratio of all-or-nothing and max-min.")
    ] = 1.0,
    decisions: Annotated[
        Path | None, typer.Option(help="Write the first policy's decisions here, as CSV.")
    ] = None,
    report: Report = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Replay a trace under Plimsoll and other ways to grant quota, and compare the demand served."""
    from functools import partial

    from rich.console import Console
    from rich.progress import Progress

    from plimsoll_policy.models.files import ModelError
    from plimsoll_policy.quota import load_model
    from plimsoll_simulation.quota import POLICIES, replay, write_decisions
    from plimsoll_traces import TraceError

    names = list(dict.fromkeys(policy or POLICIES))
    for name in names:
        if name not in POLICIES:
            fail(f"there is no policy {name!r}: choose from {', '.join(POLICIES)}")
    if not 0 < ratio <= 100:
        fail(f"--ratio must be above 0 and at most 100, not {ratio}")
    check_outputs(decisions, report, traces=[trace])
    with reported(TraceError, ModelError):
        trained, replayed = load_model(model), checked_quota(trace)
        run = partial(replay, replayed, model=trained, reclaim=reclaim, lend=lend, ratio=ratio)
        results, console = {}, Console(stderr=True)
        with Progress(console=console, transient=console.is_terminal) as progress:
            for name in names:
                advance = partial(progress.advance, progress.add_task(name, total=replayed.steps))
                results[name] = run(name, progress=advance)
        if decisions:
            write_decisions(decisions, replayed, results[names[0]])
        if report:
            write_quota_report(report, trace, replayed, trained, reclaim=reclaim, ratio=ratio)
    if as_json:
        typer.echo(json.dumps({name: _summary(name, result) for name, result in results.items()}, indent=2))
    else:
        _print_tables(results, ratio)
        if not lend:
            typer.echo("These replays have no loans. A pool lends by default, which --lend replays.")


def _summary(name: str, result: "Result") -> dict[str, object]:
    return {"resources": result.measures, "fallbacks": result.fallbacks, "oracle": name == "greedy"}


def _print_tables(results: dict[str, "Result"], ratio: float) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    from plimsoll_traces.summary import duration_text

    labels = {"greedy": "greedy (oracle)"} | {
        name: f"{name} x{ratio:g}" for name in ("all-or-nothing", "max-min")
    }
    first = next(iter(results.values()))
    for resource in first.measures:
        columns = (Column(title, justify="right") for title in _COLUMNS.values())
        table = Table(resource, *columns, box=None, padding=(0, 1, 0, 0))
        for name, result in results.items():
            figures = result.measures[resource]
            table.add_row(labels.get(name, name), *(f"{figures[column]:.2f}" for column in _COLUMNS))
        Console(highlight=False, markup=False, emoji=False, width=120).print(table)
        typer.echo()
    typer.echo(f"{_LEGEND}\nThe first {duration_text(first.warm_up)} are not scored.")
    for name, result in results.items():
        if result.fallbacks:
            typer.echo(f"{name} fell back to a plainer policy in {result.fallbacks} rounds.")
