"""All that sizing knows of the cluster, and the watches that keep it current."""

import asyncio
import math
import time
from collections import defaultdict
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import msgspec

from plimsoll_kube.api.client import Client
from plimsoll_kube.api.watching import Watch
from plimsoll_kube.objects.constraints import Term, Toleration, why_unfit
from plimsoll_kube.objects.core import UNFINISHED_PODS, Node
from plimsoll_kube.objects.requests import pod_requests
from plimsoll_kube.objects.workloads import workload_of
from plimsoll_kube.sizing.pods import Pair, Shape, SizablePod, pair, shape_of, written_total
from plimsoll_kube.sizing.profiles import PROFILES, Profile, State, profile_name
from plimsoll_kube.sizing.surroundings import Surroundings
from plimsoll_operator.liveness import Liveness
from plimsoll_operator.sizing.bounds import Bounds, LimitRange, Quota
from plimsoll_policy.sizing import Size

_STALE_SECONDS = 75.0  # a watch is renewed every 30 s

Value = TypeVar("Value")
NodeRules = tuple[tuple[tuple[str, str], ...], tuple[Term, ...], tuple[Toleration, ...]]


class Advised(NamedTuple):
    state: State
    written: dict[str, Pair]  # what the advice was learned under
    sizes: dict[str, Size]


class CachedPod(msgspec.Struct, gc=False):
    uid: str
    version: int
    profile: str  # the namespace/name of its WorkloadProfile
    shape: Shape
    rules: NodeRules
    node: str
    held: Pair
    saved: Pair | None  # None unless its written requests are kept on it
    sized_at: float
    ready: bool
    ending: bool


@lru_cache(maxsize=65_536)
def _shared(value: Value) -> Value:
    """One copy of what replicas have in common."""
    return value


def _memory(advised: Advised) -> float:
    return sum(size.memory for size in advised.sizes.values())


def _as_written(shape: Shape) -> bool:
    return all(
        written in (0, current)
        for each in shape.containers
        for written, current in zip(each.written, each.current, strict=True)
    )


def profile_key(namespace: str, pod: SizablePod) -> str:
    kind, name, _ = workload_of(pod.metadata)
    return f"{namespace}/{profile_name(kind, name)}"


def node_rules(pod: SizablePod) -> NodeRules:
    spec = pod.spec
    return (
        tuple(sorted((spec.node_selector or {}).items())),
        spec.required_terms,
        tuple(spec.tolerations or ()),
    )


