"""The LPV expert: the fallback, and the actor's teacher."""

from dataclasses import dataclass

import numpy as np

from plimsoll_policy.load import nodes
from plimsoll_policy.load.ledger import Ledger
from plimsoll_policy.load.records import CPU, Floats
from plimsoll_policy.placement import features, packing
from plimsoll_policy.placement.controller import Controller

BARRIER_KNEE = 0.95
SOFT_PENALTY = 100.0  # β of Eq. 2
HOT_PENALTY, WAIT_PENALTY, DROP_PENALTY = 100.0, 500.0, 1000.0  # c₁, c₂ and c₃ of Eq. 2 and 3


@dataclass(frozen=True, kw_only=True)
class Weights:
    control: float = 0.5  # α of Eq. 16
    barrier: float = 1.0  # κ of Eq. 17
    quadratic: float = 1.0  # α′
    linear: float = 0.1  # β
    target: float = 0.3  # ρ*
    zone: float = 0.01  # brings Eq. 2, whose penalties are in hundreds, to the scale of Eq. 16
    stacked: float = 1.0
    siblings: float = 0.1
    single_zone: float = 1.0
    zone_siblings: float = 0.05


@dataclass(frozen=True, kw_only=True)
class PackingWeights:
    """For the goal `pack`, where the target of Eq. 17 is a full node and the barrier is the forecast harm."""

    harm: float = 1.5
    fullness: float = -2.5
    lopsided: float = 0.5
    filling: float = 1.5
    crowding: float = 3.0
    stacked: float = 0.4
    siblings: float = 0.1
    single_zone: float = 0.3


def rise_in_cost_to_go(A: Floats, B: Floats, P: Floats, x: Floats, u: Floats) -> Floats:
    """x⁺ᵀPx⁺ − (Ax)ᵀP(Ax), with x⁺ = Ax + Bu, for states and loads of shape (2, candidates)."""
    push = B @ u
    rise: Floats = ((P @ push) * (2 * A @ x + push)).sum(0)
    return rise


def log_barrier(load: Floats) -> Floats:
    """−ln(1 − ρ), continued in a straight line past the knee so that full nodes still rank."""
    below = np.minimum(load, BARRIER_KNEE)
    barrier: Floats = (load - below) / (1 - BARRIER_KNEE) - np.log(1 - below)
    return barrier


def pseudo_cost(load: Floats, weights: Weights) -> Floats:
    """Eq. 17."""
    away = load - weights.target
    cost: Floats = weights.barrier * log_barrier(load) + weights.quadratic * away * away
    return cost + weights.linear * load


def slo_cost(excess: Floats, penalty: float) -> Floats:
    """One SLO's terms in Eq. 2, from how far its indicator is over the objective."""
    over = np.maximum(excess, 0)
    cost: Floats = SOFT_PENALTY * over * over + penalty * (over > 0)
    return cost


class Expert:
    def __init__(self, controller: Controller, weights: Weights | PackingWeights) -> None:
        self.controller, self.weights = controller, weights
        # A weight that has the name of a feature multiplies it.
        names = packing.NAMES if isinstance(weights, PackingWeights) else features.NAMES
        self._linear = np.array([getattr(weights, name, 0) for name in names], np.float32)
        self._summary: nodes.Summary | None = None
        self._system = controller.at(controller.bounds[0])

    def scores(self, ledger: Ledger, rows: list[int], described: Floats, now: float) -> Floats:
        """Minus the sum of the node's cost (Eq. 16), its zone's (Eq. 2) and the penalty for siblings."""
        weights = self.weights
        if isinstance(weights, PackingWeights):  # the control term would pull every node to the mean
            return -(self._linear @ described)
        summary, P = ledger.summary(now), self.controller.P
        if summary is not self._summary:
            self._summary = summary
            self._system = self.controller.at(np.array([summary.load[CPU], summary.arrival_rate]))
        A, B, _ = self._system
        table = ledger.nodes.table.take(rows, 0).T
        zone_load, zone_sli = table[nodes.ZONE_LOAD], table[nodes.ZONE_SLI_EXCESS]

        pod = described[features.POD]
        state = described[features.NOW] - pod - described[features.CLUSTER]
        cautious = pseudo_cost(described[features.LIFE] + 2 * described[features.SPREAD], weights)
        node = weights.control * rise_in_cost_to_go(A, B, P, state, pod)
        node += (1 - weights.control) * cautious.max(0)

        share = pod * table[nodes.CAPACITY] / table[nodes.ZONE_CAPACITY]
        zone = rise_in_cost_to_go(A, B, P, zone_load - described[features.CLUSTER], share)
        zone += slo_cost(zone_load + share - ledger.hot[:, None], HOT_PENALTY).sum(0)
        if zone_sli.any():
            zone += SOFT_PENALTY * zone_sli * zone_sli + slo_cost(table[nodes.SLI_EXCESS], WAIT_PENALTY)
        total: Floats = node + weights.zone * zone + self._linear @ described
        return -total
