"""Requests under an HPA, which divides use by them.

None is ever above the written one, so the HPA never wants fewer replicas than it would without Plimsoll,
even if Plimsoll is gone. None is so low that the coming use would make it want more.
"""

import math
from collections.abc import Mapping

from plimsoll_policy.load.records import CPU, RESOURCES
from plimsoll_policy.sizing.capping import Requests, add_together, rounded_up, take_together
from plimsoll_policy.sizing.needs import Need
from plimsoll_policy.sizing.reasons import Reason
from plimsoll_policy.sizing.workload import Hpa

DEEPEST_CUT = 3.0  # written over sized: a surprise scales out this much too far, until the restore
OVER_TARGET = 1.2  # of an AverageValue target: the HPA's tolerance, and room to stay under the hot line
LEAST_CUT = 0.15  # of the written request: a smaller one is not worth giving back when load comes


def keep_at_rest(requests: Requests, hpa: Hpa, needs: Mapping[str, Need], *, may_cut: bool) -> None:
    """`may_cut` says that the workload is at minReplicas, and that Plimsoll will give the cut back."""
    for target in hpa.targets:
        resource = RESOURCES.index(target.resource)
        names = [name for name in requests if target.container in ("", name)]
        counted = [requests[name][resource] for name in names]
        for each in counted:
            each.give_back(Reason.HPA)
        written = sum(each.written for each in counted)
        least = math.inf
        if (
            resource == CPU
            and may_cut
            and all(name in needs and needs[name].learned and needs[name].total_cpu for name in names)
        ):
            coming = sum(needs[name].total_cpu for name in names) / max(hpa.min_replicas, 1)
            least = max(coming / target.utilisation, written / DEEPEST_CUT)
        if least > (1 - LEAST_CUT) * written:
            for each in counted:
                each.exactly(each.written, Reason.HPA)
        else:
            add_together(counted, least - sum(each.value for each in counted), Reason.HPA)


def leave_peaks_to(requests: Requests, hpa: Hpa, needs: Mapping[str, Need], *, headroom: float) -> None:
    """An HPA that has replicas to add meets a peak with those, so no pod needs to be ready for it."""
    column = [cpu for cpu, _ in requests.values()]
    # One that fails to scale shows in its pods' use.
    floors = [
        max(each.floor, OVER_TARGET * needs[name].used.cpu)
        if each.reason == Reason.FORECAST and name in needs
        else each.value
        for name, each in zip(requests, column, strict=True)
    ]
    excess = sum(each.value for each in column) - OVER_TARGET * (1 + headroom) * hpa.cores_a_pod
    take_together(
        column,
        [rounded_up(min(floor, each.value), CPU) for floor, each in zip(floors, column, strict=True)],
        excess,
        Reason.HPA_TARGET,
    )
