"""One round for one pool, in six steps. docs/methods/quota.md says what each is for."""

import logging
from dataclasses import replace

import numpy as np

from plimsoll_policy.quota.arrays import TINY, Floats, ones_where, smaller
from plimsoll_policy.quota.invariants.grants import Grants, grant
from plimsoll_policy.quota.invariants.loans import lower_loans
from plimsoll_policy.quota.invariants.reasons import reasons
from plimsoll_policy.quota.invariants.reclaim import lower_firm
from plimsoll_policy.quota.invariants.refused import count_untaken, lacking
from plimsoll_policy.quota.proposers.masp import Model
from plimsoll_policy.quota.proposers.rule import Rule
from plimsoll_policy.quota.round.history import elapsed_since, observe
from plimsoll_policy.quota.round.memory import Memory
from plimsoll_policy.quota.round.snapshot import Decider, Decision, Fallback, Limits, Snapshot
from plimsoll_policy.quota.round.state import checksum, read_state
from plimsoll_policy.quota.round.view import Policy, Proposal, View

REVIEW_SECONDS = 900.0  # until then, history alone moves no quota and no factor

logger = logging.getLogger(__name__)


def decide(pool: Snapshot, limits: Limits, memory: Memory, *, model: Policy | None, now: float) -> Decision:
    """Decides with MASP, with its rule, or without a model by max-min at the lowest factor.

    Each falls back to the next. Changes none of its inputs.
    """
    # 1 to 3. Read, lower and observe.
    view = prepare(pool, limits, memory.aligned(pool.tenants, pool.resources), now=now)
    # 4. Propose.
    proposal, decider, fallback = _propose(model, view)
    mark = list(Decider).index(decider)
    if settled := _is_settled(view, mark, now):
        last_factor = np.clip(view.memory.of_pool.factor, limits.factor_min, limits.factor_max)
        proposal = proposal._replace(factor=last_factor)
    # 5. Grant.
    grants = grant(view, proposal, by_max_min=decider is Decider.MAX_MIN, settled=settled)
    # 6. Remember and explain.
    memory = replace(
        remember(view, grants),
        settled_state=checksum(view.state, grants.quotas.firm, grants.quotas.total) + mark,
        settled_time=view.memory.settled_time if settled else now,
    )
    return _explain(view, proposal, grants, memory, decider, fallback)


def prepare(pool: Snapshot, limits: Limits, memory: Memory, *, now: float) -> View:
    # 1. Read.
    state = read_state(pool, limits)
    elapsed = elapsed_since(state, memory, now)
    # 2. Lower, which makes room for the rest.
    firm, memory = lower_firm(state, memory, elapsed)
    lent, memory = lower_loans(state, memory, firm, elapsed)
    # 3. Observe.
    if limits.lending and pool.blocked is not None:
        memory = count_untaken(state, memory, elapsed)
    return View(state, replace(observe(state, memory, elapsed), time=now), firm, lent)


def remember(view: View, grants: Grants) -> Memory:
    history = view.memory.of_tenants
    reclaimed = grants.quotas.firm < smaller(history.before_reclaim * (1 - 1e-6), view.state.most_firm)
    return replace(
        view.memory,
        of_tenants=history._replace(before_reclaim=history.before_reclaim * reclaimed),
        of_pool=view.memory.of_pool._replace(factor=grants.factor),
    )


def _is_settled(view: View, mark: int, now: float) -> bool:
    """Whether nothing has changed since the same policy last decided, a short while ago."""
    return (
        0 <= now - view.memory.settled_time < REVIEW_SECONDS
        and np.array_equal(view.firm, view.state.firm)
        and view.memory.settled_state == checksum(view.state, view.firm, view.firm + view.lent) + mark
    )


