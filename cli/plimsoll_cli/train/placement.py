"""`plimsoll train placement`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from plimsoll_cli.checking import check_outputs, checked_placement
from plimsoll_cli.errors import reported
from plimsoll_cli.train.fine_tuning import From, announce, is_better, starting_model


def placement(
    traces: Annotated[list[Path], typer.Argument(help="Folders of placement traces.")],
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The same seed gives the same model.")] = 1,
    start: From = None,
    goal: Annotated[
        Literal["spread", "pack"],
        typer.Option(help="Whose actor to train. If --from has none for pack, it gains one."),
    ] = "spread",
    rounds: Annotated[int, typer.Option(min=1, max=100, help="Rounds of replaying and learning.")] = 3,
    updates: Annotated[int, typer.Option(min=1, max=10**6, help="Gradient steps in each round.")] = 3000,
) -> None:
    """Identify the load model, design the LPV expert, infer its reward, and train the actor on it."""
    from plimsoll_policy.models.files import ModelError
    from plimsoll_policy.placement import load_model, save_model
    from plimsoll_traces import TraceError
    from plimsoll_training.comparing import compare_placement, earlier_part
    from plimsoll_training.placement.errors import TrainingError
    from plimsoll_training.placement.pipeline import Settings, train
    from plimsoll_training.resuming import Checkpoint

    check_outputs(out, traces=traces)
    with reported(TraceError, TrainingError, ModelError):
        old = load_model(starting_model(start, "placement")) if start else None
        replayed = [checked_placement(trace) for trace in traces]
        settings = Settings(rounds=rounds, updates=updates)
        rival = old if old and old.actor_for(goal) else None
        shown = [earlier_part(trace) for trace in replayed] if rival else replayed
        checkpoint = Checkpoint.beside(out, shown, seed, settings, old, goal)
        if not checkpoint.load():
            checkpoint.set_aside(announce)
        model = train(
            shown, seed=seed, settings=settings, goal=goal, start=old, checkpoint=checkpoint, report=announce
        )
        if not rival or is_better(compare_placement(replayed, rival, model, announce, goal), out):
            names = " ".join(trace.resolve().name for trace in traces)
            options = f"--seed {seed} --rounds {rounds} --updates {updates}"
            options += f" --from {start.name}" if start else ""
            options += " --goal pack" if goal == "pack" else ""
            recipe = model.recipe["packing"] if goal == "pack" else model.recipe
            recipe["command"] = f"plimsoll train placement {names} {options}"
            save_model(out, model)
            typer.echo(f"Wrote {out}")
        checkpoint.discard()
