"""Plimsoll's sizing in the simulator: the extender's advisor, applied by the operator's rules."""

import math
from collections import defaultdict
from functools import lru_cache

import numpy as np

from plimsoll_policy.load.records import RESOURCES
from plimsoll_policy.sizing import Advice, Advisor, Container, Size, resize_due, size_pod
from plimsoll_simulation.placement.cluster import Cluster, Resize, Sizer
from plimsoll_simulation.placement.plimsoll import Informed
from plimsoll_traces.base import Floats, Ints

_ONLY = ""  # a trace's pod is one container


class Sizing(Sizer):
    """Reads the ledger of `informed`, which need not be the scheduler."""

    def __init__(self, informed: Informed) -> None:
        self._informed, self.relies_on = informed, (informed,)

    def begin(self, cluster: Cluster, rng: np.random.Generator) -> None:
        super().begin(cluster, rng)
        self.advisor = Advisor(self._informed.ledger)
        capacity = cluster.capacity
        self._largest_node = Size(*capacity[:, capacity[0].argmax()].tolist())
        self._sizable = cluster.trace.sizable.any(axis=1) & ~cluster.trace.pinned
        self._advice: dict[str, Advice | None] = {}
        self._sized_at: defaultdict[str, dict[int, float]] = defaultdict(dict)  # by workload and running pod
        self._unchecked: set[int] = set()  # pods whose advice or size has changed
        self._astray: dict[int, tuple[Container, Size]] = {}  # those to resize, once there is time and room

    def bound(self, pod: int, node: int) -> None:
        if self._sizable[pod]:
            self._sized_at[self._informed.workloads[pod]][pod] = self.cluster.now
            self._unchecked.add(pod)  # it may have waited for a node since it was sized

    def resized(self, pod: int, node: int) -> None:
        self.bound(pod, node)

    def ended(self, pod: int, node: int) -> None:
        self._sized_at[self._informed.workloads[pod]].pop(pod, None)
        self._unchecked.discard(pod)
        self._astray.pop(pod, None)

    def sampled(self, pods: Ints, usage: Floats) -> None:
        now = self.cluster.now
        self.advisor.containers_sampled(
            self._informed.workloads[pods].tolist(), [_ONLY] * len(pods), usage, now
        )
        for workload in self.advisor.review(now):
            self._advice[workload] = self.advisor.advice(workload)
            self._unchecked.update(self._sized_at[workload])

    def size(self, pod: int) -> Floats:
        if not self._sizable[pod]:
            return super().size(pod)
        return np.array(self._fitted(pod, self._container(pod, None)))

    def resizes(self) -> list[Resize]:
        now, workloads, learn_for = self.cluster.now, self._informed.workloads, self.advisor.learn_for
        for pod in sorted(self._unchecked):
            container = self._container(pod, Size(*self.cluster.request[pod].tolist()))
            self._astray[pod] = container, self._fitted(pod, container)
            if not _due(*self._astray[pod], math.inf, learn_for):
                del self._astray[pod]
        self._unchecked.clear()
        return [
            (pod, np.array(wanted))
            for pod, (container, wanted) in self._astray.items()
            if _due(container, wanted, now - self._sized_at[workloads[pod]][pod], learn_for)
        ]

    def _container(self, pod: int, current: Size | None) -> Container:
        trace = self.cluster.trace
        written, limit = Size(*trace.pods.request[pod].tolist()), Size(*trace.pods.limit[pod].tolist())
        free = zip(RESOURCES, trace.sizable[pod].tolist(), strict=True)
        return Container(_ONLY, written, limit, current, frozenset(name for name, may in free if not may))

    def _fitted(self, pod: int, container: Container) -> Size:
        advice = self._advice.get(self._informed.workloads[pod])
        if advice is None or advice.state == "learning":
            return container.current or container.written
        return _size(container, advice.sizes.get(_ONLY), self._largest_node, advice.state == "ready")


# A workload's replicas ask the same questions.
@lru_cache(maxsize=2**12)
def _size(container: Container, advised: Size | None, largest_node: Size, may_lower: bool) -> Size:
    sizes = {_ONLY: advised} if advised else {}
    return size_pod([container], sizes, largest_node=largest_node, may_lower=may_lower)[_ONLY]


@lru_cache(maxsize=2**12)
def _due(container: Container, wanted: Size, rested: float, learn_for: float) -> bool:
    return wanted != container.current and resize_due(
        [container], {_ONLY: wanted}, seconds_since_sized=rested, learn_for=learn_for
    )
