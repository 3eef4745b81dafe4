"""A stand-in API server, for faults that a real one cannot show and for tests without a cluster."""

import asyncio
import json
import time
from collections import defaultdict
from contextlib import asynccontextmanager

from aiohttp import web

NODES, PODS = "/api/v1/nodes", "/api/v1/pods"


def write_kubeconfig(path, url, user=None, **cluster):
    config = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": url} | cluster}],
        "users": [{"name": "test", "user": user or {"token": "secret"}}],
    }
    path.write_text(json.dumps(config, indent=2) + "\n")
    return path


async def until(check, timeout_s=30):
    deadline = time.monotonic() + timeout_s
    while not check():
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.005)


@asynccontextmanager
async def serving(handler):
    """Yields the URL of a loopback server that gives every request to `handler`."""
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handler)
    runner = web.AppRunner(app, shutdown_timeout=0.01, handler_cancellation=True)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


@asynccontextmanager
async def fake_api(folder):
    api = FakeApi()
    async with serving(api.handle) as url:
        api.kubeconfig = write_kubeconfig(folder / "kubeconfig", url)
        yield api


class FakeApi:
    def __init__(self):
        self.objects = defaultdict(dict, {NODES: {}, PODS: {}})
        self.calls = []  # (path, query)
        self.page_size = 500
        self.refusals = []  # a status for each of the next calls; None lets one pass
        self._version = 0
        self._streams = defaultdict(list)

    def put(self, path, item, *, announce=True):
        self._version += 1
        item = item | {"metadata": item["metadata"] | {"resourceVersion": str(self._version)}}
        self.objects[path][item["metadata"]["name"]] = item
        if announce:
            self.send(path, {"type": "MODIFIED", "object": item})

    def remove(self, path, name, *, announce=True):
        item = self.objects[path].pop(name)
        if announce:
            self.send(path, {"type": "DELETED", "object": item})

    def send(self, path, event):
        for stream in self._streams[path]:
            stream.put_nowait(event if isinstance(event, bytes) else json.dumps(event).encode() + b"\n")

    def is_watched(self, path):
        return bool(self._streams[path])

    async def handle(self, request):
        self.calls.append((request.path, dict(request.query)))
        status = self.refusals.pop(0) if self.refusals else None
        if status or request.path not in self.objects:
            return web.json_response({"code": status or 404, "message": "refused"}, status=status or 404)
        if "watch" in request.query:
            return await self._stream(request)
        items, start = list(self.objects[request.path].values()), int(request.query.get("continue", 0))
        end = start + self.page_size
        metadata = {"resourceVersion": str(self._version), "continue": str(end) if end < len(items) else ""}
        return web.json_response({"metadata": metadata, "items": items[start:end]})

    async def _stream(self, request):
        """Never ends by itself, as a stalled server would not."""
        response, stream = web.StreamResponse(), asyncio.Queue()
        await response.prepare(request)
        self._streams[request.path].append(stream)
        try:
            while True:
                await response.write(await stream.get())
        finally:
            self._streams[request.path].remove(stream)
