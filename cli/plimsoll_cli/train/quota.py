"""`plimsoll train quota`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from plimsoll_cli.checking import check_outputs, checked_quota
from plimsoll_cli.errors import fail, reported
from plimsoll_cli.train.fine_tuning import From, announce, is_better, starting_model


def quota(
    traces: Annotated[
        list[Path] | None,
        typer.Argument(help="Folders of quota traces, to learn from beside generated pools."),
    ] = None,
    *,
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    source: Annotated[
        list[Path] | None,
        typer.Option(help="Series to draw pools from: demand in whole cores, or usage if named usage-*."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The same seed gives the same model.")] = 1,
    start: From = None,
    algorithm: Annotated[
        Literal["pathwise", "ddpg", "sac"],
        typer.Option(help="How both networks learn. pathwise follows the simulator's own gradient."),
    ] = "pathwise",
    epochs: Annotated[int, typer.Option(min=1, max=1000, help="Rounds of learning and validating.")] = 6,
    updates: Annotated[
        int | None,
        typer.Option(min=1, max=10**6, help="Gradient steps in each epoch: 120 for pathwise, or else 400."),
    ] = None,
) -> None:
    """Fit the quota rule, then train MASP's factor policy and shared allocation policy."""
    from plimsoll_policy.models.files import ModelError, read_model, write_model
    from plimsoll_policy.quota import Model
    from plimsoll_traces import TraceError
    from plimsoll_traces.composing import read_demand_series, read_usage_series
    from plimsoll_training.comparing import compare_quota, earlier_part
    from plimsoll_training.quota import Settings, algorithm_for, rule_stage, train
    from plimsoll_training.resuming import Checkpoint

    traces, source = traces or [], source or []
    if start and not (traces or source):
        fail("--from needs a trace, to compare the old and the new model on, or a --source")
    check_outputs(out, traces=traces)
    with reported(TraceError, ModelError):
        old = read_model(starting_model(start, "quota"), "quota") if start else None
        replayed = [checked_quota(trace) for trace in traces]
        shown = [earlier_part(trace) for trace in replayed] if old else replayed
        series = [
            (read_usage_series if s.name.startswith("usage-") else read_demand_series)(s) for s in source
        ]
        algorithm = algorithm_for(old, algorithm)
        updates = updates or (120 if algorithm == "pathwise" else 400)
        settings = Settings(algorithm=algorithm, epochs=epochs, updates=updates)
        checkpoint = Checkpoint.beside(out, shown, series, seed, settings, old)
        if checkpoint.load() or rule_stage(checkpoint).load():
            announce(f"Resuming from {checkpoint.path}")
        else:
            checkpoint.set_aside(announce)
        model = train(
            shown,
            seed=seed,
            settings=settings,
            sources=series,
            start=old,
            checkpoint=checkpoint,
            progress=_progress_lines(),
        )
        if (
            old
            and replayed
            and not is_better(
                compare_quota(replayed, Model.from_file(old), Model.from_file(model), announce), out
            )
        ):
            checkpoint.discard()
            return
        names = " ".join([*(t.resolve().name for t in traces), *(f"--source {s.name}" for s in source)])
        options = f"--seed {seed} --algorithm {algorithm} --epochs {epochs} --updates {updates}"
        options += f" --from {start.name}" if start else ""
        write_model(
            out, replace(model, recipe=model.recipe | {"command": f"plimsoll train quota {names} {options}"})
        )
        checkpoint.discard()
    chosen, interactions = model.recipe["chosen_epoch"], model.recipe["interactions"]
    typer.echo(f"Wrote {out}: epoch {chosen}, from a run of {interactions:,} rounds in simulated pools")


def _progress_lines() -> Callable[[float], None]:
    """A line for each 5%. A bar would show nothing in a Job's log."""
    last = -1

    def report(done: float) -> None:
        nonlocal last
        if (percent := round(100 * done) // 5 * 5) > last:
            last = percent
            announce(f"Training: {percent}%")

    return report
