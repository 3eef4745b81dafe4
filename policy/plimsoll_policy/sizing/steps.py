"""Turns plans into the steps to take now. No step books room that a node lacks.

An autoscaler reacts only to a pending pod. So where a lowered pod's raise does not fit its node, a pod
leaves: that one if it may, and otherwise a neighbour.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from plimsoll_policy.load.records import PAIR
from plimsoll_policy.sizing.capping import requests_at, sizes_of, take_together
from plimsoll_policy.sizing.plan import Plan, PodPlan
from plimsoll_policy.sizing.reasons import ORDER, Reason, Wait
from plimsoll_policy.sizing.shapes import UNSET, Size, Sizes
from plimsoll_policy.sizing.timing import LEAST_RAISE, Urgency
from plimsoll_policy.sizing.workload import UNBOUNDED, Pod

AWAY_AT_ONCE = 0.25  # of a workload
WORTH_AN_EVICTION = Size(0.2, 0.1)  # the share of a foreseen need that a pod must lack


class Cluster(Protocol):
    """What only the caller knows."""

    @property
    def pod_count(self) -> int: ...

    def room(self, node: str) -> Size:
        """Allocatable less requested."""

    def leaving(self, node: str) -> Size:
        """The requests of the node's pods that are ending."""

    def may_evict(self, workload: str, pod: Pod) -> bool:
        """Whether an eviction is worth asking for now, and its replacement would be admitted and placed."""

    def could_place(self, workload: str, pod: Pod, size: Size) -> bool:
        """Whether another node has room for its replacement, or an autoscaler would add one."""

    def neighbours(self, node: str) -> Iterable[Plan]:
        """The plans of the workloads that have a pod on the node."""


class Resize(NamedTuple):
    workload: str
    pod: Pod
    sizes: Sizes
    urgency: Urgency
    reason: Reason


class Evict(NamedTuple):
    workload: str
    pod: Pod
    size: Size  # what its replacement will reserve
    for_pod: Pod  # whose room this is for: the pod itself, or a neighbour
    for_sizes: Sizes  # what that one can hold in place, once this one has left
    urgency: Urgency


class Release(NamedTuple):
    workload: str
    pod: Pod


class Waiting(NamedTuple):
    workload: str
    pod: Pod
    wait: Wait
    size: Size = UNSET  # if it is in line to be evicted, what its replacement will reserve


Step = Resize | Evict | Release | Waiting


