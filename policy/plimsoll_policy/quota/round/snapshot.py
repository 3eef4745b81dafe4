"""What goes into a round, and what comes out.

Tables are [N, R]: a row for each tenant and a column for each resource. Vectors are [R].
Each resource keeps its own unit (cores, bytes, devices).
"""

from dataclasses import dataclass
from enum import IntEnum, StrEnum

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.quota.round.memory import Memory

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """Every namespace that is charged to a pool, with or without a request."""

    tenants: tuple[str, ...]
    # Quota keys in their long spelling. requests.cpu and requests.memory are granted together,
    # and limits.X follows requests.X. Any other name stands alone.
    resources: tuple[str, ...]
    capacity: Floats  # [R]; inf where the pool has none to share, as for object counts and limits.*
    asked: Floats  # the whole quota wanted; NaN where none is, so the tenant is charged and left alone
    quota: Floats  # in force, or promised and still being written; NaN where there is no such key
    used: Floats  # what counts against the quota
    held: Floats | None = None  # a higher quota that may still be enforced, and so is still charged
    deployed: Floats | None = None  # `used`, less pods that cannot run for reasons of their own
    peak_used: Floats | None = None  # the highest `used` since the last round, if it was watched
    blocked: Floats | None = None  # the request of a pod lately refused for want of this quota, else 0
    largest_pod: Floats | None = None


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The platform team's settings: one number for all resources, or a vector."""

    factor_min: Floats | float = 1.0
    factor_max: Floats | float = 3.0
    max_granted: Floats | float = np.inf
    tenant_min: Floats | float = np.nan  # the basic share; NaN means capacity / (4 × teams)
    tenant_max: Floats | float = np.inf
    unit: Floats | float = 0.0  # partial grants are multiples of this; 0 leaves them unrounded
    reclaim_after_seconds: float | None = None  # None never reclaims


class Reason(IntEnum):
    """Why a quota is what it is. Over a tenant's resources, the highest is the one to tell."""

    NOT_ASKED = 0
    GRANTED = 1
    TENANT_MAX = 2  # it has all that `tenant_max` allows
    UNUSED = 3  # more follows once the tenant uses, or is blocked by, what it has
    RECLAIMED = 4  # idle quota was taken back, and returns when the tenant is blocked
    PAIRED = 5  # held to the ratio of the resource that it is granted with
    CROWDED = 6  # some room is left, for smaller tenants and those who have pressed for longer
    POOL_FULL = 7  # more would pass relax factor × capacity
    MAX_GRANTED = 8  # more would pass `max_granted`
    NO_CAPACITY = 9  # the pool has none of this resource


class Fallback(StrEnum):
    """Why max-min decided a round in the model's place."""

    ERROR = "error"
    NOT_FINITE = "not_finite"
    OUT_OF_RANGE = "out_of_range"


@dataclass(frozen=True, kw_only=True)
class Decision:
    quota: Floats  # whole quotas, never increments; as it came in where nothing is asked
    ratio: Floats  # quota over ask; NaN where nothing is asked
    proposed_ratio: Floats  # what the policy wanted, before the invariants
    credit: Floats  # from 0 to 1
    reason: NDArray[np.int8]  # values of Reason
    basic_share: Floats  # [R]
    factor: Floats  # [R]
    ceiling: Floats  # [R]: the lower of factor × capacity and max_granted
    charge: Floats  # [R]: the sum of each tenant's new quota or its use, whichever is larger
    excess: Floats  # [R]: what the ratios came to beyond the ceiling, before they were scaled down
    fallback: Fallback | None
    memory: Memory  # for the next round
