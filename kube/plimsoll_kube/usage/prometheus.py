"""Asks Prometheus, or anything with its HTTP API, for series."""

import asyncio
import math
import ssl
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
import msgspec

from plimsoll_kube.api.client import CHUNK_BYTES
from plimsoll_kube.api.errors import KubeError
from plimsoll_kube.api.splitting import ArraySplitter

_TIMEOUT = aiohttp.ClientTimeout(connect=10, sock_read=130)  # Prometheus gives up on a query at 120 s
_MAX_TOKEN_BYTES = 64 * 2**10


class PrometheusError(KubeError):
    """A query failed. The message says why."""


@dataclass(frozen=True, kw_only=True)
class PrometheusAccess:
    url: str
    token_file: Path | None = None  # read for every query, so it may rotate
    ca_file: Path | None = None


class Series(msgspec.Struct, gc=False):
    labels: dict[str, str] = msgspec.field(name="metric")
    value: tuple[float, str] | None = None
    values: list[tuple[float, str]] | None = None

    def points(self) -> list[tuple[float, float]]:
        """(time, number) pairs, less those that are not finite. An instant query gives at most one."""
        pairs = [self.value] if self.value else self.values or []
        return [(time, number) for time, text in pairs if math.isfinite(number := float(text))]


class _Data(msgspec.Struct):
    result: list[Series] | None = None


class _Answer(msgspec.Struct):
    data: _Data | None = None
    error: str = ""


_decode_series = msgspec.json.Decoder(Series).decode
_decode_answer = msgspec.json.Decoder(_Answer).decode


@asynccontextmanager
async def connect_prometheus(access: PrometheusAccess) -> AsyncIterator["Prometheus"]:
    async with aiohttp.ClientSession(timeout=_TIMEOUT) as session:
        yield Prometheus(session, access)


class Prometheus:
    """Answers come in batches, between which other tasks run."""

    def __init__(self, session: aiohttp.ClientSession, access: PrometheusAccess) -> None:
        try:
            url = urlsplit(access.url)
        except ValueError as error:
            raise PrometheusError(f"the Prometheus URL is malformed: {error}") from error
        if url.scheme not in ("http", "https") or not url.hostname:
            raise PrometheusError("the Prometheus URL must start with http:// or https:// and a host")
        if url.username and access.token_file:
            raise PrometheusError("give Prometheus a token or a user in the URL, not both")
        try:
            self._tls = ssl.create_default_context(cafile=access.ca_file)
        except OSError as error:
            raise PrometheusError(f"cannot use {access.ca_file} as a CA: {error.strerror}") from error
        self._session = session
        self._access = access
        self._name = f"Prometheus at {url.netloc.rpartition('@')[2]}"  # never the password
        self._headers()

    def query(self, query: str, *, at: float) -> AsyncGenerator[list[Series], None]:
        return self._ask("query", {"query": query, "time": f"{at:.3f}"})

    def query_range(
        self, query: str, *, start: float, end: float, step_seconds: float
    ) -> AsyncGenerator[list[Series], None]:
        span = {"start": f"{start:.3f}", "end": f"{end:.3f}", "step": f"{step_seconds:.3f}"}
        return self._ask("query_range", {"query": query, **span})

    async def _ask(self, route: str, form: dict[str, str]) -> AsyncGenerator[list[Series], None]:
        url = f"{self._access.url.rstrip('/')}/api/v1/{route}"
        splitter = ArraySplitter("result")
        try:
            async with self._session.post(url, data=form, headers=self._headers(), ssl=self._tls) as response:
                if response.status != 200:
                    reason = _reason(await response.content.read(CHUNK_BYTES))
                    raise PrometheusError(f"{self._name} answered {response.status}: {reason}")
                async for chunk in response.content.iter_chunked(CHUNK_BYTES):
                    if items := splitter.feed(chunk):
                        yield [_decode_series(item) for item in items]
                    await asyncio.sleep(0)
            answer = _decode_answer(splitter.rest())
        except (aiohttp.ClientError, TimeoutError) as error:
            raise PrometheusError(f"no answer from {self._name}: {str(error) or 'it timed out'}") from error
        except ValueError as error:
            raise PrometheusError(f"{self._name} did not answer with series: {error}") from error
        if answer.data is None:
            raise PrometheusError(f"{self._name} did not answer with series: {answer.error or 'no data'}")
        yield answer.data.result or []

    def _headers(self) -> dict[str, str]:
        headers = {"Accept-Encoding": "identity"}
        if path := self._access.token_file:
            try:
                with path.open("rb") as file:
                    data = file.read(_MAX_TOKEN_BYTES + 1)
            except OSError as error:
                raise PrometheusError(f"cannot read the token {path}: {error.strerror}") from error
            token = data.decode("utf-8-sig", errors="replace").strip()
            if len(data) > _MAX_TOKEN_BYTES or not (token and token.isascii() and token.isprintable()):
                raise PrometheusError(f"{path} must hold one bearer token, of at most 64 KiB")
            headers["Authorization"] = f"Bearer {token}"
        return headers


def _reason(body: bytes) -> str:
    try:
        return _decode_answer(body).error
    except ValueError:
        return " ".join(body[:200].decode(errors="replace").split())
