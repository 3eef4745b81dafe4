"""When rounds run, and how much each does."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import TypeVar

Item = TypeVar("Item")

BATCH = 200  # writes of one kind in a round
UNAWAITED_BATCH = 40  # and of those that nobody waits for, since a new request waits for the round to end
_AT_ONCE = 8
_TIMER_SECONDS = 5.0
_UNHURRIED_SECONDS = 1.0
_UNHURRIED_SHARE = 0.01  # of the time, for rounds that nobody waits on: a webhook is slower during one
_SHORTEST_PAUSE_SECONDS = 0.01


def unhurried_seconds(planning_seconds: float) -> float:
    """How long a change that nobody waits on is left, in a pool that takes this long to plan."""
    return min(max(planning_seconds / _UNHURRIED_SHARE, _UNHURRIED_SECONDS), _TIMER_SECONDS)


class Alarm:
    """Rings at once for a change that somebody waits on, within seconds for any other, and on a timer."""

    def __init__(self, planning_seconds: Callable[[], float] = lambda: 0.0) -> None:
        self._planning_seconds = planning_seconds
        self._any = asyncio.Event()
        self._urgent = asyncio.Event()

    def ring(self, urgent: bool) -> None:
        self._any.set()
        if urgent:
            self._urgent.set()

    async def wait(self) -> None:
        await asyncio.sleep(_SHORTEST_PAUSE_SECONDS)
        with suppress(TimeoutError):
            async with asyncio.timeout(_TIMER_SECONDS):
                await self._any.wait()
            async with asyncio.timeout(unhurried_seconds(self._planning_seconds())):
                await self._urgent.wait()
        self._any.clear()
        self._urgent.clear()


async def for_each(items: Iterable[Item], act: Callable[[Item], Awaitable[None]]) -> None:
    """A few at a time."""
    remaining = iter(items)

    async def work() -> None:
        for item in remaining:
            await act(item)

    async with asyncio.TaskGroup() as tasks:
        for _ in range(_AT_ONCE):
            tasks.create_task(work())
