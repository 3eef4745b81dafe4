"""What goes into a round, and what comes out. Tables are [N, R], and vectors [R]."""

from dataclasses import dataclass
from enum import IntEnum, StrEnum

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.quota.arrays import HOUR, Flags, Floats
from plimsoll_policy.quota.groups.tree import Groups
from plimsoll_policy.quota.round.memory import Memory


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """Every namespace that is charged to a pool, with or without a request."""

    tenants: tuple[str, ...]
    # Quota keys in their long spelling. requests.cpu and requests.memory are granted together,
    # and limits.X follows requests.X. Any other name stands alone.
    resources: tuple[str, ...]
    capacity: Floats  # [R]; inf where the pool has none to share, as for object counts and limits.*
    asked: Floats  # the whole quota wanted; NaN where none is, so the tenant is charged and left alone
    quota: Floats  # firm: in force, or promised and still being written; NaN where there is no such key
    used: Floats  # what counts against the quota
    lent: Floats | None = None  # on top of `quota`
    held: Floats | None = None  # a higher sum of the two that may still be enforced, and so is still charged
    deployed: Floats | None = None  # `used`, less pods that hold no room on a node
    waiting: Floats | None = None  # admitted pods that lack such room: they keep a loan, and earn no quota
    peak_used: Floats | None = None  # the highest use since the last round, if it was watched
    blocked: Floats | None = None  # the requests of pods lately refused for want of quota, else 0
    admissible: Floats | None = None  # the part of `blocked` that quota and loan now have room for
    largest_pod: Floats | None = None


@dataclass(frozen=True, kw_only=True)
class Lending:
    idle_seconds: float = HOUR  # after which a loan follows use down
    above_ask: float = 0.0  # firm and lent quota may pass the ask by this share of it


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
    lending: Lending | None = None
    groups: Groups | None = None


class Reason(IntEnum):
    """Why a quota is what it is. Over a tenant's resources, the highest is the one to tell."""

    NOT_ASKED = 0
    GRANTED = 1
    TENANT_MAX = 2  # it has all that `tenant_max` allows
    UNUSED = 3  # more follows once the tenant uses, or is blocked by, what it has
    RECLAIMED = 4  # idle quota was taken back, and returns when the tenant is blocked
    PAIRED = 5  # held to the ratio of the resource that it is granted with
    CROWDED = 6  # some room is left, for smaller tenants and those who have pressed for longer
    RESERVED = 7  # the room left is another group's guarantee, which can only be borrowed
    POOL_FULL = 8  # more would pass relax factor × capacity, or the room that is really free
    GROUP_MAX = 9  # more would pass the maximum of one of its groups
    MAX_GRANTED = 10  # more would pass `max_granted`
    GUARANTEE_WAITS = 11  # others hold the room for its part of its groups' guarantees
    NO_CAPACITY = 12  # the pool has none of this resource


class Decider(StrEnum):
    MASP = "MASP"
    RULE = "Rule"
    MAX_MIN = "MaxMin"


class Fallback(StrEnum):
    """Why the next policy decided a round in the chosen one's place."""

    ERROR = "error"
    NOT_FINITE = "not_finite"
    OUT_OF_RANGE = "out_of_range"


@dataclass(frozen=True, kw_only=True)
class Decision:
    quota: Floats  # firm, and whole, never an increment; as it came in where nothing is asked
    lent: Floats
    ratio: Floats  # quota over ask; NaN where nothing is asked
    proposed_ratio: Floats  # what the policy wanted, before the invariants
    credit: Floats  # from 0 to 1
    reason: NDArray[np.int8]  # values of Reason
    stuck: Flags  # it has a refused pod that still does not fit
    basic_share: Floats
    factor: Floats  # [R]
    ceiling: Floats  # [R]: the lower of factor × capacity and max_granted
    charge: Floats  # [R]: the sum of each tenant's firm and lent quota or its use, whichever is larger
    group_charge: Floats  # [G, R]
    excess: Floats  # [R]: what the ratios came to beyond the ceiling, before they were scaled down
    room_to_lend: Floats | None  # [R]: for refused pods and idle loans, if the policy named it
    guarded: Flags  # [R]: the trend, or a spent overrun budget, holds overcommit back
    decided_by: Decider
    fallback: Fallback | None
    memory: Memory  # for the next round
