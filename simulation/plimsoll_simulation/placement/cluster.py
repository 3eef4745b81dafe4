"""The simulated cluster as any scheduler may see it, and what a scheduler must do."""

from collections import Counter, defaultdict

import numpy as np

from plimsoll_traces import PlacementTrace
from plimsoll_traces.base import Floats, Ints

_SLACK = 1e-6  # requests that add up to a node exactly must fit it, whatever the rounding


class Cluster:
    """Requests as they are now, and usage as of the step before. Pods and nodes are rows of the trace."""

    def __init__(self, trace: PlacementTrace) -> None:
        self.trace, self.step = trace, 0
        count = len(trace.nodes)
        self.capacity = np.ascontiguousarray(trace.nodes.capacity.T)  # (2, nodes), as are the next two
        self.requested, self.measured = np.zeros((2, count)), np.zeros((2, count))
        self.up, self.pods = np.zeros(count, bool), np.zeros(count, np.int64)
        self.node = np.full(len(trace.pods), -1)
        self.replicas: defaultdict[int, Counter[int]] = defaultdict(Counter)  # revision -> node -> pods
        self._room = self.capacity + _SLACK

    @property
    def now(self) -> float:
        return float(self.step * self.trace.step)

    def feasible(self, pod: int) -> Ints:
        trace = self.trace
        cpu, memory = trace.pods.request[pod].tolist()
        fits = (self._room[0] >= cpu) & (self._room[1] >= memory) & (self.pods < trace.nodes.slots) & self.up
        if group := trace.pods.allowed[pod]:
            fits &= trace.allowed_nodes[group]
        return np.flatnonzero(fits)

    def bind(self, pod: int, node: int) -> None:
        self.node[pod] = node
        self._account(pod, node, +1)

    def unbind(self, pod: int) -> None:
        self._account(pod, int(self.node[pod]), -1)
        self.node[pod] = -1

    def _account(self, pod: int, node: int, sign: int) -> None:
        for resource, amount in enumerate(self.trace.pods.request[pod].tolist()):
            self.requested[resource, node] += sign * amount
            self._room[resource, node] -= sign * amount
        self.pods[node] += sign
        if self.trace.replicated[pod]:
            revision = int(self.trace.revision_id[pod])
            hosts = self.replicas[revision]
            hosts[node] += sign
            if not hosts[node]:
                del hosts[node]
            if not hosts:
                del self.replicas[revision]


class Scheduler:
    """Chooses nodes. Of the trace it may read the nodes and the pods' specs, but never usage or ends."""

    cluster: Cluster
    rng: np.random.Generator

    def begin(self, cluster: Cluster, rng: np.random.Generator) -> None:
        self.cluster, self.rng = cluster, rng

    def sample_size(self, nodes: int) -> int:
        """How many feasible nodes kube-scheduler finds before it stops looking, by default."""
        return max(100, nodes * max(50 - nodes // 125, 5) // 100)

    def choose(self, pod: int, candidates: Ints) -> int:
        raise NotImplementedError

    def node_changed(self, node: int, *, up: bool) -> None:
        pass

    def bound(self, pod: int, node: int) -> None:
        pass

    def ended(self, pod: int, node: int) -> None:
        pass

    def sampled(self, pods: Ints, usage: Floats) -> None:
        """A step has passed. `usage` is what these pods were served in it, and `cluster.measured` is new."""

    def decided_by(self) -> dict[str, int]:
        """How many decisions each part of the scheduler took, if it has parts."""
        return {}


class Recorded(Scheduler):
    """Stands for the scheduler that really ran: the replay puts each pod where the trace says it was."""
