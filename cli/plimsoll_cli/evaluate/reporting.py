"""What `evaluate placement` and `evaluate quota` share for `--report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from plimsoll_policy.placement import Model as PlacementModel
    from plimsoll_policy.quota import Model as QuotaModel
    from plimsoll_simulation.placement import Autoscaler
    from plimsoll_simulation.placement import Result as PlacementResult
    from plimsoll_simulation.quota import Result as QuotaResult
    from plimsoll_traces import PlacementTrace, QuotaTrace

Report = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write the findings as one web page.")]


def write_placement_report(
    path: Path,
    folder: Path,
    trace: "PlacementTrace",
    results: dict[str, "PlacementResult"],
    model: "PlacementModel",
    *,
    autoscaler: "Autoscaler | None",
    seed: int,
) -> None:
    """The page covers quota too if the folder has that trace, as a recording does."""
    from functools import partial

    from rich.console import Console
    from rich.progress import Progress

    from plimsoll_simulation.placement import replay_policy
    from plimsoll_simulation.report.page import write_page
    from plimsoll_simulation.report.placement import placement_findings
    from plimsoll_simulation.report.quota import quota_findings
    from plimsoll_traces import read_quota
    from plimsoll_traces.tables.files import table_files

    quota = quota_findings(read_quota(folder), {}) if table_files(folder, "tenants") else None
    console = Console(stderr=True)
    with Progress(console=console, transient=console.is_terminal) as progress:

        def run(variant: "PlacementTrace", policy: str, warm_up: int) -> "PlacementResult":
            task = progress.add_task(f"{policy} on {variant.nodes_up(0).sum()} nodes", total=variant.steps)
            advance = partial(progress.advance, task)
            return replay_policy(
                variant,
                policy,
                model=model,
                autoscaler=autoscaler,
                seed=seed,
                warm_up=warm_up,
                progress=advance,
            )

        placement = placement_findings(trace, results, run)
    write_page(path, folder.resolve().name, placement=placement, quota=quota)
    typer.echo(f"Wrote {path}. {placement.verdict.headline}", err=True)


def write_quota_report(
    path: Path,
    folder: Path,
    trace: "QuotaTrace",
    results: dict[str, "QuotaResult"],
    model: "QuotaModel",
    *,
    reclaim: bool,
    ratio: float,
) -> None:
    from plimsoll_simulation.report.page import write_page
    from plimsoll_simulation.report.quota import quota_findings

    quota = quota_findings(trace, results, model=model, reclaim=reclaim, ratio=ratio)
    write_page(path, folder.resolve().name, quota=quota)
    typer.echo(f"Wrote {path}. {quota.verdict.headline}", err=True)
