"""Fits advice to one pod. Admission and in-place resizing both go through here, so they agree."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from plimsoll_policy.load.profiles import HOUR
from plimsoll_policy.load.records import GIB, RESOURCES

MIB = 2.0**20


class Size(NamedTuple):
    """Cores and bytes. 0 is not set."""

    cpu: float = 0.0
    memory: float = 0.0


SMALLEST = Size(0.01, 32 * MIB)
UNSET = Size()
LARGEST_SHARE = 0.5  # of a node: a pod raised further might find none with room
PADDED = 0.25  # this far off is worth a first resize, however small the pod
# Later resizes must be worth their churn: a change of this share for a pod of one core, or of 4 GiB. The
# threshold grows as the root of the size, as a pod's part in its node's spread does.
WORTHWHILE = 0.25
MEMORY_SLACK = 1.1  # a pod whose memory should rise by more than this factor does not wait
_ONE = Size(1.0, 4 * GIB)


@dataclass(frozen=True, slots=True)
class Container:
    name: str
    written: Size
    limit: Size = UNSET
    current: Size | None = None  # its requests, if the pod exists already
    pinned: frozenset[str] = frozenset()  # the resources that must stay as written
    least: Size = UNSET
    most: Size = UNSET


def size_pod(
    containers: Sequence[Container], sizes: Mapping[str, Size], *, largest_node: Size, may_lower: bool = True
) -> dict[str, Size]:
    """The requests of every container. One without advice keeps what it has."""
    held = {container.name: container.current or container.written for container in containers}
    running = any(container.current is not None for container in containers)
    if _guaranteed(containers, held) or (running and _best_effort(containers, held)):
        return held
    cpu, memory = (
        _requests(containers, sizes, resource, largest_node[resource], may_lower=may_lower)
        for resource in range(len(RESOURCES))
    )
    sized = dict(zip(held, map(Size, cpu, memory), strict=True))
    if _guaranteed(containers, sized):  # raised to every limit, it would be in another QoS class
        short = next(each for each in containers if held[each.name] != each.limit)
        sized[short.name] = Size(*map(_just_under, short.limit, held[short.name], (0.001, MIB)))
    return sized


def _just_under(limit: float, held: float, unit: float) -> float:
    return max(round(limit - unit, 3), held)


def _requests(
    containers: Sequence[Container], sizes: Mapping[str, Size], resource: int, node: float, *, may_lower: bool
) -> list[float]:
    wanted = [_request(each, sizes.get(each.name), resource, may_lower=may_lower) for each in containers]
    written = sum(each.written[resource] for each in containers)
    excess = sum(wanted) - max(LARGEST_SHARE * node, written)
    if excess <= 0:
        return wanted
    # Only the rises give way, and never below what a running pod holds already.
    floors = [max(each.written[resource], (each.current or UNSET)[resource]) for each in containers]
    rises = [max(new - floor, 0) for new, floor in zip(wanted, floors, strict=True)]
    kept = max(1 - excess / sum(rises), 0) if any(rises) else 0
    unit = (1000, 1 / MIB)[resource]
    return [
        max(math.floor((new - rise * (1 - kept)) * unit + 1e-6) / unit, floor) if rise else new
        for new, rise, floor in zip(wanted, rises, floors, strict=True)
    ]


def _request(container: Container, advised: Size | None, resource: int, *, may_lower: bool) -> float:
    written, held = container.written[resource], (container.current or container.written)[resource]
    if RESOURCES[resource] in container.pinned:
        return written or held  # a resize cannot take a request away
    if advised is None:
        return held
    ceiling = min(container.limit[resource] or math.inf, container.most[resource] or math.inf)
    floor = max(SMALLEST[resource], container.least[resource])
    if floor > ceiling:
        return held
    wanted = min(max(advised[resource], floor), ceiling)
    return wanted if may_lower else max(wanted, held)


def _guaranteed(containers: Sequence[Container], requests: Mapping[str, Size]) -> bool:
    return all(all(each.limit) and requests[each.name] == each.limit for each in containers)


def _best_effort(containers: Sequence[Container], requests: Mapping[str, Size]) -> bool:
    return not any(any(each.limit) or any(requests[each.name]) for each in containers)


def resize_due(
    containers: Sequence[Container],
    wanted: Mapping[str, Size],
    *,
    seconds_since_sized: float,
    learn_for: float,
) -> bool:
    """Whether a running pod is far enough from `wanted`, and was left alone for long enough."""
    held = {container.name: container.current or container.written for container in containers}
    for each in containers:
        had, needs = held[each.name].memory, wanted[each.name].memory
        if needs > MEMORY_SLACK * had or had < needs == each.limit.memory:
            return True
        if any(
            wanted[each.name][RESOURCES.index(name)] != held[each.name][RESOURCES.index(name)]
            for name in each.pinned
        ):
            return True  # an HPA that came later must see the written request
    rest = min(HOUR, learn_for)
    as_written = all(held[container.name] == container.written for container in containers)
    for resource, one in enumerate(_ONE):
        old, new = (sum(sizes[name][resource] for name in held) for sizes in (held, wanted))
        scale = math.sqrt(max(old, new) * one)
        if as_written and abs(new - old) > PADDED * old:
            return True
        if new - old > WORTHWHILE * scale and seconds_since_sized >= rest / 6:
            return True
        if old - new > WORTHWHILE * scale and seconds_since_sized >= rest:
            return True
    return False
