"""The operator's process: the quota job, pod routing and sizing, the webhook server and the health port."""

import asyncio
import contextlib
import gc
import secrets
import signal
import socket
import ssl
from collections.abc import Callable, Coroutine, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI
from prometheus_client import CollectorRegistry, ProcessCollector

from plimsoll_kube.api.client import Client, connect
from plimsoll_kube.api.leases import WEBHOOKS_LEASE, Election
from plimsoll_kube.health import Problem, serving_health
from plimsoll_operator.certificates.keeping import CertificateKeeper
from plimsoll_operator.certificates.reloading import CertificateReloader
from plimsoll_operator.embedding import run_kopf
from plimsoll_operator.quota.api.names import MANAGER
from plimsoll_operator.quota.job import Quotas
from plimsoll_operator.routing.hazards import Hazards
from plimsoll_operator.routing.rules import NodePool
from plimsoll_operator.routing.webhook import Routing
from plimsoll_operator.sizing.job import Sizing

_KEEP_ALIVE_SECONDS = 120  # longer than the API server keeps an idle connection
# More objects than a round or a scrape makes and drops again. At Python's 700 they would pass for old ones,
# and bring on a full collection, which stops every thread.
_COLLECT_AFTER = 50_000
_WEBHOOKS_LEASE_SECONDS = 10  # so it is renewed every 2 s


class StartError(Exception):
    """The operator cannot start. The message says why."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    kubeconfig: Path | None
    namespace: str
    host: str
    metrics_port: int
    webhook_port: int
    cert_dir: Path | None
    issue_certificate: bool
    quota: bool
    model: Path | None
    nudge: bool
    lease_seconds: int
    routing: NodePool | None
    scheduler_version: str | None
    sizing: bool
    learn_for_seconds: float
    placeholder_image: str


async def serve(settings: Settings) -> None:
    """Returns on SIGTERM or SIGINT."""
    task = asyncio.current_task()
    assert task

    def stop() -> None:
        if not task.cancelling():  # a second signal must not cut short the release of the Lease
            task.cancel()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: task.get_loop().call_soon_threadsafe(stop))
    try:
        async with connect(settings.kubeconfig, manager=MANAGER) as client:
            await _Operator(client, settings).run()
    except asyncio.CancelledError:
        pass
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


class _Operator:
    def __init__(self, client: Client, settings: Settings) -> None:
        self._client = client
        self._settings = settings
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._app = FastAPI(openapi_url=None)
        self._server: uvicorn.Server | None = None
        self._jobs: list[Callable[[], Coroutine[Any, Any, None]]] = []
        self._checks: list[Problem] = []
        parts: list[Quotas | Routing | Sizing] = []
        if settings.quota:
            quotas = Quotas(
                client,
                namespace=settings.namespace,
                model=settings.model,
                nudge=settings.nudge,
                lease_seconds=settings.lease_seconds,
                registry=registry,
            )
            parts.append(quotas)
            self._jobs.append(lambda: run_kopf(quotas.follower, settings.kubeconfig))
        if settings.routing is not None:
            parts.append(
                Routing(client, namespace=settings.namespace, pool=settings.routing, registry=registry)
            )
        if settings.sizing:
            parts.append(
                Sizing(
                    client,
                    namespace=settings.namespace,
                    learn_for_seconds=settings.learn_for_seconds,
                    placeholder_image=settings.placeholder_image,
                    lease_seconds=settings.lease_seconds,
                    registry=registry,
                )
            )
        for part in parts:
            self._app.include_router(part.router)
            self._jobs.append(part.run)
            self._checks.append(part.unready)
        if settings.scheduler_version:
            self._jobs.append(
                Hazards(client, scheduler_version=settings.scheduler_version, registry=registry).run
            )
        if settings.cert_dir:
            self._jobs.append(self._serve_webhooks)
            self._checks.append(lambda: None if self._server and self._server.started else "no webhooks yet")
            if settings.routing is not None or settings.sizing:
                self._jobs.append(self._hold_webhooks_lease)

    def _unready(self) -> str | None:
        return next(filter(None, (check() for check in self._checks)), None)

    async def _hold_webhooks_lease(self) -> None:
        """The extender moves a pod only while it sees this renewed."""
        while self._unready():
            await asyncio.sleep(0.2)
        election = Election(
            self._client,
            namespace=self._settings.namespace,
            name=WEBHOOKS_LEASE,
            identity=f"{socket.gethostname()}_{secrets.token_hex(4)}",
            duration_seconds=_WEBHOOKS_LEASE_SECONDS,
        )
        try:
            await election.run()
        finally:
            await election.release()

    async def run(self) -> None:
        host, port = self._settings.host, self._settings.metrics_port
        async with contextlib.AsyncExitStack() as stack:
            with _listening_on(host, port):
                health = serving_health(
                    host=host,
                    port=port,
                    registry=self._registry,
                    unready=self._unready,
                    scrape_in_thread=True,
                )
                await stack.enter_async_context(health)
            gc.freeze()  # the modules stay for good, and pods would wait while a full collection walks them
            gc.set_threshold(_COLLECT_AFTER, 2, 2)
            async with asyncio.TaskGroup() as tasks:
                for job in self._jobs:
                    tasks.create_task(job())
                await asyncio.Event().wait()

    async def _serve_webhooks(self) -> None:
        settings, folder = self._settings, self._settings.cert_dir
        assert folder
        jobs = []
        if settings.issue_certificate:
            keeper = CertificateKeeper(self._client, namespace=settings.namespace, folder=folder)
            await keeper.start()
            jobs.append(keeper.run)
        config = uvicorn.Config(
            self._app,
            ssl_certfile=folder / "tls.crt",
            ssl_keyfile=folder / "tls.key",
            ssl_ciphers="ECDHE+AESGCM:ECDHE+CHACHA20",
            lifespan="off",
            log_config=None,
            access_log=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        )
        try:
            config.load()
        except OSError as error:
            cause = (
                "they are not a certificate and its key"
                if isinstance(error, ssl.SSLError)
                else error.strerror
            )
            raise StartError(f"cannot use tls.crt and tls.key in {folder}: {cause}") from error
        assert config.ssl
        jobs.append(CertificateReloader(config.ssl, folder=folder, registry=self._registry).run)
        with _listening_on(settings.host, settings.webhook_port):
            family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
            listener = socket.create_server((settings.host, settings.webhook_port), family=family)
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._server = _Server(config)
        await asyncio.gather(self._server.serve([listener]), *(job() for job in jobs))


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they are the operator's


@contextlib.contextmanager
def _listening_on(host: str, port: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StartError(f"cannot listen on {host}:{port}: {error.strerror}") from error
