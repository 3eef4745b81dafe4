"""`plimsoll hook`: what the chart's hook pods run. It is hidden, and may change with the chart."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from plimsoll_cli.errors import reported

if TYPE_CHECKING:
    from plimsoll_kube.api.client import Client

app = typer.Typer(no_args_is_help=True, help="Run one of the chart's hooks.")

Kubeconfig = Annotated[Path | None, typer.Option(help="By default, the pod's service account is used.")]


@app.command()
def crds(folder: Path, kubeconfig: Kubeconfig = None) -> None:
    """Bring the CRDs up to date, and clear the way for the webhooks."""
    from plimsoll_operator.hooks.crds import upgrade_crds
    from plimsoll_operator.hooks.webhooks import reclaim_webhooks

    _run(kubeconfig, lambda client: upgrade_crds(client, folder, say=typer.echo))
    _run(kubeconfig, lambda client: reclaim_webhooks(client, say=typer.echo))


@app.command()
def restore(
    namespace: Annotated[str, typer.Option(help="Plimsoll's own.")],
    wait_seconds: Annotated[float, typer.Option()],
    kubeconfig: Kubeconfig = None,
) -> None:
    """If sizing is on, pause the cluster and wait until every pod has its written requests."""
    from plimsoll_operator.hooks.restore import restore_first

    _run(
        kubeconfig,
        lambda client: restore_first(client, namespace=namespace, wait_seconds=wait_seconds, say=typer.echo),
    )


@app.command()
def uninstall(wait_seconds: Annotated[float, typer.Option()], kubeconfig: Kubeconfig = None) -> None:
    """End routing, let waiting pods bind, and list the workloads that name Plimsoll."""
    from plimsoll_operator.hooks.uninstall import wind_down

    _run(kubeconfig, lambda client: wind_down(client, wait_seconds=wait_seconds, say=typer.echo))


@app.command()
def test(
    namespace: Annotated[str, typer.Option(help="Plimsoll's own.")],
    test_namespace: Annotated[str, typer.Option()],
    probe: Annotated[str | None, typer.Option(help="The spec of a pod to place, as JSON.")] = None,
    request: Annotated[str | None, typer.Option(help="A QuotaRequest in the test's namespace.")] = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Check that a pod is scored and that a request is answered."""
    import json

    from plimsoll_operator.hooks.checks import check_placement, check_quota

    async def check(client: "Client") -> None:
        if probe:
            spec = json.loads(probe)
            typer.echo(
                await check_placement(client, namespace=namespace, test_namespace=test_namespace, spec=spec)
            )
        if request:
            typer.echo(await check_quota(client, test_namespace=test_namespace, name=request))

    _run(kubeconfig, check)


def _run(kubeconfig: Path | None, job: Callable[["Client"], Awaitable[None]]) -> None:
    import asyncio

    from plimsoll_kube.api.client import connect
    from plimsoll_kube.api.errors import KubeError
    from plimsoll_operator.hooks.errors import HookError

    async def run() -> None:
        async with connect(kubeconfig) as client:
            await job(client)

    with reported(HookError, KubeError):
        asyncio.run(run())
