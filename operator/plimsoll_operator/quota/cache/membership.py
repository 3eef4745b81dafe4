"""Which pool each namespace and each node belongs to. The oldest pool that selects one keeps it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

from plimsoll_kube.objects.core import Node
from plimsoll_operator.quota.api import keys
from plimsoll_operator.quota.api.keys import Amounts
from plimsoll_operator.quota.api.pools import QuotaPool
from plimsoll_operator.quota.api.records import Namespace
from plimsoll_operator.quota.cache.pods import PodBook


class Machine(NamedTuple):
    labels: dict[str, str]
    allocatable: Amounts  # by quota key
    usable: bool

    @classmethod
    def of(cls, node: Node) -> "Machine":
        allocatable = keys.amounts_of(
            {f"requests.{k}": v for k, v in (node.status.allocatable or {}).items()}
        )
        down = any(c.type == "Ready" and c.status != "True" for c in node.status.conditions or ())
        return cls(
            node.metadata.labels or {},
            {key: value for key, value in allocatable.items() if value and keys.is_on_nodes(key)},
            not down and not node.spec.unschedulable,
        )


@dataclass
class Share:
    """One pool's part of the cluster."""

    namespaces: frozenset[str] = frozenset()
    nodes: dict[str, frozenset[str]] = field(default_factory=dict)  # by resource
    allocatable: Amounts = field(default_factory=dict)
    # What it has in common with other pools, by (older pool, younger pool).
    shared_namespaces: dict[tuple[str, str], list[str]] = field(default_factory=lambda: defaultdict(list))
    shared_nodes: dict[tuple[str, str], list[str]] = field(default_factory=lambda: defaultdict(list))

    def capacity(self, pool: QuotaPool, pods: PodBook) -> Amounts:
        """Of every resource that the pool shares out."""
        capacity = dict.fromkeys((keys.CPU, keys.MEMORY), keys.ZERO)
        capacity |= {key: most for key, most in pool.max_granted.items() if not keys.is_on_nodes(key)}
        outside = {on: pods.requested_on(on, apart_from=self.namespaces) for on in set(self.nodes.values())}
        for key, nodes in self.nodes.items():
            capacity[key] = max(keys.ZERO, self.allocatable[key] - outside[nodes].get(key, 0))
        return capacity | pool.capacity


class Membership:
    def __init__(
        self, pools: Iterable[QuotaPool], namespaces: Iterable[Namespace], machines: Mapping[str, Machine]
    ) -> None:
        self._pools = sorted(pools, key=lambda pool: (pool.created, pool.name))
        self.shares = {pool.name: Share() for pool in self._pools}
        self.pools_of: dict[str, list[str]] = {}  # by namespace, oldest first
        self._share_namespaces(namespaces)
        self._share_nodes(machines)

    def _share_namespaces(self, namespaces: Iterable[Namespace]) -> None:
        members = defaultdict(list)
        for namespace in namespaces:
            if pools := [pool.name for pool in self._pools if pool.namespaces.matches(namespace.labels)]:
                self.pools_of[namespace.name] = pools
                members[pools[0]].append(namespace.name)
            for younger in pools[1:]:
                for name in (pair := (pools[0], younger)):
                    self.shares[name].shared_namespaces[pair].append(namespace.name)
        for name, own in members.items():
            self.shares[name].namespaces = frozenset(own)

    def _share_nodes(self, machines: Mapping[str, Machine]) -> None:
        nodes = defaultdict[tuple[str, str], list[str]](list)
        for node, machine in machines.items():
            pools = [pool for pool in self._pools if machine.usable and pool.nodes.matches(machine.labels)]
            pairs: set[tuple[str, str]] = set()
            for key in machine.allocatable:
                # A pool with a capacity of its own does not draw that resource from nodes.
                if drawing := [pool.name for pool in pools if key not in pool.capacity]:
                    nodes[drawing[0], key].append(node)
                    pairs.update((drawing[0], younger) for younger in drawing[1:] if key != keys.EPHEMERAL)
            for pair in pairs:
                for name in pair:
                    self.shares[name].shared_nodes[pair].append(node)
        same: dict[frozenset[str], frozenset[str]] = {}  # one object, so that comparing them is quick
        for (name, key), own in nodes.items():
            share = self.shares[name]
            share.nodes[key] = same.setdefault(frozenset(own), frozenset(own))
            share.allocatable[key] = sum((machines[node].allocatable[key] for node in own), Decimal(0))
