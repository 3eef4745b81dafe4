"""Puts a workload's plan into the words and figures of its WorkloadProfile. It decides nothing."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from plimsoll_kube.sizing.pods import RESOURCES, pair, quantities
from plimsoll_kube.sizing.profiles import (
    RESTORING,
    Amounts,
    ContainerProfile,
    InitProfile,
    ProfileStatus,
    SizingStatus,
    State,
    Totals,
    WeekSummary,
)
from plimsoll_kube.sizing.workloads import Situation
from plimsoll_policy.sizing import Need, Plan, PodPlan, Reason, Size, Urgency, Week, lasting_sizes
from plimsoll_policy.sizing.reasons import ORDER
from plimsoll_policy.sizing.shapes import MIB, UNSET
from plimsoll_policy.sizing.spans import week_for

MAX_CONTAINERS_LISTED = 64
_STATES: dict[str, State] = {"learning": "Learning", "stale": "Stale", "ready": "Ready"}
_KEEPING = (Reason.HPA, Reason.DOWNWARD_API, Reason.MEMORY_AT_LIMIT, Reason.POLICY)


def status_of(situation: Situation, planned: Plan, operator: SizingStatus, now: float) -> ProfileStatus:
    """The pods are oldest first. One that is "new" stands for a workload that has none."""
    needs, newest = situation.workload.needs, planned.pods[-1].pod.shape
    existing = [each for each in planned.pods if each.pod.phase != "new"]
    state = _STATES[needs.state] if needs else "Learning"
    owed = sum(each.urgency == Urgency.RESTORE for each in existing)
    weekly = _weekly(situation, now)
    names = list(dict.fromkeys(c.name for each in reversed(planned.pods) for c in each.pod.shape.containers))
    return ProfileStatus(
        state="Changed" if state == "Ready" and Reason.CHANGED in planned.reasons else state,
        reason=RESTORING if owed else next(map(str, planned.reasons), ""),
        reasons=list(map(str, planned.reasons)),
        message=" ".join(_sentences(planned, operator, owed=owed)),
        pods=len(existing),
        observed_seconds=round(needs.observed_seconds) if needs else 0,
        containers=[
            _container(
                name, planned.pods, needs.containers.get(name) if needs else None, weekly.get(name, UNSET)
            )
            for name in names[:MAX_CONTAINERS_LISTED]
        ],
        init_containers=[
            InitProfile(each.name, quantities(each.request))
            for each in newest.init_containers[:MAX_CONTAINERS_LISTED]
        ],
        overhead=quantities(newest.overhead),
        totals=_totals(existing),
    )


def week_summary(weeks: Sequence[Week]) -> WeekSummary:
    """`weeks` has one for each container."""
    if not weeks:
        return WeekSummary()
    cores = np.nansum([each.total_cpu_peak for each in weeks], 0)
    memory = np.nansum([each.memory * each.replicas for each in weeks], 0)
    replicas = np.fmax.reduce([each.replicas for each in weeks])
    return WeekSummary(
        hours=int(np.isfinite(replicas).sum()),
        peak=_amounts(Size(float(cores.max()), float(memory.max()))),
        most_replicas=round(float(np.nan_to_num(replicas).max())),
    )


def columns(status: ProfileStatus) -> dict[str, str]:
    """For `kubectl get`: CPU and memory, summed over the containers."""
    found = {}
    for column in ("written", "current", "used", "advised"):
        total = _amounts(_sum(Size(*pair(getattr(each, column))) for each in status.containers))
        found[column] = f"{total.get('cpu', '-')}/{total.get('memory', '-')}"
    return found


def _totals(plans: Sequence[PodPlan]) -> Totals:
    """Replicas that are alike share their shape and their advice, so each kind is worked out once."""
    kinds = [(id(each.pod.shape), id(each.advised)) for each in plans]
    written, current, planned = {}, {}, {}
    for kind, each in dict(zip(kinds, plans, strict=True)).items():
        shape = each.pod.shape
        written[kind], current[kind], planned[kind] = map(
            shape.effective, (shape.written, shape.current, each.advised)
        )

    def total(sizes: dict[tuple[int, int], Size]) -> Amounts:
        return _amounts(_sum(map(sizes.__getitem__, kinds)))

    return Totals(written=total(written), current=total(current), planned=total(planned))


def _sentences(planned: Plan, operator: SizingStatus, *, owed: int) -> Iterable[str]:
    if owed:
        verb = "waits" if owed == 1 else "wait"
        yield f"{owed} of its {len(planned.pods)} pods still {verb} for the written requests."
    if operator.waiting and any(each.urgency is not None for each in planned.pods):
        yield f"{operator.waiting[0].pod} has waited longest. {operator.waiting[0].message}"
    for reason in planned.reasons:
        yield reason.message
        if operator.as_written and operator.as_written.reason == reason and operator.as_written.message:
            yield operator.as_written.message


def _container(name: str, plans: Sequence[PodPlan], need: Need | None, weekly: Size) -> ContainerProfile:
    having = [each for each in plans if name in each.advised]
    newest = next(each for each in having[-1].pod.shape.containers if each.name == name)
    planned = _mean([each.advised[name] for each in having])
    reasons = [
        min({each.advised_reasons[name][index] for each in having}, key=ORDER.__getitem__)
        for index in range(len(RESOURCES))
    ]
    return ContainerProfile(
        name=name,
        sidecar=newest.sidecar,
        pods=sum(each.pod.phase != "new" for each in having),
        written=quantities(newest.written),
        limit=quantities(newest.limit),
        current=_amounts(_mean([each.pod.shape.current[name] for each in having])),
        used=_amounts(need.used if need else UNSET),
        advised=_amounts(_advised(need) if need else UNSET),
        planned=_amounts(planned),
        reasons=dict(zip(RESOURCES, map(str, reasons), strict=True)),
        weekly=quantities(weekly),
        kept=[
            resource
            for index, resource in enumerate(RESOURCES)
            if reasons[index] in _KEEPING and math.isclose(planned[index], newest.written[index])
        ],
        kills=need.kills if need else 0,
        throttled=need.throttled if need else 0.0,
    )


def _advised(need: Need) -> Size:
    return Size(need.cpu, max(need.memory, need.killed_memory))


def _weekly(situation: Situation, now: float) -> dict[str, Size]:
    """By container, the most that any of its templates calls for."""
    workload, pods, constraints = situation
    if not workload.needs or workload.needs.observed_seconds < week_for(constraints.learn_for):
        return {}
    templates = {tuple(pod.shape.written.items()): pod for pod in pods}
    found: dict[str, Size] = {}
    for pod in templates.values():
        exempt = replace(workload, exemption=workload.exemption or pod.exemption)
        for name, size in lasting_sizes(exempt, pod.shape, constraints, now).advised.items():
            found[name] = Size(*map(max, size, found.get(name, size)))
    return found


def _sum(sizes: Iterable[Size]) -> Size:
    return Size(*map(sum, zip(UNSET, *sizes, strict=True)))


def _mean(sizes: Sequence[Size]) -> Size:
    return Size(*(total / len(sizes) for total in _sum(sizes)))


def _amounts(size: Size) -> Amounts:
    """In whole millicores. Memory is in whole mebibytes unless a team wrote it otherwise, such as `500M`."""
    is_decimal = size.memory % 10**6 == 0
    return quantities((round(size.cpu, 3), size.memory if is_decimal else math.ceil(size.memory / MIB) * MIB))
