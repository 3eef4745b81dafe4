"""What keeps a pod from its advised requests for now: doubt, suffering, or having no node yet."""

from collections.abc import Collection, Sequence

from plimsoll_policy.load.records import CPU, PAIR
from plimsoll_policy.sizing.capping import Request, Requests, sizes_of, take_together
from plimsoll_policy.sizing.needs import Need
from plimsoll_policy.sizing.reasons import Reason
from plimsoll_policy.sizing.shapes import UNITS_IN, Size
from plimsoll_policy.sizing.workload import Pod


def while_in_doubt(request: Request, pod: Pod, need: Need | None, doubts: Sequence[Reason]) -> None:
    if need and request.reason == Reason.LEARNING and pod.phase == "running" and request.is_lowered:
        # It was lowered when less learning was asked for. It keeps that while it is enough.
        needed = need.cpu if request.resource == CPU else max(need.memory, need.killed_memory)
        request.value = min(max(needed, request.current), request.written)
    if doubts:
        request.no_cut(doubts[0])
    if Reason.STALE in doubts and request.resource == CPU:
        # Nobody may be there to raise it in the morning.
        peak = need.peak_cpu if need and not request.capped else request.written
        request.at_least(min(peak, request.written), Reason.STALE)


def while_suffering(request: Request, resources: Collection[int]) -> None:
    if request.resource in resources and (request.is_lowered or request.value < request.written):
        request.exactly(max(request.value, request.written), Reason.SUFFERED)


def while_pending(request: Request, *, given_up: bool) -> None:
    """More than was written makes it harder to place. It has `given_up` on a node coming for that."""
    # A request that was not written cannot be taken away again, so it falls to the least there is.
    written = request.written or min(request.current, 1 / UNITS_IN[request.resource])
    request.at_most(written if given_up else max(written, request.current), Reason.NODE_SIZE)


def keep_startable(requests: Requests, pod: Pod, room: Size) -> None:
    """A DaemonSet's pod can run on one node only, so it takes the `room` there, and grows once it runs."""
    for resource in range(PAIR):
        column = [both[resource] for both in requests.values()]
        excess = pod.shape.effective(sizes_of(requests))[resource] - room[resource]
        floors = [min(each.value, each.floor) for each in column]
        take_together(column, floors, excess, Reason.NODE_SIZE)
