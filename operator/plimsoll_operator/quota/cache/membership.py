"""Which pool each namespace and each node belongs to. The oldest pool that selects one keeps it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

from plimsoll_operator.quota.api import keys, names
from plimsoll_operator.quota.api.keys import Amounts
from plimsoll_operator.quota.api.pools import QuotaPool
from plimsoll_operator.quota.api.records import Namespace, NodePool
from plimsoll_operator.quota.cache.machines import Machine
from plimsoll_operator.quota.cache.pods import PodBook

# What is taken to go to reservations and DaemonSets, until a NodePool has a node to measure.
_ASSUMED_OVERHEAD = {keys.CPU: Decimal("0.1"), keys.MEMORY: Decimal("0.15")}


class Growth(NamedTuple):
    """At its limit of `key`, a NodePool has this many more nodes for each one that it has now."""

    key: str
    nodes: frozenset[str]
    more: Decimal


@dataclass
class Share:
    """One pool's part of the cluster."""

    namespaces: frozenset[str] = frozenset()
    nodes: dict[str, frozenset[str]] = field(default_factory=dict)  # by resource
    allocatable: Amounts = field(default_factory=dict)
    left_out: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # nodes, by why
    node_pools: dict[str, Amounts] = field(default_factory=dict)  # the limits of those that count for it
    growth: list[Growth] = field(default_factory=list)
    # What it has in common with other pools, by (older pool, younger pool).
    shared_namespaces: dict[tuple[str, str], list[str]] = field(default_factory=lambda: defaultdict(list))
    shared_nodes: dict[tuple[str, str], list[str]] = field(default_factory=lambda: defaultdict(list))

    def unbounded(self) -> set[str]:
        """CPU or memory, if one of its NodePools can add any amount of it."""
        return {
            key for key in (keys.CPU, keys.MEMORY) for limits in self.node_pools.values() if key not in limits
        }

    def capacity(self, pool: QuotaPool, pods: PodBook) -> Amounts:
        """Of every resource that the pool shares out."""
        capacity = dict.fromkeys((keys.CPU, keys.MEMORY), keys.ZERO)
        outside = {on: pods.requested_on(on, apart_from=self.namespaces) for on in set(self.nodes.values())}
        for key, nodes in self.nodes.items():
            capacity[key] = max(keys.ZERO, self.allocatable[key] - outside[nodes].get(key, 0))
        for key, nodes, more in self.growth:
            if key in capacity:  # each new node brings its DaemonSets' pods
                daemons = pods.requested_on(nodes, apart_from=self.namespaces, only_daemons=True)
                capacity[key] = max(keys.ZERO, round(capacity[key] - more * daemons.get(key, 0), 3))
        unbounded = self.unbounded()
        capped = {
            key: most
            for key, most in pool.max_granted.items()
            if key in unbounded or not keys.is_on_nodes(key)
        }
        return (
            {key: value for key, value in capacity.items() if key not in unbounded} | capped | pool.capacity
        )


class Membership:
    def __init__(
        self,
        pools: Iterable[QuotaPool],
        namespaces: Iterable[Namespace],
        machines: Mapping[str, Machine],
        node_pools: Iterable[NodePool] = (),
    ) -> None:
        self._pools = sorted(pools, key=lambda pool: pool.seniority)
        self.shares = {pool.name: Share() for pool in self._pools}
        self.pools_of: dict[str, list[str]] = {}  # by namespace, oldest first
        self._share_namespaces(namespaces)
        self._share_node_pools(node_pools)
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

    def _share_node_pools(self, node_pools: Iterable[NodePool]) -> None:
        for node_pool in node_pools:
            if pools := [pool.name for pool in self._pools if node_pool.name in pool.node_pools]:
                self.shares[pools[0]].node_pools[node_pool.name] = node_pool.limits
            for younger in pools[1:]:
                for name in (pair := (pools[0], younger)):
                    self.shares[name].shared_nodes[pair].append(f"of NodePool {node_pool.name}")

    def _share_nodes(self, machines: Mapping[str, Machine]) -> None:
        limits = {name: _allocatable_at_limits(share, machines) for name, share in self.shares.items()}
        nodes = {(name, key): list[str]() for name in limits for key in limits[name]}
        for node, machine in machines.items():
            drawing = defaultdict(list)
            for pool in self._pools:
                for key in self._drawn(pool, node, machine, limits[pool.name]):
                    drawing[key].append(pool.name)
            for key, pools in drawing.items():
                nodes.setdefault((pools[0], key), []).append(node)
            shared = (pools for key, pools in drawing.items() if key != keys.EPHEMERAL)
            for pair in {(pools[0], younger) for pools in shared for younger in pools[1:]}:
                for name in pair:
                    self.shares[name].shared_nodes[pair].append(node)
        same: dict[frozenset[str], frozenset[str]] = {}  # one object, so that comparing them is quick
        for (name, key), own in nodes.items():
            share = self.shares[name]
            share.nodes[key] = same.setdefault(frozenset(own), frozenset(own))
            unlimited = (  # a NodePool's limit stands for its nodes
                machine.allocatable[key]
                for machine in map(machines.__getitem__, own)
                if key not in share.node_pools.get(machine.labels.get(names.NODE_POOL, ""), ())
            )
            share.allocatable[key] = sum(unlimited, limits[name].get(key, keys.ZERO))

    def _drawn(self, pool: QuotaPool, node: str, machine: Machine, limits: Amounts) -> list[str]:
        """The keys for which the pool counts this node. None is among those of its own capacity."""
        share, offered = self.shares[pool.name], list[str]()
        if machine.labels.get(names.NODE_POOL) in share.node_pools:
            offered = list(machine.allocatable) if machine.usable else []
        elif pool.nodes.matches(machine.labels):
            offered, why = machine.offer(pool)
            offered = [key for key in offered if key not in limits]
            if why:
                share.left_out[why].append(node)
        return [key for key in offered if key not in pool.capacity]


def _allocatable_at_limits(share: Share, machines: Mapping[str, Machine]) -> Amounts:
    """Karpenter counts a node's whole capacity against a limit. Also notes the share's `growth`."""
    total: defaultdict[str, Decimal] = defaultdict(Decimal)
    for name, limits in share.node_pools.items():
        own = {
            node: machine
            for node, machine in machines.items()
            if machine.usable and machine.labels.get(names.NODE_POOL) == name
        }
        capacity = keys.total(machine.capacity for machine in own.values())
        allocatable = keys.total(machine.allocatable for machine in own.values())
        for key, limit in limits.items():
            if key in allocatable:
                total[key] += round(limit * allocatable[key] / capacity[key], 3)
                share.growth.append(Growth(key, frozenset(own), max(limit / capacity[key] - 1, keys.ZERO)))
            else:
                total[key] += limit * (1 - _ASSUMED_OVERHEAD.get(key, keys.ZERO))
    return dict(total)
