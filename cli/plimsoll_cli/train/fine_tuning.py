"""What `train placement` and `train quota` share for `--from`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from plimsoll_policy.models.files import Kind
    from plimsoll_training.comparing import Comparison

From = Annotated[
    Path | None,
    typer.Option(
        "--from",
        metavar="MODEL",
        help="Fine-tune this model file, or 'shipped'. The result is written only if it does better on the "
        "last 30% of the traces, which it is not trained on.",
    ),
]


def starting_model(start: Path, kind: "Kind") -> Path:
    from plimsoll_policy.models.files import shipped_path

    return shipped_path(kind) if str(start) == "shipped" else start


def announce(line: str) -> None:
    typer.echo(line, err=True)


def is_better(comparison: "Comparison", out: Path) -> bool:
    """Prints the comparison, and the reason for keeping the old model."""
    typer.echo(comparison)
    if comparison.objection:
        typer.echo(
            f"Keeping the old model, because the new one's {comparison.objection}. {out} was not written."
        )
    return not comparison.objection
