"""Reports the ledger and the watches as they are when Prometheus scrapes."""

import math
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from plimsoll_extender.feed.cluster import Cluster
from plimsoll_extender.metrics import PREFIX
from plimsoll_kube.api.watching import Watch
from plimsoll_policy.load.ledger import MAX_NODE_LOAD
from plimsoll_policy.placement import counts, node_loads


class Gauges:
    def __init__(self, cluster: Cluster, watches: Sequence[Watch[Any]]) -> None:
        self._cluster = cluster
        self._watches = {watch.path.rpartition("/")[2]: watch for watch in watches}

    def collect(self) -> Iterator[Metric]:
        yield from self._nodes()
        held = counts(self._cluster.ledger)
        yield GaugeMetricFamily(f"{PREFIX}pods", "Pods that hold room on a node.", held["pods"])
        yield GaugeMetricFamily(
            f"{PREFIX}reservations", "Pods scored, and not yet bound.", held["reservations"]
        )
        yield GaugeMetricFamily(f"{PREFIX}profiles", "Workloads that have a profile.", held["profiles"])
        yield from self._watching()

    def _nodes(self) -> Iterator[Metric]:
        loads = node_loads(self._cluster.ledger)
        fresh, ever = ~np.isnan(loads.measured[:, 0]), loads.sampled_at > 0
        odd = np.array([name in self._cluster.incomplete for name in loads.names], np.bool_)
        odd |= (loads.measured >= 0.999 * MAX_NODE_LOAD * loads.capacity).any(1)
        states = {
            "fresh": fresh & ~odd,
            "stale": ever & ~fresh & ~odd,
            "missing": ~ever & ~odd,
            "implausible": odd,
        }
        nodes = GaugeMetricFamily(f"{PREFIX}nodes", "Nodes, by their latest sample.", labels=["sample"])
        for state, members in states.items():
            nodes.add_metric([state], float(members.sum()))
        yield nodes
        age = self._cluster.clock() - float(np.median(loads.sampled_at[ever])) if ever.any() else math.nan
        yield GaugeMetricFamily(
            f"{PREFIX}sample_age_seconds", "The median age of nodes' latest samples.", age
        )
        hot = (loads.expected > self._cluster.ledger.hot * loads.capacity).any(1)
        yield GaugeMetricFamily(f"{PREFIX}hot_nodes", "Nodes over the hot line.", float(hot.sum()))

    def _watching(self) -> Iterator[Metric]:
        ages = GaugeMetricFamily(
            f"{PREFIX}watch_age_seconds",
            "Time since a watch was last known to be current.",
            labels=["resource"],
        )
        breaks = CounterMetricFamily(
            f"{PREFIX}watch_breaks", "Breaks in a watch.", labels=["resource", "cause"]
        )
        for resource, watch in self._watches.items():
            ages.add_metric([resource], time.monotonic() - watch.heard_at)
            for cause in ("expired", "refused", "lost"):
                breaks.add_metric([resource, cause], watch.breaks[cause])
        yield from (ages, breaks)
