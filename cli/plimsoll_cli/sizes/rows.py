"""The advice for each container, and the part of it that could be applied."""

from collections.abc import Iterator
from typing import NamedTuple

from plimsoll_kube.sizing.pods import pair
from plimsoll_kube.sizing.profiles import NEVER_SIZED, Profile
from plimsoll_policy.sizing import Container, Size, size_pod
from plimsoll_policy.sizing.fitting import UNSET

ANY_NODE = Size(float("inf"), float("inf"))


class Row(NamedTuple):
    namespace: str
    kind: str
    workload: str
    container: str  # "" for a whole pod, as in a trace
    pods: float
    written: Size
    used: Size  # mean CPU and peak memory
    advised: Size
    sized: Size  # the advice within its limits, less what must stay as written
    reason: str  # why Plimsoll does not apply it
    controller: tuple[str, str]
    sidecar: bool = False
    limit: Size = UNSET

    @property
    def saved(self) -> Size:
        return Size(*(self.pods * (old - new) for old, new in zip(self.written, self.sized, strict=True)))


def rows_of_profile(profile: Profile) -> Iterator[Row]:
    spec, status = profile.spec, profile.status
    containers = [
        Container(each.name, Size(*pair(each.written)), Size(*pair(each.limit)), pinned=frozenset(each.kept))
        for each in status.containers
    ]
    advised = {each.name: Size(*pair(each.advised)) for each in status.containers if each.advised}
    applies = status.reason not in NEVER_SIZED and status.state != "Learning"
    sized = size_pod(
        containers, advised if applies else {}, largest_node=ANY_NODE, may_lower=status.state == "Ready"
    )
    for each, container in zip(status.containers, containers, strict=True):
        yield Row(
            namespace=profile.metadata.namespace,
            kind=spec.workload.kind,
            workload=spec.workload.name,
            container=each.name,
            pods=status.pods,
            written=container.written,
            used=Size(*pair(each.used)),
            advised=advised.get(each.name, Size()),
            sized=sized[each.name],
            reason="Learning"
            if status.state == "Learning" and status.reason not in NEVER_SIZED
            else status.reason,
            controller=(spec.controller.kind, spec.controller.name),
            sidecar=each.sidecar,
            limit=container.limit,
        )
