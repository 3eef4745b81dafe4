"""A model of a load-aware descheduler: Koordinator's LowNodeLoad, with the thresholds of its examples."""

import numpy as np

from plimsoll_simulation.placement.cluster import Cluster, Mover
from plimsoll_traces.base import Floats, Ints

_LOW, _HIGH = np.array([[0.45], [0.55]]), np.array([[0.75], [0.80]])
_ABNORMAL_SECONDS = 300  # five readings in a row
_MOST_FROM_A_NODE = 2


class Descheduler(Mover):
    """Evicts the heaviest pods of an overused node, while the underused nodes could take their load."""

    def begin(self, cluster: Cluster, rng: np.random.Generator) -> None:
        super().begin(cluster, rng)
        self._pods, self._usage = np.zeros(0, np.int64), np.zeros((0, 2))
        self._over_for = np.zeros(len(cluster.up))

    def sampled(self, pods: Ints, usage: Floats) -> None:
        cluster, self._pods, self._usage = self.cluster, pods, usage
        over = (cluster.measured > _HIGH * cluster.capacity).any(axis=0)
        self._over_for = np.where(over, self._over_for + cluster.trace.step, 0)

    def evictions(self) -> list[int]:
        cluster, chosen = self.cluster, []
        spare = _HIGH * cluster.capacity - cluster.measured
        underused = cluster.up & (cluster.measured < _LOW * cluster.capacity).all(axis=0)
        headroom, hosts = spare[:, underused].sum(axis=1), cluster.node[self._pods]
        for node in np.flatnonzero(self._over_for >= _ABNORMAL_SECONDS):
            rows, excess, count = np.flatnonzero(hosts == node), -spare[:, node], 0
            weight = (self._usage[rows] / cluster.capacity[:, node]) @ (excess > 0)
            for row in rows[np.argsort(-weight, kind="stable")]:
                pod, usage = int(self._pods[row]), self._usage[row]
                if (excess <= 0).all() or (headroom <= 0).any() or count == _MOST_FROM_A_NODE:
                    break
                if cluster.may_evict(pod) and underused[cluster.feasible(pod)].any():
                    chosen.append(pod)
                    excess, headroom, count = excess - usage, headroom - usage, count + 1
        return chosen
