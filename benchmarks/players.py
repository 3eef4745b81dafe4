"""Plimsoll as players for the elastic referee: `elastic.py TRACE --player benchmarks/players.py:Everything`.

They translate the referee's events to and from plimsoll_policy, with the chart's defaults and the
shipped model, and decide nothing themselves.
"""

from functools import cache, lru_cache

import numpy as np
from world import SHAPE, Player  # the referee's

from plimsoll_policy.load import Ledger, Node, Pod
from plimsoll_policy.placement import Placer, load_model
from plimsoll_policy.rebalancing import Rebalancer, Rules
from plimsoll_policy.sizing import Advisor, Container, Size, resize_due, size_pod

ONLY = ""  # the name of a pod's one container


def record(pod) -> Pod:
    cpu, memory = pod.request.tolist()
    return Pod(
        uid=pod.name,
        workload=pod.workload,
        revision=str(pod.revision) if pod.service else "",
        finite=not pod.service,
        cpu_request=cpu,
        memory_request=memory,
        cpu_limit=float(pod.limit[0]),
    )


class Packing(Player):
    goal = "pack"

    def begin(self, cluster) -> None:
        super().begin(cluster)
        self.ledger = Ledger(max_sample_age=max(180, 2 * cluster.interval))
        self.placer = Placer(self.ledger, load_model(), goal=self.goal)

    def node_added(self, node) -> None:
        cpu, memory = self.cluster.capacity[node].tolist()
        self.ledger.node_seen(Node(name=str(node), zone=str(self.cluster.zone[node]), cpu=cpu, memory=memory))

    def node_removed(self, node) -> None:
        self.ledger.node_gone(str(node))

    def bound(self, pod) -> None:
        self.ledger.pod_bound(record(pod), str(pod.node), self.cluster.now)
        self.ledger.pod_started(pod.name, self.cluster.now)

    def ended(self, pod) -> None:
        self.ledger.pod_gone(pod.name, self.cluster.now)

    def sampled(self, pods, usage) -> None:
        cluster, now, nodes = self.cluster, self.cluster.now, self.cluster.nodes
        self.ledger.pods_sampled([pod.name for pod in pods], usage, now, cluster.interval, now)
        self.ledger.nodes_sampled(names(nodes), cluster.measured[nodes], now, cluster.interval, now)
        self.ledger.expire(now)

    def choose(self, pod, nodes) -> int:
        return nodes[self.placer.rank(record(pod), names(nodes), self.cluster.now).best]


class Rebalancing(Packing):
    goal = "spread"

    def begin(self, cluster) -> None:
        super().begin(cluster)
        self.rebalancer, self.running = Rebalancer(self.ledger, Rules()), {}

    def bound(self, pod) -> None:
        super().bound(pod)
        self.running[pod.name] = pod

    def ended(self, pod) -> None:
        super().ended(pod)
        del self.running[pod.name]

    def choose(self, pod, nodes) -> int:
        return nodes[self.rebalancer.rank(self.placer, record(pod), names(nodes), self.cluster.now).best]

    def evictions(self) -> list:
        return [self.running[move.pod.uid] for move in self.rebalancer.step(self.placer, self.cluster.now)]


class Everything(Rebalancing):
    goal = "pack"

    def begin(self, cluster) -> None:
        super().begin(cluster)
        self.advisor, self.sized = Advisor(self.ledger), {}
        self.advised = cache(self._advised)

    def bound(self, pod) -> None:
        super().bound(pod)
        self.sized[pod] = container(pod, Size(*pod.request.tolist())), self.cluster.now

    def resized(self, pod) -> None:
        self.ledger.pod_bound(record(pod), str(pod.node), self.cluster.now)
        self.sized[pod] = container(pod, Size(*pod.request.tolist())), self.cluster.now

    def ended(self, pod) -> None:
        super().ended(pod)
        del self.sized[pod]

    def sampled(self, pods, usage) -> None:
        super().sampled(pods, usage)
        now = self.cluster.now
        self.advisor.containers_sampled([pod.workload for pod in pods], [ONLY] * len(pods), usage, now)
        self.advisor.review(now)
        self.advised.cache_clear()

    def size(self, pod):
        return fitted(container(pod), *self.advised(pod.workload))[ONLY]

    def resizes(self) -> list:
        now, wanted = self.cluster.now, []
        for pod, (running, since) in self.sized.items():
            sizes = fitted(running, *self.advised(pod.workload))
            if sizes[ONLY] != running.current and resize_due(
                [running], sizes, seconds_since_sized=now - since, learn_for=self.advisor.learn_for
            ):
                wanted.append((pod, sizes[ONLY]))
        return wanted

    def _advised(self, workload: str) -> tuple[Size | None, bool]:
        advice = self.advisor.advice(workload)
        if advice is None or advice.state == "learning":
            return None, False
        return advice.sizes.get(ONLY), advice.state == "ready"


def names(nodes: np.ndarray) -> list[str]:
    return list(map(str, nodes.tolist()))


def container(pod, current: Size | None = None) -> Container:
    return Container(ONLY, Size(*pod.written.tolist()), Size(*pod.limit.tolist()), current)


@lru_cache(maxsize=2**14)
def fitted(container: Container, advised: Size | None, may_lower: bool) -> dict[str, Size]:
    sizes = {ONLY: advised} if advised else {}
    return size_pod([container], sizes, largest_node=Size(*SHAPE.tolist()), may_lower=may_lower)
