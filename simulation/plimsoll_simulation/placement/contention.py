"""What a full node does to its pods. Each array has a row for each running pod."""

import numpy as np

from plimsoll_traces.base import Floats, Ints

_LEAST_WEIGHT = 0.002  # cores: a pod with no request gets 2 CPU shares


def share_cpu(*, demand: Floats, request: Floats, host: Ints, load: Floats, capacity: Floats) -> Floats:
    """The cores that each pod gets. `load` and `capacity` are by node.

    A full node is shared in proportion to requests, and what a pod does not need goes to the others.
    """
    served = demand.copy()
    for node in np.flatnonzero(load > capacity).tolist():
        rows = np.flatnonzero(host == node)
        weight = np.maximum(request[rows], _LEAST_WEIGHT)
        order = np.argsort(demand[rows] / weight)
        rows, weight = rows[order], weight[order]
        wanted = demand[rows]
        # The cores for each core of request that are left, if all pods before this one are served in full.
        rate = (capacity[node] - wanted.cumsum() + wanted) / weight[::-1].cumsum()[::-1]
        served[rows] = np.minimum(wanted, rate.max() * weight)
    return served


def memory_victims(
    *, demand: Floats, request: Floats, host: Ints, load: Floats, capacity: Floats
) -> list[int]:
    """The rows that kubelets evict until their nodes' memory suffices: those furthest over their request."""
    victims: list[int] = []
    for node in np.flatnonzero(load > capacity).tolist():
        rows = np.flatnonzero(host == node)
        rows = rows[np.argsort(request[rows] - demand[rows], kind="stable")]
        victims += rows[: 1 + demand[rows].cumsum().searchsorted(load[node] - capacity[node])].tolist()
    return victims
