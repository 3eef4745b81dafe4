"""A loopback relay between an operator and the API server, which can delay a write or cut the watches."""

import asyncio
import queue
import socket
import threading
from contextlib import suppress

import aiohttp
import yaml
from aiohttp import web

from plimsoll_kube.api.credentials import load_credentials

_ERROR = b'{"type":"ERROR","object":{"kind":"Status","code":%d,"message":"cannot resume"}}\n'


class Relay:
    def __init__(self, plane, kubeconfig):
        self._upstream = load_credentials(plane.kubeconfig)
        self._listener = socket.create_server(("127.0.0.1", 0))
        config = yaml.safe_load(plane.kubeconfig.read_text())
        config["clusters"][0]["cluster"] = {"server": f"http://127.0.0.1:{self._listener.getsockname()[1]}"}
        kubeconfig.write_text(yaml.safe_dump(config))
        self.kubeconfig = kubeconfig
        self._hold = None
        self._held = queue.Queue()
        self._cut = False
        self._must_list = {}  # by path: whether its watch has expired
        self._code = 410
        self._streams = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)

    def __enter__(self):
        self._thread.start()
        self._call(self._start())
        return self

    def __exit__(self, *_):
        self._call(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def hold_next(self, path_part, body_part=""):
        """Keeps back the next such write. It is then as if its sender had frozen just before sending it."""
        self._hold = path_part, body_part.encode()

    def held(self):
        """Waits for that write, and returns a function that sends it on and gives the HTTP status."""
        call = self._held.get(timeout=60)

        async def send():
            async with self._send(*call) as reply:
                return reply.status

        return lambda: self._call(send())

    def cut_watches(self):
        self._cut = True
        self._loop.call_soon_threadsafe(lambda: [stream.close() for stream in self._streams])

    def mend_watches(self, code=410):
        """They cannot resume where they broke off, so what was deleted meanwhile is never announced."""
        self._code = code
        self._must_list = dict.fromkeys(self._must_list, True)
        self._cut = False

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(60)

    async def _start(self):
        self._session = aiohttp.ClientSession()
        self._runner = web.ServerRunner(web.Server(self._relay, access_log=None), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.SockSite(self._runner, self._listener).start()

    async def _stop(self):
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        await self._runner.cleanup()
        await self._session.close()

    def _send(self, method, path, content_type, body):
        headers = {"Authorization": self._upstream.authorization, "Content-Type": content_type}
        headers["User-Agent"] = "plimsoll-operator"
        url = self._upstream.server + path
        return self._session.request(method, url, data=body or None, headers=headers, ssl=self._upstream.tls)

    async def _relay(self, request):
        body, watching = await request.read(), "watch" in request.query
        call = request.method, request.raw_path, request.headers.get("Content-Type", "application/json"), body
        if body and self._hold and self._hold[0] in request.path and self._hold[1] in body:
            self._hold = None
            self._held.put(call)
            await asyncio.Event().wait()
        if watching and self._cut:
            return web.Response(status=503)
        if watching and self._must_list.setdefault(request.path, False):
            self._must_list[request.path] = False
            return web.Response(body=_ERROR % self._code, content_type="application/json")
        async with self._send(*call) as reply:
            response = web.StreamResponse(status=reply.status, headers={"Content-Type": reply.content_type})
            if watching:
                self._streams.add(reply)
            with suppress(aiohttp.ClientError, ConnectionError):
                await response.prepare(request)
                async for chunk in reply.content.iter_any():
                    await response.write(chunk)
            self._streams.discard(reply)
            return response
