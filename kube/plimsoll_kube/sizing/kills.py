"""The times when a pod's containers ran out of memory, as its status shows them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from plimsoll_kube.objects.quantities import amount
from plimsoll_kube.sizing.pods import SizablePod
from plimsoll_policy.sizing.shapes import Shape

_USING = re.compile(r"Container (\S+) was using (\w+)")  # in the kubelet's message


class Kill(NamedTuple):
    container: str
    time: float
    held: float  # bytes


def kills_of(pod: SizablePod, shape: Shape) -> Iterator[Kill]:
    for status in pod.statuses:
        for state in (status.last_state, status.state):
            if state and (end := state.terminated) and end.reason == "OOMKilled" and end.finished_at:
                for each in shape.containers:
                    if each.name == status.name:  # under a limit, it has nearly always hit that limit
                        yield Kill(
                            each.name, end.finished_at.timestamp(), each.limit.memory or each.current.memory
                        )
    if pod.status.reason == "Evicted" and "low on resource: memory" in pod.status.message:
        using = {name: amount(used) for name, used in _USING.findall(pod.status.message)}
        changes = [each.last_transition_time for each in pod.status.conditions or ()]
        time = max((change.timestamp() for change in changes if change), default=pod.created_at)
        for each in shape.containers:
            if each.name in using or not using:  # it names those that were above their requests
                yield Kill(each.name, time, max(using.get(each.name, 0.0), each.current.memory))
