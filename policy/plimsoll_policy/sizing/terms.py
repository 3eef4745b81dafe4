"""The safest terms of the SizingPolicies that match a workload."""

from collections.abc import Sequence

from plimsoll_policy.load.history import HOUR
from plimsoll_policy.sizing.shapes import Size
from plimsoll_policy.sizing.workload import ContainerTerms, Included, Terms

# Before an `asWritten` window, so that a packed cluster has time to replace pods and boot nodes.
RESTORE_AHEAD = HOUR
_ANY = ContainerTerms()


def includes(policies: Sequence[Terms], kind: Included) -> bool:
    return bool(policies) and all(kind in each.include for each in policies)


def headroom(policies: Sequence[Terms]) -> float:
    return max((each.headroom for each in policies), default=0.0)


def for_container(policies: Sequence[Terms], name: str) -> ContainerTerms:
    """Safest is whatever leaves the container more: the highest floor, and the highest stated ceiling."""
    if not policies:
        return _ANY
    found = [each.containers.get(name) or each.containers.get("*", _ANY) for each in policies]
    return ContainerTerms(
        resources=frozenset.intersection(*(each.resources for each in found)),
        least=Size(*map(max, zip(*(each.least for each in found), strict=True))),
        most=Size(*map(max, zip(*(each.most for each in found), strict=True))),
    )


def as_written_times(policies: Sequence[Terms]) -> list[tuple[float, float]]:
    return [(start - RESTORE_AHEAD, end) for each in policies for start, end in each.as_written]
