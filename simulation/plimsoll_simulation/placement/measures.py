"""Judges a replay by its outcomes. Lower is better for every measure."""

from collections import defaultdict

import numpy as np

from plimsoll_policy.placement import HOT
from plimsoll_policy.placement.expert import DROP_PENALTY, HOT_PENALTY, WAIT_PENALTY
from plimsoll_simulation.placement.cluster import Cluster
from plimsoll_traces.base import DAY, Floats, Ints

DROP_OBJECTIVE = 0.01  # θ₃ of Eq. 2

MEANINGS = {
    "hot_pods": "% of pod-time on a node above 85% of its CPU or 90% of its memory",
    "hot_capacity": "% of node-time spent hot, weighted by cores",
    "starved_cpu": "% of CPU demand that its node could not serve",
    "pending": "% of pod-time spent waiting for a node",
    "stacked": "% of replica-time as an extra replica of one revision on a node",
    "single_zone": "% of the time that revisions of several replicas spend in one zone",
    "dropped": "% of pods that gave up waiting",
    "violations": "% of placements that were dropped, or whose node was hot in the step that followed",
    "sla_cost": "penalties a day: every 5 minutes, 100 a hot node, 500 if pods wait, 1,000 if over 1% drop",
}


class Tally:
    def __init__(self) -> None:
        self._sum: defaultdict[str, float] = defaultdict(float)

    @property
    def hot_pod_steps(self) -> float:
        return float(self._sum["hot pods"])

    def add(
        self, cluster: Cluster, *, pods: Ints, load: Floats, placed: list[int], waiting: int, dropped: int
    ) -> None:
        """Scores one step, in which `pods` ran and put `load`, (2, nodes), on the nodes."""
        trace, total, cores = cluster.trace, self._sum, cluster.capacity[0]
        hot = (load > HOT[:, None] * cluster.capacity).any(0)
        total["pods"] += len(pods)
        total["hot pods"] += hot[cluster.node[pods]].sum()
        total["cores"] += cores[cluster.up].sum()
        total["hot cores"] += cores[hot].sum()
        total["demand"] += load[0].sum()
        total["starved"] += np.maximum(load[0] - cores, 0).sum()
        total["waiting"] += waiting
        total["settled"] += len(placed) + dropped
        total["dropped"] += dropped
        total["placed hot"] += hot[cluster.node[placed]].sum()
        dropping = dropped > DROP_OBJECTIVE * (len(placed) + dropped)
        total["penalties"] += HOT_PENALTY * hot.sum() + WAIT_PENALTY * (waiting > 0) + DROP_PENALTY * dropping
        total["steps"] += 1

        replicas = pods[trace.replicated[pods]]
        if len(replicas):
            # Sorted by revision and then by node, equal neighbours are stacked replicas.
            keys = np.sort(trace.revision_id[replicas] * len(cores) + cluster.node[replicas])
            revision, node = np.divmod(keys, len(cores))
            starts = np.flatnonzero(np.diff(revision, prepend=-1))
            several, zone = np.diff(starts, append=len(keys)) > 1, trace.zone_id[node]
            one_zone = np.minimum.reduceat(zone, starts) == np.maximum.reduceat(zone, starts)
            total["replicas"] += len(keys)
            total["stacked"] += (keys[1:] == keys[:-1]).sum()
            total["revisions"] += several.sum()
            total["single zone"] += (several & one_zone).sum()

    def measures(self) -> dict[str, float]:
        total = self._sum

        def percent(part: float, whole: float) -> float:
            return float(100 * part / whole) if whole else 0.0

        return {
            "hot_pods": percent(total["hot pods"], total["pods"]),
            "hot_capacity": percent(total["hot cores"], total["cores"]),
            "starved_cpu": percent(total["starved"], total["demand"]),
            "pending": percent(total["waiting"], total["pods"] + total["waiting"]),
            "stacked": percent(total["stacked"], total["replicas"]),
            "single_zone": percent(total["single zone"], total["revisions"]),
            "dropped": percent(total["dropped"], total["settled"]),
            "violations": percent(total["placed hot"] + total["dropped"], total["settled"]),
            "sla_cost": float(total["penalties"] / max(total["steps"], 1) * DAY / 300),
        }