class Round:
    """Keeps count of the room and the evictions that earlier steps of one call have taken."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._room: dict[str, list[float]] = {}  # by node
        # By node: the room that leaving pods will free, and that nobody counts on yet.
        self._coming: dict[str, list[float]] = {}
        # By workload and node: the same for the pods that are in line to be evicted.
        self._queued: dict[tuple[str, str], list[float]] = {}
        self._evicted: dict[str, set[str]] = {}  # by workload

    def steps_for(self, plan: Plan, planned: PodPlan) -> Iterator[Step]:
        key, pod = plan.workload.key, planned.pod
        if pod.name in self._evicted.get(key, ()):
            return
        if planned.urgency is None:
            yield Release(key, pod)
            return
        # 1. As much as fits in place.
        shape, room = pod.shape, self._room_on(pod)
        held, sizes = shape.effective(shape.current), _within(planned, room)
        reached, wanted = shape.effective(sizes), shape.effective(planned.sizes)
        lacking = Size(*(max(want - have, 0) for want, have in zip(wanted, reached, strict=True)))
        short = any(
            new > old
            for name, size in planned.sizes.items()
            for new, old in zip(size, sizes[name], strict=True)
        )
        # 2. An eviction, for the rest.
        after = (
            self._make_room(plan, planned, lacking, in_place=sizes != planned.in_place)
            if short and planned.urgency < Urgency.UNBLOCK
            else []
        )
        gains = any(reached[each] > (1 + LEAST_RAISE[each]) * held[each] for each in range(PAIR))
        if (
            sizes != shape.current
            and (gains or sizes == planned.in_place or planned.urgency >= Urgency.UNBLOCK)
            and pod.name not in self._evicted.get(key, ())
        ):
            for resource in range(PAIR):  # a cut frees nothing until the kubelet has made it
                room[resource] -= max(reached[resource] - held[resource], 0)
            yield Resize(key, pod, sizes, planned.urgency, _main_reason(planned, sizes))
        yield from after

    def _room_on(self, pod: Pod) -> list[float]:
        if pod.phase != "running":
            return list(UNBOUNDED)
        if pod.node not in self._room:
            self._room[pod.node] = list(self._cluster.room(pod.node))
            self._coming[pod.node] = list(self._cluster.leaving(pod.node))
        return self._room[pod.node]

    def _make_room(self, plan: Plan, planned: PodPlan, lacking: Size, *, in_place: bool) -> list[Step]:
        """`in_place` says that room on its node would help."""
        key, pod, urgency = plan.workload.key, planned.pod, planned.urgency
        assert urgency is not None

        def waiting(wait: Wait) -> list[Step]:
            return [Waiting(key, pod, wait)]

        if not _is_owed(planned, lacking) or pod.phase != "running":
            return waiting(Wait.ROOM)
        if in_place and self._count_on_leavers(pod.node, lacking):
            return waiting(Wait.NEIGHBOUR)
        if not plan.may_evict:
            return waiting(Wait.RESUME)
        why_not = self._why_stay(plan, planned)
        # Behind a pod that never comes up, it would wait for ever.
        if why_not == Wait.REPLACEMENTS and not any(
            each.stuck and each.urgency is None for each in plan.pods
        ):
            wait = self._queue(plan, pod, lacking if in_place else UNBOUNDED)
            return [Waiting(key, pod, wait, pod.shape.effective(planned.sizes) if wait == why_not else UNSET)]
        if why_not is None:
            return [self._evict(plan, planned, planned, urgency)]
        # Another team's pod leaves only for room that Plimsoll took, never for more than was written.
        shape = pod.shape
        beyond = zip(lacking, shape.effective(planned.sizes), shape.effective(shape.written), strict=True)
        lacking = Size(*(max(lack - max(wanted - written, 0), 0) for lack, wanted, written in beyond))
        if in_place and self._count_on_leavers(pod.node, lacking):
            return waiting(Wait.NEIGHBOUR if any(lacking) else Wait.ROOM)
        if in_place and (found := self._neighbour(plan, pod, lacking)):
            evict = self._evict(*found, planned, urgency)
            self._count_on_leavers(pod.node, lacking)
            return [evict, *waiting(Wait.NEIGHBOUR)]
        return waiting(Wait.NO_NEIGHBOUR if in_place and why_not == Wait.NEXT_POD else why_not)

    def _queue(self, plan: Plan, pod: Pod, lacking: Size) -> Wait:
        """Only the fewest of a workload's pods on a node wait to be replaced, and the rest for their room."""
        freed = self._queued.setdefault((plan.workload.key, pod.node), [0.0, 0.0])
        stays = all(need <= spare + 1e-9 for need, spare in zip(lacking, freed, strict=True))
        for resource, held in enumerate(pod.shape.effective(pod.shape.current)):
            freed[resource] += -lacking[resource] if stays else held
        return Wait.NEIGHBOUR if stays else Wait.REPLACEMENTS

    def _count_on_leavers(self, node: str, lacking: Size) -> bool:
        coming = self._coming[node]
        if any(need > spare + 1e-9 for need, spare in zip(lacking, coming, strict=True)):
            return False
        self._coming[node] = [spare - need for need, spare in zip(lacking, coming, strict=True)]
        return True

    def _why_stay(self, plan: Plan, planned: PodPlan) -> Wait | None:
        key, pod = plan.workload.key, planned.pod
        if not planned.replaceable:
            return Wait.NEXT_POD
        if not self._has_pod_to_spare(plan, pod):
            return Wait.REPLACEMENTS
        if not self._cluster.could_place(key, pod, pod.shape.effective(planned.sizes)):
            return Wait.CLUSTER_TOO_SMALL
        return None if self._cluster.may_evict(key, pod) else Wait.EVICTION

    def _has_pod_to_spare(self, plan: Plan, pod: Pod) -> bool:
        """At most a quarter of a workload is away. A pod that starves unready may go while others do too."""
        phases = Counter(each.pod.phase for each in plan.pods)
        unready = sum(
            each.pod.phase == "running" and not each.pod.ready and (pod.ready or each.urgency is None)
            for each in plan.pods
        )
        evicted = len(self._evicted.get(plan.workload.key, ()))
        away = max(phases["ending"], phases["pending"] + unready) + evicted
        return away < max(math.floor(AWAY_AT_ONCE * (len(plan.pods) - phases["ending"])), 1)

    def _neighbour(self, plan: Plan, pod: Pod, lacking: Size) -> tuple[Plan, PodPlan] | None:
        """The smallest that frees enough, or else the one that frees most, if all together free enough."""
        need = [max(lack - coming, 0) for lack, coming in zip(lacking, self._coming[pod.node], strict=True)]
        found = []
        for other in self._cluster.neighbours(pod.node):
            for planned in other.pods if other.may_evict and other.workload.key != plan.workload.key else ():
                here = planned.pod.node == pod.node and planned.pod.name not in self._evicted.get(
                    other.workload.key, ()
                )
                if here and self._why_stay(other, planned) is None:
                    held = planned.pod.shape.effective(planned.pod.shape.current)
                    share = min(have / lack for have, lack in zip(held, need, strict=True) if lack > 0)
                    found.append((share, other, planned))
        enough = [each for each in found if each[0] >= 1]
        if enough:
            return min(enough, key=lambda each: each[0])[1:]
        return max(found, key=lambda each: each[0])[1:] if sum(each[0] for each in found) >= 1 else None

    def _evict(self, plan: Plan, planned: PodPlan, helped: PodPlan, urgency: Urgency) -> Evict:
        pod = planned.pod
        self._evicted.setdefault(plan.workload.key, set()).add(pod.name)
        for resource, held in enumerate(pod.shape.effective(pod.shape.current)):
            self._coming[pod.node][resource] += held
        room = [
            free + coming for free, coming in zip(self._room[pod.node], self._coming[pod.node], strict=True)
        ]
        size = pod.shape.effective(planned.sizes)
        return Evict(plan.workload.key, pod, size, helped.pod, _within(helped, room), urgency)


