"""The parts of a choice's cost that need no hindsight. All are in the SLA cost's unit: pods on a hot node."""

import numpy as np

from plimsoll_policy.placement.expert import PackingWeights
from plimsoll_policy.placement.features import INDEX
from plimsoll_policy.placement.goals import INPUTS

SPREADING = {"stacked": 0.6, "siblings": 0.1, "single_zone": 0.6, "zone_siblings": 0.005}
STRANDING = 0.3
IMBALANCE, FREE_IMBALANCE = 2.0, 0.2


def known_costs(described: np.ndarray) -> np.ndarray:
    """(..., features) -> (...)."""
    of = {name: described[..., index] for name, index in INDEX.items()}
    # A node far above the rest is a risk that no profile shows: load may double in an incident.
    imbalance = IMBALANCE * np.maximum(of["cpu_now"] - of["cpu_cluster"] - FREE_IMBALANCE, 0)
    total: np.ndarray = imbalance + _stranding(of) + sum(cost * of[name] for name, cost in SPREADING.items())
    return total


def packing_costs(inputs: np.ndarray, weights: PackingWeights) -> np.ndarray:
    """The expert's own terms, but for the harm, which the critic judges: (..., inputs) -> (...)."""
    known = [0 if name == "harm" else getattr(weights, name, 0) for name in INPUTS["pack"]]
    total: np.ndarray = inputs @ np.array(known, np.float32)
    return total


def _stranding(of: dict[str, np.ndarray]) -> np.ndarray:
    """A node that is full by requests takes no more pods, however cool, and the others must run hotter."""

    def price(requested: np.ndarray, used: np.ndarray) -> np.ndarray:
        rising: np.ndarray = np.exp(5 * (np.minimum(requested - used, 0.6) - 0.5))
        return rising

    after = np.maximum(of["cpu_requested"], of["memory_requested"])
    before = np.maximum(
        of["cpu_requested"] - of["cpu_pod_request"], of["memory_requested"] - of["memory_pod_request"]
    )
    rise = price(after, of["cpu_now"]) - price(before, of["cpu_now"] - of["cpu_pod"])
    # It costs nothing while the node has room to spare, or the cluster has.
    matters = np.clip((after - 0.4) / 0.3, 0, 1) * np.clip((of["cpu_cluster"] - 0.25) / 0.2, 0, 1)
    cost: np.ndarray = STRANDING * np.exp(of["size"]) * matters * rise
    return cost
