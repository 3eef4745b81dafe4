"""Shows a trace to the extender's own advisor, and plans each workload as it stands at the end."""

from collections.abc import Iterable, Sequence

import numpy as np

from plimsoll_cli.sizes.rows import Row, rows_of
from plimsoll_kube.savings.accounts import Nodes
from plimsoll_kube.savings.manifests import KINDS
from plimsoll_kube.savings.patches import Patch, Patches, new_requests
from plimsoll_kube.sizing.pods import quantities
from plimsoll_policy import load, sizing
from plimsoll_policy.savings.account import summed, times
from plimsoll_policy.savings.causes import DELAYS
from plimsoll_policy.savings.outlook import ContainerOutlook, Outlook
from plimsoll_policy.savings.summary import Entry, entry_of
from plimsoll_policy.sizing import Advisor, Reason, Size
from plimsoll_policy.sizing.spans import week_for
from plimsoll_policy.sizing.workload import Kind
from plimsoll_traces import PlacementTrace

_WHOLE_POD = ""  # the name of its one container
_REVIEW_SECONDS = 3600


def rows_of_trace(trace: PlacementTrace, steps: Iterable[int]) -> list[Row]:
    return rows_of(entries_of_trace(trace, steps))


def entries_of_trace(trace: PlacementTrace, steps: Iterable[int]) -> list[Entry]:
    """A workload is as its newest pod was written, and has its mean number of pods."""
    advisor = _learn(trace, steps)
    pod_steps = np.bincount(trace.workload_id, trace.last_step - trace.first_step)
    by_age = np.argsort(trace.pods.created, kind="stable")
    newest = dict(zip(trace.workload_id[by_age].tolist(), by_age.tolist(), strict=True))
    at_the_end: dict[int, list[int]] = {}
    for pod in np.flatnonzero(trace.last_step >= trace.steps).tolist():
        at_the_end.setdefault(int(trace.workload_id[pod]), []).append(pod)
    return [
        entry_of(
            _outlook(
                trace,
                advisor,
                pod,
                at_the_end.get(workload, [pod]),
                round(pod_steps.item(workload) / trace.steps, 2),
            )
        )
        for workload, pod in newest.items()
    ]


def nodes_of_trace(trace: PlacementTrace) -> Nodes:
    """The mean over the trace, as the numbers of pods are."""
    nodes = trace.nodes
    shares = (nodes.ended.clip(0, trace.duration) - nodes.created.clip(0, trace.duration)) / trace.duration
    return Nodes(round(shares.sum()), Size(*(shares @ nodes.capacity).tolist()))


def patches_of_trace(entries: Sequence[Entry]) -> Patches:
    found = Patches()
    for outlook in sorted((each.outlook for each in entries), key=lambda each: each.key):
        if outlook.kind in KINDS and (changed := new_requests(outlook, found)):
            body = _operations(outlook, changed[_WHOLE_POD])
            found.patches.append(Patch(outlook.namespace, outlook.kind, (outlook.name,), body))
    if found.patches:
        found.notes.append(
            "A trace knows whole pods. Where a pod has several containers, divide its requests."
        )
    return found


def _operations(outlook: Outlook, changed: Size) -> list[dict[str, object]]:
    (pod,), requests = outlook.containers, quantities(changed)
    path = f"/{KINDS[outlook.kind].pod_spec}/containers/0/resources"
    if any(pod.written):
        return [
            {"op": "add", "path": f"{path}/requests/{name}", "value": each} for name, each in requests.items()
        ]
    if any(pod.limit):
        return [{"op": "add", "path": f"{path}/requests", "value": requests}]
    return [{"op": "add", "path": path, "value": {"requests": requests}}]


