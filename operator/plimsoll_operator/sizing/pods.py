"""The pods of the cluster, by workload and by node, and what sizing has saved in them."""

from collections.abc import Callable, Collection
from functools import lru_cache
from typing import NamedTuple, TypeVar

import msgspec

from plimsoll_kube.objects.requests import pod_requests
from plimsoll_kube.sizing.facts import PodFacts, facts_of
from plimsoll_kube.sizing.namespaces import ByNamespace
from plimsoll_kube.sizing.pods import SizablePod, pair
from plimsoll_policy.sizing.shapes import UNSET, Size

_LARGEST_STEP_BACK = 100_000  # in resource versions: a larger one is a restore of etcd

Value = TypeVar("Value")


class Owner(NamedTuple):
    """A pod's own controller, such as its ReplicaSet."""

    api_version: str
    kind: str
    name: str
    uid: str


class HeldUp(NamedTuple):
    """The kubelet's answer to a resize that it has not made."""

    reason: str  # Deferred or Infeasible
    message: str


class CachedPod(msgspec.Struct, gc=False):
    uid: str
    version: int
    facts: PodFacts
    owner: Owner | None
    node: str  # empty until it is bound
    held: Size  # as its node counts it
    held_up: HeldUp | None

    @property
    def name(self) -> str:
        """With its namespace."""
        return self.facts.pod.name

    @property
    def workload(self) -> str:
        return self.facts.origin.workload

    @property
    def path(self) -> str:
        return "/api/v1/namespaces/{}/pods/{}".format(*self.name.split("/"))

    @property
    def differs(self) -> bool:
        """Whether it holds other requests than were written. An unwritten one cannot be taken back."""
        return any(
            written not in (0, current)
            for each in self.facts.pod.shape.containers
            for written, current in zip(each.written, each.current, strict=True)
        )


@lru_cache(maxsize=65_536)
def _shared(value: Value) -> Value:
    """One copy of what replicas have in common."""
    return value


def owner_of(pod: SizablePod) -> Owner | None:
    for each in pod.metadata.owner_references or ():
        if each.controller:
            owner: Owner = _shared(Owner(each.api_version, each.kind, each.name, each.uid))
            return owner
    return None


class Pods:
    def __init__(self, on_change: Callable[[str], object]) -> None:
        """`on_change` is given a workload."""
        self.by_name: dict[str, CachedPod] = {}
        self.workloads: ByNamespace[dict[str, CachedPod]] = ByNamespace()
        self.held_up: dict[str, CachedPod] = {}
        self.on_arrival: list[Callable[[CachedPod], object]] = []
        self.on_deletion: list[Callable[[CachedPod], object]] = []  # not for evictions and preemptions
        self._on_change = on_change
        self._by_node: dict[str, dict[str, CachedPod]] = {}
        # By namespace: millicores and bytes saved, the same owed, pods that differ, and sized pods.
        # They are integers, so that a pod leaves no trace in a sum.
        self._saved: dict[str, tuple[int, ...]] = {}

    def of(self, workload: str) -> Collection[CachedPod]:
        return (self.workloads.get(workload) or {}).values()

    def on(self, node: str) -> Collection[CachedPod]:
        return self._by_node.get(node, {}).values()

    def saved_in(self, namespace: str) -> Size:
        totals = self._saved.get(namespace)
        return Size(totals[0] / 1000, totals[1]) if totals else UNSET

    def owed_in(self, namespace: str) -> Size:
        """The cuts alone, with no raise set against them."""
        totals = self._saved.get(namespace)
        return Size(totals[2] / 1000, totals[3]) if totals else UNSET

    def sized_in(self, namespace: str, *, all_of_them: bool) -> int:
        """Those with Plimsoll's annotation, or only those among them that differ from what was written."""
        return self._saved[namespace][-1 if all_of_them else -2]

    def namespaces_with_sized(self) -> Collection[str]:
        return self._saved.keys()

    def changed(self, name: str, pod: SizablePod) -> None:
        known, version = self.by_name.get(name), int(pod.metadata.resource_version or 0)
        before = known if known and known.uid == pod.metadata.uid else None
        if before and 0 < before.version - version < _LARGEST_STEP_BACK:
            return  # the reply to our own write came first
        facts, answer = facts_of(pod), pod.held_up_resize
        cached = CachedPod(
            uid=pod.metadata.uid,
            version=version,
            facts=facts,
            owner=owner_of(pod),
            node=_shared(pod.spec.node_name),
            held=_shared(Size(*pair(pod_requests(pod)))),
            held_up=HeldUp(answer.reason, answer.message) if answer and facts.asked else None,
        )
        if known:
            self._remove(known)
        self._add(cached)
        if known and known.workload != cached.workload:
            self._on_change(known.workload)
        if not before or before.facts != facts:
            self._on_change(cached.workload)
        if not before:
            for tell in self.on_arrival:
                tell(cached)
        elif facts.pod.phase == "ending" != before.facts.pod.phase and not pod.condition("DisruptionTarget"):
            for tell in self.on_deletion:
                tell(cached)

    def gone(self, name: str) -> None:
        if cached := self.by_name.get(name):
            self._remove(cached)
            self._on_change(cached.workload)

    def _add(self, pod: CachedPod) -> None:
        self.by_name[pod.name] = self._by_node.setdefault(pod.node, {})[pod.name] = pod
        members = self.workloads.get(pod.workload) or {}
        members[pod.name] = pod
        self.workloads.changed(pod.workload, members)
        if pod.held_up:
            self.held_up[pod.name] = pod
        self._count(pod, 1)

    def _remove(self, pod: CachedPod) -> None:
        members = self.workloads.get(pod.workload) or {}
        del self.by_name[pod.name], self._by_node[pod.node][pod.name], members[pod.name]
        if not self._by_node[pod.node]:
            del self._by_node[pod.node]
        if not members:
            self.workloads.gone(pod.workload)
        self.held_up.pop(pod.name, None)
        self._count(pod, -1)

    def _count(self, pod: CachedPod, sign: int) -> None:
        if not pod.facts.pod.sized:
            return
        namespace, shape = pod.facts.origin.namespace, pod.facts.pod.shape
        written, current = shape.effective(shape.written), shape.effective(shape.current)
        saved = round(1000 * (written.cpu - current.cpu)), round(written.memory - current.memory)
        own = *saved, *(max(each, 0) for each in saved), pod.differs, 1
        totals = self._saved.get(namespace, (0,) * len(own))
        self._saved[namespace] = tuple(total + sign * part for total, part in zip(totals, own, strict=True))
        if not self._saved[namespace][-1]:
            del self._saved[namespace]
