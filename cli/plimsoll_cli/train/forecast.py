"""`plimsoll train forecast`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from plimsoll_cli.checking import check_outputs
from plimsoll_cli.errors import fail, reported
from plimsoll_cli.train.fine_tuning import announce


def forecast(
    sources: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Tables of workload, time, cpu and memory, to learn from beside generated series."
        ),
    ] = None,
    *,
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The same seed gives the same model.")] = 1,
    hold_out: Annotated[
        int, typer.Option(min=0, help="Leave out this many workloads of each table, the first by name.")
    ] = 0,
    updates: Annotated[int, typer.Option(min=20, max=10**6, help="Gradient steps.")] = 12_000,
) -> None:
    """Fit the forecast that placing, sizing and moves rest on."""
    from plimsoll_policy.load.forecast_model import save_forecast
    from plimsoll_traces import TraceError
    from plimsoll_traces.composing import read_usage_series
    from plimsoll_training.forecast.fitting import Settings, fit
    from plimsoll_training.forecast.sources import in_windows

    sources = sources or []
    check_outputs(out, traces=[])
    if out.resolve() in map(Path.resolve, sources):
        fail(f"cannot write {out}: it is one of the sources")
    with reported(TraceError):
        measured = [read_usage_series(source) for source in sources]
        series = [in_windows(source, hold_out=hold_out) for source in measured]
    model = fit(series, seed=seed, settings=Settings(updates=updates), report=announce)
    words = *(source.name for source in sources), f"--seed {seed} --hold-out {hold_out} --updates {updates}"
    recipe = model.recipe | {"command": "plimsoll train forecast " + " ".join(words)}
    credit = sorted({line for source in measured for line in source.credit})
    save_forecast(out, replace(model, recipe=recipe, credit=credit))
    typer.echo(f"Wrote {out}")
