"""The one place where refused pods are served: a team gets all that they need, or nothing.

Without loans they get firm quota, out of the capacity that is promised to nobody. With loans they also get
the room that is really free, and idle loans give way to them.
"""

from dataclasses import replace

import numpy as np

from plimsoll_policy.quota.arrays import HOUR, TINY, Flags, Floats, round_up
from plimsoll_policy.quota.invariants import guard
from plimsoll_policy.quota.invariants.quotas import Quotas
from plimsoll_policy.quota.round.memory import Memory
from plimsoll_policy.quota.round.state import State

TURN_SECONDS = 30.0  # to take up a loan, while another team's refused pod needs the room


def lacking(state: State, total: Floats) -> Floats:
    """[N, R]: what each team's refused pods need beyond this quota."""
    lack = (state.occupied + state.blocked - total) * (state.managed & (state.blocked > 0))
    return np.where(lack > TINY * total, lack, 0)


def count_untaken(state: State, memory: Memory, elapsed: Floats) -> Memory:
    """Times the loans that stand ready for pods that have not come back, or are on no node."""
    expected = np.minimum(_expected(state, lacking(state, state.total).max(1) == 0), state.total)
    untaken = expected > np.maximum(state.firm, state.occupied) * (1 + 1e-6)
    history = memory.of_tenants
    seconds = history.untaken_seconds * np.exp(-elapsed / HOUR) + np.minimum(elapsed, TURN_SECONDS) * untaken
    return replace(memory, of_tenants=history._replace(untaken_seconds=seconds))


def serve_refused(quotas: Quotas, memory: Memory, room_to_lend: Floats | None) -> tuple[Quotas, bool]:
    """Also says whether a pod waits for loans that have given way to it.

    Their room is free only when the API server enforces the lower quotas, so a later round lends it.
    """
    state = quotas.state
    if state.given.blocked is None or not (lack := lacking(state, quotas.total)).any():
        return quotas, False
    need = np.minimum(round_up(state.occupied + state.blocked, state.unit), state.most_total)
    wanted = np.where(lack > 0, np.maximum(need, quotas.total), quotas.total)
    passed = memory.of_tenants.untaken_seconds.max(1) // TURN_SECONDS  # [N]: turns that it has let pass
    lenders = _Lenders(quotas, passed)
    room = _Room(quotas, memory, room_to_lend, lenders.idle)

    total, served, making_way = quotas.total.copy(), lack.max(1) == 0, False
    for team in _queue(quotas, lack, wanted, passed, room.left()):
        more = np.maximum(wanted[team] - quotas.charge[team], 0)
        missing = np.where(lack[team] > 0, room.missing(team, more), 0)
        if not (missing > 0).any():
            total[team] = np.where(lack[team] > 0, wanted[team], total[team])
        elif (lowered := lenders.giving_way(team, missing, served)) is not None:
            total, making_way = np.minimum(total, lowered), True
        else:
            continue
        served[team] = True
        room.take(team, more, lack[team] > 0)
    if state.limits.lending:
        return quotas.with_total(total), making_way
    return quotas.with_firm(np.where(total > quotas.total, total, quotas.firm)), False


def _queue(quotas: Quotas, lack: Floats, wanted: Floats, passed: Floats, room: Floats) -> list[int]:
    """Teams who have let fewest turns pass go first, then those who borrow least for their basic share."""
    state = quotas.state
    # No share of the room is saved for a team that does not take up what it is lent.
    its_turn = (quotas.total < quotas.fair_totals(room)) | (passed < passed[state.blocked.any(1)].max())[
        :, None
    ]
    within_ask = quotas.total + lack <= state.most_total + TINY * state.capacity
    teams = np.flatnonzero(lack.any(1) & ((lack <= 0) | (within_ask & its_turn)).all(1))
    borrowed = (wanted - quotas.firm) * state.pooled / np.maximum(state.basic_share, TINY * state.capacity)
    return list(teams[np.lexsort((borrowed[teams].max(1), passed[teams]))])