def _learn(trace: PlacementTrace, steps: Iterable[int]) -> Advisor:
    ledger = load.Ledger(max_sample_age=max(180, 2 * trace.step))
    advisor, workloads = Advisor(ledger), trace.workload_id.astype(str).astype(object)
    names = trace.pods.name.astype(object)
    for step in steps:
        start, end = (trace.origin + at * trace.step for at in (step, step + 1))
        for pod in np.flatnonzero(trace.last_step == step).tolist():
            ledger.pod_gone(names[pod], start)
        new = np.flatnonzero((trace.first_step == step) & (trace.last_step > step))
        records = [
            load.Pod(uid=names[pod], workload=workloads[pod], cpu_request=cpu, memory_request=memory)
            for pod, (cpu, memory) in zip(new.tolist(), trace.pods.request[new].tolist(), strict=True)
        ]
        ledger.pods.newcomers.prepare(records, start)
        for pod, record in zip(new.tolist(), records, strict=True):
            advisor.track(record.workload, _kind(trace, pod))
            ledger.pod_bound(record, "anywhere", start)
            ledger.pod_started(record.uid, start)
        pods, usage = trace.usage.at(step)
        sampled = names[pods].tolist()
        ledger.learn_from_pods(sampled, usage, end, trace.step, end)
        advisor.containers_sampled(workloads[pods].tolist(), sampled, [_WHOLE_POD] * len(pods), usage, end)
        if end // _REVIEW_SECONDS > start // _REVIEW_SECONDS:
            advisor.review(end)
    advisor.review(trace.origin + trace.duration)
    return advisor


def _outlook(
    trace: PlacementTrace, advisor: Advisor, newest: int, replicas: list[int], pods: float
) -> Outlook:
    columns, now = trace.pods, trace.origin + trace.duration
    namespace, kind, name = (
        str(each[newest]) for each in (columns.namespace, columns.kind, columns.workload)
    )
    written, limit = Size(*columns.request[newest].tolist()), Size(*columns.limit[newest].tolist())
    shape = sizing.Shape(
        containers=(sizing.Container(name=_WHOLE_POD, written=written, current=written, limit=limit),)
    )
    needs = advisor.needs(str(trace.workload_id[newest]))
    workload = sizing.Workload(
        key=f"{namespace}/{kind}/{name}",
        kind=_kind(trace, newest),
        needs=needs,
        exemption=_exemption(kind, str(columns.unsizable[newest])),
        hpas=_hpas(trace, newest),
    )
    constraints = sizing.Constraints(largest_node=Size(*trace.nodes.capacity.max(0).tolist()))
    members = [
        sizing.Pod(
            name=str(pod), shape=shape, replica=str(columns.name[pod]), pinned=bool(columns.unmovable[pod])
        )
        for pod in replicas
    ]
    plan = sizing.plan(workload, members, constraints, now)
    planned = times(summed(each.advised[_WHOLE_POD] for each in plan.pods), 1 / len(members))
    need = needs.containers.get(_WHOLE_POD) if needs else None
    seen_a_week = needs and needs.observed_seconds >= week_for(constraints.learn_for)
    weekly = (
        sizing.lasting_sizes(workload, shape, constraints, now).advised[_WHOLE_POD] if seen_a_week else None
    )
    container = ContainerOutlook(
        name=_WHOLE_POD,
        pods=pods,
        written=written,
        current=written,
        planned=planned,
        needed=Size(need.cpu, need.memory) if need else Size(),
        weekly=weekly,
        used=need.used if need else Size(),
        limit=limit,
        reasons=plan.pods[0].advised_reasons[_WHOLE_POD],
    )
    return Outlook(
        namespace=namespace,
        kind=kind,
        name=name,
        controller=(kind, name),
        pods=pods,
        containers=(container,),
        written=times(written, pods),
        current=times(written, pods),
        planned=times(planned, pods),
        reasons=plan.reasons,
        delay=next((reason for reason in plan.reasons if reason in DELAYS), None),
    )


def _kind(trace: PlacementTrace, pod: int) -> Kind:
    named: dict[str, Kind] = {"StatefulSet": "stateful", "DaemonSet": "daemon"}
    return "job" if trace.finite[pod] else named.get(str(trace.pods.kind[pod]), "service")


def _exemption(kind: str, unsizable: str) -> Reason | None:
    """A trace's `unsizable` is free text, though a recording writes a reason's name there."""
    if kind == "Node":
        return Reason.STATIC_POD
    named = (reason for reason in Reason if reason.is_obstacle and reason.value in unsizable.split())
    return next(named, Reason.DISABLED) if unsizable else None


def _hpas(trace: PlacementTrace, pod: int) -> tuple[sizing.Hpa, ...]:
    shares = zip(load.RESOURCES, trace.pods.hpa_target[pod].tolist(), strict=True)
    targets = tuple(sizing.Target(resource=name, utilisation=share) for name, share in shares if share)
    fewest, most = trace.pods.hpa_replicas[pod].tolist()
    return (sizing.Hpa(targets=targets, min_replicas=fewest, max_replicas=most),) if targets else ()
