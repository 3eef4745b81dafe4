"""The workloads whose requests are furthest from their usage."""

from dataclasses import dataclass

import numpy as np

from plimsoll_traces import PlacementTrace

_SHOWN = 10


@dataclass(frozen=True, kw_only=True)
class Misfit:
    name: str
    pods: float  # on average
    request: float  # these three are of one pod
    mean: float
    peak: float
    excess: float  # requested less used, over all its pods, on average


def misfits(trace: PlacementTrace, resource: int) -> list[Misfit]:
    """Only the time that has samples counts."""
    pods, usage, workload = trace.pods, trace.usage, trace.workload_id
    pod_samples, pod_used, pod_peak = np.zeros((3, len(pods)))
    for step in range(trace.steps):
        rows, demand = usage.at(step)
        pod_samples[rows] += 1
        pod_used[rows] += demand[:, resource]
        pod_peak[rows] = np.maximum(pod_peak[rows], demand[:, resource])
    samples, used = np.bincount(workload, pod_samples), np.bincount(workload, pod_used)
    requested = np.bincount(workload, pod_samples * pods.request[:, resource])
    excess = (requested - used) / trace.steps
    _, first_pod = np.unique(workload, return_index=True)
    return [
        Misfit(
            name=f"{pods.namespace[first_pod[row]]}/{pods.workload[first_pod[row]]}",
            pods=samples[row] / trace.steps,
            request=requested[row] / samples[row],
            mean=used[row] / samples[row],
            peak=pod_peak[workload == row].max(),
            excess=excess[row],
        )
        for row in np.argsort(-abs(excess), kind="stable")[:_SHOWN]
        if excess[row]
    ]
