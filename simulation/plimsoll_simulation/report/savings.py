"""How many nodes a fixed-size cluster could give up, found by replaying it with fewer."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from plimsoll_traces import PlacementTrace
from plimsoll_traces.base import GIB, Floats, Ints

TOLERANCE = 0.05  # percentage points of hot time, and of waiting
MOST_REPLAYS = 5
SAVED, _HARM = ("nodes", "cores", "memory_gib"), ("short_minutes", "memory_evictions")
_CLOSE_ENOUGH = 0.02  # of the nodes
_STEADY_SIZE = 0.9  # the fewest nodes over the most


def has_steady_size(trace: PlacementTrace) -> bool:
    sizes = [trace.nodes_up(step).sum() for step in range(trace.steps)]
    return bool(np.quantile(sizes, 0.02) >= _STEADY_SIZE * np.quantile(sizes, 0.98))


def limits(bar: Mapping[str, float]) -> dict[str, float]:
    """A smaller cluster copes if it stays within these."""
    return {name: bar[name] + TOLERANCE for name in ("hot_pods", "pending", "dropped")}


def find_saving(
    trace: PlacementTrace,
    measure: Callable[[PlacementTrace], Mapping[str, float]],
    bar: Mapping[str, float],
    *,
    sized: bool = False,
) -> dict[str, float]:
    """How much of each of SAVED can go, before pods are hotter or wait longer than `bar`.

    If any can, the result also has the harm that the smaller cluster did.
    """
    harm: dict[str, float] = {}
    order = _removal_order(trace)
    presence = np.mean([trace.nodes_up(step) for step in range(trace.steps)], axis=0)[order]
    low, high = 0, _most_removable(trace, order, presence, sized=sized)
    for _ in range(MOST_REPLAYS):
        if high - low > _CLOSE_ENOUGH * len(order):
            middle = (low + high + 1) // 2
            found = measure(_without(trace, order[:middle]))
            copes = all(found[name] <= limit for name, limit in limits(bar).items())
            low, high = (middle, high) if copes else (low, middle - 1)
            harm = {name: found[name] for name in _HARM} if copes else harm
    cores, memory = (presence[:low] @ trace.nodes.capacity[order[:low]]).tolist()
    return {"nodes": float(presence[:low].sum()), "cores": cores, "memory_gib": memory / GIB} | harm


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


def _most_removable(trace: PlacementTrace, order: Ints, presence: Floats, *, sized: bool) -> int:
    """With any more gone, the nodes could not hold the mean of the requests that stay, or of the usage."""
    up = np.mean([trace.nodes_up(step) for step in range(trace.steps)], axis=0)
    placed = ~trace.pinned  # pinned pods leave with their node
    requested = ((trace.last_step - trace.first_step) * placed) @ (
        trace.pods.request * ~(trace.sizable & sized)
    )
    needed = np.maximum(requested, trace.usage.demand.sum(axis=0)) / trace.steps
    left = up @ trace.nodes.capacity - (presence[:, None] * trace.nodes.capacity[order]).cumsum(axis=0)
    return int((left > needed).all(axis=1).sum())


def _without(trace: PlacementTrace, nodes: Ints) -> PlacementTrace:
    ended = trace.nodes.ended.copy()
    ended[nodes] = 0
    return replace(trace, nodes=replace(trace.nodes, ended=ended))
