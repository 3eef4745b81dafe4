"""The requests that a pod should have. Admission and in-place resizing both start here, so they agree."""

import math
import time
from collections.abc import Sequence

from plimsoll_kube.sizing.pods import RESOURCES, Shape
from plimsoll_operator.sizing.bounds import STEPS
from plimsoll_operator.sizing.cache import NodeRules, SizingCache
from plimsoll_policy.sizing import Container, Size, size_pod

Column = list[float]  # one resource's request in each container


class Target:
    """Starts as the pod is, and is moved by the methods."""

    def __init__(self, cache: SizingCache, namespace: str, shape: Shape, *, exists: bool) -> None:
        self._cache, self._namespace, self.shape, self._exists = cache, namespace, shape, exists
        self._written, self._current = (
            [[getattr(each, side)[index] for each in shape.containers] for index in range(len(RESOURCES))]
            for side in ("written", "current")
        )
        self._wanted = list(self._current)
        self.containers: Sequence[Container] = ()

    @property
    def sizes(self) -> dict[str, Size]:
        sizes = list(map(Size, *self._wanted))
        if all(
            all(each.limit) and size == each.limit
            for each, size in zip(self.shape.containers, sizes, strict=True)
        ):
            sizes = list(map(Size, *self._current))  # it would become Guaranteed
        return {each.name: size for each, size in zip(self.shape.containers, sizes, strict=True)}

    @property
    def changes(self) -> dict[str, Size]:
        """By container, with 0 for a resource that stays."""
        sizes = self.sizes
        return {
            each.name: Size(
                *(new * (new != old) for new, old in zip(sizes[each.name], each.current, strict=True))
            )
            for each in self.shape.containers
            if sizes[each.name] != each.current
        }

    def rise(self, index: int) -> float:
        return sum(self._wanted[index]) - sum(self._current[index])

    def advise(self, profile: str, rules: NodeRules, *, may_lower: bool = True) -> bool:
        """Follows the profile's advice, within the namespace's LimitRanges. False if there is none."""
        cache, shape, advised = self._cache, self.shape, self._cache.advice.get(profile)
        if advised is None or advised.state == "Learning":
            return False
        # A request that its team has only just raised is one that the profile knows nothing of.
        known = all(
            new <= old
            for each in shape.containers
            for new, old in zip(each.written, advised.written.get(each.name, each.written), strict=True)
        )
        may_lower &= known and advised.state == "Ready" and cache.usage.alive(time.monotonic())
        self.containers = self._containers()
        largest = cache.largest_node(rules)
        sizes = size_pod(self.containers, advised.sizes, largest_node=largest, may_lower=may_lower)
        least, most = cache.bounds.allowed(self._namespace, "Pod", shape.limit)
        for index, written in enumerate(self._written):
            wanted = _at_least([size[index] for size in sizes.values()], written, least[index], STEPS[index])
            ceiling = (most[index] or math.inf) if largest[index] else 0.0
            self._wanted[index] = _at_most(wanted, written, ceiling, STEPS[index])
        self._spare_restarts()
        return True

    def restore(self) -> None:
        """Goes back to what was written. A request that was not written cannot be taken away again."""
        for index, columns in enumerate(zip(self._written, self._current, strict=True)):
            self._wanted[index] = [written or held for written, held in zip(*columns, strict=True)]
        self._spare_restarts()

    def drop_raises(self) -> None:
        """For a pod without a node, where nothing can restart. An unwritten request falls to the least."""
        for index, columns in enumerate(zip(self._written, self._current, strict=True)):
            self._wanted[index] = [
                min(written or 1 / STEPS[index], held) for written, held in zip(*columns, strict=True)
            ]

    def restore_pinned(self) -> None:
        """An HPA that came after the sizing needs its written request back, with or without advice."""
        self.containers = self._containers()
        sizes = size_pod(self.containers, {}, largest_node=Size()).values()
        self._wanted = [[size[index] for size in sizes] for index in range(len(RESOURCES))]
        self._spare_restarts()

    def limit_rise(self, index: int, room: float) -> None:
        current = self._current[index]
        self._wanted[index] = _at_most(self._wanted[index], current, sum(current) + room, STEPS[index])

    def _containers(self) -> list[Container]:
        found = []
        for each, pins in zip(
            self.shape.containers, self._cache.around.pins(self._namespace, self.shape), strict=True
        ):
            least, most = self._cache.bounds.allowed(self._namespace, "Container", each.limit)
            least = Size(
                *(min(bound, written or bound) for bound, written in zip(least, each.written, strict=True))
            )
            current = Size(*each.current) if self._exists else None
            found.append(
                Container(
                    each.name, Size(*each.written), Size(*each.limit), current, frozenset(pins), least, most
                )
            )
        return found

    def _spare_restarts(self) -> None:
        for index, resource in enumerate(RESOURCES if self._exists else ()):
            self._wanted[index] = [
                each.current[index] if resource in each.restarting else wanted
                for each, wanted in zip(self.shape.containers, self._wanted[index], strict=True)
            ]


def _at_most(wanted: Column, base: Column, total: float, steps: float) -> Column:
    """Takes back a like share of each rise above `base`, until the sum is within `total` or none is left."""
    excess, risen = sum(wanted) - total, sum(max(new - old, 0) for new, old in zip(wanted, base, strict=True))
    if excess <= 1e-9 or not risen:
        return wanted
    kept = max(1 - excess / risen, 0)
    return [
        max(math.floor((old + (new - old) * kept) * steps + 1e-6) / steps, old) if new > old else new
        for new, old in zip(wanted, base, strict=True)
    ]


def _at_least(wanted: Column, base: Column, total: float, steps: float) -> Column:
    """The mirror image: gives back a share of each cut."""
    mirrored = _at_most([-new for new in wanted], [-old for old in base], -total, steps)
    return [abs(value) for value in mirrored]
