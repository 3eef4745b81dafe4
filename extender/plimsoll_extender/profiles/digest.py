"""What is kept of a published profile, to tell whether it should be written again, and how soon."""

import struct
from typing import NamedTuple

from plimsoll_kube.sizing.pods import RESOURCES
from plimsoll_kube.sizing.profiles import ProfileStatus
from plimsoll_policy.sizing import Needs

_LEVELS = ("cpu", "memory", "peak_cpu", "busiest_cpu", "brief_memory", "killed_memory", "total_cpu")


class Digest(NamedTuple):
    state: str
    pods: int
    gist: int  # of all that should not wait for the next save
    levels: bytes  # numbers of which none may rise without the operator hearing at once

    def rises_above(self, before: "Digest") -> bool:
        if len(self.levels) != len(before.levels):  # it has other containers
            return True
        new, old = (memoryview(each.levels).cast("d") for each in (self, before))
        return any(a > b for a, b in zip(new, old, strict=True))


def digest_of(status: ProfileStatus, needs: Needs | None, *, raised_at: float) -> Digest:
    numbers = _levels(needs) if needs else []
    levels = struct.pack(f"{len(numbers)}d", *numbers)
    containers = [
        (
            each.name,
            each.kills,
            *(
                tuple(sorted(amounts.items()))
                for amounts in (
                    each.written,
                    each.limit,
                    each.current,
                    each.planned,
                    each.reasons,
                    each.weekly,
                )
            ),
        )
        for each in status.containers
    ]
    learned = [need.learned for _, need in sorted(needs.containers.items())] if needs else []
    said = (status.state, status.message, status.labelled, raised_at, needs and needs.changed_at)
    return Digest(status.state, status.pods, hash((*said, levels, *containers, *learned)), levels)


def _levels(needs: Needs) -> list[float]:
    held_until = {each.resource: each.until for each in needs.suffering}
    numbers = [held_until.get(resource, 0.0) for resource in RESOURCES]
    for name, shared in sorted(needs.containers.items()):
        differing = [own[name] for _, own in sorted(needs.replicas.items()) if name in own]
        numbers += [getattr(shared, level) for level in _LEVELS]
        numbers.append(sum(own.cpu - shared.cpu for own in differing))
        numbers.append(sum(max(own.memory, own.brief_memory) - shared.memory for own in differing))
    return numbers
