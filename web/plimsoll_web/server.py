"""Serves the site on loopback. The cluster is read again only while somebody is looking."""

import asyncio
import contextlib
import mimetypes
import socket
import time
from collections.abc import Awaitable, Callable

import uvicorn
from fastapi import FastAPI
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import HTMLResponse, Response

from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import ForbiddenError, KubeError, NotFoundError
from plimsoll_web import addresses
from plimsoll_web.pages import CONTENT_POLICY, STATIC_FILES, Site, render
from plimsoll_web.snapshot import Progress, Snapshot

HOST = "127.0.0.1"
_FRESH_SECONDS = 5.0
_REST = 10  # times as long as a reading took, to spare a large cluster's API server
_WAIT_SECONDS, _FIRST_WAIT_SECONDS = 0.4, 2.0  # for a reading that is under way
_SLOW_SECONDS = 5.0
_HEADERS = {
    "Content-Security-Policy": f"{CONTENT_POLICY}; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def what_to_do(error: KubeError) -> str:
    if isinstance(error, NotFoundError):
        return "This cluster has no WorkloadProfiles. Install or upgrade Plimsoll's chart."
    if isinstance(error, ForbiddenError):
        return "Name a namespace that you may view, with `plimsoll ui -n NAMESPACE`."
    return "Check that `kubectl get nodes` works with the same kubeconfig."


class Readings:
    """The newest site, and the one reading that may be under way."""

    def __init__(self, read: Callable[[Progress], Awaitable[Snapshot]]) -> None:
        self.site: Site | None = None
        self.error: KubeError | None = None  # of the last reading
        self.step = "Connecting"
        self._read = read
        self._task: asyncio.Task[None] | None = None
        self._fresh_until = 0.0
        self._took = 0.0  # seconds, for the last reading that worked

    @property
    def under_way(self) -> bool:
        return self._task is not None and not self._task.done()

    def start(self) -> None:
        if not self.under_way and time.monotonic() >= self._fresh_until:
            self._task = asyncio.create_task(self._run())

    async def freshen(self) -> None:
        self.start()
        if self._task:
            # A large cluster is never read in time, so waiting would only hold up the page.
            seconds = _WAIT_SECONDS if self._took < _SLOW_SECONDS else 0
            await asyncio.wait([self._task], timeout=seconds if self.site else _FIRST_WAIT_SECONDS)
            if self._task.done():
                self._task.result()  # a fault of our own is not the cluster's

    async def _run(self) -> None:
        started, rest = time.monotonic(), _FRESH_SECONDS
        try:
            snapshot = await self._read(lambda step: setattr(self, "step", step))
            self.site, self.error = await asyncio.to_thread(Site, snapshot), None
            self._took = time.monotonic() - started
            rest = max(rest, _REST * self._took)
        except KubeError as error:
            self.error = error
        self._fresh_until = time.monotonic() + rest


def create_app(client: Client, readings: Readings) -> FastAPI:
    app = FastAPI(openapi_url=None)
    # Another site could point a name of its own at loopback, and read these pages in the caller's browser.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"], www_redirect=False)

    def html(text: str, status: int = 200) -> Response:
        return HTMLResponse(text, status, _HEADERS | {"Cache-Control": "no-store"})

    @app.api_route("/{address:path}", methods=["GET", "HEAD"])
    async def page(address: str) -> Response:
        address = address or addresses.CLUSTER
        if file := STATIC_FILES.get(address):
            headers = _HEADERS | {"Cache-Control": "max-age=600"}
            return Response(file.read_bytes(), headers=headers, media_type=mimetypes.guess_type(address)[0])
        await readings.freshen()
        site, error, notice = readings.site, readings.error, ""
        if site is None and error:
            return html(
                render("unreachable.html", address=address, error=error, advice=what_to_do(error)), 503
            )
        if site is None:
            return html(render("loading.html", address=address, step=readings.step), 202)
        if error:
            notice = (
                f"These figures are old, because the cluster cannot be read: {error}. {what_to_do(error)}"
            )
        elif readings.under_way:
            notice = "The cluster is being read again. Reload this page in a moment for newer figures."
        if text := await site.page(address, client, notice=notice):
            return html(text)
        return html(render("missing.html", address=address, snapshot=site.snapshot), 404)

    return app


def listen(port: int) -> socket.socket:
    return socket.create_server((HOST, port))


async def serve(client: Client, readings: Readings, listener: socket.socket) -> None:
    """Until it is interrupted."""
    readings.start()
    app = create_app(client, readings)
    config = uvicorn.Config(app, log_level="warning", lifespan="off", ws="none", timeout_graceful_shutdown=2)
    with contextlib.closing(listener):
        await uvicorn.Server(config).serve([listener])
