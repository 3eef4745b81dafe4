"""Fits a workload's needs to one pod: the requests that it would have, were nothing in the way for now."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from plimsoll_policy.load.records import CPU, MEMORY, PAIR, RESOURCES
from plimsoll_policy.sizing import hpa, terms
from plimsoll_policy.sizing.capping import (
    Request,
    Requests,
    add_together,
    rounded_up,
    sizes_of,
    take_together,
)
from plimsoll_policy.sizing.needs import Need
from plimsoll_policy.sizing.reasons import Reason
from plimsoll_policy.sizing.shapes import SMALLEST, Container
from plimsoll_policy.sizing.spans import week_for
from plimsoll_policy.sizing.workload import Constraints, Pod, Range, Workload

LARGEST_SHARE = 0.5  # of a node: a pod raised further might find none with room
MEMORY_STEP = 2.0
FIRST_WEEK_PADDING = 0.5  # the share of spare memory that stays


@dataclass(frozen=True, slots=True, kw_only=True)
class Setting:
    """What a pod's size depends on, beyond the pod."""

    workload: Workload
    constraints: Constraints
    replicas: int  # with the pod
    memory_step: Mapping[str, float]  # by container: how far its memory may rise for now
    for_git: bool = False  # the size must do at any hour and for any replica, with no Plimsoll to change it


def own_needs(workload: Workload, pod: Pod) -> Mapping[str, Need]:
    """Empty unless it differs from the other replicas."""
    return workload.needs.replicas.get(pod.replica, {}) if workload.needs else {}


def need_of(workload: Workload, pod: Pod, container: str) -> Need | None:
    shared = workload.needs.containers if workload.needs else {}
    return own_needs(workload, pod).get(container) or shared.get(container)


def is_replaceable(setting: Setting, pod: Pod) -> bool:
    """Whether a larger pod could take its place now."""
    several = setting.replicas > 1 or pod.phase == "new"
    return several and setting.workload.kind in ("service", "stateful") and not pod.pinned


def has_way_back(setting: Setting, pod: Pod) -> bool:
    """Whether that can be counted on later. A neighbour that could make room today may be gone tomorrow."""
    needs = setting.workload.needs
    return is_replaceable(setting, pod) and (needs is None or needs.replicated)


def fit(setting: Setting, pod: Pod) -> Requests:
    workload = setting.workload
    shared, own = workload.needs.containers if workload.needs else {}, own_needs(workload, pod)
    requests: Requests = {}
    for container in pod.shape.containers:
        # 1. What it needs.
        need = need_of(workload, pod, container.name)
        if need is None or not need.learned:
            both = _unlearned(container, need)
        else:
            both = (
                _cpu(setting, pod, container, need, own=container.name in own),
                _memory(setting, container, need),
            )
        # 2. What its team, its own spec and its namespace allow.
        for request in both:
            _bound(setting, request)
        requests[container.name] = both
    # 3. What holds for its containers together.
    # A rollout has more pods than its HPA wants, so pods are counted only where no HPA says.
    wanted_replicas = max((scaler.wanted_replicas for scaler in workload.hpas), default=0)
    for scaler in workload.hpas:
        if (
            scaler.cores_a_pod
            and (wanted_replicas or setting.replicas) < scaler.max_replicas
            and not setting.for_git
        ):
            hpa.leave_peaks_to(requests, scaler, shared, headroom=terms.headroom(workload.terms))
    for scaler in workload.hpas:
        at_minimum = (wanted_replicas or setting.replicas) <= scaler.min_replicas
        hpa.keep_at_rest(requests, scaler, shared, may_cut=at_minimum and not setting.for_git)
    for resource in range(PAIR):
        _keep_useful(setting, pod, requests, resource)
        _keep_placeable(setting, pod, requests, resource)
    return requests


def _unlearned(container: Container, need: Need | None) -> tuple[Request, Request]:
    cpu, memory = (
        Request(container, each, container.written[each], Reason.LEARNING) for each in (CPU, MEMORY)
    )
    if need:
        _allow_for_kills(memory, need)
    return cpu, memory


def _cpu(setting: Setting, pod: Pod, container: Container, need: Need, *, own: bool) -> Request:
    request = Request(container, CPU, need.cpu, Reason.OWN_USE if own else Reason.FORECAST)
    if pod.phase in ("new", "pending") and not own:
        request.at_least(need.busiest_cpu, Reason.FORECAST)
    if setting.for_git:
        request.at_least(need.peak_cpu, Reason.FORECAST)
    elif not has_way_back(setting, pod):
        request.at_least(min(need.peak_cpu, request.written), Reason.NO_WAY_BACK)
    _add_headroom(setting, request)
    return request


