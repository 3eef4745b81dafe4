"""What each namespace's pods request, kept as sums that are rebuilt only when one of them changes."""

import sys
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from plimsoll_kube.objects.core import Pod
from plimsoll_kube.objects.requests import pod_limits, pod_requests
from plimsoll_operator.quota.api import keys
from plimsoll_operator.quota.api.keys import Amounts

_Size = tuple[tuple[str, float], ...]  # by quota key
_SETTLE_SECONDS = 5.0
_SHORT_OF_ROOM = ("Insufficient", "Too many pods", "no nodes available")


class _Held(NamedTuple):
    size: _Size
    node: str
    can_run: bool | None  # None until a scheduler has tried it


@dataclass
class Usage:
    total: Amounts = field(default_factory=dict)
    runnable: Amounts = field(default_factory=dict)
    stuck: Amounts = field(default_factory=dict)  # of pods that no amount of room would start
    oversized: Amounts = field(default_factory=dict)  # of the stuck pods that are larger than any node
    largest: Amounts = field(default_factory=dict)


class PodBook:
    def __init__(self) -> None:
        self._pods: dict[str, dict[str, _Held]] = {}
        self._largest_node: dict[str, float] = {}
        self._stirred_at: dict[str, float] = {}
        self._usage: dict[str, Usage] = {}
        self._on_nodes: dict[str, dict[frozenset[str], dict[str, float]]] = {}

    def changed(self, key: str, pod: Pod) -> bool:
        """Whether anything that counts has changed."""
        namespace, _, name = key.partition("/")
        size = {f"requests.{resource}": value for resource, value in pod_requests(pod).items()}
        size |= {f"limits.{resource}": value for resource, value in pod_limits(pod).items()}
        held = _Held(_shared((*size.items(), ("pods", 1.0))), sys.intern(pod.spec.node_name), _can_run(pod))
        pods = self._pods.setdefault(namespace, {})
        if pods.get(name) == held:
            return False
        pods[name] = held
        self._forget_sums(namespace)
        return True

    def gone(self, key: str) -> None:
        namespace, _, name = key.partition("/")
        self._pods.get(namespace, {}).pop(name, None)
        if not self._pods.get(namespace):
            self._pods.pop(namespace, None)
        self._forget_sums(namespace)

    def usage(self, namespace: str) -> Usage:
        if namespace not in self._pods:
            return Usage()
        if namespace not in self._usage:
            self._usage[namespace] = self._add_up(self._pods[namespace].values())
        return self._usage[namespace]

    def _add_up(self, pods: Iterable[_Held]) -> Usage:
        total, runnable, stuck, oversized, largest = (defaultdict[str, float](float) for _ in range(5))
        for pod in pods:
            too_large = not pod.node and pod.can_run is not None and self._fits_no_node(pod)
            for key, value in pod.size:
                total[key] += value
                if too_large or pod.can_run is False:
                    stuck[key] += value
                    oversized[key] += value if too_large else 0
                else:
                    runnable[key] += value if pod.can_run else 0
                    largest[key] = max(largest[key], value)
        return Usage(*map(_exact, (total, runnable, stuck, oversized, largest)))

    def _fits_no_node(self, pod: _Held) -> bool:
        return any(value > self._largest_node.get(key, value) for key, value in pod.size)

    def stir(self, namespace: str) -> None:
        """Notes that the namespace's pods, or its quota's count of them, have just changed."""
        self._stirred_at[namespace] = time.time()

    def deployed(self, namespace: str, used: Amounts, now: float) -> Amounts:
        """`used`, less the pods that cannot run.

        A quota counts a pod before any scheduler has tried it, and for a moment after it is gone. The policy
        remembers peaks for weeks, so until things settle only pods that are known to be runnable count.
        """
        usage = self.usage(namespace)
        if now - self._stirred_at.get(namespace, 0) < _SETTLE_SECONDS:
            of_pods = (key for key in used if key == "pods" or keys.is_on_nodes(keys.request_of(key)))
            return used | {key: usage.runnable.get(key, keys.ZERO) for key in of_pods}
        return used | {key: used[key] - stuck for key, stuck in usage.stuck.items()}

    def requested_on(self, nodes: frozenset[str], *, apart_from: frozenset[str]) -> Amounts:
        """What pods on these nodes request, but for those of the given namespaces."""
        total = defaultdict[str, float](float)
        for namespace in self._pods.keys() - apart_from:
            sums = self._on_nodes.setdefault(namespace, {})
            if nodes not in sums:
                sums[nodes] = own = defaultdict[str, float](float)
                for pod in self._pods[namespace].values():
                    for key, value in pod.size if pod.node in nodes else ():
                        own[key] += value
            for key, value in sums[nodes].items():
                total[key] += value
        return _exact(total)

    def set_nodes(self, allocatables: Iterable[Amounts], now: float) -> None:
        """To be called whenever nodes, namespaces or pools have changed."""
        largest = {key: float(value) for key, value in keys.largest(allocatables).items()}
        if largest != self._largest_node:
            self._largest_node = largest
            self._usage.clear()
        self._on_nodes.clear()
        self._stirred_at = {name: at for name, at in self._stirred_at.items() if now - at < _SETTLE_SECONDS}

    def _forget_sums(self, namespace: str) -> None:
        self.stir(namespace)
        self._usage.pop(namespace, None)
        self._on_nodes.pop(namespace, None)


@lru_cache(maxsize=4096)
def _shared(size: _Size) -> _Size:
    """Replicas are alike, and keep one copy between them."""
    return size


def _exact(amounts: dict[str, float]) -> Amounts:
    return {key: keys.exact(value) for key, value in amounts.items()}


def _can_run(pod: Pod) -> bool | None:
    """False if it is unschedulable for a reason of its own, such as a selector that no node matches."""
    if pod.spec.node_name:
        return True
    scheduled = pod.condition("PodScheduled")
    if scheduled is None:
        return None
    return scheduled.status != "False" or any(words in scheduled.message for words in _SHORT_OF_ROOM)
