"""Divides what a workload's pods wrote into saved, ready to be saved, held back, and needed.

The four parts add up to what was written. Each is a sum of pods' effective requests, which are what
nodes and quotas count, so a cut that frees no room on a node is never called a saving.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from plimsoll_policy.savings.causes import step_for
from plimsoll_policy.savings.outlook import Outlook
from plimsoll_policy.sizing.reasons import ORDER, Reason
from plimsoll_policy.sizing.shapes import UNSET, Shape, Size

_NOTICED = Size(0.0005, 2.0**19)  # anything smaller is rounding


@dataclass(frozen=True, slots=True, kw_only=True)
class Account:
    """Of one workload, or a sum of many. A raise is a saving below zero."""

    pods: float = 0.0
    written: Size = UNSET
    used: Size = UNSET
    saved: Size = UNSET
    ready: Size = UNSET  # it needs only the namespace's label, or a few minutes
    held: Mapping[Reason, Size] = field(default_factory=dict)

    @property
    def requested(self) -> Size:
        """At present."""
        return minus(self.written, self.saved)

    @property
    def held_back(self) -> Size:
        return summed(self.held.values())

    @property
    def waste(self) -> Size:
        """What could still be saved, by whatever step."""
        return summed([self.ready, *self.held.values()])


def account_of(outlook: Outlook) -> Account:
    held = {cause: times(size, outlook.pods) for cause, size in _held_in_one_pod(outlook).items()}
    ready = minus(outlook.current, outlook.planned)
    if outlook.delay:
        held[outlook.delay] = summed([held.get(outlook.delay, UNSET), _positive(ready)])
        ready = UNSET
    return Account(
        pods=outlook.pods,
        written=outlook.written,
        used=summed(times(each.used, each.pods) for each in outlook.containers),
        saved=minus(outlook.written, outlook.current),
        ready=ready,
        held={cause: size for cause, size in held.items() if any(size)},
    )


def _held_in_one_pod(outlook: Outlook) -> dict[Reason, Size]:
    """Lifts one cause after another from the planned sizes, and notes what each would free."""
    causes = {reason for each in outlook.containers for reason in each.reasons if reason and step_for(reason)}
    if not causes and not outlook.init_containers:
        return {}
    # A container that only some pods have counts for its share of the mean pod.
    shares = {each.name: each.pods / (outlook.pods or 1) for each in outlook.containers}
    shape = Shape(containers=(), init_containers=outlook.init_containers)
    sizes = {each.name: times(each.planned, shares[each.name]) for each in outlook.containers}
    held, before = {}, shape.effective(sizes)
    for cause in sorted(causes, key=ORDER.__getitem__):
        for each in outlook.containers:
            parts = zip(each.reasons, sizes[each.name], each.needed, each.limit, strict=True)
            sizes[each.name] = Size(
                *(
                    shares[each.name] * min(need, limit or need) if reason is cause and need else size
                    for reason, size, need, limit in parts
                )
            )
        after = shape.effective(sizes)
        held[cause], before = _positive(minus(before, after)), after
    held[Reason.INIT_CONTAINER] = _positive(minus(before, summed(sizes.values())))
    return held


def total(accounts: Iterable[Account]) -> Account:
    accounts = list(accounts)
    held: dict[Reason, list[Size]] = {}
    for each in accounts:
        for cause, size in each.held.items():
            held.setdefault(cause, []).append(size)
    return Account(
        pods=sum(each.pods for each in accounts),
        written=summed(each.written for each in accounts),
        used=summed(each.used for each in accounts),
        saved=summed(each.saved for each in accounts),
        ready=summed(each.ready for each in accounts),
        held={cause: summed(sizes) for cause, sizes in held.items()},
    )


def summed(sizes: Iterable[Size]) -> Size:
    return Size(*map(sum, zip(*sizes, strict=True)))


def minus(size: Size, other: Size) -> Size:
    return Size(size.cpu - other.cpu, size.memory - other.memory)


def times(size: Size, factor: float) -> Size:
    return Size(size.cpu * factor, size.memory * factor)


def _positive(size: Size) -> Size:
    return Size(*(amount if amount >= least else 0.0 for amount, least in zip(size, _NOTICED, strict=True)))
