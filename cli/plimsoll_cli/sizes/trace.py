"""Shows a trace to the extender's own advisor, and reads its advice at the end."""

from collections.abc import Iterable

import numpy as np

from plimsoll_cli.sizes.rows import Row
from plimsoll_policy.load import RESOURCES, Ledger, Pod
from plimsoll_policy.sizing import Advice, Advisor, Container, Size, size_pod
from plimsoll_traces import PlacementTrace


def rows_of_trace(trace: PlacementTrace, steps: Iterable[int]) -> list[Row]:
    """A workload is as its newest pod was written, and has its mean number of pods."""
    advisor = _learn(trace, steps)
    pod_steps = np.bincount(trace.workload_id, trace.last_step - trace.first_step)
    by_age = np.argsort(trace.pods.created, kind="stable")
    newest = dict(zip(trace.workload_id[by_age].tolist(), by_age.tolist(), strict=True))
    return [
        _row(trace, pod, advisor.advice(str(workload)), pods=float(pod_steps[workload]) / trace.steps)
        for workload, pod in newest.items()
    ]


def _learn(trace: PlacementTrace, steps: Iterable[int]) -> Advisor:
    ledger = Ledger(max_sample_age=max(180, 2 * trace.step))
    advisor, workloads = Advisor(ledger), trace.workload_id.astype(str).astype(object)
    names = trace.pods.name.astype(object)
    for step in steps:
        start, end = (trace.origin + at * trace.step for at in (step, step + 1))
        for pod in np.flatnonzero(trace.last_step == step).tolist():
            ledger.pod_gone(names[pod], start)
        new = np.flatnonzero((trace.first_step == step) & (trace.last_step > step))
        records = [
            Pod(uid=names[pod], workload=workloads[pod], cpu_request=cpu, memory_request=memory)
            for pod, (cpu, memory) in zip(new.tolist(), trace.pods.request[new].tolist(), strict=True)
        ]
        ledger.pods.newcomers.prepare(records, start)
        for record in records:
            ledger.pod_bound(record, "anywhere", start)
            ledger.pod_started(record.uid, start)
        pods, usage = trace.usage.at(step)
        ledger.learn_from_pods(names[pods].tolist(), usage, end, trace.step, end)
        advisor.containers_sampled(workloads[pods].tolist(), [""] * len(pods), usage, end)
    advisor.review(trace.origin + trace.duration)
    return advisor


def _row(trace: PlacementTrace, pod: int, advice: Advice | None, *, pods: float) -> Row:
    kind, name = str(trace.pods.kind[pod]), str(trace.pods.workload[pod])
    pinned = frozenset(each for each, free in zip(RESOURCES, trace.sizable[pod], strict=True) if not free)
    written, limit = Size(*trace.pods.request[pod].tolist()), Size(*trace.pods.limit[pod].tolist())
    state = advice.state if advice else "learning"
    obstacles = {
        "DaemonSet": kind == "DaemonSet",
        "StaticPod": kind == "Node",
        "Guaranteed": trace.guaranteed[pod],
        str(trace.pods.unsizable[pod]): trace.pods.unsizable[pod],
        state.capitalize(): state != "ready",
    }
    reason = next((reason for reason, applies in obstacles.items() if applies), "")
    sizes = advice.sizes if advice and not reason else {}
    largest = Size(*trace.nodes.capacity.max(0).tolist())
    return Row(
        namespace=str(trace.pods.namespace[pod]),
        kind=kind,
        workload=name,
        container="",
        pods=round(pods, 2),
        written=written,
        used=advice.used.get("", Size()) if advice else Size(),
        advised=advice.sizes.get("", Size()) if advice else Size(),
        sized=size_pod([Container("", written, limit, pinned=pinned)], sizes, largest_node=largest)[""],
        reason=reason or ("HPA" if pinned else ""),
        controller=(kind, name),
        limit=limit,
    )
