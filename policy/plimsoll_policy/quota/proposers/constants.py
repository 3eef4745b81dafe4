"""The rule's constants. `plimsoll train quota` fits a set for each mode, and the model file holds them."""

from enum import IntEnum, StrEnum
from typing import NamedTuple

from plimsoll_policy.quota.arrays import HOUR
from plimsoll_policy.quota.round.snapshot import Limits


class Mode(StrEnum):
    FIRM = "firm"  # a grant may never come back
    RECLAIM = "reclaim"  # a mistake is undone within hours
    LEND = "lend"  # or within one


def mode_of(limits: Limits) -> Mode:
    """Quota that comes back only after more than half a day is as good as kept."""
    if limits.lending and limits.lending.idle_seconds <= 12 * HOUR:
        return Mode.LEND
    period = limits.reclaim_after_seconds
    return Mode.RECLAIM if period is not None and period <= 12 * HOUR else Mode.FIRM


class Guard(IntEnum):
    """How much of the guard a model was trained behind. It decides behind that much, and so as it did."""

    NONE = 0
    TREND = 1
    LOANS = 2  # the trend with a margin, and every loan leaves room for the firm quota that may be deployed


class Constants(NamedTuple):
    # The room now: a line, less the load, less the idle quota that may soon wake.
    line: float
    wake_to_usual: float
    wake_to_peak: float
    wake_pressed: float
    wake_often: float
    wake_any: float
    wake_lumps: float  # idle quota in few hands wakes all at once
    wake_surge: float  # of the pool's sharpest recent rise
    cost_now: float  # of a unit of new quota
    # The room in the long run: a line, less the charge times its fullness.
    long_line: float
    per_peak_load: float
    per_load: float
    per_slack: float
    per_credit: float  # quota with good credit will be deployed
    per_kept: float  # and that of tenants who never give back seldom is
    per_wanted: float  # idle quota of tenants who often press
    per_lumps: float
    cost_long: float
    # Feedback, on both.
    per_overrun: float
    per_unspent: float
    # A tenant's step.
    headroom: float  # kept above any tenant's use
    headroom_shares: float  # and this many basic shares
    step: float  # of its use, for a tenant who presses
    step_giver: float  # more for one who gives quota back
    step_lately: float  # and for one who keeps pressing
    step_free: float  # of the undeployed capacity
    step_shares: float
    # A tenant's price: the room that must be left before it grows.
    discount: float
    price_size: float
    price_unusual: float
    price_credit: float
    price_keeper: float
    price_seldom: float
    price_brief: float
    price_unpromised: float  # the share of the price that is due for capacity promised to nobody
    # The room that is kept for basic shares: a fixed part, and a part of those not yet asked for.
    reserve: float
    reserve_shares: float
    # The room that no loan may take, as shares of the idle quota that teams can deploy without asking.
    keep_any: float = 0.05
    keep_to_usual: float = 0.2
    keep_credit: float = 0.2
    keep_often: float = 0.2
    keep_lumps: float = 0.1
