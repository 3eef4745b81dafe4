"""The simulated cluster as any scheduler may see it, and what a scheduler, a sizer and a mover must do."""

from collections import Counter, defaultdict

import numpy as np

from plimsoll_traces import PlacementTrace
from plimsoll_traces.base import Floats, Ints

Resize = tuple[int, Floats]  # a pod, and its new request

_SLACK = 1e-6  # requests that add up to a node exactly must fit it, whatever the rounding


class Cluster:
    """Requests as they are now, and usage as of the step before. Pods and nodes are rows of the trace."""

    def __init__(self, trace: PlacementTrace, *, autoscaled: bool = False) -> None:
        self.trace, self.autoscaled, self.step = trace, autoscaled, 0
        count = len(trace.nodes)
        self.capacity = np.ascontiguousarray(trace.nodes.capacity.T)  # (2, nodes), as are the next two
        self.requested, self.measured = np.zeros((2, count)), np.zeros((2, count))
        self.up, self.pods = np.zeros(count, bool), np.zeros(count, np.int64)
        self.doomed = np.zeros(count, bool)  # marked as unneeded by an autoscaler
        self.request = trace.pods.request.copy()  # as sized
        self.node = np.full(len(trace.pods), -1)
        self.replicas: defaultdict[int, Counter[int]] = defaultdict(Counter)  # revision -> node -> pods
        self.room = self.capacity + _SLACK

    @property
    def now(self) -> float:
        return float(self.step * self.trace.step)

    def feasible(self, pod: int) -> Ints:
        return self.fitting(pod, *self.request[pod].tolist())

    def fitting(self, pod: int, cpu: float, memory: float) -> Ints:
        """The nodes that it could go to with these requests."""
        trace = self.trace
        fits = (self.room[0] >= cpu) & (self.room[1] >= memory) & (self.pods < trace.nodes.slots) & self.up
        if group := trace.pods.allowed[pod]:
            fits &= trace.allowed_nodes[group]
        return np.flatnonzero(fits)

    def running(self) -> Ints:
        return np.flatnonzero(self.node >= 0)

    def may_evict(self, pod: int) -> bool:
        """Only one of several running replicas."""
        siblings = self.replicas.get(int(self.trace.revision_id[pod]), Counter())
        return bool(self.node[pod] >= 0 and self.trace.movable[pod] and siblings.total() > 1)

    def resize(self, pod: int, request: Floats) -> bool:
        """False if its node has no room for that."""
        node, growth = int(self.node[pod]), request - self.request[pod]
        if (growth > np.maximum(self.room[:, node], 0)).any():
            return False
        self.requested[:, node] += growth
        self.room[:, node] -= growth
        self.request[pod] = request
        return True

    def bind(self, pod: int, node: int) -> None:
        self.node[pod] = node
        self._account(pod, node, +1)

    def unbind(self, pod: int) -> None:
        self._account(pod, int(self.node[pod]), -1)
        self.node[pod] = -1

    def _account(self, pod: int, node: int, sign: int) -> None:
        for resource, amount in enumerate(self.request[pod].tolist()):
            self.requested[resource, node] += sign * amount
            self.room[resource, node] -= sign * amount
        self.pods[node] += sign
        if self.trace.replicated[pod]:
            revision = int(self.trace.revision_id[pod])
            hosts = self.replicas[revision]
            hosts[node] += sign
            if not hosts[node]:
                del hosts[node]
            if not hosts:
                del self.replicas[revision]


class Observer:
    """Hears what happens. Of the trace it may read the nodes and the pods' specs, but never usage or ends."""

    cluster: Cluster
    rng: np.random.Generator
    relies_on: tuple["Observer", ...] = ()  # these hear everything first

    def begin(self, cluster: Cluster, rng: np.random.Generator) -> None:
        self.cluster, self.rng = cluster, rng

    def node_changed(self, node: int, *, up: bool) -> None:
        """It came, went, or `cluster.doomed` changed for it."""

    def queued(self, pods: list[int]) -> None:
        """These are about to be placed. It may go unsaid, so it serves only to do their work at once."""

    def bound(self, pod: int, node: int) -> None:
        pass

    def resized(self, pod: int, node: int) -> None:
        pass

    def ended(self, pod: int, node: int) -> None:
        """Or it was evicted, and will be placed again."""

    def killed(self, pod: int) -> None:
        """Its node ran out of memory in the step just sampled, and chose it."""

    def sampled(self, pods: Ints, usage: Floats) -> None:
        """A step has passed. `usage` is what these pods were served in it, and `cluster.measured` is new."""


class Scheduler(Observer):
    """Chooses nodes."""

    def sample_size(self, nodes: int) -> int:
        """How many feasible nodes kube-scheduler finds before it stops looking, by default."""
        return max(100, nodes * max(50 - nodes // 125, 5) // 100)

    def choose(self, pod: int, candidates: Ints) -> int:
        raise NotImplementedError

    def decided_by(self) -> dict[str, int]:
        """How many decisions each part of the scheduler took, if it has parts."""
        return {}


class Sizer(Observer):
    """Sets requests. This one leaves them as written."""

    def size(self, pod: int) -> Floats:
        """At admission."""
        return np.asarray(self.cluster.trace.pods.request[pod])

    def resizes(self) -> list[Resize]:
        """Asked once a step. One that does not fit its node is skipped."""
        return []

    def replacements(self) -> list[int]:
        """Asked once a step, after the resizes. These pods are evicted, and admitted again."""
        return []


class Mover(Observer):
    """Evicts replicas, so that they are placed again. This one evicts none."""

    def evictions(self) -> list[int]:
        """Asked once a step. Only the first of each revision goes, and only if `cluster.may_evict` it."""
        return []


class Recorded(Scheduler):
    """Stands for the scheduler that really ran: the replay puts each pod where the trace says it was."""
