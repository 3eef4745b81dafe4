"""Plimsoll in the simulator: the extender's own ledger and placer, fed the same events."""

from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.placement import Goal, Ledger, Model, Node, Placer, Pod, Policy, Ranking, features
from plimsoll_policy.rebalancing import Rebalancer, Rules
from plimsoll_simulation.placement.cluster import Cluster, Mover, Scheduler
from plimsoll_traces.base import Floats, Ints

CANDIDATES = 100  # what the chart's scheduler offers the extender


class Informed(Scheduler):
    """Keeps a ledger up to date, for a subclass to choose by."""

    def begin(self, cluster: Cluster, rng: np.random.Generator) -> None:
        super().begin(cluster, rng)
        self.ledger = Ledger(max_sample_age=max(180, 2 * cluster.trace.step))
        self.node_names = cluster.trace.nodes.name.astype(object)
        # By pod, as the ledger has them.
        self.workloads = (
            cluster.trace.pods.namespace + "/" + cluster.trace.workload_id.astype(str).astype(object)
        )
        self._pod_names = cluster.trace.pods.name.astype(object)
        self._latest: tuple[int, Pod] | None = None

    def sample_size(self, nodes: int) -> int:
        return CANDIDATES

    def record(self, pod: int) -> Pod:
        """What a watch would say about the pod."""
        if self._latest is None or self._latest[0] != pod:
            trace = self.cluster.trace
            cpu, memory = self.cluster.request[pod].tolist()
            record = Pod(
                uid=self._pod_names[pod],
                workload=self.workloads[pod],
                revision=str(trace.revision_id[pod]) if trace.replicated[pod] else "",
                finite=trace.finite.item(pod),
                cpu_request=cpu,
                memory_request=memory,
                cpu_limit=trace.pods.limit.item(pod, 0),
            )
            self._latest = pod, record
        return self._latest[1]

    def describe(self, pod: int, candidates: Ints) -> tuple[list[int], NDArray[np.floating]]:
        """The candidates' rows in the ledger, and the pod's features on them."""
        rows = list(map(self.ledger.nodes.row.__getitem__, self.node_names[candidates].tolist()))
        return rows, features.describe(self.ledger, self.record(pod), rows, self.cluster.now)

    def node_changed(self, node: int, *, up: bool) -> None:
        nodes, name = self.cluster.trace.nodes, self.node_names[node]
        if up:
            cpu, memory = nodes.capacity[node].tolist()
            zone, leaving = str(nodes.zone[node]), self.cluster.doomed.item(node)
            slots = nodes.slots.item(node)
            self.ledger.node_seen(
                Node(name=name, zone=zone, cpu=cpu, memory=memory, slots=slots, leaving=leaving)
            )
        else:
            self.ledger.node_gone(name)

    def queued(self, pods: list[int]) -> None:
        one_of_each = {self.workloads[pod]: pod for pod in pods}.values()
        self.ledger.pods.newcomers.prepare(map(self.record, one_of_each), self.cluster.now)

    def bound(self, pod: int, node: int) -> None:
        record, now = self.record(pod), self.cluster.now
        self.ledger.pod_bound(record, self.node_names[node], now)
        self.ledger.pod_started(record.uid, now)

    def resized(self, pod: int, node: int) -> None:
        self._latest = None
        self.ledger.pod_bound(self.record(pod), self.node_names[node], self.cluster.now)

    def ended(self, pod: int, node: int) -> None:
        self._latest = None  # if it comes back, it may have another size
        self.ledger.pod_gone(self._pod_names[pod], self.cluster.now)

    def sampled(self, pods: Ints, usage: Floats) -> None:
        cluster, now, window = self.cluster, self.cluster.now, self.cluster.trace.step
        self.ledger.pods_sampled(self._pod_names[pods].tolist(), usage, now, window, now)
        up = cluster.up
        self.ledger.nodes_sampled(self.node_names[up].tolist(), cluster.measured.T[up], now, window, now)
        self.ledger.expire(now)


class Plimsoll(Informed):
    def __init__(self, model: Model, policy: Policy = "irl", goal: Goal = "spread") -> None:
        self.model, self.policy, self.goal = model, policy, goal

    def begin(self, cluster: Cluster, rng: np.random.Generator) -> None:
        super().begin(cluster, rng)
        self.placer = Placer(self.ledger, self.model, self.policy, goal=self.goal)
        self.rank: Callable[[Pod, list[str], float], Ranking] = self.placer.rank
        self._deciders: Counter[str] = Counter()

    def choose(self, pod: int, candidates: Ints) -> int:
        ranking = self.rank(self.record(pod), self.node_names[candidates].tolist(), self.cluster.now)
        self._deciders[f"guard:{ranking.guard}" if ranking.guard else ranking.policy] += 1
        return int(candidates[ranking.best])

    def decided_by(self) -> dict[str, int]:
        return dict(self._deciders)


class Moves(Mover):
    """The extender's rebalancer, which also steers each replacement."""

    def __init__(self, plimsoll: Plimsoll) -> None:
        self._plimsoll, self.relies_on = plimsoll, (plimsoll,)

    def begin(self, cluster: Cluster, rng: np.random.Generator) -> None:
        super().begin(cluster, rng)
        self._rebalancer = Rebalancer(self._plimsoll.ledger, Rules())
        self._plimsoll.rank = partial(self._rebalancer.rank, self._plimsoll.placer)
        self._row = {name: row for row, name in enumerate(cluster.trace.pods.name)}

    def evictions(self) -> list[int]:
        cluster, row = self.cluster, self._row
        moves = self._rebalancer.step(
            self._plimsoll.placer, cluster.now, lambda pod: cluster.may_evict(row[pod.uid])
        )
        return [row[move.pod.uid] for move in moves]
