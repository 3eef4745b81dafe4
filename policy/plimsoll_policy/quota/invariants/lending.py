"""Loans: who may have one, and how it follows use down."""

from dataclasses import replace

import numpy as np

from plimsoll_policy.quota.amounts import TINY, Flags, Floats, round_up
from plimsoll_policy.quota.invariants.books import Books
from plimsoll_policy.quota.invariants.lowering import MARGIN, SMALLEST_RECLAIM
from plimsoll_policy.quota.round.memory import Memory
from plimsoll_policy.quota.round.observing import FULL, LONGEST_GAP_SECONDS, ROUNDING, elapsed_since
from plimsoll_policy.quota.round.snapshot import Limits, Snapshot
from plimsoll_policy.quota.round.standing import Standing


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
    return np.where(state.managed, stays, lent), replace(memory, of_tenants=history)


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
