"""What a pod reserves, computed as Kubernetes computes it. CPU is in cores, and memory in bytes."""

from typing import Literal

from plimsoll_kube.objects.core import Container, ContainerStatus, Pod, Quantities, Resources
from plimsoll_kube.objects.quantities import amount

Amounts = dict[str, float]
_Side = Literal["requests", "limits"]


def pod_requests(pod: Pod) -> Amounts:
    total = _total(pod, "requests")
    if pod.spec.overhead:
        _add(total, _amounts(pod.spec.overhead))
    return total


def pod_limits(pod: Pod) -> Amounts:
    """The limits as a ResourceQuota counts them: a container without one adds nothing."""
    total = _total(pod, "limits")
    _add(total, {name: value for name, value in _amounts(pod.spec.overhead).items() if total.get(name)})
    return total


def pod_ceiling(pod: Pod, resource: str) -> float:
    """The most that the running pod may use, or 0: one container without a limit leaves it unbounded."""
    if own := _limit(pod.spec.resources, resource):
        return own
    limits = [_limit(part.resources, resource) for part in pod.spec.containers or ()]
    for part in pod.spec.init_containers or ():
        if part.restart_policy == "Always":
            limits.append(_limit(part.resources, resource))
    return sum(limits) if all(limits) else 0.0


def _limit(resources: Resources | None, name: str) -> float:
    return amount(resources.limits.get(name, 0)) if resources and resources.limits else 0.0


def _total(pod: Pod, side: _Side) -> Amounts:
    statuses = {
        status.name: status
        for status in (*(pod.status.container_statuses or ()), *(pod.status.init_container_statuses or ()))
    }
    total: Amounts = {}
    for container in pod.spec.containers or ():
        _add(total, _held(pod, container, statuses.get(container.name), side))
    starting: Amounts = {}
    sidecars: Amounts = {}
    for container in pod.spec.init_containers or ():
        if container.restart_policy == "Always":
            _add(sidecars, _held(pod, container, statuses.get(container.name), side))
        else:
            step = _held(pod, container, None, side)
            _add(step, sidecars)
            _raise_to(starting, step)
    _add(total, sidecars)
    _raise_to(total, starting)
    if pod.spec.resources:
        total.update(_amounts(getattr(pod.spec.resources, side)))
    return total


def _held(pod: Pod, container: Container, status: ContainerStatus | None, side: _Side) -> Amounts:
    """During a resize, the largest of what is wanted, allocated and in force."""
    wanted = getattr(container.resources, side, None)
    if status is None or status.resources is None:
        return _amounts(wanted)
    if getattr(status.resources, side) == wanted and (
        side == "limits" or status.allocated_resources in (None, wanted)
    ):
        return _amounts(wanted)  # no resize is under way, as in nearly every event of the watch
    resize = pod.condition("PodResizePending")
    held = {} if resize and resize.reason == "Infeasible" else _amounts(wanted)
    _raise_to(held, _amounts(getattr(status.resources, side)))
    if side == "requests":
        _raise_to(held, _amounts(status.allocated_resources))
    return held


def _amounts(quantities: Quantities | None) -> Amounts:
    return {name: amount(quantity) for name, quantity in quantities.items()} if quantities else {}


def _add(total: Amounts, more: Amounts) -> None:
    for name, value in more.items():
        total[name] = total.get(name, 0.0) + value


def _raise_to(total: Amounts, other: Amounts) -> None:
    for name, value in other.items():
        total[name] = max(total.get(name, 0.0), value)
