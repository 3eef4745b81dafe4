"""How many nodes a fixed-size cluster could give up, found by replaying it with fewer."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from plimsoll_simulation.placement import Result
from plimsoll_traces import PlacementTrace
from plimsoll_traces.base import DAY, Floats, Ints

TOLERANCE = 0.05  # percentage points of hot time, and of waiting
_MOST_REPLAYS = 5  # for each policy
_WHOLE_TRACE_PODS = 60_000  # a larger trace is searched on its busiest day
_STEADY_SIZE = 0.9  # the fewest nodes over the most

Run = Callable[[PlacementTrace, str, int], Result]  # the trace, the policy and the warm-up


@dataclass(frozen=True, kw_only=True)
class Saving:
    nodes: int
    cores: float


@dataclass(frozen=True, kw_only=True)
class Savings:
    by_policy: dict[str, Saving]
    nodes: int  # the cluster's size
    busiest_day_only: bool


def find_savings(
    trace: PlacementTrace, results: dict[str, Result], baseline: str, run: Run
) -> Savings | None:
    """Each policy may be as hot, and wait as long, as the baseline does with every node.

    None if the cluster changes size, as one with an autoscaler does.
    """
    sizes = np.array([trace.nodes_up(step).sum() for step in range(trace.steps)])
    if np.quantile(sizes, 0.02) < _STEADY_SIZE * np.quantile(sizes, 0.98):
        return None
    bar = results[baseline]
    busiest_day_only = len(trace.pods) > _WHOLE_TRACE_PODS and trace.duration > 2 * DAY
    if busiest_day_only:
        trace = _busiest_day(trace)
        bar = run(trace, baseline, DAY // 2)
    order = _removal_order(trace)
    presence = np.mean([trace.nodes_up(step) for step in range(trace.steps)], axis=0)[order]
    most = _most_removable(trace, order, presence)

    def copes(policy: str, count: int) -> bool:
        measures = run(_without(trace, order[:count]), policy, bar.warm_up).measures
        return all(
            measures[name] <= bar.measures[name] + TOLERANCE for name in ("hot_pods", "pending", "dropped")
        )

    by_policy = {}
    for policy in ("irl", "default"):
        low, high = 0, most
        for _ in range(_MOST_REPLAYS):
            if low < high:
                middle = (low + high + 1) // 2
                low, high = (middle, high) if copes(policy, middle) else (low, middle - 1)
        cores = float(presence[:low] @ trace.nodes.capacity[order[:low], 0])
        by_policy[policy] = Saving(nodes=round(presence[:low].sum()), cores=cores)
    return Savings(by_policy=by_policy, nodes=int(np.median(sizes)), busiest_day_only=busiest_day_only)


def _busiest_day(trace: PlacementTrace) -> PlacementTrace:
    """The day around the peak of CPU, after half a day of warm-up."""
    peak = int(np.argmax([trace.usage.at(step)[1][:, 0].sum() for step in range(trace.steps)])) * trace.step
    start = min(max(peak - DAY, 0), trace.duration - 3 * DAY // 2)
    return trace.window(start, start + 3 * DAY // 2)


def _removal_order(trace: PlacementTrace) -> Ints:
    """Takes evenly from each size, zone and pool, and leaves a node that is some pod's only choice."""
    groups = trace.allowed_nodes[np.unique(trace.pods.allowed[~trace.pinned])]
    removable = groups.any(axis=0) & ~groups[groups.sum(axis=1) == 1].any(axis=0)
    traits = np.column_stack([trace.nodes.capacity, trace.zone_id, groups.sum(axis=0)])
    _, kind, sizes = np.unique(traits, axis=0, return_inverse=True, return_counts=True)
    turn, offsets = np.empty(len(kind)), np.random.default_rng(0).random(len(sizes))
    for number, size in enumerate(sizes):
        turn[kind == number] = (np.arange(size) + offsets[number]) / size
    order = turn.argsort()
    return order.compress(removable[order])


def _most_removable(trace: PlacementTrace, order: Ints, presence: Floats) -> int:
    """With any more gone, the nodes could not hold the mean of the requests, or of the usage."""
    up = np.mean([trace.nodes_up(step) for step in range(trace.steps)], axis=0)
    placed = ~trace.pinned  # pinned pods leave with their node
    requested = ((trace.last_step - trace.first_step) * placed) @ trace.pods.request
    needed = np.maximum(requested, trace.usage.demand.sum(axis=0)) / trace.steps
    left = up @ trace.nodes.capacity - (presence[:, None] * trace.nodes.capacity[order]).cumsum(axis=0)
    return int((left > needed).all(axis=1).sum())


def _without(trace: PlacementTrace, nodes: Ints) -> PlacementTrace:
    ended = trace.nodes.ended.copy()
    ended[nodes] = 0
    return replace(trace, nodes=replace(trace.nodes, ended=ended))
