"""What each namespace's pods request, kept as sums that are rebuilt only when one of them changes."""

import math
import sys
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import msgspec

from plimsoll_kube.objects.core import Pod
from plimsoll_kube.objects.requests import pod_limits, pod_requests
from plimsoll_kube.sizing.pods import WRITTEN, SizablePod, written_total
from plimsoll_operator.quota.api import keys
from plimsoll_operator.quota.api.keys import Amounts

_Size = tuple[tuple[str, float], ...]  # by quota key
_SHORT_OF_ROOM = ("Insufficient", "Too many pods", "no nodes available")


class _Held(NamedTuple):
    size: _Size
    written: _Size  # the same, had it never been sized
    daemon: bool
    node: str
    lacks_room: bool  # the scheduler turned it down, and more room would start it
    ends_at: float  # past its grace period a deleted pod holds nothing, though a finalizer may keep it


@dataclass(frozen=True, eq=False)
class PodSums:
    deployed: Amounts = field(default_factory=dict)  # of pods that hold room on a real node
    waiting: Amounts = field(default_factory=dict)  # of those that lack room
    largest: Amounts = field(default_factory=dict)  # among both
    lowered: Amounts = field(default_factory=dict)  # by how much both are under their written requests
    good_until: float = math.inf


_NO_PODS = PodSums()


class PodBook:
    def __init__(self) -> None:
        self._pods: dict[str, dict[str, _Held]] = {}
        self._nodes: frozenset[str] = frozenset()
        self._largest_node: dict[str, float] = {}
        self._sums: dict[str, PodSums] = {}
        self._on_nodes: dict[str, dict[tuple[frozenset[str], bool], dict[str, float]]] = {}

    def changed(self, key: str, pod: Pod) -> bool:
        """Whether anything that counts has changed."""
        namespace, _, name = key.partition("/")
        ending = pod.metadata.deletion_timestamp
        size = pod_size(pod)
        held = _Held(
            _shared(tuple(size.items())),
            _shared(tuple((size | _written_above(pod, size)).items())),
            any(owner.kind == "DaemonSet" for owner in pod.metadata.owner_references or ()),
            sys.intern(pod.spec.node_name),
            _lacks_room(pod),
            ending.timestamp() if ending else math.inf,
        )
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

    def sums(self, namespace: str, now: float) -> PodSums:
        if namespace not in self._pods:
            return _NO_PODS
        if namespace not in self._sums or now >= self._sums[namespace].good_until:
            self._sums[namespace] = self._add_up(
                [p for p in self._pods[namespace].values() if now < p.ends_at]
            )
        return self._sums[namespace]

    def _add_up(self, pods: list[_Held]) -> PodSums:
        deployed, waiting, largest, lowered = (defaultdict[str, float](float) for _ in range(4))
        for pod in pods:
            # Anyone can write a nodeName, or a typo such as cpu: 500.
            if (pod.node in self._nodes or pod.lacks_room) and not self._fits_no_node(pod.size):
                for key, value in pod.size:
                    (deployed if pod.node else waiting)[key] += value
                    largest[key] = max(largest[key], value)
                # Anyone can write the annotation too, so it counts only as such requests would.
                if pod.written != pod.size and not self._fits_no_node(pod.written):
                    size = dict(pod.size)
                    for key, value in pod.written:
                        lowered[key] += value - size.get(key, 0)
        good_until = min((pod.ends_at for pod in pods), default=math.inf)
        return PodSums(_exact(deployed), _exact(waiting), _exact(largest), _exact(lowered), good_until)

    def _fits_no_node(self, size: _Size) -> bool:
        return any(value > self._largest_node.get(key, value) for key, value in size)

    def requested_on(
        self, nodes: frozenset[str], *, apart_from: frozenset[str], only_daemons: bool = False
    ) -> Amounts:
        """What pods on these nodes request, but for those of the given namespaces."""
        total = defaultdict[str, float](float)
        for namespace in self._pods.keys() - apart_from:
            sums = self._on_nodes.setdefault(namespace, {})
            if (nodes, only_daemons) not in sums:
                sums[nodes, only_daemons] = own = defaultdict[str, float](float)
                for pod in self._pods[namespace].values():
                    if pod.node in nodes and (pod.daemon or not only_daemons):
                        for key, value in pod.size:
                            own[key] += value
            for key, value in sums[nodes, only_daemons].items():
                total[key] += value
        return _exact(total)

    def set_nodes(self, allocatables: Mapping[str, Amounts]) -> None:
        """To be called whenever nodes, namespaces or pools have changed."""
        largest = {key: float(value) for key, value in keys.largest(allocatables.values()).items()}
        if largest != self._largest_node or self._nodes != frozenset(allocatables):
            self._largest_node, self._nodes = largest, frozenset(allocatables)
            self._sums.clear()
        self._on_nodes.clear()

    def _forget_sums(self, namespace: str) -> None:
        self._sums.pop(namespace, None)
        self._on_nodes.pop(namespace, None)


@lru_cache(maxsize=4096)
def _shared(size: _Size) -> _Size:
    """Replicas are alike, and keep one copy between them."""
    return size


def _exact(amounts: dict[str, float]) -> Amounts:
    return {key: keys.exact(value) for key, value in amounts.items()}


def _lacks_room(pod: Pod) -> bool:
    """Not if it is unschedulable for a reason of its own, such as a selector that no node matches."""
    scheduled = None if pod.spec.node_name else pod.condition("PodScheduled")
    return bool(scheduled and any(words in scheduled.message for words in _SHORT_OF_ROOM))


def _written_above(pod: Pod, size: dict[str, float]) -> dict[str, float]:
    """Those of its written requests that are above its present ones."""
    if WRITTEN not in (pod.metadata.annotations or ()):
        return {}
    written = written_total(msgspec.convert(pod, SizablePod, from_attributes=True))
    return {
        key: value
        for key, value in zip((keys.CPU, keys.MEMORY), written, strict=True)
        if value > size.get(key, 0)
    }


def pod_size(pod: Pod) -> dict[str, float]:
    """What it counts for in a quota."""
    size = {f"requests.{resource}": value for resource, value in pod_requests(pod).items()}
    return size | {f"limits.{resource}": value for resource, value in pod_limits(pod).items()} | {"pods": 1.0}
