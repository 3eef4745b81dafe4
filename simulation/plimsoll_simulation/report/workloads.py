"""What each workload and namespace requests and uses."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from plimsoll_policy.sizing import Size
from plimsoll_traces import PlacementTrace
from plimsoll_traces.base import GIB, codes

_GIB_AS_CORES = 1 / 8  # about what clouds charge, and only used to sort


class Advice(Protocol):
    """A row of `plimsoll sizes`. The page also shows its kind, workload, pods, written, used and sized."""

    @property
    def namespace(self) -> str: ...

    @property
    def reason(self) -> str: ...

    @property
    def saved(self) -> Size: ...


class Namespace(NamedTuple):
    name: str
    requested: Size  # means over the trace
    used: Size


def worth(saved: Size) -> float:
    return saved.cpu + _GIB_AS_CORES * saved.memory / GIB


def largest_change_first(advice: Sequence[Advice]) -> list[Advice]:
    return sorted(advice, key=lambda row: -worth(Size(*map(abs, row.saved))))


def namespaces(trace: PlacementTrace) -> list[Namespace]:
    """Those with the most idle cores come first. Only the time that has samples counts."""
    samples, used = np.zeros(len(trace.pods)), np.zeros((len(trace.pods), 2))
    for step in range(trace.steps):
        pods, demand = trace.usage.at(step)
        samples[pods] += 1
        used[pods] += demand
    number = codes(trace.pods.namespace)
    totals = np.zeros((number.max() + 1, 4))
    np.add.at(totals, number, np.hstack((samples[:, None] * trace.pods.request, used)) / trace.steps)
    names = trace.pods.namespace[np.unique(number, return_index=True)[1]]
    rows = zip(names, totals.tolist(), strict=True)
    found = [Namespace(name, Size(*means[:2]), Size(*means[2:])) for name, means in rows]
    return sorted(found, key=lambda each: each.used.cpu - each.requested.cpu)
