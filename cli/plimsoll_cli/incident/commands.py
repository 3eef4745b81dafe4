"""The options of `plimsoll status`, `pause` and `resume`."""

import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from plimsoll_cli.errors import fail, reported
from plimsoll_kube.api.errors import ForbiddenError, KubeError
from plimsoll_kube.objects.durations import duration_seconds

if TYPE_CHECKING:
    from plimsoll_kube.api.client import Client

Result = TypeVar("Result")
Kubeconfig = Annotated[Path | None, typer.Option(help="By default, the one that kubectl uses.")]
Namespace = Annotated[str | None, typer.Option("--namespace", "-n", help="By default, the whole cluster.")]

_LONGEST_SECONDS = 366 * 86400


def status(
    namespace: Namespace = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with nothing left out.")] = False,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Show what is on, paused, stale or stuck, and what to do about it."""
    import msgspec

    from plimsoll_cli.incident.screen import screen
    from plimsoll_kube.api.credentials import own_namespace
    from plimsoll_kube.status.survey import survey

    async def read(client: "Client") -> str:
        try:
            found = await survey(client, namespace)
        except ForbiddenError:
            if namespace or (own := own_namespace(kubeconfig)) == "default":
                raise
            found = await survey(client, own)
        return msgspec.json.format(msgspec.json.encode(found)).decode() if as_json else screen(found)

    typer.echo(_run(kubeconfig, namespace, read))


def pause(
    reason: Annotated[str, typer.Option(help="Why. Others see it beside your name.")],
    namespace: Namespace = None,
    restore: Annotated[bool, typer.Option("--restore", help="Also give the written requests back.")] = False,
    length: Annotated[
        str | None, typer.Option("--for", metavar="DURATION", help="End by itself after this, such as 2h.")
    ] = None,
    wait: Annotated[
        str, typer.Option(metavar="DURATION", help="How long to follow a restore, which goes on regardless.")
    ] = "5m",
    kubeconfig: Kubeconfig = None,
) -> None:
    """Stop every cut and every move, and admit new pods as written."""
    from plimsoll_cli.incident.switch import follow, start_pause
    from plimsoll_kube.sizing.pauses import MAX_TEXT_LENGTH

    if not 0 < len(reason.strip()) <= MAX_TEXT_LENGTH:
        fail(f"--reason takes from 1 to {MAX_TEXT_LENGTH} characters")
    seconds, wait_seconds = None if length is None else _seconds("--for", length), _seconds("--wait", wait)
    if seconds is not None and seconds < 1:
        fail("--for must be a second or more. Leave it out for a pause that lasts until `plimsoll resume`.")

    async def run(client: "Client") -> bool:
        started = await start_pause(client, namespace, reason=reason, restore=restore, seconds=seconds)
        return not restore or await follow(client, started, wait_seconds=wait_seconds)

    if not _run(kubeconfig, namespace, run):
        raise typer.Exit(1)


def resume(namespace: Namespace = None, kubeconfig: Kubeconfig = None) -> None:
    """End a pause. Requests are lowered again a few pods at a time."""
    from plimsoll_cli.incident.switch import end_pause

    _run(kubeconfig, namespace, lambda client: end_pause(client, namespace))


def _seconds(option: str, text: str) -> float:
    try:
        seconds = duration_seconds(text.strip())
    except (ValueError, OverflowError) as error:
        fail(f"{option}: {error}")
    if seconds > _LONGEST_SECONDS:
        fail(f"{option} can be a year at most")
    return seconds


def _run(
    kubeconfig: Path | None, namespace: str | None, job: Callable[["Client"], Awaitable[Result]]
) -> Result:
    import asyncio

    from plimsoll_kube.api.client import connect

    if namespace is not None and not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", namespace):
        fail("a namespace has up to 63 lower-case letters, digits and '-'")

    async def run() -> Result:
        async with connect(kubeconfig) as client:
            return await job(client)

    with reported(KubeError):
        try:
            return asyncio.run(run())
        except ForbiddenError as error:
            fail(str(error) if namespace else f"{error}. Name your own namespace with --namespace.")
