"""`plimsoll quota`."""

import json
import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import typer

from plimsoll_cli.errors import fail, reported

if TYPE_CHECKING:
    from plimsoll_kube.api.client import Client

Result = TypeVar("Result")

app = typer.Typer(
    no_args_is_help=True, help="Ask for quota, see who holds what, override it, and adopt today's quotas."
)


def _checked_name(name: str | None) -> str | None:
    if name is not None and not re.fullmatch(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?", name):
        raise typer.BadParameter("a name has up to 253 lower-case letters, digits, '-' and '.'")
    return name


def _name_option(*flags: str, help: str) -> Any:
    return typer.Option(*flags, callback=_checked_name, help=help)


Kubeconfig = Annotated[Path | None, typer.Option(help="By default $KUBECONFIG or ~/.kube/config.")]
Namespace = Annotated[str | None, _name_option("--namespace", "-n", help="By default the kubeconfig's own.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def _run(kubeconfig: Path | None, work: Callable[["Client"], Awaitable[Result]]) -> Result:
    import asyncio

    from plimsoll_cli.quota.asks import AskError
    from plimsoll_kube.api.client import connect
    from plimsoll_kube.api.errors import KubeError, NotFoundError

    async def connected() -> Result:
        async with connect(kubeconfig, manager="plimsoll-cli") as client:
            return await work(client)

    with reported(KubeError, AskError):
        try:
            return asyncio.run(connected())
        except NotFoundError as error:
            fail(
                str(error) if error.reason else "this cluster has no QuotaRequests: install Plimsoll's chart"
            )


@app.command()
def request(
    amounts: Annotated[
        list[str],
        typer.Argument(
            metavar="KEY=QUANTITY...",
            help="The whole quota wanted, such as cpu=8 memory=32Gi. cpu=+4 adds 4.",
        ),
    ],
    namespace: Namespace = None,
    name: Annotated[
        str | None, _name_option(help="By default the namespace's one request, or a new one named compute.")
    ] = None,
    quota_name: Annotated[str | None, _name_option(help="The ResourceQuota to create or adopt.")] = None,
    wait: Annotated[float, typer.Option(min=0, max=86400, help="Seconds to wait for the answer.")] = 30,
    kubeconfig: Kubeconfig = None,
    as_json: AsJson = False,
) -> None:
    """File or change a QuotaRequest, and show the answer. Keys that you leave out are kept."""
    from plimsoll_cli.quota import asks
    from plimsoll_cli.quota.tables import print_amounts, print_request, printable
    from plimsoll_kube.api.credentials import own_namespace
    from plimsoll_operator.quota.api.records import Request
    from plimsoll_operator.quota.reports import survey

    with reported(asks.AskError):
        hard = asks.parse_asks(amounts)

    async def ask(client: "Client") -> dict[str, Any]:
        where = namespace or own_namespace(kubeconfig)
        filed = await asks.file_request(client, where, hard, name=name, quota_name=quota_name)
        answered = await asks.wait_for_answer(client, filed, seconds=wait)
        return survey.request_report(Request(answered), await survey.visible_quotas(client, where))

    report = _run(kubeconfig, ask)
    rejected = report["phase"] == "Rejected"
    if as_json:
        typer.echo(json.dumps(report, indent=2))
    elif rejected:
        print_amounts(report)
    else:
        print_request(report)
    if rejected:  # not by `fail`, which would add a second JSON document
        typer.echo(f"error: {printable(report['message'])}", err=True)
    if rejected or (report["phase"] == "Unanswered" and wait):
        raise typer.Exit(1)


@app.command()
def status(
    namespace: Namespace = None,
    pool: Annotated[str | None, _name_option(help="Show this pool, in place of a namespace.")] = None,
    kubeconfig: Kubeconfig = None,
    as_json: AsJson = False,
    output: Annotated[
        Literal["table", "csv", "json"],
        typer.Option("--output", "-o", help="csv has the pool's groups and teams."),
    ] = "table",
    as_csv: Annotated[bool, typer.Option("--csv", help="The same as --output csv.")] = False,
) -> None:
    """Show a namespace's requests, and the whole pool if you may see it."""
    from plimsoll_cli.quota.tables import print_holdings_csv, print_pool, print_request
    from plimsoll_kube.api.credentials import own_namespace
    from plimsoll_operator.quota.reports import survey

    async def read(client: "Client") -> dict[str, Any]:
        where = namespace or (None if pool else own_namespace(kubeconfig))
        return await survey.status_report(client, where, pool)

    report = _run(kubeconfig, read)
    if as_json or output == "json":
        typer.echo(json.dumps(report, indent=2))
        return
    if as_csv or output == "csv":
        if not report["pools"]:
            fail(f"CSV shows a pool, and you can see none. {survey.ASK_FOR_POOL_VIEWER}")
        print_holdings_csv(report["pools"])
        return
    if report["namespace"] and not report["requests"]:
        typer.echo(
            f"Namespace {report['namespace']} has no QuotaRequest. File one with `plimsoll quota request`.\n"
        )
    for found in report["requests"]:
        print_request(found)
    for found in report["pools"]:
        print_pool(found)


@app.command()
def override(
    amounts: Annotated[
        list[str],
        typer.Argument(metavar="KEY=AMOUNT...", help="The whole quota, such as cpu=90. cpu=+8 adds 8."),
    ],
    namespace: Annotated[str, _name_option("--namespace", "-n", help="The team's namespace.")],
    duration: Annotated[str, typer.Option("--for", help="How long, such as 90m or 2d.")],
    reason: Annotated[str, typer.Option(help="Shown to the team.")],
    wait: Annotated[float, typer.Option(min=0, max=86400, help="Seconds to wait until it is enforced.")] = 30,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Set a namespace's quota at once, above every limit, for a time."""
    from plimsoll_cli.quota import asks, overrides
    from plimsoll_kube.objects.durations import duration_seconds

    with reported(ValueError):
        hard, seconds = asks.parse_asks(amounts), duration_seconds(duration)
    if not 1 <= seconds <= 366 * 86400:
        fail("--for is from 1s to 366d")
    if not 0 < len(reason.strip()) <= 256:
        fail("--reason has from 1 to 256 characters")

    async def add(client: "Client") -> bool:
        pool, entry = await overrides.add_override(
            client, namespace, hard, seconds=seconds, reason=reason.strip()
        )
        given = ", ".join(f"{key}={amount}" for key, amount in entry["hard"].items())
        typer.echo(f"Pool {pool} sets {given} for {namespace} until {entry['until']}.")
        return not wait or await overrides.wait_until_enforced(client, entry, seconds=wait)

    if not _run(kubeconfig, add):
        fail("the override is stored, and not yet enforced. Is the operator running, and the pool Ready?")


@app.command()
def adopt(
    namespace: Annotated[
        str | None, _name_option("--namespace", "-n", help="By default every namespace that is in a pool.")
    ] = None,
    pool: Annotated[str | None, _name_option(help="Only this pool's namespaces.")] = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Print QuotaRequests equal to today's quotas, with the steps for Argo CD and Flux. Changes nothing."""
    from plimsoll_cli.quota import adoption

    manifests, notes = _run(kubeconfig, lambda client: adoption.find_adoptable(client, namespace, pool))
    for note in notes:
        typer.echo(note, err=True)
    if manifests:
        typer.echo(adoption.as_yaml(manifests), nl=False)
    else:
        typer.echo("There is no quota to adopt.", err=True)
