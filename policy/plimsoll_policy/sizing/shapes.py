"""A pod's containers, and the sums and classes that Kubernetes makes of their requests."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

MIB = 2.0**20
UNITS_IN = (1000.0, 1 / MIB)  # a core, and a byte: requests are whole millicores and mebibytes


class Size(NamedTuple):
    """Cores and bytes. 0 is not set."""

    cpu: float = 0.0
    memory: float = 0.0


UNSET = Size()
SMALLEST = Size(0.01, 32 * MIB)
Sizes = Mapping[str, Size]  # by container


@dataclass(frozen=True, slots=True, kw_only=True)
class Container:
    """One that keeps running."""

    name: str
    written: Size
    current: Size  # what it really holds; in a pod that is being admitted, what it arrives with
    limit: Size = UNSET
    zero_limit: frozenset[str] = frozenset()  # resources with a limit of 0, which no request may pass
    sidecar: bool = False  # an init container that restarts
    exposed: frozenset[str] = frozenset()  # requests that the pod reads through the downward API
    restarting: frozenset[str] = frozenset()  # resources whose resize would restart it


@dataclass(frozen=True, slots=True, kw_only=True)
class InitContainer:
    """One that runs to its end before the others. It is never sized."""

    name: str
    request: Size
    limit: Size = UNSET
    beside: tuple[str, ...] = ()  # the sidecars that start before it


@dataclass(frozen=True, slots=True, kw_only=True)
class Shape:
    """Replicas of one size have equal shapes, and may share one."""

    containers: tuple[Container, ...]
    init_containers: tuple[InitContainer, ...] = ()
    overhead: Size = UNSET

    @property
    def written(self) -> dict[str, Size]:
        return {each.name: each.written for each in self.containers}

    @property
    def current(self) -> dict[str, Size]:
        return {each.name: each.current for each in self.containers}

    def effective(self, sizes: Sizes) -> Size:
        """What the pod reserves on its node, and is charged in its quota, with these requests."""
        total = [sum(size[resource] for size in sizes.values()) for resource in range(len(UNSET))]
        for each in self.init_containers:
            for resource, own in enumerate(each.request):
                total[resource] = max(
                    total[resource], own + sum(sizes[name][resource] for name in each.beside)
                )
        return Size(total[0] + self.overhead.cpu, total[1] + self.overhead.memory)

    def is_guaranteed(self, sizes: Sizes) -> bool:
        """Whether the pod has the QoS class Guaranteed with these requests."""
        return all(all(each.limit) and sizes[each.name] == each.limit for each in self.containers) and all(
            all(each.limit) and each.request == each.limit for each in self.init_containers
        )

    def is_best_effort(self) -> bool:
        return not any(any(each.limit) or any(each.current) for each in self.containers) and not any(
            any(each.limit) or any(each.request) for each in self.init_containers
        )

    def is_lowered(self, resource: int) -> bool:
        return any(each.current[resource] < each.written[resource] for each in self.containers)

    def is_as_written(self) -> bool:
        """A request that was not written cannot be taken away again, so it does not count."""
        return all(
            written in (0, current)
            for each in self.containers
            for written, current in zip(each.written, each.current, strict=True)
        )
