"""Every bound on a request goes through here, and leaves its reason if it binds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from plimsoll_policy.load.records import CPU, MEMORY
from plimsoll_policy.sizing.reasons import Reason
from plimsoll_policy.sizing.shapes import UNITS_IN, Container, Shape, Size, Sizes


@dataclass(slots=True)
class Request:
    """One resource of one container, on its way to a size."""

    container: Container
    resource: int
    value: float
    reason: Reason
    floor: float = math.inf  # the least that its namespace and its team allow
    capped: bool = False  # it may not stay above the written one: an HPA divides by it, or the quota is short

    @property
    def written(self) -> float:
        return self.container.written[self.resource]

    @property
    def current(self) -> float:
        return self.container.current[self.resource]

    @property
    def is_lowered(self) -> bool:
        return self.current < self.written

    def give_back(self, reason: Reason) -> None:
        """Whatever it has above the written request, even while nothing else is cut."""
        self.capped = True
        self.at_most(self.written, reason)

    def no_cut(self, reason: Reason) -> None:
        self.at_least(min(self.current, self.written) if self.capped else self.current, reason)

    def at_least(self, floor: float, reason: Reason) -> None:
        if self.value < floor:
            self.value, self.reason = floor, reason

    def at_most(self, ceiling: float, reason: Reason) -> None:
        if self.value > ceiling:
            self.value, self.reason = ceiling, reason

    def exactly(self, value: float, reason: Reason) -> None:
        self.value, self.reason = value, reason


Requests = dict[str, tuple[Request, Request]]  # by container: CPU and memory


def each_of(requests: Requests) -> list[Request]:
    return [request for both in requests.values() for request in both]


def requests_at(shape: Shape, sizes: Sizes, reason: Reason) -> Requests:
    return {
        each.name: (
            Request(each, CPU, sizes[each.name].cpu, reason),
            Request(each, MEMORY, sizes[each.name].memory, reason),
        )
        for each in shape.containers
    }


def reasons_of(requests: Requests) -> dict[str, tuple[Reason, Reason]]:
    return {name: (cpu.reason, memory.reason) for name, (cpu, memory) in requests.items()}


def sizes_of(requests: Requests) -> dict[str, Size]:
    return {name: Size(cpu.value, memory.value) for name, (cpu, memory) in requests.items()}


def rounded_up(value: float, resource: int) -> float:
    return math.ceil(value * UNITS_IN[resource] - 1e-6) / UNITS_IN[resource]


def rounded_down(value: float, resource: int) -> float:
    return math.floor(value * UNITS_IN[resource] + 1e-6) / UNITS_IN[resource]


def add_together(requests: Sequence[Request], amount: float, reason: Reason) -> None:
    """Gives back a like share of each cut, until `amount` is added or all are as written."""
    cuts = [max(each.written - each.value, 0) for each in requests]
    if amount <= 1e-9 or not any(cuts):
        return
    share = min(amount / sum(cuts), 1)
    for each, cut in zip(requests, cuts, strict=True):
        if cut:
            each.at_least(min(rounded_up(each.value + share * cut, each.resource), each.written), reason)


def take_together(
    requests: Sequence[Request], floors: Sequence[float], amount: float, reason: Reason
) -> None:
    """Takes a like share of what each has above its floor, until `amount` is taken or none is left."""
    rises = [max(each.value - floor, 0) for each, floor in zip(requests, floors, strict=True)]
    if amount <= 1e-9 or not any(rises):
        return
    share = min(amount / sum(rises), 1)
    for each, floor, rise in zip(requests, floors, rises, strict=True):
        if rise:
            each.at_most(max(rounded_down(each.value - share * rise, each.resource), floor), reason)
