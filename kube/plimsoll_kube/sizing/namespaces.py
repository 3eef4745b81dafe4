"""Keeps namespaces apart, so that a busy one holds up no other."""

from collections import Counter
from collections.abc import Collection, Iterable
from heapq import nsmallest
from typing import Generic, TypeVar

Kept = TypeVar("Kept")


def namespace_of(key: str) -> str:
    return key.partition("/")[0]


def in_turn(keys: Iterable[str], most: int) -> list[str]:
    """Each namespace's first key, then each one's second, and so on."""
    seen = Counter[str]()

    def turn(key: str) -> int:
        seen[namespace := namespace_of(key)] += 1
        return seen[namespace]

    return nsmallest(most, keys, key=turn)


class ByNamespace(Generic[Kept]):
    """What a watch reports, by namespace."""

    def __init__(self) -> None:
        self._kept: dict[str, dict[str, Kept]] = {}

    def changed(self, key: str, kept: Kept) -> None:
        self._kept.setdefault(namespace_of(key), {})[key] = kept

    def gone(self, key: str) -> None:
        within = self._kept.get(namespace_of(key), {})
        within.pop(key, None)
        if not within:
            self._kept.pop(namespace_of(key), None)

    def get(self, key: str) -> Kept | None:
        return self._kept.get(namespace_of(key), {}).get(key)

    def keys_within(self, namespace: str) -> Collection[str]:
        return self._kept.get(namespace, {}).keys()

    def within(self, namespace: str) -> Collection[Kept]:
        return self._kept.get(namespace, {}).values()

    def namespaces(self) -> Collection[str]:
        return self._kept.keys()
