"""Turns what a policy wants into quotas that keep the invariants, whatever it wants.

1. No grant takes the pool's charge above relax factor × capacity.
2. No grant exceeds the ask or the tenant's maximum, and none lowers a quota.
3. A grant counts once: the result is a whole quota, so writing it again adds nothing.
4. Each team gets what it asks up to the basic share, before anyone gets more.
5. While the asks come to under 60% of capacity, each is granted in full.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.quota.invariants import pairing
from plimsoll_policy.quota.invariants.sharing import Sharing, in_whole_units, max_min
from plimsoll_policy.quota.round.snapshot import Flags, Floats, Limits, Reason, Snapshot
from plimsoll_policy.quota.round.standing import Standing, round_down


class Intent(NamedTuple):
    factor: Floats  # [R]
    ratio: Floats
    reserve: bool  # keep room, under the highest ceiling, for the basic shares not yet asked for
    share: Sharing
    smallest_step: float  # a partial grant below this share of the quota is not worth a write
    withheld: Flags | bool = False  # the ratio is lower than it would be in an emptier pool


class Grants(NamedTuple):
    quota: Floats
    ceiling: Floats  # [R]
    excess: Floats  # [R]
    short: Flags  # got less than the intent wanted, for lack of room
    crowded: Flags  # of those, the ones whom the policy held back though room was left
    paired: Flags  # got less because another resource did


def grant(
    pool: Snapshot, state: Standing, limits: Limits, quota: Floats, intent: Intent, *, settled: bool
) -> Grants:
    """A `settled` pool gets only what it is owed."""
    ceiling = np.minimum(intent.factor * pool.capacity, limits.max_granted)

    def room(quota: Floats) -> Floats:
        return np.asarray(ceiling - np.maximum(quota, state.held).sum(0))

    def raised(quota: Floats, want: Floats, share: Sharing, room: Floats) -> Floats:
        quota = np.maximum(quota, np.minimum(want, state.free))
        return in_whole_units(quota, share(quota, want, room), want, state.unit)

    # A tenant is charged for its use already, so quota up to that takes no room.
    quota = np.maximum(quota, np.minimum(np.minimum(state.used, state.free), state.allowed))
    quota = raised(quota, state.owed, max_min, room(quota))

    want = np.where(intent.ratio >= 1, state.allowed, round_down(intent.ratio * state.allowed, state.unit))
    want = np.maximum(quota, want * state.pooled)
    spare = room(quota)
    if intent.reserve:
        # Where real capacity would lie idle, none is kept for an ask of 0, or from a refused pod.
        kept = (limits.factor_max > 1) | ((state.asked > 0) & ~state.fitting & ~state.blocked.any(0))
        share = np.minimum(state.basic_share, limits.tenant_max) * (state.managed & kept)
        highest = np.minimum(limits.factor_max * pool.capacity, limits.max_granted)
        spare = np.minimum(spare, highest - np.maximum(np.maximum(quota, state.held), share).sum(0))
    spare = np.maximum(spare, 0)
    excess = np.maximum((want - quota).sum(0) - spare, 0)
    shared = raised(quota, want, intent.share, spare)
    cut = (shared < want) | (quota < state.owed)
    short = cut | intent.withheld
    crowded = short & ~cut & (spare - (shared - quota).sum(0) > np.maximum(state.unit, 0.01 * state.capacity))
    held = np.maximum(quota, pairing.share_lower_ratio(pool.resources, state, shared, short))
    paired = (held < shared) | (pairing.together(pool.resources, short) & ~short & (quota < want))
    if not settled:
        enough = (held >= (1 + intent.smallest_step) * quota) | (held >= state.allowed) | (state.blocked > 0)
        quota = np.where(enough, held, quota)

    if not state.pooled.all():
        want = pairing.unpooled_wants(pool.resources, state, quota) * ~state.pooled
        quota = raised(quota, want, max_min, room(quota))
        short |= quota < want
    return Grants(quota, ceiling, excess, short, crowded, paired)


def reasons(
    pool: Snapshot, state: Standing, limits: Limits, grants: Grants, reclaimed: Flags
) -> NDArray[np.int8]:
    full = np.where(grants.ceiling >= limits.max_granted, Reason.MAX_GRANTED, Reason.POOL_FULL)
    reason = np.where(reclaimed, np.int8(Reason.RECLAIMED), np.int8(Reason.UNUSED))
    # Later lines win.
    reason[grants.paired] = Reason.PAIRED
    np.copyto(reason, full, where=grants.short, casting="unsafe")
    reason[grants.crowded] = Reason.CROWDED
    reason[:, pool.capacity <= 0] = Reason.NO_CAPACITY
    reason[grants.quota >= state.allowed] = Reason.TENANT_MAX
    reason[grants.quota >= state.asked] = Reason.GRANTED
    reason[~state.managed] = Reason.NOT_ASKED
    return reason
