"""One row for each container."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from plimsoll_policy.savings.account import minus, summed, times
from plimsoll_policy.savings.outlook import ContainerOutlook
from plimsoll_policy.savings.summary import Entry
from plimsoll_policy.sizing import Reason, Size


class Row(NamedTuple):
    namespace: str
    kind: str
    workload: str
    container: str  # "" for a whole pod, as in a trace
    pods: float
    written: Size
    used: Size  # mean CPU and peak memory
    advised: Size
    sized: Size  # what Plimsoll gives it, or would once its namespace is labelled
    saved: Size  # by that, over all pods
    reason: str  # the longest lasting obstacle
    current: Size
    waiting_for: str


def rows_of(entries: Iterable[Entry]) -> list[Row]:
    return sorted((row for entry in entries for row in _rows(entry)), key=lambda row: row[:3])


def _rows(entry: Entry) -> Iterator[Row]:
    outlook, account = entry
    sized = {each.name: each.current if outlook.delay else each.planned for each in outlook.containers}
    saved = {
        each.name: times(minus(each.written, sized[each.name]), each.pods) for each in outlook.containers
    }
    if outlook.containers:
        # The rows must add up to what nodes really get back, which an init container can make less.
        largest = max(outlook.containers, key=lambda each: each.written).name
        others = summed(size for name, size in saved.items() if name != largest)
        saved[largest] = minus(summed([account.saved, account.ready]), others)
    for each in outlook.containers:
        yield Row(
            namespace=outlook.namespace,
            kind=outlook.kind,
            workload=outlook.name,
            container=each.name,
            pods=each.pods,
            written=each.written,
            used=each.used,
            advised=_advice(each),
            sized=sized[each.name],
            saved=saved[each.name],
            reason=outlook.reasons[0].value if outlook.reasons else "",
            current=each.current,
            waiting_for=outlook.waiting_for,
        )


def _advice(container: ContainerOutlook) -> Size:
    """What it needs. But an HPA divides by the request, so there the need alone would make it scale out."""
    parts = zip(container.reasons, container.planned, container.needed, strict=True)
    return Size(*(planned if reason is Reason.HPA else needed for reason, planned, needed in parts))
