"""Whether a pod is far enough from its size to be changed, how urgently, and from when."""

import zlib
from collections.abc import Sequence
from enum import IntEnum
from typing import TypeVar

from plimsoll_policy.load.history import HOUR
from plimsoll_policy.load.records import CPU, GIB, MEMORY, Floats
from plimsoll_policy.sizing.capping import Request, Requests, each_of, sizes_of
from plimsoll_policy.sizing.reasons import Reason
from plimsoll_policy.sizing.shapes import Size
from plimsoll_policy.sizing.workload import Constraints, Pod, Workload

_Amount = TypeVar("_Amount", float, Floats)


class Urgency(IntEnum):
    """The first goes first."""

    SUFFERING = 0  # a lowered pod is short now
    RESTORE = 1  # its written requests are owed
    MEMORY = 2
    RAISE = 3
    UNBLOCK = 4  # a smaller request may let a pending pod run
    CUT = 5


LEAST_RAISE = Size(0.05, 0.03)  # shares of what it holds
_LEAST_OWN_RAISE = 0.25  # one replica's use wanders more than its workload's
LEAST_FIRST_CUT = 0.1  # of a pod that is as written
_WORTHWHILE = 0.25  # of a pod of one core, or of 4 GiB
_ONE = Size(1.0, 4 * GIB)
REST, _SETTLE, _PATIENCE = HOUR, 600.0, 600.0
# A pod that holds less than one of these calls for is owed the rest, however little that is.
_OWED = (Reason.HPA, Reason.DOWNWARD_API, Reason.MEMORY_AT_LIMIT, Reason.POLICY, Reason.LEARNING)


def settled_at(pod: Pod, constraints: Constraints) -> float:
    """When a new pod has shown its own use, or a pending one has given an autoscaler time to add a node."""
    return pod.sized_at + min(_SETTLE if pod.phase == "running" else _PATIENCE, constraints.learn_for)


def may_cut_at(workload: Workload, pod: Pod, constraints: Constraints) -> float:
    rest = min(REST, constraints.learn_for)
    # After a pause, workloads start at times of their own, so that there is no wave.
    turn = constraints.resumed_at + rest * zlib.crc32(workload.key.encode()) / 2**32
    return max(pod.sized_at + rest if pod.sized else settled_at(pod, constraints), turn)


def urgency_of_raise(requests: Sequence[Request], *, restoring: bool) -> Urgency | None:
    rising = [each for each in requests if each.value > each.current]
    if rising and restoring:
        return Urgency.RESTORE
    return min((urgency for urgency in map(_urgency_of, rising) if urgency is not None), default=None)


def _urgency_of(request: Request) -> Urgency | None:
    if request.reason == Reason.SUFFERED:
        return Urgency.SUFFERING
    if request.reason in _OWED and request.value == request.written:
        return Urgency.RESTORE
    ends = request.written, request.container.limit[request.resource]
    least = _LEAST_OWN_RAISE if request.reason == Reason.OWN_USE else LEAST_RAISE[request.resource]
    slight = request.value <= (1 + least) * request.current
    if slight and request.reason not in _OWED and request.value not in ends:
        return None
    return Urgency.MEMORY if request.resource == MEMORY else Urgency.RAISE


def urgency_of_cut(pod: Pod, requests: Requests, *, restoring: bool, rested: bool) -> Urgency | None:
    falling = [each for each in each_of(requests) if each.value < each.current]
    if not falling:
        return None
    if pod.phase == "pending":
        return Urgency.UNBLOCK
    if restoring or any(map(_is_over_a_bound, falling)):
        return Urgency.CUT
    return Urgency.CUT if rested and _is_worth_cutting(pod, pod.shape.effective(sizes_of(requests))) else None


def _is_over_a_bound(request: Request) -> bool:
    """A cut that is not for the saving: it is for an HPA, a short quota or a bound that the team set."""
    return (request.capped and request.current > request.written) or request.reason == Reason.POLICY


def worthwhile_cut(held: _Amount, resource: int) -> _Amount:
    """A later cut must be worth the pods that the autoscaler will move for it.

    That grows as the root of the size, as a pod's part in its node's spread does.
    """
    least: _Amount = _WORTHWHILE * (held * _ONE[resource]) ** 0.5
    return least


def _is_worth_cutting(pod: Pod, wanted: Size) -> bool:
    held = pod.shape.effective(pod.shape.current)
    for resource in CPU, MEMORY:
        least = LEAST_FIRST_CUT * held[resource]
        if pod.shape.is_lowered(resource):
            least = worthwhile_cut(held[resource], resource)
        if held[resource] - wanted[resource] > least:
            return True
    return False
