"""The one place that decides a pod's requests. It is pure, and every request that it gives has a reason.

The webhook, the resizer, the profiles, the commands and the simulators only translate to and from it.
"""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from plimsoll_policy.load.records import RESOURCES
from plimsoll_policy.sizing import exemptions, restraints, terms, timing
from plimsoll_policy.sizing.capping import Requests, each_of, reasons_of, requests_at, sizes_of
from plimsoll_policy.sizing.fitting import MEMORY_STEP, Setting, fit, is_replaceable, need_of, own_needs
from plimsoll_policy.sizing.in_place import keep_burstable, keep_resizable
from plimsoll_policy.sizing.needs import highest_of
from plimsoll_policy.sizing.reasons import ORDER, Reason
from plimsoll_policy.sizing.shapes import Shape, Sizes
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
    stuck: bool = False  # it is not serving, and is too old to be just starting


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    workload: Workload
    pods: tuple[PodPlan, ...]
    reasons: tuple[Reason, ...]  # the obstacles of all its pods, the longest lasting first
    may_evict: bool  # False while it is paused
    review_at: float  # when time alone will next change the plan


def plan(workload: Workload, pods: Sequence[Pod], constraints: Constraints, now: float) -> Plan:
    planner = _Planner(_setting(workload, pods, constraints, now), now)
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
    return _Planner(_setting(workload, (*siblings, pod), constraints, now), now).plan(pod)


def lasting_sizes(workload: Workload, shape: Shape, constraints: Constraints, now: float) -> PodPlan:
    """Requests for a manifest: right at every hour of the week and for every replica. Read `advised`."""
    if workload.needs:
        needs = workload.needs
        highest = {
            name: highest_of([need, *(own[name] for own in needs.replicas.values() if name in own)])
            for name, need in needs.containers.items()
        }
        workload = replace(workload, needs=replace(needs, containers=highest, replicas={}))
    as_written = tuple(replace(each, current=each.written) for each in shape.containers)
    pod = Pod(name="", shape=replace(shape, containers=as_written), phase="new")
    if any(now < end for _, end in terms.as_written_times(workload.terms)):
        pod = replace(pod, exemption=pod.exemption or Reason.AS_WRITTEN)  # its team wants these again
    setting = Setting(workload=workload, constraints=constraints, replicas=1, memory_step={}, for_git=True)
    return _Planner(setting, now).plan(pod)


def _setting(workload: Workload, pods: Sequence[Pod], constraints: Constraints, now: float) -> Setting:
    next_step: dict[str, float] = {}
    for pod in pods:
        for each in pod.shape.containers if pod.phase != "new" else ():
            held = each.current.memory
            just_raised = held > each.written.memory and now < timing.settled_at(pod, constraints)
            next_step[each.name] = max(
                next_step.get(each.name, 0.0), held if just_raised else MEMORY_STEP * held
            )
    replicas = max(sum(pod.phase != "ending" for pod in pods), 1)
    return Setting(workload=workload, constraints=constraints, replicas=replicas, memory_step=next_step)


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
        shape, constraints = pod.shape, self.setting.constraints
        # 1. The requests that it would have, were nothing in the way for now.
        exemption = exemptions.lasting_exemption(self.setting.workload, pod)
        requests = requests_at(shape, shape.written, exemption) if exemption else fit(self.setting, pod)
        if not shape.is_guaranteed(shape.written):
            keep_burstable(requests, pod)
        advised, advised_reasons = sizes_of(requests), reasons_of(requests)

        # 2. What is in the way for now.
        untouchable = pod.phase == "ending" or exemptions.is_untouchable(exemption, pod)
        restore = exemption or next(iter(self.restore), None)
        if pod.phase == "new" and constraints.pause:
            restore = restore or Reason.PAUSED
        if untouchable:
            requests = requests_at(shape, shape.current, exemption or Reason.NOT_READY)
        elif restore:
            requests = requests_at(shape, shape.written, restore)
        else:
            self._restrain(requests, pod, settled=settled)
        for request in each_of(requests) if pod.phase != "new" else ():
            request.value = request.value or request.current  # a resize cannot take a request away
            if restore == Reason.PAUSED and constraints.quota_room[request.resource] >= 0:
                request.no_cut(restore)
        sizes, reasons = sizes_of(requests), reasons_of(requests)
        urgency = timing.urgency_of_raise(each_of(requests), restoring=bool(restore))

        # 3. How far a resize can take it, and whether a cut is worth making now.
        if pod.phase != "new":
            keep_resizable(requests, pod, cluster_can_resize=constraints.in_place)
            cut = timing.urgency_of_cut(pod, requests, restoring=bool(restore), rested=rested)
            for request in each_of(requests) if urgency is not None and cut is None else ():
                request.no_cut(request.reason)  # a raise is no reason to hurry the other resource's cut
            urgency = cut if urgency is None else urgency

        given = (*advised_reasons.values(), *reasons.values(), *reasons_of(requests).values())
        obstacles = {reason for both in given for reason in both if reason.is_obstacle}
        ours = pod.sized and not untouchable
        return PodPlan(
            pod=pod,
            sizes=sizes,
            reasons=reasons,
            advised=advised,
            advised_reasons=advised_reasons,
            in_place=sizes_of(requests),
            obstacles=tuple(sorted(obstacles, key=ORDER.__getitem__)),
            urgency=None if pod.phase == "new" else urgency,
            replaceable=ours and pod.phase == "running" and is_replaceable(self.setting, pod),
            release=ours and bool(exemption or constraints.off) and shape.is_as_written(),
            stuck=settled and (pod.phase == "pending" or (pod.phase == "running" and not pod.ready)),
        )

    def _restrain(self, requests: Requests, pod: Pod, *, settled: bool) -> None:
        workload, constraints = self.setting.workload, self.setting.constraints
        for request in each_of(requests):
            restraints.while_in_doubt(
                request, pod, need_of(workload, pod, request.container.name), self.no_cuts
            )
            if pod.phase == "running" and workload.kind == "job":
                request.no_cut(Reason.RUNNING_JOB)
            elif pod.phase == "running" and not (pod.ready and settled):
                request.no_cut(Reason.NOT_READY)
            elif pod.phase == "pending":
                restraints.while_pending(request, given_up=settled)
            restraints.while_suffering(request, self._suffering)
        if workload.kind == "daemon" and pod.phase != "running" and Reason.LEARNING not in self.no_cuts:
            restraints.keep_startable(requests, pod, constraints.node_room.get(pod.node, UNBOUNDED))
        keep_burstable(requests, pod)
