"""The rule's constants, which came from a search on composed traces: see docs/methods/quota.md."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Stance:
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


# Without reclaim a grant may never come back, so growth is slow and goes to lasting need.
LASTING = Stance(
    line=1.01,
    wake_to_usual=0.49,
    wake_to_peak=0.023,
    wake_pressed=1.371,
    wake_often=0.583,
    wake_any=0.006,
    wake_lumps=0.2,
    wake_surge=0.4,
    cost_now=2.263,
    long_line=2.114,
    per_peak_load=1.172,
    per_load=0.289,
    per_slack=0.087,
    per_credit=0.119,
    per_kept=0.035,
    per_wanted=1.154,
    per_lumps=0.097,
    cost_long=1.591,
    per_overrun=0.3,
    per_unspent=0.125,
    headroom=0.005,
    headroom_shares=0.196,
    step=0.065,
    step_giver=2.801,
    step_lately=0.171,
    step_free=0.0,
    step_shares=0.072,
    discount=0.039,
    price_size=0.006,
    price_unusual=0.079,
    price_credit=0.04,
    price_keeper=0.077,
    price_seldom=0.043,
    price_brief=0.159,
    price_unpromised=0.754,
)
# With reclaim a mistake is undone within hours.
REVERSIBLE = Stance(
    line=0.971,
    wake_to_usual=0.285,
    wake_to_peak=0.073,
    wake_pressed=0.219,
    wake_often=1.198,
    wake_any=0.038,
    wake_lumps=0.225,
    wake_surge=0.15,
    cost_now=1.847,
    long_line=1.668,
    per_peak_load=0.0,
    per_load=0.301,
    per_slack=0.276,
    per_credit=0.0,
    per_kept=0.0,
    per_wanted=0.0,
    per_lumps=0.0,
    cost_long=3.5,
    per_overrun=0.5,
    per_unspent=5.216,
    headroom=0.14,
    headroom_shares=0.514,
    step=0.08,
    step_giver=0.0,
    step_lately=0.0,
    step_free=0.322,
    step_shares=0.588,
    discount=0.008,
    price_size=0.026,
    price_unusual=0.0,
    price_credit=0.0,
    price_keeper=0.0,
    price_seldom=0.016,
    price_brief=0.077,
    price_unpromised=0.724,
)