def _memory(setting: Setting, container: Container, need: Need) -> Request:
    request, needs = Request(container, MEMORY, need.memory, Reason.PEAK), setting.workload.needs
    request.at_least(min(need.brief_memory, request.written), Reason.PEAK)
    _add_headroom(setting, request)
    if needs and needs.observed_seconds < week_for(setting.constraints.learn_for):
        padded = request.value + FIRST_WEEK_PADDING * (request.written - request.value)
        request.at_least(min(rounded_up(padded, MEMORY), request.written), Reason.FIRST_WEEK)
    _allow_for_kills(request, need)
    if step := setting.memory_step.get(container.name):
        request.at_most(max(request.written, step), Reason.STEP)
    return request


def _allow_for_kills(request: Request, need: Need) -> None:
    """One step at most. A kill at a far higher limit was a spike, and no request would have prevented it."""
    step = MEMORY_STEP * max(request.written, need.memory, SMALLEST.memory)
    request.at_least(min(need.killed_memory, step), Reason.KILLED)


def _add_headroom(setting: Setting, request: Request) -> None:
    request.value = max(request.value, SMALLEST[request.resource])
    if share := terms.headroom(setting.workload.terms):
        request.value = rounded_up(request.value * (1 + share), request.resource)


def _bound(setting: Setting, request: Request) -> None:
    container, resource, policies = request.container, request.resource, setting.workload.terms
    name, limit, allowed = RESOURCES[resource], container.limit[resource], setting.constraints.container_range
    team = terms.for_container(policies, container.name)
    if name in container.zero_limit:
        return request.exactly(request.written, Reason.LIMIT)
    if name in container.exposed:
        return request.exactly(request.written, Reason.DOWNWARD_API)
    if name not in team.resources:
        return request.exactly(request.written, Reason.POLICY)
    if (
        resource == MEMORY
        and limit
        and request.written == limit
        and not terms.includes(policies, "MemoryAtLimit")
    ):
        return request.exactly(request.written, Reason.MEMORY_AT_LIMIT)
    if request.reason != Reason.LEARNING:
        request.at_most(team.most[resource] or math.inf, Reason.POLICY)
    request.at_least(team.least[resource], Reason.POLICY)
    # What was written has been admitted, so a LimitRange that came later moves nothing past it.
    least = _least(allowed, limit, resource)
    request.at_least(min(least, request.written or least), Reason.LIMIT_RANGE)
    request.at_most(max(allowed.most[resource] or math.inf, request.written), Reason.LIMIT_RANGE)
    request.at_most(limit or math.inf, Reason.LIMIT)
    request.floor = max(least, team.least[resource], SMALLEST[resource])
    return None


def _least(allowed: Range, limit: float, resource: int) -> float:
    ratio = allowed.limit_ratio[resource]
    # Just above, since the API server divides in floating point.
    by_ratio = rounded_up(limit / ratio * (1 + 1e-6), resource) if ratio else 0.0
    return max(allowed.least[resource], by_ratio)


def _keep_useful(setting: Setting, pod: Pod, requests: Requests, resource: int) -> None:
    """Takes back each cut that the namespace would refuse, or that would free nothing."""
    shape, column = pod.shape, [both[resource] for both in requests.values()]
    allowed = setting.constraints.pod_range
    if allowed.least[resource] or allowed.limit_ratio[resource]:
        limit = max(
            [sum(each.container.limit[resource] for each in column)]
            + [each.limit[resource] for each in shape.init_containers]
        )
        add_together(
            column, _least(allowed, limit, resource) - sum(each.value for each in column), Reason.LIMIT_RANGE
        )
    if shape.init_containers:
        reserved = shape.effective(sizes_of(requests))[resource] - shape.overhead[resource]
        main = [each for each in column if not each.container.sidecar]
        add_together(main, reserved - sum(each.value for each in column), Reason.INIT_CONTAINER)


def _keep_placeable(setting: Setting, pod: Pod, requests: Requests, resource: int) -> None:
    """Takes back each raise above the written request that might keep this pod, or another, from starting."""
    constraints, column = setting.constraints, [both[resource] for both in requests.values()]
    if all(max(each.value, each.current) <= each.written for each in column):
        return
    if constraints.quota_room[resource] < 0:  # the quota is needed for what was written
        for each in column:
            each.give_back(Reason.QUOTA)
        return
    floors = [max(each.written, each.current) for each in column]
    spare_quota = constraints.quota_room[resource] / (1 if pod.phase == "new" else setting.replicas)
    # No scheduler looks for room for a new pod that can run on one node only.
    tied = pod.phase == "new" and (pod.node or setting.workload.kind == "daemon")
    # Where no pod can be resized, one that finds no node could never be lowered again.
    tied = tied or not (constraints.in_place or any(each.reason == Reason.KILLED for each in column))
    for ceiling, reason in (
        (0.0 if tied else LARGEST_SHARE * constraints.largest_node[resource], Reason.NODE_SIZE),
        (constraints.pod_range.most[resource] or math.inf, Reason.LIMIT_RANGE),
        (sum(floors) + spare_quota, Reason.QUOTA),
    ):
        take_together(column, floors, sum(each.value for each in column) - ceiling, reason)
