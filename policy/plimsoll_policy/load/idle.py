"""Bounds how many workloads without pods are remembered. A namespace that makes too many loses its own."""

from collections import OrderedDict

MAX_IDLE = 20_000
MAX_IDLE_IN_NAMESPACE = 2_000


class IdleWorkloads:
    """Each is named by a key that begins with its namespace and a slash."""

    def __init__(self, *, weight: int = 1) -> None:
        """Each counts as `weight` workloads."""
        self._weight = weight
        self._by_namespace: dict[str, OrderedDict[str, None]] = {}
        self._count = 0

    def add(self, workload: str) -> str | None:
        """Returns the one to forget, if any: the longest idle in the namespace that has too many."""
        self.discard(workload)
        own = self._by_namespace.setdefault(workload.partition("/")[0], OrderedDict())
        own[workload] = None
        self._count += 1
        if self._weight * len(own) > MAX_IDLE_IN_NAMESPACE:
            fullest = own
        elif self._weight * self._count > MAX_IDLE:
            fullest = max(self._by_namespace.values(), key=len)
        else:
            return None
        oldest = next(iter(fullest))
        self.discard(oldest)
        return oldest

    def discard(self, workload: str) -> None:
        namespace = workload.partition("/")[0]
        if workload in (own := self._by_namespace.get(namespace, OrderedDict())):
            del own[workload]
            self._count -= 1
            if not own:
                del self._by_namespace[namespace]
