"""The command line of `plimsoll sizes`."""

import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from plimsoll_cli.checking import checked_placement
from plimsoll_cli.errors import fail, reported
from plimsoll_cli.prices import CorePrice, GibPrice, prices_of

if TYPE_CHECKING:
    from plimsoll_cli.sizes.findings import Findings
    from plimsoll_policy.savings.prices import Prices


class Output(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    kustomize = "kustomize"


class By(StrEnum):
    container = "container"
    workload = "workload"
    namespace = "namespace"
    reason = "reason"


def sizes(
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="By default, all namespaces.")
    ] = None,
    by: Annotated[By, typer.Option(help="What each row is.")] = By.container,
    core_price: CorePrice = None,
    gib_price: GibPrice = None,
    trace: Annotated[Path | None, typer.Option(help="Learn from a placement trace, not a cluster.")] = None,
    output: Annotated[Output, typer.Option("--output", "-o", help="The format.")] = Output.table,
    kubeconfig: Annotated[Path | None, typer.Option(help="By default $KUBECONFIG or ~/.kube/config.")] = None,
) -> None:
    """Show what sizing has saved, what it could save, and what holds the rest back."""
    from plimsoll_cli.sizes.records import as_csv, as_json
    from plimsoll_cli.sizes.tables import as_table

    prices = prices_of(core_price, gib_price)
    findings = (
        _from_trace(trace, namespace, prices) if trace else _from_cluster(kubeconfig, namespace, prices)
    )
    if not findings.entries:
        missing = "The trace has no workload" if trace else "There is no WorkloadProfile yet"
        typer.echo(f"{missing} in namespace {namespace}." if namespace else f"{missing}.", err=True)
    with reported():
        if output is Output.kustomize:
            _print_patches(findings)
        else:
            if findings.manifests and findings.manifests.refusal:
                typer.echo(f"warning: edits for Git are left out: {findings.manifests.refusal}", err=True)
            write = {Output.table: as_table, Output.csv: as_csv, Output.json: as_json}[output]
            typer.echo(write(findings, by), nl=False)


def _print_patches(findings: "Findings") -> None:
    from plimsoll_cli.sizes.trace import patches_of_trace
    from plimsoll_kube.savings.kustomize import component_text, warnings_of
    from plimsoll_kube.savings.patches import patches_of

    entries, manifests = findings.entries, findings.manifests
    if manifests and manifests.refusal:
        fail(f"patches need the `view` role: {manifests.refusal}")
    found = patches_of(entries, manifests) if manifests else patches_of_trace(entries)
    by_namespace = len({each.outlook.namespace for each in entries}) > 1
    typer.echo(component_text(found, by_namespace=by_namespace), nl=False)
    for warning in warnings_of(found):
        typer.echo(f"warning: {''.join(filter(str.isprintable, warning))}", err=True)


def _from_trace(folder: Path, namespace: str | None, prices: "Prices | None") -> "Findings":
    from rich.console import Console
    from rich.progress import track

    from plimsoll_cli.sizes.findings import Findings
    from plimsoll_cli.sizes.trace import entries_of_trace, nodes_of_trace
    from plimsoll_traces import TraceError

    with reported(TraceError):
        trace = checked_placement(folder)
    steps = track(range(trace.steps), "Learning", console=Console(stderr=True), transient=True)
    entries = [each for each in entries_of_trace(trace, steps) if namespace in (None, each.outlook.namespace)]
    return Findings(entries=entries, prices=prices, nodes=nodes_of_trace(trace))


def _from_cluster(kubeconfig: Path | None, namespace: str | None, prices: "Prices | None") -> "Findings":
    import asyncio

    from rich.console import Console

    from plimsoll_cli.sizes.findings import read_findings
    from plimsoll_kube.api.errors import ForbiddenError, KubeError, NotFoundError

    if namespace is not None and not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", namespace):
        fail("a namespace has up to 63 lower-case letters, digits and '-'")
    with reported(KubeError):
        try:
            with Console(stderr=True).status("Connecting") as status:
                return asyncio.run(read_findings(kubeconfig, namespace, prices, status.update))
        except NotFoundError:
            fail("this cluster has no WorkloadProfiles: install or upgrade Plimsoll's chart, or use --trace")
        except ForbiddenError as error:
            fail(str(error) if namespace else f"{error}. Name your own with --namespace.")
