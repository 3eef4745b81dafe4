"""`--report`, for `evaluate placement` and `evaluate quota`. Either covers both traces of a recording."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from plimsoll_policy.placement import Model as PlacementModel
    from plimsoll_policy.quota import Model as QuotaModel
    from plimsoll_simulation.placement import Autoscaler, Result
    from plimsoll_simulation.report.placement import PlacementFindings, Price
    from plimsoll_simulation.report.quota import QuotaFindings
    from plimsoll_simulation.report.replays import Outcome, Progress
    from plimsoll_traces import PlacementTrace, QuotaTrace

Report = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write the findings as one web page.")]


def write_placement_report(
    path: Path,
    folder: Path,
    trace: "PlacementTrace",
    results: "Mapping[str, Result]",
    model: "PlacementModel",
    *,
    autoscaler: "Autoscaler | None",
    seed: int,
    price: "Price | None",
) -> "dict[str, Outcome]":
    """Returns the replays of the whole trace."""
    from plimsoll_cli.sizes.trace import rows_of_trace
    from plimsoll_simulation.report.placement import placement_findings
    from plimsoll_simulation.report.quota import quota_findings
    from plimsoll_simulation.report.replays import replay_for_page
    from plimsoll_traces import read_quota
    from plimsoll_traces.tables.files import table_files

    with _progress() as progress:
        quota = None
        if table_files(folder, "tenants"):
            quota = quota_findings(read_quota(folder), autoscaled=bool(autoscaler), progress=progress)
        replays = replay_for_page(
            trace,
            results,
            advise=rows_of_trace,
            model=model,
            autoscaler=autoscaler,
            seed=seed,
            progress=progress,
        )
    _write(path, folder, placement_findings(replays, price), quota)
    return replays.whole


def write_quota_report(
    path: Path, folder: Path, trace: "QuotaTrace", model: "QuotaModel", *, reclaim: bool, ratio: float
) -> None:
    from plimsoll_cli.sizes.trace import rows_of_trace
    from plimsoll_simulation.placement import AUTOSCALERS
    from plimsoll_simulation.report.placement import placement_findings
    from plimsoll_simulation.report.quota import quota_findings
    from plimsoll_simulation.report.replays import replay_for_page
    from plimsoll_traces import read_placement
    from plimsoll_traces.tables.files import table_files

    pods, placement = read_placement(folder) if table_files(folder, "usage") else None, None
    autoscaler = AUTOSCALERS.get(pods.autoscaler) if pods else None
    with _progress() as progress:
        quota = quota_findings(
            trace, model=model, autoscaled=bool(autoscaler), reclaim=reclaim, ratio=ratio, progress=progress
        )
        if pods:
            replays = replay_for_page(
                pods, {}, advise=rows_of_trace, autoscaler=autoscaler, progress=progress
            )
            placement = placement_findings(replays)
    _write(path, folder, placement, quota)


def _write(
    path: Path, folder: Path, placement: "PlacementFindings | None", quota: "QuotaFindings | None"
) -> None:
    from plimsoll_simulation.report.page import write_page

    write_page(path, folder.resolve().name, placement=placement, quota=quota)
    verdicts = ([placement.cost, placement.heat] if placement else []) + ([quota.verdict] if quota else [])
    headlines = dict.fromkeys(verdict.headline for verdict in verdicts)
    typer.echo("\n".join([f"Wrote {path}.", *headlines]), err=True)


@contextmanager
def _progress() -> "Iterator[Progress]":
    from functools import cache

    from rich.console import Console
    from rich.progress import Progress as Bars

    console = Console(stderr=True)
    with Bars(console=console, transient=console.is_terminal) as bars:
        task = cache(lambda name: bars.add_task(name, total=1))
        yield lambda name, share: bars.update(task(name), completed=share)
