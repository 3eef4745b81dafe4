"""Other rules for moves, as players for the elastic referee, to set beside `players.py:Rebalancing`.

elastic.py TRACE --autoscaler none --player benchmarks/move_rules.py:ByGain
"""

import runpy
from pathlib import Path

import numpy as np

from plimsoll_policy.rebalancing import Rebalancer, Rules
from plimsoll_policy.rebalancing.planning import Planner

Rebalancing = runpy.run_path(str(Path(__file__).with_name("players.py")))["Rebalancing"]


class GainPlanner(Planner):
    """Sheds u = −K(ρ)x of a hot resource, where x is the node's load less the cluster's."""

    def limits(self, source):
        line, _ = super().limits(source)
        summary, (load,), (capacity,) = self._ledger.summary(self._now), source.expected, source.capacity
        *_, K = self._placer.model.controller.at(np.array([summary.load[0], summary.arrival_rate]))
        u = -K @ (load / capacity - summary.load)
        cured = np.where(load > line, load + u * capacity, line)
        return cured, cured


class ByGain(Rebalancing):
    def begin(self, cluster) -> None:
        super().begin(cluster)
        self.rebalancer.planner = GainPlanner


class NoMoves(Rebalancing):
    def begin(self, cluster) -> None:
        super().begin(cluster)
        self.rebalancer = Rebalancer(self.ledger, Rules(hot_for_seconds=np.inf))
