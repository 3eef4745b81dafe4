"""A queue of workloads in which the urgent go first, and no namespace can keep the others waiting."""

from collections import Counter, OrderedDict
from collections.abc import Container


class Turns:
    def __init__(self, ranks: int) -> None:
        self._ranks: list[OrderedDict[str, OrderedDict[str, None]]] = [OrderedDict() for _ in range(ranks)]
        self._rank_of: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._rank_of)

    def put(self, key: str, rank: int) -> None:
        """`key` begins with its namespace and a slash. One that is waiting already can only move forward."""
        if rank < self._rank_of.get(key, len(self._ranks)):
            self._remove(key)
            self._rank_of[key] = rank
            self._ranks[rank].setdefault(key.partition("/")[0], OrderedDict())[key] = None

    def take(self, count: int, *, up_to_rank: int | None = None) -> list[str]:
        """The lowest rank first. While others wait, at any rank, one namespace gets half at most."""
        taken: list[str] = []
        counts: Counter[str] = Counter()
        for share in (max(count // 2, 1), count):
            for waiting in self._ranks[: None if up_to_rank is None else up_to_rank + 1]:
                while len(taken) < count:
                    namespace = next((each for each in waiting if counts[each] < share), None)
                    if namespace is None:
                        break
                    taken.append(next(iter(waiting[namespace])))
                    counts[namespace] += 1
                    waiting.move_to_end(namespace)
                    self._remove(taken[-1])
        return taken

    def keep_only(self, keys: Container[str]) -> None:
        for key in [key for key in self._rank_of if key not in keys]:
            self._remove(key)

    def _remove(self, key: str) -> None:
        if (rank := self._rank_of.pop(key, None)) is not None:
            waiting, namespace = self._ranks[rank], key.partition("/")[0]
            del waiting[namespace][key]
            if not waiting[namespace]:
                del waiting[namespace]
