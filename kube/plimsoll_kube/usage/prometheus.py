"""Asks Prometheus, or anything with its HTTP API, for series."""

import asyncio
import base64
import logging
import math
import re
import ssl
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
import msgspec
import numpy as np

from plimsoll_kube.api.client import CHUNK_BYTES
from plimsoll_kube.api.errors import KubeError
from plimsoll_kube.api.splitting import ArraySplitter

logger = logging.getLogger(__name__)

_TIMEOUT = aiohttp.ClientTimeout(connect=10, sock_read=130)  # Prometheus gives up on a query at 120 s
_MAX_SECRET_BYTES = 64 * 2**10
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]{1,256}", re.ASCII)
_OUR_HEADERS = ("accept-encoding", "content-length", "content-type", "transfer-encoding")
_PORTS = {"http": 80, "https": 443}
_REMARK = "PromQL "  # starts a warning about the query, and not about missing data


class PrometheusError(KubeError):
    """A query failed. The message says why."""


@dataclass(frozen=True, kw_only=True)
class PrometheusAccess:
    url: str
    token_file: Path | None = None  # like every file here, read for each query, so it may rotate
    ca_file: Path | None = None
    headers: tuple[tuple[str, str | Path], ...] = field(default=(), repr=False)  # a value, or its file
    basic_auth_file: Path | None = None  # holds user:password, or is a mounted basic-auth Secret


class Series(msgspec.Struct, gc=False):
    labels: dict[str, str] = msgspec.field(name="metric")
    value: tuple[float, str] | None = None
    values: list[tuple[float, str]] | None = None

    def points(self) -> list[tuple[float, float]]:
        """(time, number) pairs, less any negative or not finite. An instant query gives at most one."""
        pairs = [self.value] if self.value else self.values or []
        return [(time, number) for time, text in pairs if 0 <= (number := float(text)) < math.inf]

    def columns(self) -> tuple[np.ndarray, np.ndarray]:
        """A range query's times and numbers, as they came."""
        pairs = self.values or ()
        return np.array([time for time, _ in pairs]), np.array([float(text) for _, text in pairs])

    @property
    def number(self) -> float:
        """An instant query's value, or NaN."""
        return next((number for _, number in self.points()), math.nan)


class _Data(msgspec.Struct):
    result: list[Series] | None = None


class _Answer(msgspec.Struct):
    data: _Data | None = None
    error: str = ""
    warnings: list[str] | None = None  # Thanos, Mimir and remote read name here the stores that failed
    is_partial: bool = msgspec.field(name="isPartial", default=False)  # VictoriaMetrics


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
            self._home = url.scheme, url.hostname, url.port or _PORTS.get(url.scheme)
        except ValueError as error:
            raise PrometheusError(f"the Prometheus URL is malformed: {error}") from error
        if url.scheme not in ("http", "https") or not url.hostname:
            raise PrometheusError("the Prometheus URL must start with http:// or https:// and a host")
        names = [name.lower() for name, _ in access.headers]
        for name in names:
            if not _HEADER_NAME.fullmatch(name):
                raise PrometheusError("a header's name has letters, digits and dashes, as in X-Scope-OrgID")
            if name in _OUR_HEADERS or names.count(name) > 1:
                raise PrometheusError(f"the header {name} is set already")
        ways = (url.username, access.token_file, access.basic_auth_file, "authorization" in names)
        if sum(map(bool, ways)) > 1:
            raise PrometheusError(
                "choose one of a token, basic auth, an Authorization header and a user in the URL"
            )
        try:
            self._tls = ssl.create_default_context(cafile=access.ca_file)
        except OSError as error:
            raise PrometheusError(f"cannot use {access.ca_file} as a CA: {error.strerror}") from error
        self._session = session
        self._access = access
        self._name = f"Prometheus at {url.netloc.rpartition('@')[2]}"  # never the password
        self._headers()
        self.partial_answers = 0  # their series are passed on, as far as they go
        self._last_warning = ""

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
            async with self._session.post(
                url, data=form, headers=self._headers(), ssl=self._tls, middlewares=[self._stay_home]
            ) as response:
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
        self._note_gaps(answer)
        yield answer.data.result or []

    def _note_gaps(self, answer: _Answer) -> None:
        warnings = [text for text in answer.warnings or () if not text.startswith(_REMARK)]
        if warnings or answer.is_partial:
            self.partial_answers += 1
            reason = " ".join(warnings[0][:200].split()) if warnings else "a storage node is away"
            if reason != self._last_warning:
                logger.warning("%s answered only in part: %s", self._name, reason)
            self._last_warning = reason

    async def _stay_home(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """A redirect to another host drops Authorization, but would take other secrets along."""
        if (request.url.scheme, request.url.host, request.url.port) != self._home:
            for name, _ in self._access.headers:
                request.headers.popall(name, None)
        return await send(request)

    def _headers(self) -> dict[str, str]:
        headers = {"Accept-Encoding": "identity"}
        for name, source in self._access.headers:
            value = _secret(source) if isinstance(source, Path) else source
            if not (value.isascii() and value.isprintable()):
                raise PrometheusError(f"the header {name} must be one line of ASCII")
            headers[name] = value
        if path := self._access.token_file:
            if not (token := _secret(path, "the token")).isascii():
                raise PrometheusError(f"{path} must hold one bearer token")
            headers["Authorization"] = f"Bearer {token}"
        if path := self._access.basic_auth_file:
            files = [path / "username", path / "password"] if path.is_dir() else [path]
            if ":" not in (pair := ":".join(map(_secret, files))):
                raise PrometheusError(f"{path} must hold user:password")
            headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        return headers


def _secret(path: Path, what: str = "the secret") -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_SECRET_BYTES + 1)
    except OSError as error:
        raise PrometheusError(f"cannot read {what} {path}: {error.strerror}") from error
    text = data.decode("utf-8-sig", errors="replace").strip()
    if len(data) > _MAX_SECRET_BYTES or not (text and text.isprintable()):
        raise PrometheusError(f"{path} must hold one line of UTF-8, of at most 64 KiB")
    return text


def _reason(body: bytes) -> str:
    try:
        return _decode_answer(body).error
    except ValueError:
        return " ".join(body[:200].decode(errors="replace").split())
