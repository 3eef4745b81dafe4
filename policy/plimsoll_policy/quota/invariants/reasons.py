"""Step 6, explain: says why each quota is what it is."""

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.quota.arrays import TINY, Flags, Floats
from plimsoll_policy.quota.invariants.grants import Grants
from plimsoll_policy.quota.invariants.refused import lacking
from plimsoll_policy.quota.round.snapshot import Reason


def reasons(grants: Grants, *, ceiling: Floats, reclaimed: Flags) -> NDArray[np.int8]:
    """[N, R]: values of Reason."""
    quotas, state, limits = grants.quotas, grants.quotas.state, grants.quotas.state.limits
    lack = lacking(state, quotas.total)
    short = grants.short | ((lack > 0) & (limits.lending is not None))
    least = np.maximum(lack, np.maximum(state.unit, 1e-6 * state.capacity)) * (1 - TINY)  # that would help
    charge = quotas.charge.sum(0)
    reason = np.where(reclaimed, np.int8(Reason.RECLAIMED), np.int8(Reason.UNUSED))
    # Later lines win.
    reason[grants.paired] = Reason.PAIRED
    reason[short] = Reason.POOL_FULL
    reason[short & ((ceiling >= limits.max_granted) | (charge + least > limits.max_granted))] = (
        Reason.MAX_GRANTED
    )
    reason[grants.crowded & (charge + least <= limits.max_granted)] = Reason.CROWDED
    if groups := limits.groups:
        left = groups.least(quotas.group_room(quotas.charge))
        kept = groups.least(groups.room(quotas.charge) - groups.unclaimed(quotas.firm_charge)[:-1]) < least
        kept |= (charge + least <= ceiling) & (charge + least + quotas.unclaimed > ceiling)
        reason[short & kept & (lack <= 0 if limits.lending else True)] = Reason.RESERVED
        reason[(short | ~reclaimed) & (left < least)] = Reason.GROUP_MAX  # using it would bring no more
        # Where nobody holds more than a guarantee, the pool is too small, and no wait would help.
        slack = TINY * state.capacity
        above = quotas.charge > state.guaranteed + slack
        reason[(quotas.firm < state.guaranteed - slack) & (above.sum(0) > above)] = Reason.GUARANTEE_WAITS
    reason[:, state.given.capacity <= 0] = Reason.NO_CAPACITY
    capped = (state.most_firm < state.asked) & (quotas.total + lack >= state.most_firm)
    reason[capped] = Reason.TENANT_MAX
    reason[quotas.firm >= state.asked] = Reason.GRANTED
    reason[~state.managed] = Reason.NOT_ASKED
    return reason
