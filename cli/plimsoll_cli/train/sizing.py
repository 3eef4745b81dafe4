"""`plimsoll train sizing`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from plimsoll_cli.checking import check_outputs, checked_placement
from plimsoll_cli.errors import fail, reported
from plimsoll_cli.train.fine_tuning import announce


def sizing(
    traces: Annotated[list[Path], typer.Argument(help="Folders of placement traces.")],
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The same seed gives the same model.")] = 1,
    caution: Annotated[
        float, typer.Option(help="From 0.1 to 1000. More buys more cores, for less time on hot nodes.")
    ] = 4.0,
    trials: Annotated[int, typer.Option(min=10, max=10_000, help="How many sets of margins to try.")] = 600,
) -> None:
    """Fit the CPU margins that sized pods get."""
    from plimsoll_policy.sizing.margins import save_margins
    from plimsoll_traces import TraceError
    from plimsoll_training.sizing import fit

    if not 0.1 <= caution <= 1000:
        fail("--caution must be from 0.1 to 1000")
    check_outputs(out, traces=traces)
    with reported(TraceError):
        replayed = [checked_placement(trace) for trace in traces]
        margins, outcomes = fit(replayed, seed=seed, caution=caution, trials=trials, report=announce)
    names = " ".join(trace.resolve().name for trace in traces)
    recipe = {
        "command": f"plimsoll train sizing {names} --seed {seed} --caution {caution:g} --trials {trials}",
        "traces": [trace.provenance.recipe for trace in replayed],
        "outcomes": [outcome._asdict() for outcome in outcomes],
    }
    credit = sorted({line for trace in replayed for line in trace.provenance.credit})
    save_margins(out, margins, recipe=recipe, credit=credit)
    typer.echo(f"Wrote {out}: " + ", ".join(f"{name} {value:g}" for name, value in asdict(margins).items()))
