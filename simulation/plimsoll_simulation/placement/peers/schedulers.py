"""Models of other schedulers, from their published formulas at default settings."""

import math

import numpy as np

from plimsoll_policy.placement import HOT
from plimsoll_simulation.placement.cluster import Cluster, Scheduler
from plimsoll_traces.base import MIB, Floats, Ints

_UNSET_REQUEST = np.array([0.1, 200 * MIB])  # what kube-scheduler scores a pod without requests as


class Peer(Scheduler):
    """A score plugin beside kube-scheduler's implicit spreading of replicas. Ties break at random."""

    def begin(self, cluster: Cluster, rng: np.random.Generator) -> None:
        super().begin(cluster, rng)
        self._counted = np.zeros_like(cluster.request)  # each bound pod's part in `load`
        self.load = np.zeros_like(cluster.capacity)  # the last sample, and the pods placed since

    def estimates(self, request: Floats, limit: Floats) -> Floats:
        """What each pod is taken to use until it has been sampled."""
        return np.where(request > 0, request, _UNSET_REQUEST)

    def estimate(self, pod: int) -> Floats:
        return self.estimates(self.cluster.request[pod], self.cluster.trace.pods.limit[pod])

    def scores(self, pod: int, share: Floats) -> Floats:
        """Every node's score, given its (2, nodes) share of allocatable with the pod."""
        raise NotImplementedError

    def choose(self, pod: int, candidates: Ints) -> int:
        total = self.scores(pod, (self.load + self.estimate(pod)[:, None]) / self.cluster.capacity)[
            candidates
        ]
        if self.cluster.trace.replicated[pod]:
            total = total + 2 * self._spreading(pod, candidates)
        best = candidates[total == total.max()]
        return int(best[int(self.rng.random() * len(best))])

    def bound(self, pod: int, node: int) -> None:
        self._counted[pod] = self.estimate(pod)
        self.load[:, node] += self._counted[pod]

    def sampled(self, pods: Ints, usage: Floats) -> None:
        self.load = self.cluster.measured.copy()

    def _spreading(self, pod: int, candidates: Ints) -> Floats:
        """PodTopologySpread's built-in constraints: a skew of 3 over hosts and of 5 over zones."""
        trace = self.cluster.trace
        on_host, in_zone = np.zeros(len(trace.nodes)), np.zeros(len(trace.nodes))
        for node, count in self.cluster.replicas.get(int(trace.revision_id[pod]), {}).items():
            on_host[node] = count
            in_zone[trace.zone_id[node]] += count
        zones = trace.zone_id[candidates]
        by_host = on_host[candidates] * math.log(len(candidates) + 2) + (3 - 1)
        by_zone = in_zone[zones] * math.log(np.count_nonzero(np.bincount(zones)) + 2) + (5 - 1)
        crowding = np.rint(by_host + by_zone)
        score: Floats = np.floor(100 * (crowding.max() + crowding.min() - crowding) / crowding.max())
        return score


class Default(Peer):
    """kube-scheduler: LeastAllocated and BalancedAllocation, on requests alone."""

    def fit(self, share: Floats) -> Floats:
        return _mean_free_percent(share)

    def scores(self, pod: int, share: Floats) -> Floats:
        cluster, request = self.cluster, self.cluster.request[pod]
        total = self.fit(share)
        if request[0] or request[1]:
            cpu, memory = (cluster.requested + request[:, None]) / cluster.capacity
            total += np.floor(100 * (1 - np.abs(cpu - memory) / 2))
        return total

    def ended(self, pod: int, node: int) -> None:
        self.load[:, node] -= self._counted[pod]

    def resized(self, pod: int, node: int) -> None:
        self.ended(pod, node)
        self.bound(pod, node)

    def sampled(self, pods: Ints, usage: Floats) -> None:
        pass


class Packed(Default):
    """kube-scheduler with MostAllocated."""

    def fit(self, share: Floats) -> Floats:
        return np.asarray(np.floor(np.floor(100 * np.minimum(share, 1) + 1e-9).mean(axis=0)))


class Koordinator(Peer):
    """LoadAwareScheduling. Its filter gives way when no node passes, so no pod is left waiting."""

    def estimates(self, request: Floats, limit: Floats) -> Floats:
        declared = np.maximum(request, limit)
        return np.where(declared > 0, declared * [0.85, 0.7], [0.25, 200 * MIB])

    def scores(self, pod: int, share: Floats) -> Floats:
        cpu, memory = np.rint(100 * share)
        total: Floats = _mean_free_percent(share) - 1000 * ((cpu > 65) | (memory > 95))
        return total


class Trimaran(Peer):
    """TargetLoadPacking: fill nodes to 40% of their CPU, and spread beyond that."""

    TARGET = 40

    def estimates(self, request: Floats, limit: Floats) -> Floats:
        return np.where(limit > 0, limit, np.where(request > 0, 1.5 * request, 1.0))

    def scores(self, pod: int, share: Floats) -> Floats:
        cpu, target = 100 * share[0], self.TARGET
        filling = target + cpu * (100 - target) / target
        spreading = target * np.maximum(100 - cpu, 0) / (100 - target)
        score: Floats = np.where(cpu > target, spreading, filling)
        return score.round()


class Greedy(Peer):
    """The paper's Greedy: the node that is furthest from being hot."""

    def scores(self, pod: int, share: Floats) -> Floats:
        score: Floats = -100 * np.maximum(share[0] / HOT[0], share[1] / HOT[1])
        return score


class Threshold(Peer):
    """The paper's Threshold: any node that stays under 80%, or else the coolest."""

    def scores(self, pod: int, share: Floats) -> Floats:
        fullest = np.maximum(share[0], share[1])
        return np.where(fullest < 0.8, 0, -1e6 * fullest)


def _mean_free_percent(share: Floats) -> Floats:
    cpu, memory = np.floor(100 * np.maximum(1 - share, 0) + 1e-9)
    mean: Floats = np.floor((cpu + memory) / 2)
    return mean
