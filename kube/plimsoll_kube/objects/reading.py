"""The one reading of a pod, which the extender acts on and the recorders store."""

from typing import Literal, NamedTuple

from plimsoll_kube.objects.core import Pod
from plimsoll_kube.objects.requests import Amounts, pod_ceiling, pod_requests
from plimsoll_kube.objects.workloads import BOUND_TO_A_NODE, Workload, controller_of, workload_of

RunsAs = Literal["replica", "job", "single"]  # one of several alike; to completion; neither


class PodReading(NamedTuple):
    workload: Workload
    controller: Workload
    runs_as: RunsAs
    requests: Amounts
    ceilings: Amounts  # the most CPU and memory that it may use; 0 if there is no bound


def read_pod(pod: Pod) -> PodReading:
    controller = controller_of(pod.metadata)
    return PodReading(
        workload=workload_of(pod.metadata, controller),
        controller=controller,
        runs_as=runs_as(controller.kind, pod.spec.restart_policy),
        requests=pod_requests(pod),
        ceilings={resource: pod_ceiling(pod, resource) for resource in ("cpu", "memory")},
    )


def runs_as(kind: str, restart_policy: str = "") -> RunsAs:
    if kind in ("Job", "CronJob") or restart_policy in ("Never", "OnFailure"):
        return "job"
    return "single" if kind in ("Pod", *BOUND_TO_A_NODE) else "replica"
