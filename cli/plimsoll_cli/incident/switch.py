"""Starts and ends a pause."""

import contextlib
import math
import time

import typer

from plimsoll_cli.namespaces import check_namespace
from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import ForbiddenError, NotFoundError
from plimsoll_kube.sizing.pauses import Pause, find_pause, list_pauses, pause_path, write_pause
from plimsoll_kube.sizing.restores import follow_restore, listing
from plimsoll_kube.status.installation import plimsoll_namespace

_WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


async def start_pause(
    client: Client, namespace: str | None, *, reason: str, restore: bool, seconds: float | None
) -> Pause:
    own = await plimsoll_namespace(client, required=namespace is None)
    review = await client.create(_WHO_AM_I, {"kind": "SelfSubjectReview"})
    now = time.time()
    pause = Pause(
        namespace=namespace or own,
        whole_cluster=namespace in (None, own),
        reason=" ".join(reason.split()),
        by=review["status"]["userInfo"]["username"],
        since=now,
        until=now + seconds if seconds else math.inf,
        restore=restore,
    )
    earlier = await find_pause(client, pause.namespace, own_namespace=own)
    await write_pause(client, pause, owners=[])
    if earlier and earlier.holds_at(now):
        typer.echo(f"Before, {earlier.describe()}")
    typer.echo(f"Now {pause.describe()}")
    typer.echo("Nothing is lowered or moved, and new pods start as written.")
    if not restore:
        typer.echo("Running pods keep their present requests. Add --restore to give the written ones back.")
    typer.echo(f"To end the pause, run `{pause.resume_command}`.")
    return pause


async def follow(client: Client, pause: Pause, *, wait_seconds: float) -> bool:
    """Whether every pod was restored."""
    typer.echo("Restoring. Ctrl-C stops this report, and the restore goes on.")
    namespace = None if pause.whole_cluster else pause.namespace
    wait_seconds = min(wait_seconds, pause.until - time.time())
    if not (left := await follow_restore(client, namespace, wait_seconds=wait_seconds, say=typer.echo)):
        typer.echo("Every pod has its written requests.")
        return True
    typer.echo(listing(left))
    if pause.holds_at(time.time()):
        typer.echo(
            "The restore goes on, and `plimsoll status` shows it. A deleted pod comes back as written."
        )
    else:
        typer.echo("The pause has expired, and the restore ended with it.")
    return False


async def end_pause(client: Client, namespace: str | None) -> None:
    own = await plimsoll_namespace(client, required=namespace is None)
    await check_namespace(client, namespace)
    scope = "the cluster" if namespace in (None, own) else f"namespace {namespace}"
    ended = await find_pause(client, namespace or own, own_namespace=own)
    with contextlib.suppress(NotFoundError):
        await client.delete(pause_path(namespace or own))
    if ended and ended.holds_at(time.time()):
        typer.echo(f"Resumed {scope}, which {ended.by or 'someone'} had paused: {ended.reason}")
    else:
        typer.echo(f"There was no pause on {scope}.")
    with contextlib.suppress(ForbiddenError):  # a team sees no pause but its own
        for other in await list_pauses(client, own_namespace=own):
            if other.holds_at(time.time()) and (other.whole_cluster or namespace is None):
                typer.echo(f"Still, {other.describe()}. `{other.resume_command}` ends that.")
