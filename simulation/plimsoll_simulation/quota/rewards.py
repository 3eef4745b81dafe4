"""The paper's four rewards (section 3.1), and the cost of a broken promise.

Each is [N, R], split by tenant so that the shared policy learns who earned it. The sum over tenants is
the pool's reward. Amounts are shares of capacity.
"""

from typing import NamedTuple

import numpy as np

from plimsoll_policy.quota import Decision
from plimsoll_policy.quota.proposers.features import ranks
from plimsoll_simulation.quota.measures import TOLERANCE
from plimsoll_simulation.quota.simulator import Simulator
from plimsoll_traces.base import Flags, Floats

CONFINED_WEIGHT = 0.5
OVERRUN_WEIGHT = 3.0
OVERSPENT_WEIGHT = 6.0
FAIRNESS_WEIGHT = 0.02
EXCESS_WEIGHT = 0.01
_TINY = 1e-12


class Rewards(NamedTuple):
    deployment: Floats  # R_D, up to capacity
    confined: Floats  # R_H
    overrun: Floats  # sums to -1 while deployments exceed capacity
    overspent: Floats  # the same, once the pool has used up its budget for that
    fairness: Floats  # R_F
    excess: Floats  # R_O, down to -1

    @property
    def of_factor(self) -> Floats:
        """R₁"""
        broken_promises = OVERRUN_WEIGHT * self.overrun + OVERSPENT_WEIGHT * self.overspent
        return self.deployment + CONFINED_WEIGHT * self.confined + broken_promises

    @property
    def of_allocation(self) -> Floats:
        """R₂"""
        return FAIRNESS_WEIGHT * self.fairness + EXCESS_WEIGHT * self.excess


def rewards(simulator: Simulator, decision: Decision) -> Rewards:
    """For the round that the simulator has just run."""
    scenario, step = simulator.scenario, simulator.step - 1
    capacity = np.maximum(scenario.capacity[step], _TINY)
    deployed = simulator.deployed / capacity
    load = deployed.sum(0)
    overrun = -deployed / np.maximum(load, 1) * (load > 1 + TOLERANCE)
    refused = np.fmax(decision.proposed_ratio * scenario.asked[step] - decision.quota, 0)
    return Rewards(
        deployment=deployed / np.maximum(load, 1),
        confined=-np.minimum(scenario.demand[step] / capacity - deployed, 1),
        overrun=overrun,
        overspent=overrun * (decision.memory.of_pool.unspent < 0),
        fairness=fairness(decision.proposed_ratio, decision.credit, deployed, scenario.asked[step] > 0),
        excess=-np.minimum(decision.excess / capacity, 1) * refused / np.maximum(refused.sum(0), _TINY),
    )


def fairness(ratio: Floats, credit: Floats, deployed: Floats, asking: Flags) -> Floats:
    """R_F with the L₁ norm, over N². It sums to 0 when the ranks agree, and about -2/3 by chance."""
    by_ratio = ranks(ratio, asking)
    apart = np.abs(ranks(credit, asking) - by_ratio) + np.abs(ranks(deployed, asking) - by_ratio)
    return np.asarray(-apart * asking / np.maximum(asking.sum(0), 1))
