import asyncio
import socket

import aiohttp
from prometheus_client import CollectorRegistry, Gauge

from plimsoll_kube.health import serving_health


async def test_the_loop_goes_on_during_a_scrape_in_a_thread():
    loop, registry = asyncio.get_running_loop(), CollectorRegistry()

    def ask_the_loop():
        return asyncio.run_coroutine_threadsafe(asyncio.sleep(0, 7), loop).result(timeout=60)

    Gauge("answer", "From the loop.", registry=registry).set_function(ask_the_loop)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    async with (
        serving_health(
            host="127.0.0.1", port=port, registry=registry, unready=lambda: None, scrape_in_thread=True
        ),
        aiohttp.request("GET", f"http://127.0.0.1:{port}/metrics") as reply,
    ):
        assert "answer 7.0" in await reply.text()
