"""The one place that decides a pod's requests. It is pure, and every request that it gives has a reason.

The webhook, the resizer, the profiles, the commands and the simulators only translate to and from it.
"""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from plimsoll_policy.load.records import CPU, MEMORY, PAIR, RESOURCES
from plimsoll_policy.sizing import exemptions, terms, timing
from plimsoll_policy.sizing.capping import Request, Requests, sizes_of, take_together
from plimsoll_policy.sizing.fitting import Setting, fit, has_way_back, own_needs
from plimsoll_policy.sizing.needs import Need
from plimsoll_policy.sizing.reasons import ORDER, Reason
from plimsoll_policy.sizing.shapes import SMALLEST, UNITS_IN, Shape, Sizes
from plimsoll_policy.sizing.timing import Urgency
from plimsoll_policy.sizing.workload import UNBOUNDED, Constraints, Pod, Workload

Reasons = Mapping[str, tuple[Reason, Reason]]  # by container: for CPU, and for memory


class PodPlan(NamedTuple):
    pod: Pod
    sizes: Sizes  # what it should hold
    reasons: Reasons  # of those
    advised: Sizes  # what it would hold, but for reasons that pass, such as a pause or a missing label
    advised_reasons: Reasons
    in_place: Sizes  # as far towards `sizes` as a resize can take it
    obstacles: tuple[Reason, ...]
    urgency: Urgency | None  # None if it is to be left as it is
    replaceable: (
        bool  # it may be evicted, if that is what it takes to get its room or to give a neighbour room
    )
    release: bool  # it is as written and out of sizing, so Plimsoll's annotations can go


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    workload: Workload
    pods: tuple[PodPlan, ...]
    reasons: tuple[Reason, ...]  # the obstacles of all its pods, the longest lasting first
    may_evict: bool  # False while it is paused
    review_at: float  # when time alone will next change the plan


def plan(workload: Workload, pods: Sequence[Pod], constraints: Constraints, now: float) -> Plan:
    planner = _Planner(_setting(workload, pods, constraints), now)
    planned = tuple(map(planner.plan, pods))
    obstacles = {*planner.restore, *planner.no_cuts}.union(*(each.obstacles for each in planned))
    return Plan(
        workload=workload,
        pods=planned,
        reasons=tuple(sorted(obstacles, key=ORDER.__getitem__)),
        may_evict=constraints.pause != "hold",
        review_at=min(
            (time for time in _turning_points(workload, pods, constraints) if time > now), default=math.inf
        ),
    )


def admit(
    workload: Workload, pod: Pod, siblings: Sequence[Pod], constraints: Constraints, now: float
) -> PodPlan:
    """What `plan` gives a new pod, without the plans of the others."""
    return _Planner(_setting(workload, (*siblings, pod), constraints), now).plan(pod)


def lasting_sizes(workload: Workload, shape: Shape, constraints: Constraints, now: float) -> PodPlan:
    """Requests for a manifest: right at every hour of the week and for every replica. Read `advised`."""
    if workload.needs:
        needs = workload.needs
        highest = {
            name: _highest([need, *(own[name] for own in needs.replicas.values() if name in own)])
            for name, need in needs.containers.items()
        }
        workload = replace(workload, needs=replace(needs, containers=highest, replicas={}))
    as_written = tuple(replace(each, current=each.written) for each in shape.containers)
    pod = Pod(name="", shape=replace(shape, containers=as_written), phase="new")
    setting = Setting(workload=workload, constraints=constraints, replicas=1, most_memory={}, for_git=True)
    return _Planner(setting, now).plan(pod)


def _highest(needs: Sequence[Need]) -> Need:
    columns = ("cpu", "memory", "peak_cpu", "brief_memory")
    return replace(needs[0], **{name: max(getattr(each, name) for each in needs) for name in columns})


def _setting(workload: Workload, pods: Sequence[Pod], constraints: Constraints) -> Setting:
    staying = [pod for pod in pods if pod.phase != "ending"]
    most_memory: dict[str, float] = {}
    for shape in {id(pod.shape): pod.shape for pod in pods if pod.phase != "new"}.values():
        for each in shape.containers:
            most_memory[each.name] = max(most_memory.get(each.name, 0.0), each.current.memory)
    return Setting(
        workload=workload, constraints=constraints, replicas=max(len(staying), 1), most_memory=most_memory
    )


def _turning_points(workload: Workload, pods: Sequence[Pod], constraints: Constraints) -> Iterator[float]:
    yield workload.raised_at + constraints.learn_for
    for window in terms.as_written_times(workload.terms):
        yield from window
    for suffering in workload.needs.suffering if workload.needs else ():
        yield suffering.until
    for pod in pods:
        yield timing.settled_at(pod, constraints)
        yield timing.may_cut_at(workload, pod, constraints)


