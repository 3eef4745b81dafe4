"""Plimsoll as players for the elastic referee: `elastic.py TRACE --player benchmarks/players.py:Everything`.

They translate the referee's events to and from plimsoll_policy, with the chart's defaults and the
shipped model, and decide nothing themselves.
"""

import numpy as np
from world import SHAPE, Player  # the referee's

from plimsoll_policy.load import Ledger, Node, Pod
from plimsoll_policy.load.forecast_model import AHEAD, load_forecast
from plimsoll_policy.load.history import HOUR, WINDOW, History
from plimsoll_policy.placement import Placer, load_model
from plimsoll_policy.rebalancing import Rebalancer, Rules
from plimsoll_policy.sizing import Advisor, Hpa, Size, Target
from plimsoll_policy.sizing.replay import Sizer, Spec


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
        zone, slots = str(self.cluster.zone[node]), self.cluster.slots.item(node)
        self.ledger.node_seen(Node(name=str(node), zone=zone, cpu=cpu, memory=memory, slots=slots))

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
        self.sizer = Sizer(
            Advisor(self.ledger),
            largest_node=Size(*SHAPE.tolist()),
            room=lambda node: Size(*(cluster.capacity[int(node)] - cluster.requested[int(node)]).tolist()),
            could_place=lambda _, size: (
                cluster.autoscaler != "none" or bool(len(cluster.fitting(size, cluster.nodes)))
            ),
            may_evict=lambda name: cluster.siblings[self.running[name].revision].total() > 1,
        )
        self.replaced: list[str] = []

    def spec(self, pod) -> Spec:
        kind = "job" if not pod.service else "stateful" if pod.ordinal >= 0 else "service"
        replica = str(pod.ordinal) if kind == "stateful" else pod.name
        return Spec(
            pod.workload, kind, replica, Size(*pod.written.tolist()), Size(*pod.limit.tolist()), self.hpa(pod)
        )

    def hpa(self, pod) -> Hpa | None:
        if not pod.hpa:
            return None
        share, least, most = pod.hpa
        if self.converts_hpas:
            return Hpa(
                targets=(), min_replicas=least, max_replicas=most, cores_a_pod=share * pod.written.item(0)
            )
        return Hpa(
            targets=(Target(resource="cpu", utilisation=share),), min_replicas=least, max_replicas=most
        )

    def size(self, pod):
        return self.sizer.admit(self.spec(pod), self.cluster.now)

    def bound(self, pod) -> None:
        super().bound(pod)
        self.sizer.bound(
            pod.name, self.spec(pod), str(pod.node), Size(*pod.request.tolist()), self.cluster.now
        )

    def resized(self, pod) -> None:
        self.ledger.pod_bound(record(pod), str(pod.node), self.cluster.now)
        self.sizer.resized(pod.name, Size(*pod.request.tolist()), self.cluster.now)

    def ended(self, pod) -> None:
        super().ended(pod)
        self.sizer.ended(pod.name)

    def killed(self, pod) -> None:
        self.sizer.killed(pod.name, self.cluster.now)

    def sampled(self, pods, usage) -> None:
        super().sampled(pods, usage)
        cluster, nodes = self.cluster, [pod.node for pod in pods]
        load = cluster.measured[nodes] / cluster.capacity[nodes]
        self.sizer.sampled([pod.name for pod in pods], usage, load, cluster.now)

    def resizes(self) -> list:
        resizes, self.replaced = self.sizer.steps(self.cluster.now, self.cluster.interval)
        return [(self.running[name], size) for name, size in resizes]

    def evictions(self) -> list:
        return list(dict.fromkeys([*map(self.running.get, self.replaced), *super().evictions()]))


class Converted(Everything):
    converts_hpas = True


class Forecaster:
    """For `forecast.py SOURCE --player benchmarks/players.py:Forecaster`."""

    scored = AHEAD.tolist().index(1.5 * HOUR)

    def __init__(self) -> None:
        self.forecast, self.history = load_forecast(), History()

    def __call__(self, now: float, cores: np.ndarray) -> np.ndarray:
        rows = np.arange(len(cores))
        self.history.add(rows, cores, WINDOW, now)
        return self.forecast.ranges(self.history, rows, now)[:, self.scored]


def names(nodes: np.ndarray) -> list[str]:
    return list(map(str, nodes.tolist()))
