"""Loans: who may have one, the loan that lets a refused pod in, and how a loan follows use down."""

from dataclasses import replace

import numpy as np

from plimsoll_policy.quota.amounts import HOUR, TINY, Flags, Floats, round_up
from plimsoll_policy.quota.invariants.books import Books
from plimsoll_policy.quota.invariants.guard import safe_room
from plimsoll_policy.quota.invariants.lowering import MARGIN, SMALLEST_RECLAIM
from plimsoll_policy.quota.round.memory import Memory
from plimsoll_policy.quota.round.observing import FULL, LONGEST_GAP_SECONDS, ROUNDING, elapsed_since
from plimsoll_policy.quota.round.snapshot import Limits, Snapshot
from plimsoll_policy.quota.round.standing import Standing

WAKING = 0.05  # of capacity: not lent to a refused pod, where that much idle firm quota could wake
TURN_SECONDS = 30.0  # to take up a loan, while another team's refused pod needs the room


def lower_loans(
    pool: Snapshot, state: Standing, limits: Limits, memory: Memory, firm: Floats, *, now: float
) -> tuple[Floats, Memory]:
    """Returns the loans that stay. A first grant also gets one, for the pods that already run."""
    running = np.where(np.isnan(pool.quota), np.minimum(state.deployed, state.allowed), 0)
    lent = np.maximum(state.lent, running)
    above_ask = limits.lending.above_ask if limits.lending else 0.0
    lent = np.where(state.managed, np.minimum(lent, state.asked * (1 + above_ask) - firm), lent)
    in_use = np.maximum(round_up(state.occupied, state.unit) - firm, 0)
    if not limits.lending:
        return np.where(state.managed, np.minimum(lent, in_use), lent), memory

    def kept(use: Floats) -> Floats:
        return np.where(use > firm, round_up(use * (1 + MARGIN), state.unit) - firm, 0)

    history, elapsed = memory.of_tenants, elapsed_since(memory, now)
    use = state.occupied if pool.peak_used is None else np.fmax(state.occupied, pool.peak_used)
    idle = (lent > 0) & ((use <= firm) | (kept(use) < lent - SMALLEST_RECLAIM * (firm + lent)))
    idle = idle & (elapsed <= LONGEST_GAP_SECONDS)
    same_loan = state.total <= history.quota * (1 + 1e-6)
    seconds = (history.loan_idle_seconds * same_loan + elapsed) * idle
    high = np.maximum(history.loan_high * same_loan, use) * idle
    due = idle & (seconds >= limits.lending.idle_seconds)
    stays = np.where(due, np.minimum(lent, kept(high)), lent)
    stays = np.where(recalled(state, limits, firm + lent), np.minimum(stays, in_use), stays)
    history = history._replace(loan_idle_seconds=seconds * ~due, loan_high=high * ~due)
    if pool.blocked is not None:
        earlier, since = history.untaken_seconds * np.exp(-elapsed / HOUR), np.minimum(elapsed, TURN_SECONDS)
        history = history._replace(untaken_seconds=earlier + since * _untaken(state))
    return np.where(state.managed, stays, lent), replace(memory, of_tenants=history)


def _untaken(state: Standing) -> Flags:
    """Where a loan stands ready for pods that have not come back since their refusal, or are on no node."""
    expected = np.minimum(_expected(state, _beyond(state, state.total).max(1) == 0), state.total)
    return expected > np.maximum(state.quota, state.occupied) * (1 + 1e-6)


def _expected(state: Standing, served: Flags) -> Floats:
    """The use once all admitted pods run, and the refused pods of the tenants that are `served`."""
    return np.maximum(state.used, state.occupied + state.blocked * served[:, None])


def recalled(state: Standing, limits: Limits, total: Floats) -> Flags:
    """Where idle loans end at once: the pool is overrun, or a bound is passed if what is owed is counted."""
    claimed, slack = np.maximum(np.maximum(total, state.occupied), state.owed), TINY * state.capacity
    overrun = state.pooled & (state.occupied.sum(0) > state.capacity * (1 + ROUNDING))
    needed: Flags = overrun | (claimed.sum(0) > state.highest + slack) | (total > limits.tenant_max + slack)
    if groups := limits.groups:
        needed = needed | (groups.least(groups.room(claimed)) < -slack)
    return needed


def may_borrow(books: Books, limits: Limits, memory: Memory) -> Flags:
    """A team that uses all of its firm quota, or half of it and has just asked for more."""
    state, firm = books.state, books.firm
    asking_more = (memory.of_tenants.fresh_seconds > 0) & (state.deployed >= firm / 2)
    using = (state.deployed + state.blocked >= FULL * firm) | asking_more
    return using & state.managed & ~recalled(state, limits, books.total)


