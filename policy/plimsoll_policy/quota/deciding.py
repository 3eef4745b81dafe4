"""One round for one pool."""

import logging
from dataclasses import replace

import numpy as np

from plimsoll_policy.quota.amounts import TINY, Floats
from plimsoll_policy.quota.invariants.granting import Intent, grant
from plimsoll_policy.quota.invariants.lending import lower_loans
from plimsoll_policy.quota.invariants.lowering import lower
from plimsoll_policy.quota.invariants.reasons import reasons
from plimsoll_policy.quota.invariants.refused import count_untaken, lacking
from plimsoll_policy.quota.proposers.masp import Model
from plimsoll_policy.quota.proposers.rule import Rule
from plimsoll_policy.quota.round.memory import Memory
from plimsoll_policy.quota.round.observing import observe
from plimsoll_policy.quota.round.snapshot import Decider, Decision, Fallback, Limits, Snapshot
from plimsoll_policy.quota.round.standing import checksum, read_standing
from plimsoll_policy.quota.round.view import Policy, Proposal, View
from plimsoll_policy.quota.sharing import max_min, proportionally

REVIEW_SECONDS = 900.0  # until then, history alone moves no quota and no factor
SMALLEST_STEP = 0.01

logger = logging.getLogger(__name__)


def decide(pool: Snapshot, limits: Limits, memory: Memory, *, model: Policy | None, now: float) -> Decision:
    """Decides with MASP, with its rule, or without a model by max-min at the lowest factor.

    Each falls back to the next. Changes none of its inputs.
    """
    # 1. Lower what is to be lowered, which makes room for the rest, and learn from what was deployed.
    view = prepare(pool, limits, memory.aligned(pool.tenants, pool.resources), now=now)
    state, memory = view.state, view.memory

    # 2. Ask the policy.
    intent, decider, fallback = _choose(model, view)
    mark = list(Decider).index(decider)
    settled = (
        0 <= now - memory.settled_time < REVIEW_SECONDS
        and np.array_equal(view.quota, state.quota)
        and memory.settled_state == checksum(state, view.quota, view.quota + view.lent, limits) + mark
    )
    if settled:
        factor = np.clip(memory.of_pool.factor, limits.factor_min, limits.factor_max)
        intent = intent._replace(proposal=intent.proposal._replace(factor=factor))

    # 3. Grant and lend, within the invariants.
    grants = grant(pool, view, intent, settled=settled)
    books, memory = grants.books, remember(view, grants.books.firm, grants.factor)

    # 4. Say what was decided. The factor that is told covers the loans, which only its maximum bounds.
    lent, charge = books.total - books.firm, books.charge.sum(0)
    grew = (books.total > view.quota + view.lent).any(0) & (state.lent + view.lent).any(0)
    covered = (grew | (lent.any(0) & (limits.lending is not None))) & state.pooled
    factor = np.clip(covered * charge / state.capacity * (1 + 1e-12), grants.factor, limits.factor_max)
    ceiling = np.minimum(factor * pool.capacity, limits.max_granted)
    met = np.where(books.firm >= state.asked, 1, books.firm / np.maximum(state.asked, TINY))
    return Decision(
        quota=np.where(state.managed, books.firm, pool.quota),
        lent=lent,
        ratio=np.where(state.managed, met, np.nan),
        proposed_ratio=met if decider is Decider.MAX_MIN else intent.proposal.ratio,
        credit=memory.of_tenants.credit,
        reason=reasons(pool, limits, grants, ceiling=ceiling, reclaimed=memory.of_tenants.before_reclaim > 0),
        stuck=lacking(books) > 0,
        basic_share=state.basic_share,
        factor=factor,
        ceiling=ceiling,
        charge=charge,
        group_charge=limits.groups.totals(books.charge) if limits.groups else np.empty((0, len(charge))),
        excess=grants.excess,
        guarded=intent.proposal.guarded & state.pooled,
        decided_by=decider,
        fallback=fallback,
        memory=replace(
            memory,
            settled_state=checksum(state, books.firm, books.total, limits) + mark,
            settled_time=memory.settled_time if settled else now,
        ),
    )


def prepare(pool: Snapshot, limits: Limits, memory: Memory, *, now: float) -> View:
    state = read_standing(pool, limits)
    quota, memory = lower(pool, state, limits, memory, now=now)
    lent, memory = lower_loans(pool, state, limits, memory, quota, now=now)
    if limits.lending and pool.blocked is not None:
        memory = count_untaken(state, memory, now=now)
    return View(state, limits, observe(state, memory, now=now), quota, lent)


def following(proposal: Proposal) -> Intent:
    return Intent(proposal, floating=True, share=proportionally, smallest_step=SMALLEST_STEP)


def remember(view: View, firm: Floats, factor: Floats) -> Memory:
    history = view.memory.of_tenants
    reclaimed = firm < np.minimum(history.before_reclaim * (1 - 1e-6), view.state.allowed)
    return replace(
        view.memory,
        of_tenants=history._replace(before_reclaim=history.before_reclaim * reclaimed),
        of_pool=view.memory.of_pool._replace(factor=factor),
    )


def _choose(model: Policy | None, view: View) -> tuple[Intent, Decider, Fallback | None]:
    chain: list[Policy] = [model, model.rule] if isinstance(model, Model) else [model] if model else []
    first_failure = None
    for policy in chain:
        answer = _ask(policy, view)
        if isinstance(answer, Proposal):
            return (
                following(answer),
                Decider.RULE if isinstance(policy, Rule) else Decider.MASP,
                first_failure,
            )
        first_failure = first_failure or answer
    return _max_min(view), Decider.MAX_MIN, first_failure


def _ask(model: Policy, view: View) -> Proposal | Fallback:
    vector, table, limits = view.state.capacity.shape, view.quota.shape, view.limits
    try:
        with np.errstate(all="ignore"):
            proposal = model.propose(view)
        factor = np.asarray(proposal.factor, dtype=float).reshape(vector)
        ratio = np.asarray(proposal.ratio, dtype=float).reshape(table)
        loans = proposal.loans if limits.lending else None
        lent = (loans.total.reshape(table), loans.firm_factor.reshape(vector)) if loans else ()
    except Exception:  # whatever is wrong with a model, requests must still be answered
        logger.debug("The quota model failed", exc_info=True)
        return Fallback.ERROR
    if not all(np.isfinite(part).all() for part in (factor, ratio, *lent)):
        return Fallback.NOT_FINITE
    if ((factor < limits.factor_min) | (factor > limits.factor_max)).any() or (abs(ratio - 0.5) > 0.5).any():
        return Fallback.OUT_OF_RANGE
    return proposal._replace(factor=factor, ratio=ratio, loans=loans)


def _max_min(view: View) -> Intent:
    factor = np.zeros_like(view.state.capacity) + view.limits.factor_min
    history = view.memory.of_tenants
    # Reclaimed quota would otherwise go straight back to its idle holder.
    resting = (history.before_reclaim > 0) & (history.pressure < 1)
    return Intent(
        Proposal(factor, (~resting).astype(float)), floating=False, share=max_min, smallest_step=0.0
    )
