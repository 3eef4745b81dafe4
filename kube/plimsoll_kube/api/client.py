"""An asynchronous client that speaks raw JSON to the API server. Objects are named by their URL path."""

import asyncio
import logging
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

import aiohttp
import msgspec

from plimsoll_kube.api.credentials import Credentials, load_credentials
from plimsoll_kube.api.decoding import decode_any_depth
from plimsoll_kube.api.errors import CredentialsError, KubeError, UnreachableError, api_error
from plimsoll_kube.api.splitting import ArraySplitter

logger = logging.getLogger(__name__)

Json = dict[str, Any]
Params = Mapping[str, str]
Shape = TypeVar("Shape")

CHUNK_BYTES = 64 * 2**10
_PAGE_SIZE = 500
_CREDENTIALS_SECONDS = 60.0
_RETRIES = 10  # as in client-go
_PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "json": "application/json-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "apply": "application/apply-patch+yaml",
}


@dataclass(frozen=True)
class Batch:
    """Some items of a list. The last batch of a list always has its resourceVersion, if there is one."""

    items: list[msgspec.Raw]
    version: str = ""


class _ListMetadata(msgspec.Struct):
    version: str = msgspec.field(name="resourceVersion", default="")
    next_page: str = msgspec.field(name="continue", default="")


class _List(msgspec.Struct):
    metadata: _ListMetadata = msgspec.field(default_factory=_ListMetadata)
    items: list[msgspec.Raw] | None = None


def decode(data: bytes | msgspec.Raw, shape: type[Shape]) -> Shape:
    try:
        return decode_any_depth(lambda text: msgspec.json.decode(text, type=shape), data)
    except ValueError as error:
        raise KubeError(f"the API server's answer is not what was expected: {error}") from error


def _retry_seconds(response: aiohttp.ClientResponse) -> float:
    """The API server writes Retry-After in whole seconds. A proxy may leave it out."""
    asked = response.headers.get("Retry-After", "")
    return min(float(asked), 3600) if asked.isascii() and asked.isdecimal() else float(response.status == 429)


@asynccontextmanager
async def connect(kubeconfig: Path | None = None, *, manager: str = "plimsoll") -> AsyncIterator["Client"]:
    """`manager` is the user agent, and so the name that `managedFields` records."""
    credentials = await asyncio.to_thread(load_credentials, kubeconfig)
    headers = {"User-Agent": manager, "Accept": "application/json", "Accept-Encoding": "identity"}
    async with aiohttp.ClientSession(headers=headers) as session:
        yield Client(session, credentials, kubeconfig)


class Client:
    """Every failure is a KubeError. A 401 is retried once, with fresh credentials, and a 429 when it says."""

    timeout_seconds = 30.0  # the longest silence, not the longest call

    def __init__(
        self, session: aiohttp.ClientSession, credentials: Credentials, kubeconfig: Path | None
    ) -> None:
        self._session = session
        self._credentials = credentials
        self._kubeconfig = kubeconfig
        self._loaded_at = time.monotonic()

    async def get(self, path: str, params: Params | None = None) -> Json:
        return await self._call("GET", path, params=params)

    async def create(self, path: str, body: Json, params: Params | None = None) -> Json:
        return await self._call("POST", path, body=body, params=params)

    async def replace(self, path: str, body: Json, params: Params | None = None) -> Json:
        return await self._call("PUT", path, body=body, params=params)

    async def patch(
        self,
        path: str,
        body: Json | list[Json],
        params: Params | None = None,
        *,
        kind: Literal["merge", "json", "strategic", "apply"] = "merge",
    ) -> Json:
        """A `metadata.resourceVersion` in the body makes the patch conditional."""
        return await self._call("PATCH", path, body=body, params=params, content_type=_PATCH_TYPES[kind])

    async def delete(self, path: str, options: Json | None = None) -> Json:
        return await self._call("DELETE", path, body=options)

    async def batches(self, path: str, params: Params | None = None) -> AsyncGenerator[Batch, None]:
        """A list in small pieces, between which other tasks run, whether or not the server pages it."""
        query = {"limit": str(_PAGE_SIZE), **(params or {})}
        while True:
            splitter = ArraySplitter("items")
            async with self.open("GET", path, params=query) as response:
                async for chunk in response.content.iter_chunked(CHUNK_BYTES):
                    if items := splitter.feed(chunk):
                        yield Batch(items)
                    await asyncio.sleep(0)
            page = decode(splitter.rest(), _List)
            yield Batch(page.items or [], page.metadata.version)
            if not page.metadata.next_page:
                return
            query["continue"] = page.metadata.next_page

    async def list_as(self, path: str, shape: type[Shape], params: Params | None = None) -> list[Shape]:
        return [decode(item, shape) async for batch in self.batches(path, params) for item in batch.items]

    @asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        *,
        params: Params | None = None,
        body: object = None,
        content_type: str = "application/json",
        silence_seconds: float | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful response whose body is still to be read."""
        silence = silence_seconds or self.timeout_seconds
        timeout = aiohttp.ClientTimeout(connect=min(silence, 10), sock_read=silence)
        if time.monotonic() - self._loaded_at > _CREDENTIALS_SECONDS:
            await self._reload_credentials()
        reloaded, give_up_at = False, time.monotonic() + self.timeout_seconds
        try:
            for retries_left in reversed(range(_RETRIES + 1)):
                credentials = self._credentials
                async with self._session.request(
                    method,
                    credentials.server + path,
                    params=params,
                    data=None if body is None else msgspec.json.encode(body),
                    headers=[("Content-Type", content_type), *credentials.headers],
                    ssl=credentials.tls,
                    server_hostname=credentials.tls_server_name,
                    proxy=credentials.proxy,
                    timeout=timeout,
                    allow_redirects=False,
                ) as response:
                    if response.status < 300:
                        yield response
                        return
                    refusal = api_error(await response.read(), status=response.status)
                    refusal.retry_seconds = _retry_seconds(response)
                # An eviction's 429 is a budget's answer, and no sign of a busy server.
                busy = response.status == 429 and not path.endswith("/eviction")
                if retries_left and response.status == 401 and not reloaded:
                    reloaded = True
                    await self._reload_credentials()
                elif retries_left and busy and time.monotonic() + refusal.retry_seconds <= give_up_at:
                    await asyncio.sleep(refusal.retry_seconds)
                else:
                    raise refusal
        except (aiohttp.ClientError, TimeoutError) as error:
            # aiohttp quotes the repr of its SSLContext, which tells a user nothing.
            reason = re.sub(r" ssl:<[^>]*>", "", str(error)) or "it timed out"
            raise UnreachableError(f"no answer from {self._credentials.server}: {reason}") from error

    async def _call(self, method: str, path: str, **options: Any) -> Json:
        async with self.open(method, path, **options) as response:
            return decode(await response.read(), Json)

    async def _reload_credentials(self) -> None:
        self._loaded_at = time.monotonic()
        try:
            self._credentials = await asyncio.to_thread(load_credentials, self._kubeconfig)
        except CredentialsError as error:
            logger.warning("Keeping the last credentials: %s", error)

    # Last, because the name hides the built-in from any annotation below it.
    async def list(self, path: str, params: Params | None = None) -> list[Json]:
        return await self.list_as(path, Json, params)
