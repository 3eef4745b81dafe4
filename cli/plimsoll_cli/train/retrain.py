"""`plimsoll hook retrain`: what the chart's retraining CronJob runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from plimsoll_cli.errors import reported
from plimsoll_cli.trace import commands as trace
from plimsoll_cli.train import placement as train_placement
from plimsoll_cli.train import quota as train_quota

if TYPE_CHECKING:
    from plimsoll_policy.models.files import Kind
    from plimsoll_policy.placement import Goal
    from plimsoll_training.publishing import PublishedModel


def retrain(
    folder: Annotated[
        Path, typer.Option(help="Holds the work, so that a second try goes on from the first.")
    ],
    namespace: Annotated[str, typer.Option(help="Where the ConfigMaps are.")],
    prometheus_url: Annotated[str, typer.Option()],
    duration: str = "7d",
    selector: str = "",
    prometheus_token_file: Path | None = None,
    prometheus_ca_file: Path | None = None,
    prometheus_basic_auth_file: Path | None = None,
    prometheus_header: list[str] | None = None,
    prometheus_header_file: list[str] | None = None,
    placement_config_map: str | None = None,
    quota_config_map: str | None = None,
    goal: Literal["spread", "pack"] = "spread",
    kubeconfig: Path | None = None,
) -> None:
    """Record the cluster, fine-tune each published model, and publish those that do better."""
    from plimsoll_kube.api.errors import KubeError
    from plimsoll_policy.models.files import ModelError
    from plimsoll_training.publishing import PublishedModel

    recorded = folder / "trace"
    if not (recorded / "trace.json").exists() or (recorded / ".recording").exists():
        trace.record(
            out=recorded,
            duration=duration,
            prometheus_url=prometheus_url,
            prometheus_token_file=prometheus_token_file,
            prometheus_ca_file=prometheus_ca_file,
            prometheus_basic_auth_file=prometheus_basic_auth_file,
            prometheus_header=prometheus_header,
            prometheus_header_file=prometheus_header_file,
            selector=selector,
            kubeconfig=kubeconfig,
            cluster_rules=True,
        )
    config_maps: dict[Kind, str | None] = {"placement": placement_config_map, "quota": quota_config_map}
    if not (recorded / "tenants.parquet").exists():
        del config_maps["quota"]
    failed = False
    for kind, name in config_maps.items():
        if name and not (done := folder / f"{kind}.done").exists():
            published = PublishedModel(kubeconfig=kubeconfig, namespace=namespace, config_map=name, kind=kind)
            try:
                with reported(KubeError, ModelError):
                    _improve(published, recorded, folder, goal)
                    done.touch()
            except typer.Exit:  # it has said why, and the other model may still gain
                failed = True
    raise typer.Exit(int(failed))


def _improve(published: "PublishedModel", recorded: Path, folder: Path, goal: "Goal") -> None:
    import asyncio

    old, new = (folder / f"{age}-{published.kind}.safetensors" for age in ("old", "new"))
    old.write_bytes(asyncio.run(published.read()))
    new.unlink(missing_ok=True)
    if published.kind == "placement":
        train_placement.placement(traces=[recorded], out=new, start=old, goal=goal)
    else:
        train_quota.quota(traces=[recorded], out=new, start=old)
    if new.exists():
        asyncio.run(published.replace(old.read_bytes(), new.read_bytes()))
        typer.echo(f"Published the new {published.kind} model to the ConfigMap {published.config_map}.")
