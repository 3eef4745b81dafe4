"""Whether a pod is far enough from its size to be changed, how urgently, and from when."""

import math
import zlib
from enum import IntEnum

from plimsoll_policy.load.history import HOUR
from plimsoll_policy.load.records import CPU, GIB, MEMORY
from plimsoll_policy.sizing.capping import Request
from plimsoll_policy.sizing.reasons import Reason
from plimsoll_policy.sizing.shapes import Size
from plimsoll_policy.sizing.workload import Constraints, Pod, Workload


class Urgency(IntEnum):
    """The first goes first."""

    SUFFERING = 0  # a lowered pod is short now
    RESTORE = 1  # its written requests are owed
    MEMORY = 2
    RAISE = 3
    UNBLOCK = 4  # a smaller request may let a pending pod run
    CUT = 5


LEAST_RAISE = 0.05
LEAST_FIRST_CUT = 0.1  # of a pod that is as written
# A later cut must be worth the pods that the autoscaler will move for it: this share of a pod of one core,
# or of 4 GiB. The threshold grows as the root of the size, as a pod's part in its node's spread does.
WORTHWHILE = 0.25
_ONE = Size(1.0, 4 * GIB)
_REST, _SETTLE, _PATIENCE = HOUR, 600.0, 600.0
# A pod that holds less than one of these calls for is owed the rest, however little that is.
_OWED = (Reason.HPA, Reason.DOWNWARD_API, Reason.MEMORY_AT_LIMIT, Reason.POLICY, Reason.LEARNING)


def settled_at(pod: Pod, constraints: Constraints) -> float:
    """When a new pod has shown its own use, or a pending one has given an autoscaler time to add a node."""
    return pod.sized_at + min(_SETTLE if pod.phase == "running" else _PATIENCE, constraints.learn_for)


def may_cut_at(workload: Workload, pod: Pod, constraints: Constraints) -> float:
    rest = min(_REST, constraints.learn_for)
    # After a pause, workloads start at times of their own, so that there is no wave.
    turn = constraints.resumed_at + rest * zlib.crc32(workload.key.encode()) / 2**32
    return max(pod.sized_at + rest if pod.sized else settled_at(pod, constraints), turn)


def urgency_of_raise(request: Request) -> Urgency | None:
    if request.value <= request.current:
        return None
    if request.reason == Reason.SUFFERED:
        return Urgency.SUFFERING
    if request.reason in _OWED and request.value == request.written:
        return Urgency.RESTORE
    exact = request.reason in _OWED or request.value in (
        request.written,
        request.container.limit[request.resource],
    )
    if not exact and request.value <= (1 + LEAST_RAISE) * request.current:
        return None
    return Urgency.MEMORY if request.resource == MEMORY else Urgency.RAISE


def is_over_a_bound(request: Request) -> bool:
    """A cut that is not for the saving: an HPA came later, or the team has set a ceiling."""
    if request.reason == Reason.HPA:
        return request.current > request.written > 0
    return request.reason == Reason.POLICY and request.current > request.value


def is_worth_cutting(pod: Pod, held: Size, wanted: Size) -> bool:
    return any(
        held[resource] - wanted[resource]
        > (
            WORTHWHILE * math.sqrt(held[resource] * _ONE[resource])
            if pod.shape.is_lowered(resource)
            else LEAST_FIRST_CUT * held[resource]
        )
        for resource in (CPU, MEMORY)
    )