def _propose(model: Policy | None, view: View) -> tuple[Proposal, Decider, Fallback | None]:
    chain: list[Policy] = [model, model.rule] if isinstance(model, Model) else [model] if model else []
    first_failure = None
    for policy in chain:
        answer = _checked(policy, view)
        if isinstance(answer, Proposal):
            return answer, Decider.RULE if isinstance(policy, Rule) else Decider.MASP, first_failure
        first_failure = first_failure or answer
    return _everything_at_lowest_factor(view), Decider.MAX_MIN, first_failure


def _checked(policy: Policy, view: View) -> Proposal | Fallback:
    vector, table, limits = view.state.capacity.shape, view.firm.shape, view.state.limits
    try:
        with np.errstate(all="ignore"):
            proposal = policy.propose(view)
        factor = np.asarray(proposal.factor, dtype=float).reshape(vector)
        ratio = np.asarray(proposal.ratio, dtype=float).reshape(table)
        total, room = (
            part.reshape(shape) if limits.lending and part is not None else None
            for part, shape in ((proposal.total, table), (proposal.room_to_lend, vector))
        )
    except Exception:  # whatever is wrong with a model, requests must still be answered
        logger.debug("The quota model failed", exc_info=True)
        return Fallback.ERROR
    if not all(part is None or np.isfinite(part).all() for part in (factor, ratio, total, room)):
        return Fallback.NOT_FINITE
    if ((factor < limits.factor_min) | (factor > limits.factor_max)).any() or (abs(ratio - 0.5) > 0.5).any():
        return Fallback.OUT_OF_RANGE
    return proposal._replace(factor=factor, ratio=ratio, total=total, room_to_lend=room)


def _everything_at_lowest_factor(view: View) -> Proposal:
    history = view.memory.of_tenants
    # Reclaimed quota would otherwise go straight back to its idle holder.
    resting = (history.before_reclaim > 0) & (history.pressure < 1)
    return Proposal(np.zeros_like(view.state.capacity) + view.state.limits.factor_min, ones_where(~resting))


def _explain(
    view: View,
    proposal: Proposal,
    grants: Grants,
    memory: Memory,
    decider: Decider,
    fallback: Fallback | None,
) -> Decision:
    state, limits, quotas = view.state, view.state.limits, grants.quotas
    factor = _factor_with_loans(view, grants)
    ceiling = np.minimum(factor * state.given.capacity, limits.max_granted)
    met = np.where(quotas.firm >= state.asked, 1, quotas.firm / np.maximum(state.asked, TINY))
    return Decision(
        quota=np.where(state.managed, quotas.firm, state.given.quota),
        lent=quotas.total - quotas.firm,
        ratio=np.where(state.managed, met, np.nan),
        proposed_ratio=met if decider is Decider.MAX_MIN else proposal.ratio,
        credit=memory.of_tenants.credit,
        reason=reasons(grants, ceiling=ceiling, reclaimed=memory.of_tenants.before_reclaim > 0),
        stuck=lacking(state, quotas.total) > 0,
        basic_share=state.basic_share,
        factor=factor,
        ceiling=ceiling,
        charge=quotas.charge.sum(0),
        group_charge=limits.groups.totals(quotas.charge) if limits.groups else np.empty((0, len(factor))),
        excess=grants.excess,
        room_to_lend=proposal.room_to_lend,
        guarded=proposal.guarded & state.pooled,
        decided_by=decider,
        fallback=fallback,
        memory=memory,
    )


def _factor_with_loans(view: View, grants: Grants) -> Floats:
    """[R]: the factor that is told covers the loans, which only its maximum bounds."""
    state, quotas = view.state, grants.quotas
    grew = (quotas.total > view.firm + view.lent).any(0) & (state.lent + view.lent).any(0)
    lends = (quotas.total > quotas.firm).any(0) & (state.limits.lending is not None)
    covered = ((grew | lends) & state.pooled) * quotas.charge.sum(0) / state.capacity
    factor: Floats = np.clip(covered * (1 + 1e-12), grants.factor, state.limits.factor_max)
    return factor
