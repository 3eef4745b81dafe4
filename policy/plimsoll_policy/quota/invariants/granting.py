"""Turns what a policy wants into quotas that keep the invariants, whatever it wants. The earlier win.

1. No grant or loan takes the pool's charge above relax factor × capacity, or a group's above its maximum.
2. No grant exceeds the ask or the tenant's maximum, and none lowers a quota.
3. A grant counts once: the result is a whole quota, so writing it again adds nothing.
4. A group gets what it asks up to its guarantee. What it leaves, others may only borrow.
5. Each team gets what it asks up to the basic share, before anyone gets more.
6. While the asks come to under 60% of capacity, each is granted in full.
"""

from typing import NamedTuple

import numpy as np

from plimsoll_policy.quota.amounts import Flags, Floats, round_down
from plimsoll_policy.quota.invariants import lending, pairing, refused
from plimsoll_policy.quota.invariants.books import Books
from plimsoll_policy.quota.round.snapshot import Snapshot
from plimsoll_policy.quota.round.view import Proposal, View
from plimsoll_policy.quota.sharing import Sharing, max_min


class Intent(NamedTuple):
    proposal: Proposal
    # The factor may rise for a guarantee, and room is kept below its highest for basic shares not asked for.
    floating: bool
    share: Sharing
    smallest_step: float  # a partial grant below this share of the quota is not worth a write
    share_owed: Sharing = max_min


class Grants(NamedTuple):
    books: Books
    factor: Floats  # [R]: the intent's, or higher if a guarantee needed that
    excess: Floats  # [R]
    short: Flags  # got less than was wanted, for lack of room
    crowded: Flags  # of those, the ones whom the policy held back though room was left
    paired: Flags  # got less because another resource did


def grant(pool: Snapshot, view: View, intent: Intent, *, settled: bool) -> Grants:
    """A `settled` pool gets only what it is owed, and the loans that refused pods need."""
    state, limits, proposal = view.state, view.limits, intent.proposal
    books, factor = _grant_owed(pool, view, intent)
    ceiling = np.minimum(factor * pool.capacity, limits.max_granted)
    top = _below_basic_shares(view, books) if intent.floating else state.highest

    # Firm quota beyond what is owed.
    want = round_down(proposal.ratio * state.allowed, state.unit)
    want = np.maximum(books.firm, np.where(proposal.ratio >= 1, state.allowed, want) * state.pooled)
    firm_charge = books.firm_charge.sum(0)
    firm_ceiling = np.maximum(ceiling - (books.charge.sum(0) - firm_charge), state.lowest) - books.unclaimed
    if proposal.loans:
        firm_ceiling = np.minimum(firm_ceiling, proposal.loans.firm_factor * state.capacity)
        top = np.minimum(top, ceiling)
    room = firm_ceiling - firm_charge
    spare = np.maximum(np.minimum(room, top - books.charge.sum(0)), 0)
    excess = np.maximum((want - books.firm).sum(0) - spare, 0)
    contested = top - books.charge.sum(0) if proposal.loans else spare
    pressing = view.memory.of_tenants.pressure >= 1
    fair = books.fair_totals(contested, pressing) if intent.floating else state.reach
    shared = books.firm_towards(np.minimum(want, fair), intent.share, room=room, ceiling=top)
    cut, left = shared < want, spare - (shared - books.firm).sum(0)
    scarce = cut | (books.firm < state.owed) | proposal.withheld
    held = np.maximum(books.firm, pairing.share_lower_ratio(pool.resources, state, shared, scarce))
    paired = (held < shared) | (pairing.together(pool.resources, scarce) & ~scarce & (books.firm < want))
    if not settled:
        books = books.with_firm(_worth_writing(view, intent, books.firm, held, state.allowed))

    # Loans, which decide whether a team is short.
    if proposal.loans:
        want = np.minimum(round_down(proposal.loans.total, state.unit), state.reach)
        want = np.maximum(books.total, want * (state.pooled & lending.may_borrow(books, limits, view.memory)))
        shared = books.total_towards(np.minimum(want, fair), intent.share, ceiling=top)
        cut, left = shared < want, top - np.maximum(shared, state.held).sum(0)
        paired = np.zeros(cut.shape, dtype=bool)
        if not settled:
            books = books._replace(total=_worth_writing(view, intent, books.total, shared, state.reach))
    cut = cut | (books.firm < state.owed)
    crowded = proposal.withheld & ~cut & (left > np.maximum(state.unit, 0.01 * state.capacity))

    if not state.pooled.all():
        books, unmet = _grant_unpooled(pool, books, intent)
        cut = cut | unmet
    if limits.lending and state.blocked.any():
        books = books._replace(total=refused.lend_to_refused(books, view.memory))
    if limits.lending and not state.pooled.all():
        follow = pairing.following(pool.resources, state, books.total, books.firm)
        books = books._replace(total=books.total_towards(follow, intent.share_owed, ceiling=state.highest))
    return Grants(books, factor, excess, cut | proposal.withheld, crowded, paired)


def _grant_owed(pool: Snapshot, view: View, intent: Intent) -> tuple[Books, Floats]:
    """Guarantees, and then basic shares. Returns the factor too."""
    state, limits, factor = view.state, view.limits, intent.proposal.factor
    books = Books.opened(state, limits.groups, view.quota, view.lent)
    top = state.highest if intent.floating else state.lowest
    if state.guaranteed.any():
        before = books.firm_charge.sum(0)
        firm = books.firm_towards(
            state.guaranteed, max_min, room=top - before, ceiling=state.highest, guaranteed=True
        )
        books = books.with_firm(firm)
        after = books.firm_charge.sum(0) * state.pooled
        factor = np.clip(after / state.capacity * (after > before), factor, limits.factor_max)
    room = np.minimum(factor * pool.capacity, top - books.unclaimed) - books.firm_charge.sum(0)
    firm = books.firm_towards(state.owed, intent.share_owed, room=room, ceiling=state.highest)
    return books.with_firm(firm), factor


def _below_basic_shares(view: View, books: Books) -> Floats:
    """[R]: the highest ceiling, less the basic shares that are yet to be asked for."""
    state, limits = view.state, view.limits
    # Where real capacity would lie idle, none is kept for an ask of 0, or from a refused pod.
    kept = (limits.factor_max > 1) | ((state.asked > 0) & ~state.fitting & ~state.blocked.any(0))
    share = np.minimum(state.basic_share, limits.tenant_max) * (state.managed & kept)
    unasked: Floats = np.maximum(share - books.charge, 0).sum(0)
    return state.highest - unasked


def _worth_writing(view: View, intent: Intent, old: Floats, new: Floats, most: Floats) -> Floats:
    enough = (new >= (1 + intent.smallest_step) * old) | (new >= most) | (view.state.blocked > 0)
    return np.where(enough, new, old)


def _grant_unpooled(pool: Snapshot, books: Books, intent: Intent) -> tuple[Books, Flags]:
    state = books.state
    want = pairing.unpooled_wants(pool.resources, state, books.firm) * ~state.pooled
    room = state.highest - books.unclaimed - books.firm_charge.sum(0)
    firm = books.firm_towards(want, intent.share_owed, room=room, ceiling=state.highest)
    return books.with_firm(firm), firm < want
