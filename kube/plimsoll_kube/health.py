"""Serves /healthz, /readyz and /metrics."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

Problem = Callable[[], str | None]  # what is wrong, or None


@asynccontextmanager
async def serving_health(
    *,
    host: str,
    port: int,
    registry: CollectorRegistry,
    unready: Problem,
    unhealthy: Problem = lambda: None,
    routes: Sequence[web.RouteDef] = (),
    scrape_in_thread: bool = False,
) -> AsyncIterator[None]:
    """Serves on the running loop, so that a service whose loop is stuck fails its probes.

    `scrape_in_thread` leaves the loop free during a long scrape. Every collector must be safe for that.
    """

    def verdict(problem: str | None) -> web.Response:
        return web.Response(status=503 if problem else 200, text=f"{problem or 'ok'}\n")

    async def healthz(_: web.Request) -> web.Response:
        return verdict(unhealthy())

    async def readyz(_: web.Request) -> web.Response:
        return verdict(unready())

    async def metrics(_: web.Request) -> web.Response:
        body = (
            await asyncio.to_thread(generate_latest, registry)
            if scrape_in_thread
            else generate_latest(registry)
        )
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", metrics)])
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
        yield
    finally:
        await runner.cleanup()