def lacking(books: Books) -> Floats:
    """What each tenant's refused pods need beyond its quota."""
    return _beyond(books.state, books.total)


def _beyond(state: Standing, total: Floats) -> Floats:
    lack = (state.occupied + state.blocked - total) * (state.managed & (state.blocked > 0))
    return np.where(lack > TINY * total, lack, 0)


def lend_to_refused(books: Books, limits: Limits, memory: Memory) -> Floats:
    """Lends a team all that its refused pods need, or nothing, while the pool has real room for them.

    Idle loans that hold that room end, and it is kept for the team until the lower quotas are enforced.
    Teams who have let fewest turns pass go first, then those who have borrowed least for their basic share.
    Returns the totals.
    """
    state, groups, charge = books.state, books.groups, books.charge
    need = np.minimum(round_up(state.occupied + state.blocked, state.unit), state.reach)
    lack = lacking(books)
    wanted = np.where(lack > 0, np.maximum(need, books.total), books.total)
    more, slack = np.maximum(wanted - charge, 0), TINY * state.capacity

    # A loan that has been lowered holds its room until the API server enforces that.
    enforced = np.where(state.managed & (state.held > state.used), charge, books.total)
    idle_loans = np.maximum(enforced - np.maximum(books.firm, state.occupied), 0)
    idle_firm = np.maximum(books.firm - state.occupied, 0)
    waking = np.minimum(idle_firm.sum(0), WAKING * state.capacity)
    real = safe_room(state, memory.of_pool) * state.capacity - idle_loans.sum(0) - waking
    # The pods will also take the quota that their team has left.
    taken = np.where(lack > 0, more + idle_firm, 0)
    unpromised, hard = state.lowest - charge.sum(0), state.highest - charge.sum(0)
    real = np.where(state.pooled, real, np.inf)
    members = groups.members if groups else np.zeros((0, len(charge)), dtype=bool)
    group_room = groups.room(charge) if groups else np.empty((0, len(hard)))

    passed = memory.of_tenants.untaken_seconds.max(1) // TURN_SECONDS
    fair = books.fair_totals(np.minimum(hard, np.maximum(unpromised, real)))
    # No share of the room is saved for a team that does not take up what it is lent.
    its_turn = (books.total < fair) | (passed < passed[state.blocked.any(1)].max())[:, None]
    possible = (lack <= 0) | ((books.total + lack <= state.reach + slack) & its_turn)
    borrowed = (wanted - books.firm) * state.pooled / np.maximum(state.basic_share, TINY * state.capacity)
    rows = np.flatnonzero(lack.any(1) & possible.all(1))

    lenders = np.flatnonzero(idle_loans.any(1))
    lenders = lenders[np.lexsort((-(idle_loans / state.capacity)[lenders].max(1), -passed[lenders]))]
    total, served = books.total.copy(), lack.max(1) == 0
    for row in rows[np.lexsort((borrowed[rows].max(1), passed[rows]))]:
        inside = members[:, row]
        unreal = np.minimum(more[row] - unpromised, taken[row] - real)
        missing = np.vstack([unreal, more[row] - hard, more[row] - group_room[inside]]) - slack
        missing = np.where(lack[row] > 0, missing, 0)
        if (missing > 0).any():
            others = lenders[lenders != row]
            # Only a team that has let more turns pass loses the room for pods that are on their way.
            kept = np.where((passed <= passed[row])[:, None], _expected(state, served), state.occupied)
            kept = np.maximum(books.firm, round_up(kept, state.unit))[others]
            # A ceiling is still charged for admitted pods that are on no node.
            uncharged = enforced[others] - np.maximum(kept, state.used[others])
            of_groups = uncharged * members[inside][:, others, None]
            ending = _giving_way(np.array([enforced[others] - kept, uncharged, *of_groups]), missing)
            if not ending.any():
                continue
            total[others] = np.where(ending, np.minimum(total[others], kept), total[others])
        else:
            total[row] = wanted[row]
        served[row] = True
        hard, unpromised, real = hard - more[row], unpromised - more[row], real - taken[row]
        group_room[inside] -= more[row]
    return total


def _giving_way(frees: Floats, missing: Floats) -> Flags:
    """The first loans whose end makes up what is missing under each bound, or none if all would not.

    `frees` is [bounds, loans, R], and `missing` [bounds, R].
    """
    frees = np.maximum(frees, 0)
    needed = (frees > 0) & (frees.cumsum(1) - frees < missing[:, None])
    ending: Flags = needed.any(0) & (frees.sum(1) >= missing).all()
    return ending