class _Room:
    """What is left under each bound, as teams are served. Each is [R], and that of the groups is [G, R]."""

    def __init__(self, quotas: Quotas, memory: Memory, to_lend: Floats | None, idle_loans: Floats) -> None:
        state, charge, lends = quotas.state, quotas.charge.sum(0), quotas.state.limits.lending is not None
        self.slack, self.members = TINY * state.capacity, _members(state)
        self.idle_firm = np.maximum(quotas.firm - state.occupied, 0)  # [N, R]
        self.under_ceiling = state.highest - charge
        self.in_groups = quotas.group_room(quotas.charge, less_guarantees=not lends)
        if lends:
            if to_lend is None:
                to_lend = guard.plain_room_to_lend(state, memory.of_pool, quotas.firm)
            self.free = np.where(state.pooled, to_lend - idle_loans.sum(0), np.inf)
            self.unpromised = np.minimum(self.free, state.lowest - charge)
        else:
            self.free = np.full_like(charge, -np.inf)
            self.unpromised = state.lowest - charge - quotas.unclaimed

    def left(self) -> Floats:
        left: Floats = np.minimum(self.under_ceiling, np.maximum(self.unpromised, self.free))
        return left

    def missing(self, team: int, more: Floats) -> Floats:
        """A row for the free room, one for the pool's ceiling, and one for each of the team's groups."""
        # The pods will also take the firm quota that their team has left, which may have been lent out.
        free = np.minimum(more - self.unpromised, more + self.idle_firm[team] - self.free)
        in_groups = more - self.in_groups[self.members[:, team]]
        return np.vstack([free, more - self.under_ceiling, in_groups]) - self.slack

    def take(self, team: int, more: Floats, lacks: Flags) -> None:
        self.under_ceiling -= more
        self.unpromised -= more
        self.in_groups[self.members[:, team]] -= more
        self.free -= (more + self.idle_firm[team]) * lacks


class _Lenders:
    """The teams with idle loans: those who have let most turns pass first, then the largest."""

    def __init__(self, quotas: Quotas, passed: Floats) -> None:
        state = quotas.state
        self.state, self.firm, self.passed = state, quotas.firm, passed
        # A lowered loan holds its room until the API server enforces that.
        self.enforced = np.where(state.managed & (state.held > state.used), quotas.charge, quotas.total)
        self.idle = np.maximum(self.enforced - np.maximum(quotas.firm, state.occupied), 0)
        teams = np.flatnonzero(self.idle.any(1) & (state.limits.lending is not None))
        self.order = teams[np.lexsort((-(self.idle / state.capacity)[teams].max(1), -passed[teams]))]

    def giving_way(self, borrower: int, missing: Floats, served: Flags) -> Floats | None:
        """[N, R]: totals at which the first lenders make up what is `missing`, and inf for the rest.

        None if all of them together would not.
        """
        state, others = self.state, self.order[self.order != borrower]
        if not len(others):
            return None
        # Only a team that has let more turns pass loses the room for pods that are on their way.
        keeps_turn = (self.passed <= self.passed[borrower])[:, None]
        pods = np.where(keeps_turn, _expected(state, served), state.occupied)
        floor = np.maximum(self.firm, round_up(pods, state.unit))[others]
        # A ceiling is still charged for pods that are on no node.
        uncharged = self.enforced[others] - np.maximum(floor, state.used[others])
        members = _members(state)
        in_groups = uncharged * members[members[:, borrower]][:, others, None]
        freed = np.maximum([self.enforced[others] - floor, uncharged, *in_groups], 0)  # [bounds, lenders, R]
        if (freed.sum(1) < missing).any():
            return None
        needed = ((freed > 0) & (freed.cumsum(1) - freed < missing[:, None])).any(0)
        lowered = np.full(self.firm.shape, np.inf)
        lowered[others] = np.where(needed, floor, np.inf)
        return lowered


def _members(state: State) -> Flags:
    """[G, N]"""
    groups = state.limits.groups
    return groups.members if groups else np.zeros((0, len(state.firm)), dtype=bool)


def _expected(state: State, served: Flags) -> Floats:
    """The use once all admitted pods run, and the refused ones that fit: all, if their team is `served`."""
    return np.maximum(state.used, state.occupied + np.where(served[:, None], state.blocked, state.admissible))
