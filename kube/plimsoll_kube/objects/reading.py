"""The one reading of a pod, which the extender acts on and the recorders store."""

from typing import Literal, NamedTuple

from plimsoll_kube.objects.core import Pod
from plimsoll_kube.objects.requests import Amounts, pod_ceiling, pod_requests
from plimsoll_kube.objects.workloads import Workload, workload_of

RunsAs = Literal["replica", "job", "single"]  # one of several alike; to completion; neither
BOUND_TO_A_NODE = ("DaemonSet", "Node")  # a static pod's owner is its Node


class PodReading(NamedTuple):
    workload: Workload
    runs_as: RunsAs
    requests: Amounts
    ceilings: Amounts  # the most CPU and memory that it may use; 0 if there is no bound


def read_pod(pod: Pod) -> PodReading:
    workload = workload_of(pod.metadata)
    ceilings = {resource: pod_ceiling(pod, resource) for resource in ("cpu", "memory")}
    return PodReading(workload, runs_as(workload.kind, pod.spec.restart_policy), pod_requests(pod), ceilings)


def runs_as(kind: str, restart_policy: str = "") -> RunsAs:
    if kind in ("Job", "CronJob") or restart_policy in ("Never", "OnFailure"):
        return "job"
    return "single" if kind in ("Pod", *BOUND_TO_A_NODE) else "replica"
