"""The routes that kube-scheduler calls."""

import time
from collections.abc import Callable, Mapping

from aiohttp import web
from fastapi import FastAPI
from prometheus_client import Histogram
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from plimsoll_extender.explaining.explanation import explain
from plimsoll_extender.feed.cluster import Cluster
from plimsoll_extender.metrics import Metrics
from plimsoll_extender.responsiveness import Calls
from plimsoll_extender.scoring import Scorer
from plimsoll_extender.serving import protocol
from plimsoll_extender.serving.protocol import MAX_REQUEST_BYTES, Arguments, BadRequestError

Answer = Callable[[Arguments, list[str]], bytes]
_TOO_LARGE = f"the request is over the limit of {MAX_REQUEST_BYTES // 2**20} MiB"


def create_app(scorer: Scorer, metrics: Metrics) -> FastAPI:
    def prioritize(arguments: Arguments, names: list[str]) -> bytes:
        return protocol.priorities(scorer.prioritize(arguments.pod, names))

    def filter_nodes(arguments: Arguments, names: list[str]) -> bytes:
        return protocol.filter_result(arguments, names, scorer.overloaded(arguments.pod, names))

    def explanation(arguments: Arguments, names: list[str]) -> bytes:
        if not scorer.cluster.synced:
            raise BadRequestError("the lists of nodes and pods are not in yet", 503)
        return protocol.encode(explain(scorer, arguments.pod, names))

    answers = {"prioritize": prioritize, "filter": filter_nodes, "explain": explanation}
    return _Service(
        {
            f"/{verb}": _Endpoint(answer, scorer.cluster.calls, metrics, metrics.latency.get(verb))
            for verb, answer in answers.items()
        }
    )


class _Service(FastAPI):
    """Takes a good call straight to its endpoint. The middleware would add a fifth to the handler's time."""

    def __init__(self, endpoints: Mapping[str, ASGIApp]) -> None:
        super().__init__(openapi_url=None)
        self._endpoints = endpoints
        self.router.routes += [
            Route(path, endpoint, methods=["POST"]) for path, endpoint in endpoints.items()
        ]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        endpoint = self._endpoints.get(scope["path"]) if scope.get("method") == "POST" else None
        await (endpoint or super().__call__)(scope, receive, send)


def scored_route(cluster: Cluster) -> web.RouteDef:
    """For `helm test`, on the metrics port. That port is open to the cluster, so this tells very little."""

    async def scored(request: web.Request) -> web.Response:
        if choice := cluster.choices.get(request.match_info["uid"]):
            return web.json_response({"policy": choice.policy})
        raise web.HTTPNotFound

    return web.get("/scored/{uid}", scored)


class _Endpoint:
    """Plain ASGI, because building FastAPI's request and response would take as long as ranking does."""

    def __init__(self, answer: Answer, calls: Calls, metrics: Metrics, latency: Histogram | None) -> None:
        self._answer, self._calls = answer, calls
        self._bad_requests = metrics.bad_requests
        self._latency = latency

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()
        headers = [(b"content-type", b"application/json")]
        try:
            with self._calls.answering():
                request = await _read_body(scope, receive)
            status, body = 200, self._answer(*protocol.read_request(request))
        except BadRequestError as error:
            self._bad_requests.inc()
            status, body = error.status, protocol.encode({"Error": str(error)})
        took = time.perf_counter() - began
        headers.append((b"content-length", b"%d" % len(body)))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})
        if self._latency and status == 200:
            self._latency.observe(took)


async def _read_body(scope: Scope, receive: Receive) -> bytes:
    for name, value in scope["headers"]:
        if name == b"content-length" and int(value) > MAX_REQUEST_BYTES:
            raise BadRequestError(_TOO_LARGE, 413)
    chunks, size = [], 0
    while True:
        message = await receive()
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        if size > MAX_REQUEST_BYTES:
            raise BadRequestError(_TOO_LARGE, 413)
        if not message.get("more_body"):
            return b"".join(chunks)