class SizingCache:
    def __init__(self, client: Client, *, own_namespace: str) -> None:
        self.around = Surroundings(client, own_namespace=own_namespace)
        self.bounds = Bounds()
        self.usage = Liveness()
        self.advice: dict[str, Advised] = {}  # by profile, as are the next two
        self.members: dict[str, set[str]] = {}
        self.memory_rose: set[str] = set()
        self.pods: dict[str, CachedPod] = {}
        self.saved: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0, 0])  # by namespace; then the pods
        self._booked: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0, 0])  # by node
        self._nodes: dict[str, Node] = {}
        self._largest_first: list[Node] | None = None
        self._largest: dict[NodeRules, Size] = {}
        ranges, quotas, unfinished = (
            self.bounds.ranges,
            self.bounds.quotas,
            {"fieldSelector": UNFINISHED_PODS},
        )
        self._watches: list[Watch[Any]] = [
            Watch(client, PROFILES, Profile, changed=self.profile_changed, gone=self._profile_gone),
            Watch(client, "/api/v1/nodes", Node, changed=self.node_changed, gone=self._node_gone),
            Watch(client, "/api/v1/limitranges", LimitRange, changed=ranges.changed, gone=ranges.gone),
            Watch(client, "/api/v1/resourcequotas", Quota, changed=quotas.changed, gone=quotas.gone),
            Watch(
                client,
                "/api/v1/pods",
                SizablePod,
                changed=self.pod_changed,
                gone=self.pod_gone,
                params=unfinished,
            ),
        ]

    async def run(self) -> None:
        await asyncio.gather(self.around.run(), *(watch.run() for watch in self._watches))

    def problem(self) -> str | None:
        """Why it cannot be trusted, if it cannot."""
        for watch in (*self._watches, *self.around.watches):
            if not watch.synced.is_set() or time.monotonic() - watch.heard_at > _STALE_SECONDS:
                return f"the watch on {watch.path} is not current"
        return None

    def profile_changed(self, key: str, profile: Profile) -> None:
        containers = profile.status.containers
        advised = Advised(
            profile.status.state,
            {each.name: pair(each.written) for each in containers},
            {each.name: Size(*pair(each.advised)) for each in containers if each.advised},
        )
        before, self.advice[key] = self.advice.get(key), advised
        if before and key in self.members and _memory(advised) > _memory(before):
            self.memory_rose.add(key)

    def _profile_gone(self, key: str) -> None:
        self.advice.pop(key, None)

    def pod_changed(self, key: str, pod: SizablePod) -> None:
        known, version = self.pods.get(key), int(pod.metadata.resource_version or 0)
        if known and known.uid == pod.metadata.uid and 0 < known.version - version < 100_000:
            return  # the reply to our own write came first; a larger step back is a restore of etcd
        self.pod_gone(key)
        held = pair(pod_requests(pod))
        written = written_total(pod) if pod.written else None
        self.pods[key] = cached = CachedPod(
            uid=pod.metadata.uid,
            version=version,
            profile=_shared(profile_key(pod.metadata.namespace, pod)),
            shape=_shared(shape_of(pod)),
            rules=_shared(node_rules(pod)),
            node=_shared(pod.spec.node_name),
            held=_shared(held),
            saved=written and _shared((written[0] - held[0], written[1] - held[1])),
            sized_at=pod.sized_at,
            ready=pod.ready_since is not None,
            ending=pod.metadata.deletion_timestamp is not None,
        )
        self.members.setdefault(cached.profile, set()).add(key)
        self._count(key, cached, 1)

    def pod_gone(self, key: str) -> None:
        if cached := self.pods.pop(key, None):
            self.members[cached.profile].remove(key)
            if not self.members[cached.profile]:
                del self.members[cached.profile]
                self.memory_rose.discard(cached.profile)
            self._count(key, cached, -1)

    def _count(self, key: str, pod: CachedPod, sign: int) -> None:
        for totals, name, size in (
            (self._booked, pod.node, pod.held),
            (self.saved, key.partition("/")[0], pod.saved),
        ):
            if size is not None:
                totals[name] = [old + sign * new for old, new in zip(totals[name], (*size, 1), strict=True)]
                if not totals[name][-1]:
                    del totals[name]

    def saved_in(self, namespace: str, index: int) -> float:
        return self.saved[namespace][index] if namespace in self.saved else 0.0

    def sized_pods(self) -> int:
        """A pod that has left sizing counts until its written requests are back. An unwritten one stays."""
        return sum(
            (self.around.opted_in(key.partition("/")[0]) and not pod.shape.exemption)
            or not _as_written(pod.shape)
            for key, pod in self.pods.copy().items()
            if pod.saved is not None
        )

    def room_on(self, node: str, index: int) -> float:
        if not node:
            return math.inf
        size = pair(self._nodes[node].status.allocatable)[index] if node in self._nodes else 0.0
        return max(size - (self._booked[node][index] if node in self._booked else 0.0), 0.0)

    def node_changed(self, name: str, node: Node) -> None:
        node.status.conditions = node.metadata.annotations = None  # unread, and they change often
        if node != self._nodes.get(name):
            self._nodes[name], self._largest_first = node, None

    def _node_gone(self, name: str) -> None:
        self._nodes.pop(name, None)
        self._largest_first = None

    def largest_node(self, rules: NodeRules) -> Size:
        """Of those that a pod with these rules may use. Zero if there is none."""
        if self._largest_first is None or len(self._largest) > 10_000:
            by_size = sorted(self._nodes.values(), key=lambda node: -math.prod(pair(node.status.allocatable)))
            self._largest_first, self._largest = by_size, {}
        if rules not in self._largest:
            selector, terms, tolerations = dict(rules[0]), rules[1], rules[2]
            fitting = (
                node for node in self._largest_first if not why_unfit(node, selector, terms, tolerations)
            )
            self._largest[rules] = next((Size(*pair(node.status.allocatable)) for node in fitting), Size())
        return self._largest[rules]
