"""What Kubernetes lets a resize do to a pod that exists, without a restart or another QoS class."""

from plimsoll_policy.load.records import MEMORY, RESOURCES
from plimsoll_policy.sizing.capping import Request, Requests, each_of, sizes_of
from plimsoll_policy.sizing.reasons import Reason
from plimsoll_policy.sizing.shapes import UNITS_IN
from plimsoll_policy.sizing.workload import Pod


def keep_resizable(requests: Requests, pod: Pod, *, cluster_can_resize: bool) -> None:
    shape, whole_pod = pod.shape, None
    if shape.is_best_effort():
        whole_pod = Reason.BEST_EFFORT
    elif shape.is_guaranteed(shape.current) or not (pod.resizable and cluster_can_resize):
        whole_pod = Reason.NEW_PODS_ONLY
    for request in each_of(requests):
        if request.value != request.current and (reason := whole_pod or _why_fixed(request, pod)):
            request.exactly(request.current, reason)
    keep_burstable(requests, pod)


def _why_fixed(request: Request, pod: Pod) -> Reason | None:
    name, container = RESOURCES[request.resource], request.container
    if name in pod.infeasible:
        return Reason.INFEASIBLE
    if name in container.restarting and pod.phase == "running":
        return Reason.RESTART_ON_RESIZE
    if request.resource == MEMORY and 0 < request.current == request.written == container.limit.memory:
        return Reason.NEW_PODS_ONLY
    return None


def keep_burstable(requests: Requests, pod: Pod) -> None:
    """With every request at its limit, a Burstable pod would change its class. So one stays just under."""
    shape = pod.shape
    if shape.is_guaranteed(sizes_of(requests)) and not shape.is_guaranteed(shape.current):
        short = max(each_of(requests), key=lambda each: each.current < each.value)
        short.value = max(round(short.value - 1 / UNITS_IN[short.resource], 3), short.current)
