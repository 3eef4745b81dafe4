"""What both kinds of trace share: the format's version and limits, its error, and provenance."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

FORMAT_VERSION = 3  # versions 1 and 2 are the same, less some optional columns
DOUBT = "Doubtful: "  # starts a note that is also shown as a warning
RECORD_COMMAND = "plimsoll trace record"  # in the recipe of a recorded trace
DAY = 86_400
MIB, GIB = 2**20, 2**30

MAX_NODES = 50_000
MAX_PODS = 5_000_000
MAX_ROWS = 200_000_000
MAX_STEPS = 1_000_000
MAX_HPA_TARGET = 20  # 2,000% of the request: more is surely a percentage
MAX_QUOTA_CELLS = 100_000_000  # times × tenants × resources

Autoscaler = Literal["", "none", "karpenter", "cluster-autoscaler"]  # of nodes; "" if it is not known
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Texts = NDArray[np.object_]  # of str


class TraceError(ValueError):
    """A trace cannot be read or made. The message says where and why."""


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """Where a trace came from. It is kept in `trace.json`, and models copy it."""

    credit: tuple[str, ...] = ()  # whose data it holds
    recipe: dict[str, Any] = field(default_factory=dict)  # the command and settings that made it
    notes: tuple[str, ...] = ()  # what a reader of its results should know, such as gaps that were filled

    @property
    def is_recording(self) -> bool:
        return self.recipe.get("command") == RECORD_COMMAND


def texts(values: Any) -> Texts:
    return np.array(values, dtype=object)


def codes(values: Any) -> Ints:
    """Numbers the distinct values in order of first appearance."""
    seen: dict[Any, int] = {}
    return np.array([seen.setdefault(value, len(seen)) for value in values], dtype=np.int64)
