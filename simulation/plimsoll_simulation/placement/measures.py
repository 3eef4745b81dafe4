"""Judges a replay by its outcomes. Lower is better for every measure."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from plimsoll_policy.placement import HOT
from plimsoll_policy.placement.expert import DROP_PENALTY, HOT_PENALTY, WAIT_PENALTY
from plimsoll_simulation.placement.cluster import Cluster
from plimsoll_traces import PlacementTrace
from plimsoll_traces.base import DAY, GIB, Flags, Floats, Ints

DROP_OBJECTIVE = 0.01  # θ₃ of Eq. 2
HOURS_A_MONTH = 730
ENOUGH_CPU = 0.95  # of a service's demand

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
    "cores": "cores provisioned, as a mean",
    "memory_gib": "GiB provisioned, as a mean",
    "nodes": "nodes provisioned, as a mean",
    "memory_full": "% of pod-time on a node whose memory is used up",
    "short_minutes": "minutes a month in which a service gets under 95% of the CPU that it needs",
    "memory_evictions": "pods evicted by a node that ran out of memory, in 1,000 pod-days",
    "hpa_replicas": "pods that run under an HPA, as a mean",
    "moves": "evictions by anybody, for each day of a pod's life",
    "resizes": "in-place resizes, for each day of a pod's life",
    "waited": "% of new pods that found no room at first",
}


def monthly_cost(measures: dict[str, float], *, core_price: float, gib_price: float) -> float:
    """The prices are for an hour."""
    return HOURS_A_MONTH * (core_price * measures["cores"] + gib_price * measures["memory_gib"])


@dataclass(kw_only=True)
class Happenings:
    """What a step saw, in pods."""

    placed: list[int] = field(default_factory=list)
    arrived: int = 0
    unplaced: int = 0  # of those that arrived, at the first try
    waiting: float = 0  # a pod that waited for part of the step counts in part
    dropped: int = 0
    evicted: int = 0
    resized: int = 0
    killed: int = 0  # for memory


class Tally:
    def __init__(self) -> None:
        self._sum: defaultdict[str, float] = defaultdict(float)

    @property
    def hot_pod_steps(self) -> float:
        return float(self._sum["hot pods"])

    def at_best(self, pod_steps_left: int) -> dict[str, float]:
        """The least that these measures can end at, if pods run for at most so many more steps."""
        total = self._sum
        pods = max(total["pods"] + pod_steps_left, 1)
        return {
            "hot_pods": 100 * total["hot pods"] / pods,
            "pending": 100 * total["waiting"] / (pods + total["waiting"]),
        }

    def add(self, cluster: Cluster, happened: Happenings, *, pods: Ints, load: Floats, billed: Flags) -> None:
        """Scores one step, in which `pods` ran and put `load`, (2, nodes), on the nodes."""
        placed, waiting, dropped = happened.placed, happened.waiting, happened.dropped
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
        total["placed hot"] += (hot[cluster.node[placed]] & (cluster.node[placed] >= 0)).sum()
        dropping = dropped > DROP_OBJECTIVE * (len(placed) + dropped)
        total["penalties"] += (
            HOT_PENALTY * hot.sum() + WAIT_PENALTY * min(waiting, 1) + DROP_PENALTY * dropping
        )
        total["steps"] += 1
        total["under HPAs"] += trace.scaled[pods].sum()
        total["pod days"] += len(pods) * trace.step / DAY
        total["memory full"] += (load[1] >= cluster.capacity[1])[cluster.node[pods]].sum()
        total["billed nodes"] += billed.sum()
        total["billed cores"] += cores[billed].sum()
        total["billed GiB"] += cluster.capacity[1, billed].sum() / GIB
        for name in ("arrived", "unplaced", "evicted", "resized", "killed"):
            total[name] += getattr(happened, name)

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

    def add_services(self, trace: PlacementTrace, step: int, *, pods: Ints, served_cpu: Floats) -> None:
        """Scores what each service got of the CPU that the trace says it needed. A waiting pod gets none."""
        listed, demand = trace.usage.at(step)
        serving = ~(trace.finite[listed] | trace.pinned[listed])
        service = trace.workload_id[listed[serving]]
        needed = np.bincount(service, demand[serving, 0])
        got = np.bincount(trace.workload_id[pods], served_cpu, len(needed))[: len(needed)]
        self._sum["services"] += np.count_nonzero(np.bincount(service))
        self._sum["short services"] += (got < ENOUGH_CPU * needed).sum()

    def measures(self) -> dict[str, float]:
        total = self._sum

        def ratio(part: float, whole: float) -> float:
            return float(part / whole) if whole else 0.0

        def percent(part: float, whole: float) -> float:
            return ratio(100 * part, whole)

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
            "cores": ratio(total["billed cores"], total["steps"]),
            "memory_gib": ratio(total["billed GiB"], total["steps"]),
            "nodes": ratio(total["billed nodes"], total["steps"]),
            "memory_full": percent(total["memory full"], total["pods"]),
            "short_minutes": ratio(60 * HOURS_A_MONTH * total["short services"], total["services"]),
            "memory_evictions": ratio(1000 * total["killed"], total["pod days"]),
            "hpa_replicas": ratio(total["under HPAs"], total["steps"]),
            "moves": ratio(total["evicted"], total["pod days"]),
            "resizes": ratio(total["resized"], total["pod days"]),
            "waited": percent(total["unplaced"], total["arrived"]),
        }
