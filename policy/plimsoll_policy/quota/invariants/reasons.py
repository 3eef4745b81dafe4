"""Says why each quota is what it is."""

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.quota.amounts import TINY, Flags, Floats
from plimsoll_policy.quota.invariants.granting import Grants
from plimsoll_policy.quota.invariants.refused import lacking
from plimsoll_policy.quota.round.snapshot import Limits, Reason, Snapshot


def reasons(
    pool: Snapshot, limits: Limits, grants: Grants, *, ceiling: Floats, reclaimed: Flags
) -> NDArray[np.int8]:
    books, state = grants.books, grants.books.state
    lack = lacking(books)
    short = grants.short | ((lack > 0) & (limits.lending is not None))
    least = np.maximum(lack, np.maximum(state.unit, 1e-6 * state.capacity)) * (1 - TINY)  # that would help
    charge = books.charge.sum(0)
    reason = np.where(reclaimed, np.int8(Reason.RECLAIMED), np.int8(Reason.UNUSED))
    # Later lines win.
    reason[grants.paired] = Reason.PAIRED
    reason[short] = Reason.POOL_FULL
    reason[short & ((ceiling >= limits.max_granted) | (charge + least > limits.max_granted))] = (
        Reason.MAX_GRANTED
    )
    reason[grants.crowded & (charge + least <= limits.max_granted)] = Reason.CROWDED
    if groups := limits.groups:
        left = groups.least(groups.room(books.charge))
        kept = groups.least(groups.room(books.charge) - groups.unclaimed(books.firm_charge)[:-1]) < least
        kept |= (charge + least <= ceiling) & (charge + least + books.unclaimed > ceiling)
        reason[short & kept & (lack <= 0 if limits.lending else True)] = Reason.RESERVED
        reason[short & (left < least)] = Reason.GROUP_MAX
        # Where nobody holds more than a guarantee, the pool is too small, and no wait would help.
        slack = TINY * state.capacity
        above = books.charge > state.guaranteed + slack
        reason[(books.firm < state.guaranteed - slack) & (above.sum(0) > above)] = Reason.GUARANTEE_WAITS
    reason[:, pool.capacity <= 0] = Reason.NO_CAPACITY
    capped = (state.allowed < state.asked) & (books.total + lack >= state.allowed)
    reason[capped] = Reason.TENANT_MAX
    reason[books.firm >= state.asked] = Reason.GRANTED
    reason[~state.managed] = Reason.NOT_ASKED
    return reason
