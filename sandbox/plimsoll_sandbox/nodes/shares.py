"""What a node gives its pods. It never serves more CPU than it has, and it hides the rest of the demand."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plimsoll_simulation.placement.contention import share_cpu

_LEAST_WEIGHT = 0.002  # the kubelet's two CPU shares, for a container that requests nothing
_CRITICAL_PRIORITY = 2_000_000_000


@dataclass(kw_only=True)
class ContainerLoad:
    """CPU is in cores, and memory in bytes. Requests and limits are those in force, not those in the spec."""

    cpu_demand: float
    memory_demand: float
    cpu_request: float = 0.0
    memory_request: float = 0.0
    cpu_limit: float = math.inf
    memory_limit: float = math.inf
    cpu: float = 0.0  # as served

    @property
    def memory(self) -> float:
        return min(self.memory_demand, self.memory_limit)


PodLoad = dict[str, ContainerLoad]  # by container


def fair_shares(capacity: float, wants: Sequence[float], weights: Sequence[float]) -> list[float]:
    """Divides by weight. What one does not want goes to the others."""
    if sum(wants) <= max(capacity, 0):
        return list(wants)
    served = share_cpu(
        demand=np.array(wants, float),
        request=np.array(weights, float),
        host=np.zeros(len(wants), np.int64),
        load=np.array([sum(wants)]),
        capacity=np.array([max(capacity, 0)]),
    )
    return [float(share) for share in served]


def serve_cpu(cores: float, pods: Sequence[PodLoad]) -> None:
    """Sets each container's `cpu` as cgroups would: first among the pods, and then within each."""
    wants = [[min(c.cpu_demand, c.cpu_limit) for c in pod.values()] for pod in pods]
    weights = [[max(c.cpu_request, _LEAST_WEIGHT) for c in pod.values()] for pod in pods]
    by_pod = fair_shares(cores, [sum(each) for each in wants], [sum(each) for each in weights])
    for pod, share, pod_wants, pod_weights in zip(pods, by_pod, wants, weights, strict=True):
        for container, served in zip(pod.values(), fair_shares(share, pod_wants, pod_weights), strict=True):
            container.cpu = served


def first_to_evict(pods: Sequence[PodLoad], priorities: Sequence[int]) -> int | None:
    """In the kubelet's order: over its memory request, then the lowest priority, then the furthest over."""

    def rank(index: int) -> tuple[bool, int, float]:
        excess = sum(container.memory - container.memory_request for container in pods[index].values())
        return excess <= 0, priorities[index], -excess

    evictable = (index for index, priority in enumerate(priorities) if priority < _CRITICAL_PRIORITY)
    return min(evictable, key=rank, default=None)
