"""The tree of commands."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from plimsoll_cli import extender, hook, operator_service, sandbox, ui
from plimsoll_cli.errors import JsonErrorsGroup
from plimsoll_cli.evaluate import placement as evaluate_placement
from plimsoll_cli.evaluate import quota as evaluate_quota
from plimsoll_cli.explain import command as explain
from plimsoll_cli.incident import commands as incident
from plimsoll_cli.quota import commands as quota
from plimsoll_cli.sizes import command as sizes
from plimsoll_cli.trace import commands as trace
from plimsoll_cli.train import forecast as train_forecast
from plimsoll_cli.train import placement as train_placement
from plimsoll_cli.train import quota as train_quota
from plimsoll_cli.train import retrain
from plimsoll_cli.train import sizing as train_sizing

app = typer.Typer(
    cls=JsonErrorsGroup, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)
train = typer.Typer(no_args_is_help=True, help="Train a model on traces.")
evaluate = typer.Typer(no_args_is_help=True, help="Replay a trace under Plimsoll and its peers.")

app.command()(incident.status)
app.command()(incident.pause)
app.command()(incident.resume)
app.command()(sandbox.demo)
app.command()(extender.extender)
app.command()(operator_service.operator)
app.command()(explain.explain)
app.command()(sizes.sizes)
app.command()(ui.ui)
app.add_typer(quota.app, name="quota")
app.add_typer(sandbox.app, name="sandbox")
app.add_typer(trace.app, name="trace")
hook.app.command()(retrain.retrain)
app.add_typer(hook.app, name="hook", hidden=True)
evaluate.command()(evaluate_placement.placement)
evaluate.command()(evaluate_quota.quota)
train.command()(train_quota.quota)
train.command()(train_forecast.forecast)
train.command()(train_placement.placement)
train.command()(train_sizing.sizing)
app.add_typer(train, name="train")
app.add_typer(evaluate, name="evaluate")


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(version("kube-plimsoll"))
        raise typer.Exit


@app.callback()
def plimsoll(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Places pods by real load, and answers quota requests, on a shared Kubernetes cluster."""


def run() -> None:
    try:
        app(prog_name="plimsoll")
    except ModuleNotFoundError as error:
        sys.exit(
            f"error: this command needs {error.name}, which is not installed. "
            "Run pip install '.[train]' in a clone of Plimsoll, or use the image's train target."
        )
