"""Follows a resource that may be installed or removed at any time, such as KEDA's."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Generic

from plimsoll_kube.api.client import Client, Shape
from plimsoll_kube.api.errors import KubeError, NotFoundError
from plimsoll_kube.api.watching import Watch

_LOOK_SECONDS = 3.0


class AddOn(Generic[Shape]):
    """Its `watch` must be current unless `served` is False. `clear` is called when the resource goes."""

    def __init__(
        self,
        client: Client,
        path: str,
        shape: type[Shape],
        *,
        changed: Callable[[str, Shape], object],
        gone: Callable[[str], object],
        clear: Callable[[], object],
    ) -> None:
        self._client, self._path, self._clear = client, path, clear
        self._new_watch: Callable[[], Watch[Shape]] = partial(
            Watch, client, path, shape, changed=changed, gone=gone
        )
        self.served: bool | None = None
        self.watch = self._new_watch()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                await self._until_served(True)
                following = tasks.create_task(self.watch.run())
                await self._until_served(False)
                following.cancel()
                self._clear()
                self.watch = self._new_watch()

    async def _until_served(self, wanted: bool) -> None:
        group, _, plural = self._path.rpartition("/")
        while True:
            try:
                resources = (await self._client.get(group)).get("resources") or ()
                self.served = any(each["name"] == plural for each in resources)
            except NotFoundError:
                self.served = False
            except KubeError:
                pass  # the caller's other watches report that the API server is away
            if self.served is wanted:
                return
            await asyncio.sleep(_LOOK_SECONDS)