class _Planner:
    def __init__(self, setting: Setting, now: float) -> None:
        workload, constraints = setting.workload, setting.constraints
        self.setting, self.now = setting, now
        self.restore = exemptions.reasons_to_restore(workload, constraints, now)
        self.no_cuts = exemptions.reasons_not_to_cut(workload, constraints, now)
        suffering = workload.needs.suffering if workload.needs else ()
        self._suffering = {RESOURCES.index(each.resource) for each in suffering if now < each.until}
        self._planned: dict[Hashable, PodPlan] = {}

    def plan(self, pod: Pod) -> PodPlan:
        """Replicas that are alike are planned once."""
        workload, constraints = self.setting.workload, self.setting.constraints
        settled = self.now >= timing.settled_at(pod, constraints)
        rested = self.now >= timing.may_cut_at(workload, pod, constraints)
        own = pod.replica if own_needs(workload, pod) else None
        node = pod.node if pod.phase != "running" else None
        alike = (
            *(id(pod.shape), own, node, settled, rested),
            *(pod.phase, pod.ready, pod.sized, pod.exemption, pod.pinned, pod.resizable, pod.infeasible),
        )
        if known := self._planned.get(alike):
            return PodPlan(pod, *known[1:])
        self._planned[alike] = planned = self._plan(pod, settled=settled, rested=rested)
        return planned

    def _plan(self, pod: Pod, *, settled: bool, rested: bool) -> PodPlan:
        # 1. The requests that it would have, were nothing in the way for now.
        exemption = exemptions.lasting_exemption(self.setting.workload, pod)
        requests = _as_written(pod, exemption) if exemption else fit(self.setting, pod)
        if not pod.shape.is_guaranteed(pod.shape.written):
            _keep_burstable(pod, requests)
        advised, advised_reasons = sizes_of(requests), _reasons(requests)
        # 2. What is in the way for now.
        paused = [Reason.PAUSED] if pod.phase == "new" and self.setting.constraints.pause else []
        restore = exemption or next(iter(self.restore + paused), None)
        every = [request for both in requests.values() for request in both]
        for request in every:
            if (exemption in exemptions.UNTOUCHABLE and pod.phase != "new") or pod.phase == "ending":
                request.exactly(request.current, request.reason)
            elif restore:
                request.exactly(request.written, restore)
            else:
                self._hold_back(pod, request, settled=settled)
            if not request.value and pod.phase != "new":  # a resize cannot take a request away
                request.value = request.current
        self._keep_startable(pod, requests)
        if not restore:
            _keep_burstable(pod, requests)
        sizes, reasons = sizes_of(requests), _reasons(requests)
        raises = [urgency for urgency in map(timing.urgency_of_raise, every) if urgency is not None]
        owed = bool(restore) and any(each.value > each.current for each in every)
        # 3. How far a resize can take it.
        if pod.phase != "new":
            self._keep_resizable(pod, requests)
        in_place = sizes_of(requests)
        # 4. Whether that is worth doing now.
        urgency = Urgency.RESTORE if owed else min(raises, default=None)
        if urgency is None and in_place != pod.shape.current:
            urgency = self._urgency_of_cut(pod, every, in_place, restoring=bool(restore), rested=rested)
        found = {
            reason
            for each in (advised_reasons, reasons, _reasons(requests))
            for both in each.values()
            for reason in both
        }
        touchable = pod.sized and exemption not in exemptions.UNTOUCHABLE
        return PodPlan(
            pod=pod,
            sizes=sizes,
            reasons=reasons,
            advised=advised,
            advised_reasons=advised_reasons,
            in_place=in_place,
            obstacles=tuple(sorted((each for each in found if each.is_obstacle), key=ORDER.__getitem__)),
            urgency=None if pod.phase == "new" else urgency,
            replaceable=touchable and pod.phase == "running" and has_way_back(self.setting, pod),
            release=touchable
            and pod.phase != "ending"
            and bool(exemption or self.setting.constraints.off)
            and pod.shape.current == pod.shape.written,
        )

    def _hold_back(self, pod: Pod, request: Request, *, settled: bool) -> None:
        workload = self.setting.workload
        # Under an HPA, more than was written is never safe to keep.
        kept = min(request.current, request.written) if request.reason == Reason.HPA else request.current
        need = own_needs(workload, pod).get(request.container.name) or (
            workload.needs and workload.needs.containers.get(request.container.name)
        )
        if (
            need
            and request.reason == Reason.LEARNING
            and pod.phase == "running"
            and request.current < request.written
        ):
            # It was lowered when less learning was asked for. It keeps that while it is enough.
            needed = (need.cpu, max(need.memory, need.killed_memory))[request.resource]
            request.value = min(max(needed, request.current), request.written)
        if self.no_cuts:
            request.at_least(kept, self.no_cuts[0])
        if Reason.STALE in self.no_cuts and request.resource == CPU and workload.needs:
            # Nobody may be there to raise it in the morning.
            request.at_least(
                min(need.peak_cpu if need and not workload.hpas else math.inf, request.written), Reason.STALE
            )
        if pod.phase == "running" and not (pod.ready and settled and workload.kind != "job"):
            request.at_least(
                kept, Reason.NEW_PODS_ONLY if workload.kind == "job" and pod.sized else Reason.NOT_READY
            )
        if pod.phase == "pending":  # with more, it would only be harder to place
            request.at_most(
                request.written if settled else max(request.written, request.current), Reason.NODE_SIZE
            )
            request.value = request.value or min(request.current, 1 / UNITS_IN[request.resource])
        if request.resource in self._suffering and request.value <= request.written:
            if request.reason not in (Reason.MEMORY_AT_LIMIT, Reason.DOWNWARD_API):
                request.exactly(request.written, Reason.SUFFERED)
        elif request.resource in self._suffering and request.current < request.written:
            request.reason = Reason.SUFFERED

    def _keep_startable(self, pod: Pod, requests: Requests) -> None:
        """A sized DaemonSet's pod can run on one node only, so it takes what is free there and grows later."""
        workload, room = self.setting.workload, self.setting.constraints.node_room.get(pod.node, UNBOUNDED)
        if workload.kind != "daemon" or pod.phase not in ("new", "pending"):
            return
        for resource in range(PAIR):
            column = [both[resource] for both in requests.values() if not both[resource].reason.is_obstacle]
            excess = pod.shape.effective(sizes_of(requests))[resource] - room[resource]
            take_together(
                column, [min(each.value, SMALLEST[resource]) for each in column], excess, Reason.NODE_SIZE
            )

    def _keep_resizable(self, pod: Pod, requests: Requests) -> None:
        shape = pod.shape
        fixed = None
        if shape.is_best_effort():
            fixed = Reason.BEST_EFFORT
        elif shape.is_guaranteed(shape.current) or not (pod.resizable and self.setting.constraints.in_place):
            fixed = Reason.NEW_PODS_ONLY
        for request in (request for both in requests.values() for request in both):
            name, container = RESOURCES[request.resource], request.container
            at_limit = (
                request.resource == MEMORY and request.current == request.written == container.limit.memory
            )
            reason = (
                fixed
                or (Reason.INFEASIBLE if name in pod.infeasible else None)
                or (
                    Reason.RESTART_ON_RESIZE
                    if name in container.restarting and pod.phase == "running"
                    else None
                )
                or (Reason.NEW_PODS_ONLY if at_limit else None)
            )
            if reason and request.value != request.current:
                request.exactly(request.current, reason)
        _keep_burstable(pod, requests)

    def _urgency_of_cut(
        self, pod: Pod, every: Sequence[Request], in_place: Sizes, *, restoring: bool, rested: bool
    ) -> Urgency | None:
        if pod.phase == "pending":
            worth = restoring or any(each.current > each.written >= each.value for each in every)
            lower = timing.is_worth_cutting(
                pod, pod.shape.effective(pod.shape.current), pod.shape.effective(in_place)
            )
            return Urgency.UNBLOCK if worth or lower or pod.node else None
        if restoring or any(map(timing.is_over_a_bound, every)):
            return Urgency.CUT
        held, wanted = pod.shape.effective(pod.shape.current), pod.shape.effective(in_place)
        return Urgency.CUT if rested and timing.is_worth_cutting(pod, held, wanted) else None


def _as_written(pod: Pod, reason: Reason) -> Requests:
    return {
        each.name: (
            Request(each, CPU, each.written.cpu, reason),
            Request(each, MEMORY, each.written.memory, reason),
        )
        for each in pod.shape.containers
    }


def _reasons(requests: Requests) -> dict[str, tuple[Reason, Reason]]:
    return {name: (cpu.reason, memory.reason) for name, (cpu, memory) in requests.items()}


def _keep_burstable(pod: Pod, requests: Requests) -> None:
    """A pod with every request at its limit would change its QoS class, so one stays just under."""
    shape = pod.shape
    if shape.is_guaranteed(sizes_of(requests)) and not shape.is_guaranteed(shape.current):
        short = next(each for both in requests.values() for each in both if each.current < each.value)
        unit = 1 / UNITS_IN[short.resource]
        short.value = max(round(short.value - unit, 3), short.current)
