"""Plimsoll's sizing in the simulator. This only translates between a replay and the engine's driver."""

import numpy as np

from plimsoll_policy.load.records import RESOURCES
from plimsoll_policy.sizing import Advisor, Hpa, Size, Target
from plimsoll_policy.sizing import replay as engine
from plimsoll_policy.sizing.workload import Kind
from plimsoll_simulation.placement.cluster import Cluster, Resize, Sizer
from plimsoll_simulation.placement.plimsoll import Informed
from plimsoll_traces import PlacementTrace
from plimsoll_traces.base import Floats, Ints


def spec_of(trace: PlacementTrace, pod: int, workload: str) -> engine.Spec:
    """A request stays as written if the trace forbids sizing it, or lacks the bounds of its HPA."""
    pods, hpa = trace.pods, None
    shares = {
        name: share for name, share in zip(RESOURCES, pods.hpa_target[pod].tolist(), strict=True) if share
    }
    if trace.scaled[pod]:
        fewest, most = pods.hpa_replicas[pod].tolist()
        targets = tuple(Target(resource=name, utilisation=share) for name, share in shares.items())
        hpa = Hpa(targets=targets, min_replicas=max(fewest, 1), max_replicas=most)
    kind: Kind = "job" if trace.finite[pod] else "stateful" if pods.kind[pod] == "StatefulSet" else "service"
    return engine.Spec(
        workload=workload,
        kind=kind,
        replica=pods.name[pod].partition("~")[0],  # a name that returns is the same replica
        written=Size(*pods.request[pod].tolist()),
        limit=Size(*pods.limit[pod].tolist()),
        hpa=hpa,
        pinned=not trace.movable[pod],
        kept=frozenset(RESOURCES if pods.unsizable[pod] else () if hpa else shares),
    )


class Sizing(Sizer):
    """Reads the ledger of `informed`, which need not be the scheduler. The engine knows a pod by its row."""

    def __init__(self, informed: Informed) -> None:
        self._informed, self.relies_on = informed, (informed,)

    def begin(self, cluster: Cluster, rng: np.random.Generator) -> None:
        super().begin(cluster, rng)
        capacity = cluster.capacity
        self.advisor = Advisor(self._informed.ledger)
        self._sizer = engine.Sizer(
            self.advisor,
            largest_node=Size(*capacity[:, capacity.prod(axis=0).argmax()].tolist()),
            room=lambda node: Size(*cluster.room[:, int(node)].tolist()),
            could_place=self._could_place,
            may_evict=lambda pod: cluster.may_evict(int(pod)),
        )
        self._names = np.arange(len(cluster.node)).astype(str).astype(object)
        self._replacements: list[int] = []

    def size(self, pod: int) -> Floats:
        if self.cluster.trace.pinned[pod]:
            return super().size(pod)
        return np.array(self._sizer.admit(self._spec(pod), self.cluster.now))

    def bound(self, pod: int, node: int) -> None:
        if not self.cluster.trace.pinned[pod]:
            self._sizer.bound(str(pod), self._spec(pod), str(node), self._request(pod), self.cluster.now)

    def resized(self, pod: int, node: int) -> None:
        self._sizer.resized(str(pod), self._request(pod), self.cluster.now)

    def ended(self, pod: int, node: int) -> None:
        self._sizer.ended(str(pod))

    def killed(self, pod: int) -> None:
        self._sizer.killed(str(pod), self.cluster.now)

    def sampled(self, pods: Ints, usage: Floats) -> None:
        cluster, known = self.cluster, ~self.cluster.trace.pinned[pods]
        load = (cluster.measured / cluster.capacity).T[cluster.node[pods[known]]]
        self._sizer.sampled(self._names[pods[known]].tolist(), usage[known], load, cluster.now)

    def resizes(self) -> list[Resize]:
        resizes, replacements = self._sizer.steps(self.cluster.now, self.cluster.trace.step)
        self._replacements = list(map(int, replacements))
        return [(int(pod), np.array(size)) for pod, size in resizes]

    def replacements(self) -> list[int]:
        """This step's raises may have taken the room. The operator too checks again before it evicts."""
        return [pod for pod in self._replacements if self._could_place(str(pod), Size(*self.size(pod)))]

    def _spec(self, pod: int) -> engine.Spec:
        return spec_of(self.cluster.trace, pod, self._informed.workloads[pod])

    def _request(self, pod: int) -> Size:
        return Size(*self.cluster.request[pod].tolist())

    def _could_place(self, pod: str, size: Size) -> bool:
        cluster = self.cluster
        return cluster.autoscaled or bool((cluster.fitting(int(pod), *size) != cluster.node[int(pod)]).any())
