"""One round for one pool."""

import logging
from dataclasses import replace

import numpy as np

from plimsoll_policy.quota.invariants.granting import Intent, grant, reasons
from plimsoll_policy.quota.invariants.lowering import lower
from plimsoll_policy.quota.invariants.sharing import max_min, proportionally
from plimsoll_policy.quota.proposers.interface import Policy, View
from plimsoll_policy.quota.round.memory import Memory
from plimsoll_policy.quota.round.observing import observe
from plimsoll_policy.quota.round.snapshot import Decision, Fallback, Limits, Snapshot
from plimsoll_policy.quota.round.standing import TINY, checksum, read_standing

REVIEW_SECONDS = 900.0  # until then, history alone moves no quota and no factor
SMALLEST_STEP = 0.01

logger = logging.getLogger(__name__)


def decide(pool: Snapshot, limits: Limits, memory: Memory, *, model: Policy | None, now: float) -> Decision:
    """Decides with MASP, or without a model by max-min at the lowest factor. Changes none of its inputs."""
    state = read_standing(pool, limits)
    memory = memory.aligned(pool.tenants, pool.resources)

    # 1. Lower what is to be lowered, which makes room for the rest.
    quota, memory = lower(pool, state, limits, memory, now=now)

    # 2. Learn from what was deployed.
    memory = observe(state, memory, now=now)

    # 3. Ask the policy.
    view = View(state, limits, memory, quota)
    answer = None if model is None else _ask(model, view)
    by_model = isinstance(answer, Intent)
    intent = answer if isinstance(answer, Intent) else _max_min(view)
    settled = (
        0 <= now - memory.settled_time < REVIEW_SECONDS
        and np.array_equal(quota, state.quota)
        and memory.settled_state == checksum(state, quota, limits) + by_model
    )
    if settled:
        intent = intent._replace(factor=np.clip(memory.of_pool.factor, limits.factor_min, limits.factor_max))

    # 4. Grant, within the invariants.
    grants = grant(pool, state, limits, quota, intent, settled=settled)
    history = memory.of_tenants
    reclaimed = grants.quota < np.minimum(history.before_reclaim * (1 - 1e-6), state.allowed)
    met = np.where(grants.quota >= state.asked, 1, grants.quota / np.maximum(state.asked, TINY))
    return Decision(
        quota=np.where(state.managed, grants.quota, pool.quota),
        ratio=np.where(state.managed, met, np.nan),
        proposed_ratio=intent.ratio if by_model else met,
        credit=history.credit,
        reason=reasons(pool, state, limits, grants, reclaimed),
        basic_share=state.basic_share,
        factor=intent.factor,
        ceiling=grants.ceiling,
        charge=np.maximum(grants.quota, state.held).sum(0),
        excess=grants.excess,
        fallback=answer if isinstance(answer, Fallback) else None,
        memory=replace(
            memory,
            of_tenants=history._replace(before_reclaim=history.before_reclaim * reclaimed),
            of_pool=memory.of_pool._replace(factor=intent.factor),
            settled_state=checksum(state, grants.quota, limits) + by_model,
            settled_time=memory.settled_time if settled else now,
        ),
    )


def _ask(model: Policy, view: View) -> Intent | Fallback:
    try:
        with np.errstate(all="ignore"):
            proposal = model.propose(view)
        factor = np.asarray(proposal.factor, dtype=float).reshape(view.state.capacity.shape)
        ratio = np.asarray(proposal.ratio, dtype=float).reshape(view.quota.shape)
    except Exception:  # whatever is wrong with a model, requests must still be answered
        logger.debug("The quota model failed", exc_info=True)
        return Fallback.ERROR
    limits = view.limits
    if ((factor >= limits.factor_min) & (factor <= limits.factor_max)).all() and (
        (ratio >= 0) & (ratio <= 1)
    ).all():
        return Intent(factor, ratio, True, proportionally, SMALLEST_STEP, proposal.withheld)
    finite = np.isfinite(factor).all() and np.isfinite(ratio).all()
    return Fallback.OUT_OF_RANGE if finite else Fallback.NOT_FINITE


def _max_min(view: View) -> Intent:
    factor = np.zeros_like(view.state.capacity) + view.limits.factor_min
    history = view.memory.of_tenants
    # Reclaimed quota would otherwise go straight back to its idle holder.
    resting = (history.before_reclaim > 0) & (history.pressure < 1)
    return Intent(factor, (~resting).astype(float), False, max_min, 0.0)
