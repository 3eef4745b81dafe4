"""A local copy of one kind of object."""

import asyncio
import threading
from collections.abc import Callable

from plimsoll_kube.api.watching import Watch
from plimsoll_sandbox.api import Api, Json, start


class Mirror:
    """Current until `stopping` is set. The callbacks must not block, so they cannot call an Api."""

    def __init__(
        self,
        api: Api,
        path: str,
        stopping: threading.Event,
        on_change: Callable[[Json], None] = lambda _: None,
        on_gone: Callable[[Json], None] = lambda _: None,
        *,
        params: dict[str, str] | None = None,
    ) -> None:
        self._api, self._on_change, self._on_gone = api, on_change, on_gone
        self._objects: dict[str, Json] = {}
        watch = Watch(api.client, path, Json, changed=self._changed, gone=self._gone, params=params)
        start(self._follow(watch, stopping))

    def objects(self) -> list[Json]:
        return list(self._objects.values())

    def get(self, key: str) -> Json | None:
        """By `namespace/name`, or by name alone."""
        return self._objects.get(key)

    def _changed(self, key: str, item: Json) -> None:
        if (old := self.get(key)) and old["metadata"]["uid"] != item["metadata"]["uid"]:
            self._on_gone(old)
        self._objects[key] = item
        self._on_change(item)

    def _gone(self, key: str) -> None:
        self._on_gone(self._objects.pop(key))

    async def _follow(self, watch: Watch[Json], stopping: threading.Event) -> None:
        following = asyncio.create_task(watch.run())
        while not stopping.is_set():
            await asyncio.sleep(0.05)
        following.cancel()
