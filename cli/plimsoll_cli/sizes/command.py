"""The command line of `plimsoll sizes`."""

import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from plimsoll_cli.checking import checked_placement
from plimsoll_cli.errors import fail, reported

if TYPE_CHECKING:
    from plimsoll_cli.sizes.rows import Row


class Output(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    kustomize = "kustomize"


def sizes(
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="By default, all namespaces.")
    ] = None,
    trace: Annotated[Path | None, typer.Option(help="Learn from a placement trace, not a cluster.")] = None,
    output: Annotated[Output, typer.Option("--output", "-o", help="The format.")] = Output.table,
    kubeconfig: Annotated[Path | None, typer.Option(help="By default $KUBECONFIG or ~/.kube/config.")] = None,
) -> None:
    """Show the requests that Plimsoll advises, and what they would save."""
    from plimsoll_cli.sizes import formats

    rows = _from_trace(trace) if trace else _from_cluster(kubeconfig, namespace, output)
    rows = sorted((row for row in rows if namespace in (None, row.namespace)), key=lambda row: row[:3])
    if not rows:
        missing = "The trace has no workload" if trace else "There is no WorkloadProfile yet"
        typer.echo(f"{missing} in namespace {namespace}." if namespace else f"{missing}.", err=True)
    with reported():
        typer.echo(getattr(formats, f"as_{output.value}")(rows), nl=False)


def _from_trace(folder: Path) -> "list[Row]":
    from rich.console import Console
    from rich.progress import track

    from plimsoll_cli.sizes.trace import rows_of_trace
    from plimsoll_traces import TraceError

    with reported(TraceError):
        trace = checked_placement(folder)
    console = Console(stderr=True)
    return rows_of_trace(trace, track(range(trace.steps), "Learning", console=console, transient=True))


def _from_cluster(kubeconfig: Path | None, namespace: str | None, output: Output) -> "list[Row]":
    import asyncio

    from plimsoll_cli.sizes.patchable import patchable
    from plimsoll_cli.sizes.rows import rows_of_profile
    from plimsoll_kube.api.client import connect
    from plimsoll_kube.api.errors import ForbiddenError, KubeError, NotFoundError
    from plimsoll_kube.sizing.profiles import PROFILES, Profile, profiles_in

    if namespace is not None and not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", namespace):
        fail("a namespace has up to 63 lower-case letters, digits and '-'")

    async def listed() -> "list[Row]":
        async with connect(kubeconfig, manager="plimsoll-cli") as client:
            profiles = await client.list_as(profiles_in(namespace) if namespace else PROFILES, Profile)
            rows = [row for profile in profiles for row in rows_of_profile(profile)]
            return await patchable(client, rows, namespace) if output is Output.kustomize else rows

    with reported(KubeError):
        try:
            return asyncio.run(listed())
        except NotFoundError:
            fail("this cluster has no WorkloadProfiles: install or upgrade Plimsoll's chart, or use --trace")
        except ForbiddenError as error:
            fail(str(error) if namespace else f"{error}. Name your own with --namespace.")
