"""The loan that lets a refused pod in, and the idle loans that give way to it."""

from dataclasses import replace

import numpy as np

from plimsoll_policy.quota.amounts import HOUR, TINY, Flags, Floats, round_up
from plimsoll_policy.quota.invariants.books import Books
from plimsoll_policy.quota.invariants.guard import room_for_refused
from plimsoll_policy.quota.round.memory import Memory
from plimsoll_policy.quota.round.observing import elapsed_since
from plimsoll_policy.quota.round.standing import Standing

WAKING = 0.05  # of capacity: not lent to a refused pod, where that much idle firm quota could wake
TURN_SECONDS = 30.0  # to take up a loan, while another team's refused pod needs the room


def lacking(books: Books) -> Floats:
    """What each tenant's refused pods need beyond its quota."""
    return _beyond(books.state, books.total)


def count_untaken(state: Standing, memory: Memory, *, now: float) -> Memory:
    """Times the loans that stand ready for pods that have not come back, or are on no node."""
    expected = np.minimum(_expected(state, _beyond(state, state.total).max(1) == 0), state.total)
    untaken = expected > np.maximum(state.quota, state.occupied) * (1 + 1e-6)
    history, elapsed = memory.of_tenants, elapsed_since(memory, now)
    seconds = history.untaken_seconds * np.exp(-elapsed / HOUR) + np.minimum(elapsed, TURN_SECONDS) * untaken
    return replace(memory, of_tenants=history._replace(untaken_seconds=seconds))


def lend_to_refused(books: Books, memory: Memory) -> Floats:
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

    # 1. The room under each bound. A lowered loan holds its room until the API server enforces that.
    enforced = np.where(state.managed & (state.held > state.used), charge, books.total)
    idle_loans = np.maximum(enforced - np.maximum(books.firm, state.occupied), 0)
    idle_firm = np.maximum(books.firm - state.occupied, 0)
    waking = np.minimum(idle_firm.sum(0), WAKING * state.capacity)
    real = room_for_refused(state, memory.of_pool) * state.capacity - idle_loans.sum(0) - waking
    # The pods will also take the quota that their team has left.
    taken = np.where(lack > 0, more + idle_firm, 0)
    unpromised, hard = state.lowest - charge.sum(0), state.highest - charge.sum(0)
    real = np.where(state.pooled, real, np.inf)
    members = groups.members if groups else np.zeros((0, len(charge)), dtype=bool)
    group_room = groups.room(charge) if groups else np.empty((0, len(hard)))

    # 2. Who may borrow, and whose loans may end, each in order.
    passed = memory.of_tenants.untaken_seconds.max(1) // TURN_SECONDS
    fair = books.fair_totals(np.minimum(hard, np.maximum(unpromised, real)))
    # No share of the room is saved for a team that does not take up what it is lent.
    its_turn = (books.total < fair) | (passed < passed[state.blocked.any(1)].max())[:, None]
    possible = (lack <= 0) | ((books.total + lack <= state.reach + slack) & its_turn)
    borrowed = (wanted - books.firm) * state.pooled / np.maximum(state.basic_share, TINY * state.capacity)
    rows = np.flatnonzero(lack.any(1) & possible.all(1))
    lenders = np.flatnonzero(idle_loans.any(1))
    lenders = lenders[np.lexsort((-(idle_loans / state.capacity)[lenders].max(1), -passed[lenders]))]

    # 3. Serve them.
    total, served = books.total.copy(), lack.max(1) == 0
    written = np.maximum(state.total, state.held)
    for row in rows[np.lexsort((borrowed[rows].max(1), passed[rows]))]:
        inside = members[:, row]
        unreal = np.minimum(more[row] - unpromised, taken[row] - real)
        missing = np.vstack([unreal, more[row] - hard, more[row] - group_room[inside]]) - slack
        missing = np.where(lack[row] > 0, missing, 0)
        at_once = True
        if (missing > 0).any():
            others = lenders[lenders != row]
            beside = members[inside][:, others]
            # Only a team that has let more turns pass loses the room for pods that are on their way.
            kept = np.where((passed <= passed[row])[:, None], _expected(state, served), state.occupied)
            kept = np.maximum(books.firm, round_up(kept, state.unit))
            # What this round has lent is free at once. To wait would let the next round lend it again.
            floor = np.maximum(kept, written)[others]
            ending = _giving_way(enforced[others], floor, state.used[others], beside, missing)
            if not ending.any():
                at_once, floor = False, kept[others]
                ending = _giving_way(enforced[others], floor, state.used[others], beside, missing)
            if not ending.any():
                continue
            total[others] = np.where(ending, np.minimum(total[others], floor), total[others])
        if at_once:
            total[row] = np.where(lack[row] > 0, wanted[row], total[row])
        served[row] = True
        hard, unpromised, real = hard - more[row], unpromised - more[row], real - taken[row]
        group_room[inside] -= more[row]
    return total


def _beyond(state: Standing, total: Floats) -> Floats:
    lack = (state.occupied + state.blocked - total) * (state.managed & (state.blocked > 0))
    return np.where(lack > TINY * total, lack, 0)


def _expected(state: Standing, served: Flags) -> Floats:
    """The use once all admitted pods run, and the refused ones that fit: all, if their tenant is `served`."""
    return np.maximum(state.used, state.occupied + np.where(served[:, None], state.blocked, state.admissible))


def _giving_way(totals: Floats, floor: Floats, used: Floats, beside: Flags, missing: Floats) -> Flags:
    """The first `totals` whose fall to `floor` makes up what is missing, or none if all would not.

    `missing` has a row for the real room, one for the pool's ceiling, and one for each of the borrower's
    groups. `beside` says which lenders are in each of those groups.
    """
    uncharged = totals - np.maximum(floor, used)  # a ceiling is still charged for pods that are on no node
    frees = np.maximum([totals - floor, uncharged, *(uncharged * beside[:, :, None])], 0)
    needed = (frees > 0) & (frees.cumsum(1) - frees < missing[:, None])
    ending: Flags = needed.any(0) & (frees.sum(1) >= missing).all()
    return ending