def _within(planned: PodPlan, room: Sequence[float]) -> Sizes:
    """`in_place`, with each rise cut to a like share of the room."""
    shape = planned.pod.shape
    held, wanted = shape.effective(shape.current), shape.effective(planned.in_place)
    excess = [want - have - max(free, 0) for want, have, free in zip(wanted, held, room, strict=True)]
    if max(excess) <= 1e-9:
        return planned.in_place
    requests = requests_at(shape, planned.in_place, Reason.NODE_SIZE)
    for resource in range(PAIR):
        column = [both[resource] for both in requests.values()]
        take_together(column, [each.current for each in column], excess[resource], Reason.NODE_SIZE)
    return sizes_of(requests)


def _is_owed(planned: PodPlan, lacking: Size) -> bool:
    """Only room that Plimsoll took is worth an eviction, and a raise made blind never is."""
    shape = planned.pod.shape
    under_floor = any(
        reason == Reason.POLICY and held < min(wanted, written)
        for each in shape.containers
        for reason, held, wanted, written in zip(
            planned.reasons[each.name], each.current, planned.sizes[each.name], each.written, strict=True
        )
    )
    if under_floor or planned.urgency in (Urgency.SUFFERING, Urgency.RESTORE):
        return any(map(shape.is_lowered, range(PAIR)))
    wanted = shape.effective(planned.sizes)
    return Reason.STALE not in planned.obstacles and any(
        shape.is_lowered(resource) and lacking[resource] > WORTH_AN_EVICTION[resource] * wanted[resource]
        for resource in range(PAIR)
    )


def _main_reason(planned: PodPlan, sizes: Sizes) -> Reason:
    """Of the requests that move the way the urgency says, the reason that a team would least expect."""
    rising = planned.urgency is not None and planned.urgency < Urgency.UNBLOCK
    changes = [
        ((new > old) != rising, ORDER[reason], reason)
        for each in planned.pod.shape.containers
        for new, old, reason in zip(sizes[each.name], each.current, planned.reasons[each.name], strict=True)
        if new != old
    ]
    return min(changes)[2]
