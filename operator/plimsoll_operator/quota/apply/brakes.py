"""Keeps a decider from hammering at a quota that refuses its writes, or that somebody keeps undoing."""

from collections import defaultdict
from typing import NamedTuple

from plimsoll_operator.quota.api.keys import Problem
from plimsoll_operator.quota.plan.drafts import Write

_FREE_REPEATS = 2
_FIRST_WAIT_SECONDS = 5.0
_LONGEST_WAIT_SECONDS = 600.0
_LONGEST_RETRY_SECONDS = 60.0
_FORGET_SECONDS = 3600.0


class _Attempt(NamedTuple):
    what: object
    repeats: int
    at: float


class Brakes:
    def __init__(self) -> None:
        self._landed: dict[tuple[str, str], _Attempt] = {}
        self._failed: dict[tuple[str, str], _Attempt] = {}

    def landed(self, write: Write, now: float) -> None:
        key, what = (write.namespace, write.name), (write.hard, write.generation, write.notes)
        last = self._landed.get(key)
        self._landed[key] = _Attempt(what, last.repeats + 1 if last and last.what == what else 0, now)
        self._failed.pop(key, None)

    def failed(self, write: Write, error: Exception, now: float) -> None:
        last = self._failed.get(key := (write.namespace, write.name))
        self._failed[key] = _Attempt(str(error), last.repeats + 1 if last else 0, now)

    def contest(self, write: Write, now: float) -> Problem | None:
        """Why not to make this same write yet again."""
        last = self._landed.get((write.namespace, write.name))
        if (
            not last
            or last.what != (write.hard, write.generation, write.notes)
            or last.repeats < _FREE_REPEATS
        ):
            return None
        if now - last.at >= _wait(last.repeats - _FREE_REPEATS, _LONGEST_WAIT_SECONDS):
            return None
        writers = sorted(set(write.replaces.other_writers.values())) if write.replaces else []
        return Problem(
            "OtherWriter",
            f"{', '.join(writers) or 'Another writer'} keeps undoing Plimsoll's writes to ResourceQuota "
            f"{write.name}, so they are being spaced out. If the quota is in Git, take it out by the steps "
            "that `plimsoll quota adopt` prints.",
        )

    def paused(self, now: float) -> dict[str, dict[str, Problem]]:
        """By namespace, the quotas whose last write failed a short while ago. One failure may be a race."""
        for attempts in (self._landed, self._failed):
            for key in [key for key, attempt in attempts.items() if now - attempt.at > _FORGET_SECONDS]:
                del attempts[key]
        paused: dict[str, dict[str, Problem]] = defaultdict(dict)
        for (namespace, name), last in self._failed.items():
            if last.repeats and now - last.at < _wait(last.repeats - 1, _LONGEST_RETRY_SECONDS):
                why = f"ResourceQuota {name} cannot be written, and will be tried again: {last.what}"
                paused[namespace][name] = Problem("WriteFailed", why)
        return paused


def _wait(repeats: int, longest: float) -> float:
    return min(_FIRST_WAIT_SECONDS * 2.0 ** min(repeats, 10), longest)
