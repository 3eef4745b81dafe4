"""The metrics of hot nodes and moves."""

import math
from collections.abc import Callable, Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, Counter
from prometheus_client.core import GaugeMetricFamily, Metric

from plimsoll_policy.load import RESOURCES, node_loads
from plimsoll_policy.rebalancing import Rebalancer
from plimsoll_policy.rebalancing.journal import Outcome
from plimsoll_policy.rebalancing.rules import WhyNot

PREFIX = "plimsoll_rebalancing_"
MOST_NAMED = 20  # nodes, so that a cluster which is hot all over does not flood Prometheus


class MoveMetrics:
    def __init__(
        self, rebalancer: Rebalancer, clock: Callable[[], float], registry: CollectorRegistry
    ) -> None:
        self._rebalancer, self._clock = rebalancer, clock
        self.evictions = Counter(f"{PREFIX}evictions", "Pods evicted from hot nodes.", registry=registry)
        self.errors = Counter(f"{PREFIX}errors", "Cycles that failed.", registry=registry)
        ended = Counter(f"{PREFIX}moves", "Moves, by how they ended.", ["outcome"], registry=registry)
        self.ended = {outcome: ended.labels(outcome) for outcome in get_args(Outcome) if outcome != "open"}
        registry.register(self)

    def collect(self) -> Iterator[Metric]:
        hot = GaugeMetricFamily(
            f"{PREFIX}hot_node_load",
            "The load of each node that stays hot, over allocatable.",
            labels=["node", "resource"],
        )
        loads = node_loads(self._rebalancer.ledger, self._rebalancer.hot[:MOST_NAMED])
        for name, shares in zip(loads.names, (loads.measured / loads.capacity).tolist(), strict=True):
            for resource, share in zip(RESOURCES, shares, strict=True):
                if not math.isnan(share):
                    hot.add_metric([name, resource], share)
        paused = GaugeMetricFamily(f"{PREFIX}paused", "1 while no move may start.", labels=["reason"])
        brake = self._rebalancer.brake(self._clock())
        for reason in (WhyNot.STALE, WhyNot.NOT_READY, WhyNot.NOT_HELPING):
            paused.add_metric([reason.name.lower()], brake is reason)
        yield from (hot, paused)
