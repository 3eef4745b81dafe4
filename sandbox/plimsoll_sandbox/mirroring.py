"""A local copy of one kind of object."""

import asyncio
import threading
from collections.abc import Callable

from plimsoll_kube.api.watching import Watch
from plimsoll_sandbox.api import Api, Json, start


class Mirror:
    """Current until `stopping` is set. `on_change` must not block, so it cannot call an Api."""

    def __init__(
        self,
        api: Api,
        path: str,
        stopping: threading.Event,
        on_change: Callable[[Json], None] = lambda _: None,
    ) -> None:
        self._api, self._on_change = api, on_change
        self._objects: dict[str, Json] = {}
        watch = Watch(api.client, path, Json, changed=self._changed, gone=self._objects.pop)
        start(self._follow(watch, stopping))

    def objects(self) -> list[Json]:
        return list(self._objects.values())

    def _changed(self, key: str, item: Json) -> None:
        self._objects[key] = item
        self._on_change(item)

    async def _follow(self, watch: Watch[Json], stopping: threading.Event) -> None:
        following = asyncio.create_task(watch.run())
        while not stopping.is_set():
            await asyncio.sleep(0.05)
        following.cancel()
