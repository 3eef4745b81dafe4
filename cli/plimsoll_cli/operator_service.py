"""`plimsoll operator`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from plimsoll_cli.errors import fail, reported
from plimsoll_cli.extender import LearnFor, learning_seconds


def operator(
    kubeconfig: Annotated[
        Path | None,
        typer.Option(help="By default $KUBECONFIG, the pod's service account, or ~/.kube/config."),
    ] = None,
    namespace: Annotated[
        str, typer.Option(help="Where the Lease and the pools' histories are kept.")
    ] = "plimsoll-system",
    host: Annotated[str, typer.Option(help="The address that both ports listen on.")] = "127.0.0.1",
    metrics_port: Annotated[
        int, typer.Option(min=0, max=65535, help="Serves /healthz, /readyz and /metrics.")
    ] = 9090,
    model: Annotated[
        Path | None, typer.Option(help="A quota model in place of the shipped one. Reloaded when it changes.")
    ] = None,
    quota: Annotated[bool, typer.Option(help="Answer QuotaRequests.")] = True,
    nudge: Annotated[
        bool, typer.Option("--nudge", help="Wake a workload that quota blocked, as soon as its grant comes.")
    ] = False,
    lease_seconds: Annotated[
        int, typer.Option(min=1, max=300, help="How long a standby waits for a silent leader.")
    ] = 10,
    cert_dir: Annotated[
        Path | None, typer.Option(help="A folder with tls.crt and tls.key. Turns the webhooks on.")
    ] = None,
    webhook_port: Annotated[int, typer.Option(min=0, max=65535, help="Serves the webhooks.")] = 9443,
    issue_certificate: Annotated[
        bool, typer.Option("--issue-certificate", help="Issue and renew the certificate in --cert-dir.")
    ] = False,
    routing: Annotated[
        str | None,
        typer.Option(help="Route pods to Plimsoll's scheduler. Takes its node pool as JSON, or {}."),
    ] = None,
    scheduler_version: Annotated[
        str | None,
        typer.Option(help="The version of Plimsoll's kube-scheduler, to compare with the cluster's."),
    ] = None,
    sizing: Annotated[bool, typer.Option("--sizing", help="Size pods by their WorkloadProfiles.")] = False,
    learn_for: LearnFor = "24h",
    placeholder_image: Annotated[
        str, typer.Option(help="For the pods that hold room for a replacement. It is never pulled.")
    ] = "plimsoll",
) -> None:
    """Answer QuotaRequests, and serve the admission webhooks."""
    import uvloop

    from plimsoll_kube.api.errors import KubeError
    from plimsoll_operator.routing.rules import parse_node_pool
    from plimsoll_operator.service import Settings, StartError, serve
    from plimsoll_policy.models.files import ModelError

    if not cert_dir and (issue_certificate or routing is not None):
        fail("--issue-certificate and --routing need --cert-dir")
    if sizing and not cert_dir:
        fail("--sizing needs --cert-dir")
    with reported(ValueError):
        node_pool = None if routing is None else parse_node_pool(routing)
    settings = Settings(
        kubeconfig=kubeconfig,
        namespace=namespace,
        host=host,
        metrics_port=metrics_port,
        webhook_port=webhook_port,
        cert_dir=cert_dir,
        issue_certificate=issue_certificate,
        quota=quota,
        model=model,
        nudge=nudge,
        lease_seconds=lease_seconds,
        routing=node_pool,
        scheduler_version=scheduler_version,
        sizing=sizing,
        learn_for_seconds=learning_seconds(learn_for),
        placeholder_image=placeholder_image,
    )
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("uvicorn").setLevel(logging.WARNING)
    logging.getLogger("kopf").setLevel(logging.CRITICAL)  # each failure that matters is logged once, by us
    with reported(KubeError, ModelError, StartError):
        uvloop.run(serve(settings))
