"""The front door: kopf's handlers for Plimsoll's own resources. `embedding.py` runs them.

Only `on.event` is used, because the other kinds put finalizers and annotations on tenants' objects.
WorkloadProfiles come in tens of thousands, so sizing follows them with the lean watch that pods get.
"""

from datetime import UTC, datetime, timedelta
from typing import Any

import aiohttp
import kopf

from plimsoll_kube.api.credentials import load_credentials
from plimsoll_operator.quota.api.names import GROUP, VERSION
from plimsoll_operator.quota.cache.follower import RENEW_SECONDS

registry = kopf.OperatorRegistry()

_LOGIN_LASTS = timedelta(minutes=10)  # kopf would otherwise reread a token only after a 401


@kopf.on.event(GROUP, VERSION, "quotapools", registry=registry)
async def pool_changed(event: kopf.RawEvent, memo: Any, **_: Any) -> None:
    memo.follower.pool_changed(event["type"], event["object"])


@kopf.on.event(GROUP, VERSION, "quotarequests", registry=registry)
async def request_changed(event: kopf.RawEvent, memo: Any, **_: Any) -> None:
    memo.follower.request_changed(event["type"], event["object"])


@kopf.on.startup(registry=registry)
async def configure(settings: kopf.OperatorSettings, **_: Any) -> None:
    settings.posting.enabled = False
    settings.scanning.disabled = True  # it would need to watch every CRD
    settings.process.ultimate_exiting_timeout = None  # it would kill the whole process
    settings.networking.connect_timeout = 10
    settings.networking.request_timeout = 2 * RENEW_SECONDS
    settings.networking.error_backoffs = [1]  # a second refusal ends kopf, which is how we learn of it
    settings.watching.server_timeout = RENEW_SECONDS
    settings.watching.client_timeout = 1.5 * RENEW_SECONDS
    settings.watching.reconnect_backoff = 0.2
    settings.queueing.idle_timeout = 1


@kopf.on.login(registry=registry, retries=1)
async def log_in(memo: Any, **_: Any) -> kopf.AiohttpSession:
    credentials = load_credentials(memo.kubeconfig)

    async def name_server(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> Any:
        request.server_hostname = credentials.tls_server_name  # kopf knows no tls-server-name
        return await send(request)

    memo.session = session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=credentials.tls),
        headers=credentials.headers,
        proxy=credentials.proxy,
        middlewares=[name_server],
    )
    expiration = datetime.now(UTC) + _LOGIN_LASTS
    return kopf.AiohttpSession(server=credentials.server, aiohttp_session=session, expiration=expiration)
