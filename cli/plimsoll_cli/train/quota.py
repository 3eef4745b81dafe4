"""`plimsoll train quota`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from plimsoll_cli.checking import check_outputs, checked_quota
from plimsoll_cli.errors import reported
from plimsoll_cli.train.fine_tuning import From, announce, is_better, starting_model


def quota(
    traces: Annotated[list[Path], typer.Argument(help="Folders of quota traces.")],
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The same seed gives the same model.")] = 1,
    start: From = None,
    algorithm: Annotated[Literal["ddpg", "sac"], typer.Option(help="How both policies learn.")] = "sac",
    epochs: Annotated[int, typer.Option(min=1, max=1000, help="Rounds of replaying and learning.")] = 6,
    updates: Annotated[int, typer.Option(min=1, max=10**6, help="Gradient steps in each epoch.")] = 400,
) -> None:
    """Train MASP's factor policy and shared allocation policy, as corrections to the built-in rule."""
    from rich.console import Console
    from rich.progress import Progress

    from plimsoll_policy.models.files import ModelError, read_model, write_model
    from plimsoll_policy.quota import Model
    from plimsoll_traces import TraceError
    from plimsoll_training.comparing import compare_quota, earlier_part
    from plimsoll_training.quota import Settings, train
    from plimsoll_training.resuming import Checkpoint

    check_outputs(out, traces=traces)
    with reported(TraceError, ModelError):
        old = read_model(starting_model(start, "quota"), "quota") if start else None
        replayed = [checked_quota(trace) for trace in traces]
        shown = [earlier_part(trace) for trace in replayed] if old else replayed
        settings = Settings(algorithm=algorithm, epochs=epochs, updates=updates)
        checkpoint = Checkpoint.beside(out, shown, seed, settings, old)
        if checkpoint.load():
            announce(f"Resuming from {checkpoint.path}")
        with Progress(console=Console(stderr=True)) as progress:
            task = progress.add_task(f"MASP-{algorithm.upper()}", total=epochs)
            model = train(
                shown,
                seed=seed,
                settings=settings,
                start=old,
                checkpoint=checkpoint,
                progress=lambda done: progress.update(task, completed=done),
            )
        if old and not is_better(
            compare_quota(replayed, Model.from_file(old), Model.from_file(model), announce), out
        ):
            checkpoint.discard()
            return
        names = " ".join(trace.resolve().name for trace in traces)
        options = f"--seed {seed} --algorithm {algorithm} --epochs {epochs} --updates {updates}"
        options += f" --from {start.name}" if start else ""
        write_model(
            out, replace(model, recipe=model.recipe | {"command": f"plimsoll train quota {names} {options}"})
        )
        checkpoint.discard()
    scores, chosen = model.recipe["validation"], model.recipe["chosen_epoch"]
    before, after = scores[0]["total"], scores[chosen]["total"]
    typer.echo(
        f"Wrote {out}: epoch {chosen}, with a validation reward of {after:.4f} ({before:.4f} at the start)"
    )
