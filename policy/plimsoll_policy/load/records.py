"""What the policy is told about nodes and pods. CPU is in cores, memory in bytes and time in Unix seconds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Indices = NDArray[np.intp]

RESOURCES = ("cpu", "memory")  # the order of every axis that has an entry for each resource
CPU, MEMORY = map(RESOURCES.index, ("cpu", "memory"))
PAIR = len(RESOURCES)

# Inside the policy memory is in GiB, so that squares of both resources fit float32 comfortably.
GIB = 2.0**30
UNITS = np.array([1.0, GIB])
MAX_POD_LOAD = 1e5  # cores or GiB: more is not believed
HOT = np.array([0.85, 0.90])  # by default, the share of a node's CPU and memory above which it is hot


@dataclass(frozen=True, slots=True, kw_only=True)
class Node:
    name: str
    zone: str  # "" if it has none
    cpu: float  # allocatable
    memory: float
    slots: float = 0.0  # the most pods that it takes, or 0 if that is not known
    leaving: bool = False  # an autoscaler is about to remove it


@dataclass(frozen=True, slots=True, kw_only=True)
class Pod:
    uid: str  # any key that is unique among live pods, and that samples also use
    workload: str  # the same across rollouts and runs, and unique in the cluster
    revision: str = ""  # replicas that share it are spread over nodes and zones; "" if the pod is no replica
    finite: bool = False  # runs to completion, as a Job's pod does
    cpu_request: float = 0.0
    memory_request: float = 0.0
    cpu_limit: float = 0.0  # 0 if it has none
