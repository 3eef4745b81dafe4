"""`plimsoll ui`."""

import contextlib
import errno
import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from plimsoll_cli.errors import fail, reported
from plimsoll_cli.prices import CorePrice, GibPrice, prices_of

if TYPE_CHECKING:
    from plimsoll_web.snapshot import Scope

_PORT = 8470


def ui(
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help=f"By default {_PORT}, or any free port if that is taken."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the site as files, and do not serve it.")
    ] = None,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="By default, all that you may view.")
    ] = None,
    core_price: CorePrice = None,
    gib_price: GibPrice = None,
    kubeconfig: Annotated[Path | None, typer.Option(help="By default, the one that kubectl uses.")] = None,
) -> None:
    """Show what is saved, what could be, and why, as a read-only site on this machine."""
    import asyncio

    from plimsoll_kube.api.credentials import own_namespace
    from plimsoll_kube.api.errors import KubeError
    from plimsoll_web.snapshot import Scope

    if port is not None and out:
        fail("take --port or --out, not both")
    if namespace is not None and not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", namespace):
        fail("a namespace has up to 63 lower-case letters, digits and '-'")
    with reported(KubeError):
        prices = prices_of(core_price, gib_price)
        scope = Scope(namespace=namespace, own_namespace=own_namespace(kubeconfig), prices=prices)
        if out:
            asyncio.run(_write(kubeconfig, scope, out))
        else:
            with contextlib.suppress(KeyboardInterrupt):
                asyncio.run(_serve(kubeconfig, scope, port))


async def _serve(kubeconfig: Path | None, scope: "Scope", port: int | None) -> None:
    from plimsoll_cli.namespaces import check_namespace
    from plimsoll_kube.api.client import connect
    from plimsoll_web.server import HOST, Readings, listen, serve
    from plimsoll_web.snapshot import read_snapshot

    async with connect(kubeconfig, manager="plimsoll-cli") as client:
        await check_namespace(client, scope.namespace)
        try:
            listener = listen(_PORT if port is None else port)
        except OSError as error:
            if port is not None or error.errno != errno.EADDRINUSE:
                why = "it is in use" if error.errno == errno.EADDRINUSE else error.strerror
                fail(f"cannot serve on port {port or _PORT}: {why}. Choose another with --port.")
            listener = listen(0)
        typer.echo(f"Open http://{HOST}:{listener.getsockname()[1]}/ in a browser. Ctrl-C stops the site.")
        await serve(client, Readings(partial(read_snapshot, client, scope)), listener)


async def _write(kubeconfig: Path | None, scope: "Scope", folder: Path) -> None:
    from rich.console import Console

    from plimsoll_cli.namespaces import check_namespace
    from plimsoll_kube.api.client import connect
    from plimsoll_kube.api.errors import KubeError
    from plimsoll_web.export import check_folder, write_site
    from plimsoll_web.pages import Site
    from plimsoll_web.server import what_to_do
    from plimsoll_web.snapshot import read_snapshot

    check_folder(folder)
    async with connect(kubeconfig, manager="plimsoll-cli") as client:
        await check_namespace(client, scope.namespace)
        with Console(stderr=True).status("Connecting") as status:
            try:
                snapshot = await read_snapshot(client, scope, status.update)
            except KubeError as error:
                fail(f"{error}. {what_to_do(error)}")
            pages = await write_site(Site(snapshot), client, folder, status.update)
    shown = f"namespace {snapshot.namespace}" if snapshot.namespace else "the whole cluster"
    typer.echo(f"Wrote {pages:,} pages about {shown}. Open {folder / 'index.html'} in a browser.")
