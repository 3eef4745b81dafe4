"""List and watch: follows a collection through every kind of break in the stream."""

import asyncio
import logging
import random
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from typing import Generic

import aiohttp
import msgspec

from plimsoll_kube.api.client import CHUNK_BYTES, Client, Params, Shape, decode
from plimsoll_kube.api.errors import ApiError, KubeError, api_error

logger = logging.getLogger(__name__)

_FIRST_RETRY_SECONDS = 0.2
_LAST_RETRY_SECONDS = 5.0
_GATHER_SECONDS = 0.03  # events cost far less in a batch than one at a time
_WORK_SECONDS = 0.001  # between two chances for other tasks
_VERSION_UNUSABLE = (410, 504)  # too old, or ahead of the server as after a restore


class _Metadata(msgspec.Struct, gc=False):
    name: str = ""
    namespace: str = ""
    version: str = msgspec.field(name="resourceVersion", default="")

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def compact_version(self) -> int | str:
        """One is kept for every object, and a number takes half the room of its text."""
        return int(self.version) if self.version.isdecimal() and len(self.version) < 20 else self.version


class _Object(msgspec.Struct, gc=False):
    metadata: _Metadata


class _Event(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


class Watch(Generic[Shape]):
    """Reports each object that is new or changed, and each that is gone, even if it went during a break.

    The key is `namespace/name`, or the name alone. An object that was deleted and made again during a
    break is reported as changed, with its new UID. The objects themselves are not kept.
    """

    def __init__(
        self,
        client: Client,
        path: str,
        shape: type[Shape],
        *,
        changed: Callable[[str, Shape], object],
        gone: Callable[[str], object],
        params: Params | None = None,
        renew_seconds: int = 30,
    ) -> None:
        self.path = path
        self.synced = asyncio.Event()  # set once the first list has been reported
        self.heard_at = time.monotonic()  # when the API server last showed that the view is current
        self.breaks: Counter[str] = Counter()  # by cause: expired, refused or lost
        self._client = client
        self._shape = shape
        self._changed = changed
        self._gone = gone
        self._params = dict(params or {})
        self._renew_seconds = renew_seconds
        self._versions: dict[str, int | str] = {}
        self._resume_from: str | None = None
        self._pause_at = 0.0

    async def run(self) -> None:
        """Runs until it is cancelled."""
        delay = _FIRST_RETRY_SECONDS
        while True:
            began = time.monotonic()
            try:
                if self._resume_from is None:
                    await self.relist()
                    began = time.monotonic()
                await self._follow()
            except KubeError as error:
                self._note(error)
                await asyncio.sleep(error.retry_seconds if isinstance(error, ApiError) else 0)
            else:
                if time.monotonic() - began > self._renew_seconds / 2:
                    delay = _FIRST_RETRY_SECONDS
                    continue
            await asyncio.sleep(delay * random.uniform(0.5, 1))
            delay = min(2 * delay, _LAST_RETRY_SECONDS)

    async def relist(self) -> None:
        """Reports what differs between the collection and what has been reported so far."""
        unseen = self._versions.copy()
        version = ""
        async with aclosing(self._client.batches(self.path, self._params)) as batches:
            async for batch in batches:
                version = batch.version
                for item in batch.items:
                    metadata = decode(item, _Object).metadata
                    if unseen.pop(metadata.key, None) != metadata.compact_version:
                        self._report_changed(metadata, item)
                    await self._pause_if_due()
        for key in unseen:
            self._report_gone(key)
            await self._pause_if_due()
        self._resume_from = version
        self.heard_at = time.monotonic()
        self.synced.set()

    async def _follow(self) -> None:
        # The server ends the stream on time, so a longer silence is a stall.
        params = self._params | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._resume_from or "",
            "timeoutSeconds": str(self._renew_seconds),
        }
        silence = 1.5 * self._renew_seconds
        async with self._client.open("GET", self.path, params=params, silence_seconds=silence) as response:
            async for lines in _whole_lines(response):
                for line in lines:
                    self._apply(decode(line, _Event))
                    await self._pause_if_due()
                self.heard_at = time.monotonic()
                await asyncio.sleep(0)
        self.heard_at = time.monotonic()

    async def _pause_if_due(self) -> None:
        if time.perf_counter() > self._pause_at:
            await asyncio.sleep(0)
            self._pause_at = time.perf_counter() + _WORK_SECONDS

    def _apply(self, event: _Event) -> None:
        if event.type == "ERROR":
            raise api_error(bytes(event.object))
        metadata = decode(event.object, _Object).metadata
        if event.type == "DELETED":
            self._report_gone(metadata.key)
        elif event.type != "BOOKMARK":
            self._report_changed(metadata, event.object)
        self._resume_from = metadata.version

    def _report_changed(self, metadata: _Metadata, item: msgspec.Raw) -> None:
        key = metadata.key
        self._versions[key] = metadata.compact_version
        try:
            self._changed(key, decode(item, self._shape))
        except Exception:  # one odd object must not hide all the others
            logger.exception("Skipped %s of %s", key, self.path)

    def _report_gone(self, key: str) -> None:
        if self._versions.pop(key, None) is not None:
            self._gone(key)

    def _note(self, error: KubeError) -> None:
        if isinstance(error, ApiError) and error.status in _VERSION_UNUSABLE:
            self._resume_from = None
            self.breaks["expired"] += 1
            logger.info("Listing %s again: %s", self.path, error)
        else:
            self.breaks["refused" if isinstance(error, ApiError) else "lost"] += 1
            logger.warning("Cannot follow %s, and will retry: %s", self.path, error)


async def _whole_lines(response: aiohttp.ClientResponse) -> AsyncIterator[list[bytes]]:
    partial = b""
    async for chunk in response.content.iter_chunked(CHUNK_BYTES):
        *lines, partial = (partial + chunk).split(b"\n")
        yield [line for line in lines if line]
        if len(chunk) < CHUNK_BYTES:
            await asyncio.sleep(_GATHER_SECONDS)
