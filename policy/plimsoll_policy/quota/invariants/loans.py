"""Step 2, lower: a loan follows use down. Also who may have one before any pod is refused."""

from dataclasses import replace

import numpy as np

from plimsoll_policy.quota.arrays import TINY, Flags, Floats, larger, namespace, round_up, smaller, where
from plimsoll_policy.quota.invariants.guard import overspent
from plimsoll_policy.quota.invariants.reclaim import MARGIN, SMALLEST_RECLAIM
from plimsoll_policy.quota.round.history import FULL, LONGEST_GAP_SECONDS, ROUNDING
from plimsoll_policy.quota.round.memory import Memory
from plimsoll_policy.quota.round.state import State


def lower_loans(state: State, memory: Memory, firm: Floats, elapsed: Floats) -> tuple[Floats, Memory]:
    """Returns the loans that stay, [N, R]. A first grant also gets one, for the pods that already run."""
    lending, first_grant = state.limits.lending, namespace(firm).isnan(state.given.quota)
    if not (lending or state.lent.any() or first_grant.any()):
        return state.lent, memory
    covering = larger(state.lent, first_grant * smaller(state.deployed, state.most_firm))
    most = state.asked * (1 + (lending.above_ask if lending else 0.0)) - firm
    lent = where(state.managed, smaller(covering, most), covering)
    in_use = larger(round_up(state.occupied, state.unit) - firm, 0)
    if not lending:
        return where(state.managed, smaller(lent, in_use), lent), memory

    def needed(use: Floats) -> Floats:
        return (use > firm) * (round_up(use * (1 + MARGIN), state.unit) - firm)

    history, peak_used = memory.of_tenants, state.given.peak_used
    use = state.occupied if peak_used is None else np.fmax(state.occupied, peak_used)
    idle = (lent > 0) & ((use <= firm) | (needed(use) < lent - SMALLEST_RECLAIM * (firm + lent)))
    idle = idle & (elapsed <= LONGEST_GAP_SECONDS)
    same_loan = state.total <= history.quota * (1 + 1e-6)
    seconds = (history.loan_idle_seconds * same_loan + elapsed) * idle
    high = larger(history.loan_high * same_loan, use) * idle
    due = idle & (seconds >= lending.idle_seconds)
    followed = where(due, smaller(lent, needed(high)), lent)
    stays = where(recalled(state, memory, firm, firm + lent), smaller(followed, in_use), followed)
    history = history._replace(loan_idle_seconds=seconds * ~due, loan_high=high * ~due)
    return where(state.managed, stays, lent), replace(memory, of_tenants=history)


def recalled(state: State, memory: Memory, firm: Floats, total: Floats) -> Flags:
    """Where idle loans end at once: the pool is overrun, or a bound is passed if what is owed is counted."""
    limits, slack = state.limits, TINY * state.capacity
    claimed = larger(larger(total, state.occupied), state.owed)
    # Once the budget is overspent, a loan whose pods have ended must not bring the overrun back.
    debt = overspent(memory.of_pool) * (limits.factor_min <= 1)
    load = state.occupied.sum(0)
    if debt.any():
        idle_loans, idle_firm = total - larger(firm, state.occupied), firm - state.occupied
        load = load + (debt > 0) * larger(idle_loans, 0).sum(0) + debt * larger(idle_firm, 0).sum(0)
    overrun = state.pooled & (load > state.capacity * (1 + ROUNDING))
    needed: Flags = overrun | (claimed.sum(0) > state.highest + slack) | (total > limits.tenant_max + slack)
    if groups := limits.groups:
        needed = needed | (groups.least(groups.room(claimed)) < -slack)
    return needed


def may_borrow(state: State, memory: Memory, firm: Floats, total: Floats) -> Flags:
    """[N, R]: a team that uses all of its firm quota, or half of it and has just asked for more."""
    asking_more = (memory.of_tenants.fresh_seconds > 0) & (state.deployed >= firm / 2)
    using = (state.deployed + state.blocked >= FULL * firm) | asking_more
    return using & state.managed & state.pooled & ~recalled(state, memory, firm, total)
