"""Keeps the event loop free for kube-scheduler, which waits on every answer."""

import asyncio
import gc
from collections.abc import Iterator
from contextlib import contextmanager

from plimsoll_policy.load.slices import Result, Slices

_TURNS = 3  # of the loop, in which a call that has arrived is read, started and answered
_WAIT_SECONDS, _WAITS = 0.001, 5  # for a call's body, so that a stalled caller cannot stop other work
_COLLECT_SECONDS = 3600.0


class Calls:
    """Calls go before background work."""

    def __init__(self) -> None:
        self._open = 0
        self._one_at_a_time = asyncio.Lock()  # or a call would wait for a slice of every task

    @contextmanager
    def answering(self) -> Iterator[None]:
        self._open += 1
        try:
            yield
        finally:
            self._open -= 1

    async def make_way(self) -> None:
        """Long work awaits this about every millisecond."""
        async with self._one_at_a_time:
            for _ in range(_TURNS):
                await asyncio.sleep(0)
            for _ in range(_WAITS):
                if not self._open:
                    return
                await asyncio.sleep(_WAIT_SECONDS)

    async def between(self, slices: Slices[Result]) -> Result:
        """Does the work between calls."""
        try:
            while True:
                await self.make_way()
                next(slices)
        except StopIteration as end:
            result: Result = end.value
            return result


async def keep_collections_short() -> None:
    """A full collection walks every pod's records, so those that last are hidden from all but one an hour."""
    while True:
        gc.unfreeze()
        gc.collect()
        gc.freeze()
        await asyncio.sleep(_COLLECT_SECONDS)
