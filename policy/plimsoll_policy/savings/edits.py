"""The arithmetic of the edits that only a team can make, since Plimsoll writes no template and no HPA."""

import math
from collections.abc import Sequence

from plimsoll_policy.load.records import CPU, MEMORY
from plimsoll_policy.savings.account import minus, summed, times
from plimsoll_policy.savings.outlook import ContainerOutlook, Outlook
from plimsoll_policy.sizing.reasons import ORDER, Reason
from plimsoll_policy.sizing.shapes import UNITS_IN, UNSET, InitContainer, Size

KEEPS_KILLING = 2  # kills in eight days
KEEPS_THROTTLING = 0.1  # of the time
_LIMIT_GROWTH = Size(2.0, 1.5)
_NEAR_ITS_LIMIT = 0.8  # a kill further below it was the node's doing
_USUAL_ZONES = 3  # where its own are not known


def average_value(outlook: Outlook, resource: int, container: str, share: float) -> float:
    """The use of one pod at which a utilisation target scales. 0 if its pods give no one answer."""
    written = [each.written[resource] for each in outlook.containers if container in ("", each.name)]
    if not all(written) or any(each.pods < outlook.pods for each in outlook.containers):  # as in a rollout
        return 0.0
    # An HPA reads millicores and bytes. Down, so that it never scales out later than it does today.
    units = 1000 if resource == CPU else 1
    return math.floor(share * sum(written) * units + 1e-6) / units


def fewest_replicas(outlook: Outlook, targets: Sequence[tuple[int, float]], for_budgets: int) -> int | None:
    """Enough for the busiest hour of its week. `targets` are each a resource, and its use in one pod."""
    if outlook.week_peak is None or not all(use for _, use in targets):
        return None
    for_load = (math.ceil(outlook.week_peak[resource] / use - 1e-9) for resource, use in targets)
    for_safety = 3 if outlook.controller[0] == "StatefulSet" else 2  # it may need a quorum
    return max(for_safety, outlook.zones or _USUAL_ZONES, for_budgets, *for_load)


def saved_by_fewer(outlook: Outlook, before: int, after: int) -> Size:
    """On top of what sizing saves now: a lowered pod that has fewer siblings gets CPU back."""
    if not outlook.pods:
        return UNSET
    written, current = times(outlook.written, 1 / outlook.pods), times(outlook.current, 1 / outlook.pods)
    cpu = max(current.cpu, min(written.cpu, current.cpu * before / after))
    return minus(times(current, before), times(Size(cpu, current.memory), after))


def larger_limit(container: ContainerOutlook, resource: int) -> float:
    """0 unless its limit keeps killing or throttling it. What it would use without the limit is not known."""
    limit = container.limit[resource]
    if resource == MEMORY:
        highest = max(container.used.memory, container.needed.memory)
        harms = container.kills >= KEEPS_KILLING and highest >= _NEAR_ITS_LIMIT * limit
    else:
        harms = container.throttled >= KEEPS_THROTTLING
    if not (limit and harms):
        return 0.0
    return _rounded_up(max(_LIMIT_GROWTH[resource] * limit, container.needed[resource]), resource)


def smaller_init(outlook: Outlook, init: InitContainer, held: Size) -> Size:
    """The request at which it takes no more room than the others need. 0 for a resource that stays."""
    exempt = any(ORDER[reason] < ORDER[Reason.HPA] for reason in outlook.reasons)
    if exempt or outlook.delay is Reason.LEARNING:  # a Guaranteed pod would lose its class
        return UNSET
    others = summed(_without_the_init(each) for each in outlook.containers if not each.sidecar)
    return Size(
        *(
            _rounded_up(others[resource], resource) if held[resource] and others[resource] < written else 0.0
            for resource, written in enumerate(init.request)
        )
    )


def _without_the_init(container: ContainerOutlook) -> Size:
    parts = zip(container.reasons, container.planned, container.needed, strict=True)
    return Size(*(need if reason is Reason.INIT_CONTAINER and need else size for reason, size, need in parts))


def _rounded_up(value: float, resource: int) -> float:
    return math.ceil(value * UNITS_IN[resource] - 1e-6) / UNITS_IN[resource]
