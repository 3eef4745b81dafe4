"""Turns the failures that a user can mend into one line on standard error, and into JSON if asked."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, NoReturn

import typer
from typer.core import TyperGroup


class _FailedError(typer.Exit):
    def __init__(self, message: str) -> None:
        super().__init__(1)
        self.message = message


class JsonErrorsGroup(TyperGroup):
    """A command that was to print JSON prints its error as JSON too, even an error in its arguments."""

    def invoke(self, ctx: Any) -> Any:
        as_json = _asks_for_json(ctx.args)
        try:
            return super().invoke(ctx)
        except (_FailedError, typer.TyperException) as error:
            if as_json:
                message = error.message if isinstance(error, _FailedError) else error.format_message()
                typer.echo(json.dumps({"error": message}, indent=2))
            raise


def _asks_for_json(arguments: Sequence[str]) -> bool:
    return bool(
        {"--json", "--output=json", "-ojson"}.intersection(arguments)
        or {("--output", "json"), ("-o", "json")}.intersection(pairwise(arguments))
    )


def fail(message: str) -> NoReturn:
    typer.echo(f"error: {message}", err=True)
    raise _FailedError(message)


@contextmanager
def reported(*expected: type[Exception]) -> Iterator[None]:
    """Reports the given errors, and those of the file system, without a traceback."""
    try:
        yield
    except expected as error:
        fail(str(error))
    except BrokenPipeError:
        raise  # typer ends quietly when a pager or `head` has had enough
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
