"""The kopf operator: its handlers bring every change of a QuotaPool or QuotaRequest to the deciders."""

import asyncio
import itertools
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import aiohttp
import kopf

from plimsoll_kube.api.client import Json
from plimsoll_kube.api.credentials import load_credentials
from plimsoll_operator.quota.api import names

logger = logging.getLogger(__name__)

Deliver = Callable[[str, str | None, Json], None]  # the plural, the event's type (None in a list), the object

RENEW_SECONDS = 10  # of every watch
STALE_SECONDS = 25.0
_OVERDUE_SECONDS = 1.5 * RENEW_SECONDS
_RESTART_SECONDS = 0.5
_LOGIN_LASTS = timedelta(minutes=10)  # kopf would otherwise reread a token only after a 401


class Handlers:
    """kopf cancels every task on its loop when it stops, so it gets a loop and a thread of its own."""

    def __init__(self, kubeconfig: Path | None, deliver: Deliver) -> None:
        self._watched_at = dict.fromkeys((names.POOLS, names.REQUESTS), float("-inf"))
        self._kubeconfig = kubeconfig
        self._deliver = deliver
        self._session: aiohttp.ClientSession | None = None

    @property
    def watching(self) -> bool:
        return time.monotonic() - min(self._watched_at.values()) < STALE_SECONDS

    async def run(self) -> None:
        """Runs until it is cancelled. kopf is started again when a watch fails or falls silent."""
        loop = asyncio.get_running_loop()

        def hand_over(plural: str, kind: str | None, body: Json) -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self._deliver, plural, kind, body)

        while True:
            thread = threading.Thread(target=self._operate, args=(hand_over,), name="kopf", daemon=True)
            thread.start()
            while thread.is_alive():
                await asyncio.sleep(_RESTART_SECONDS)

    def _operate(self, deliver: Deliver) -> None:
        try:
            asyncio.run(self._operate_while_watching(deliver))
        except Exception as error:
            logger.warning("Cannot follow QuotaPools and QuotaRequests, and will retry: %r", error)

    async def _operate_while_watching(self, deliver: Deliver) -> None:
        began = time.monotonic()
        # Cancelling kopf trips assertions in its callbacks, which are no news.
        asyncio.get_running_loop().set_exception_handler(
            lambda _, context: logger.debug("In kopf: %s", context)
        )
        operator = asyncio.create_task(
            kopf.operator(
                registry=self._registry(deliver), settings=_settings(), clusterwide=True, standalone=True
            )
        )
        try:
            while not (await asyncio.wait([operator], timeout=_RESTART_SECONDS))[0]:
                if time.monotonic() - max(began, min(self._watched_at.values())) > _OVERDUE_SECONDS:
                    raise TimeoutError("a watch was not opened on time")
            await operator
        finally:
            # When one watch fails, another can swallow its cancellation, and kopf then never ends.
            while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks, timeout=0.05)
            if not operator.cancelled():
                operator.exception()  # reported above, if it mattered
            if self._session:
                await self._session.close()

    def _registry(self, deliver: Deliver) -> kopf.OperatorRegistry:
        registry = kopf.OperatorRegistry()

        @kopf.on.login(registry=registry, retries=1)
        async def log_in(**_: Any) -> kopf.AiohttpSession:
            credentials = load_credentials(self._kubeconfig)
            headers = {"Authorization": credentials.authorization} if credentials.authorization else {}

            async def observe(
                request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
            ) -> aiohttp.ClientResponse:
                request.server_hostname = credentials.tls_server_name
                response = await send(request)
                # kopf does not say how its watches are doing, but it has to open each anew on time.
                if response.ok and "watch" in request.url.query:
                    for path in filter(request.url.path.endswith, list(self._watched_at)):
                        self._watched_at[path] = time.monotonic()
                return response

            self._session = session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(ssl=credentials.tls),
                headers=headers,
                proxy=credentials.proxy,
                middlewares=[observe],
            )
            return kopf.AiohttpSession(
                server=credentials.server,
                aiohttp_session=session,
                expiration=datetime.now(UTC) + _LOGIN_LASTS,
            )

        # Only on.event: the other kinds of handler put finalizers and annotations on tenants' objects.
        @kopf.on.event(names.GROUP, names.VERSION, "quotapools", registry=registry)
        @kopf.on.event(names.GROUP, names.VERSION, "quotarequests", registry=registry)
        async def changed(event: kopf.RawEvent, resource: kopf.Resource, **_: Any) -> None:
            deliver(resource.plural, event["type"], dict(event["object"]))

        return registry


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True  # it would need to watch every CRD
    settings.process.ultimate_exiting_timeout = None  # it would kill the whole process
    settings.networking.connect_timeout = 10
    settings.networking.error_backoffs = itertools.repeat(1)
    settings.watching.server_timeout = RENEW_SECONDS
    settings.watching.client_timeout = _OVERDUE_SECONDS
    settings.watching.reconnect_backoff = 0.2
    settings.queueing.idle_timeout = 1
    return settings
