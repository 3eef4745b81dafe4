"""Plays many pools at once through the operator's own round, on torch tensors or on NumPy arrays.

The gradient follows quota and use from round to round. The history and the networks' inputs move by
thresholds, so their gradient would say little, and is not taken. Rounds are 15 minutes or more apart.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from plimsoll_policy.quota import Limits, Memory, Model, Snapshot, View
from plimsoll_policy.quota.arrays import TINY, Floats, larger, namespace, smaller, zeros_like
from plimsoll_policy.quota.invariants.grants import grant
from plimsoll_policy.quota.invariants.guard import plain_room_to_lend
from plimsoll_policy.quota.invariants.loans import lower_loans
from plimsoll_policy.quota.invariants.quotas import Quotas
from plimsoll_policy.quota.invariants.reclaim import lower_firm
from plimsoll_policy.quota.proposers.constants import Mode
from plimsoll_policy.quota.proposers.rule import Correction, Rule
from plimsoll_policy.quota.round.history import ROUNDING, observe
from plimsoll_policy.quota.round.memory import PoolHistory, TenantHistory
from plimsoll_policy.quota.round.state import read_state
from plimsoll_policy.quota.sharing import proportionally
from plimsoll_policy.quota.steps import remember
from plimsoll_simulation.quota.pods import lend_in_bulk
from plimsoll_simulation.quota.simulator import limits_of
from plimsoll_training.quota.batches import Batch

STRESS = 0.03  # added to all demand in `stressed`, so that a near miss teaches too


class Pools(NamedTuple):
    """What P pools carry from one round to the next. Each table is [N, P]."""

    firm: Floats
    lent: Floats
    used: Floats
    memory: Memory

    @classmethod
    def new(cls, adopted: Floats) -> Self:
        tenants, resources = (tuple(map(str, range(size))) for size in adopted.shape)
        memory = Memory().aligned(tenants, resources)

        def converted(history: Iterable[Any]) -> list[Any]:
            return [namespace(adopted).asarray(field, dtype=adopted.dtype) for field in history]

        of_tenants = TenantHistory(*converted(memory.of_tenants))
        of_pool = PoolHistory(*converted(memory.of_pool))
        nothing = zeros_like(adopted)
        return cls(adopted, nothing, nothing, replace(memory, of_tenants=of_tenants, of_pool=of_pool))


class Loads(NamedTuple):
    """Shares of capacity: [P] for a round, or [T, P] for several."""

    deployed: Floats
    stressed: Floats
    refused_first: Floats  # the part of `deployed` that had to wait for a loan


class Outcome(NamedTuple):
    """Percentages, [P]."""

    unserved: Floats
    overrun: Floats
    avoidable_overrun: Floats  # leaves out what adopted quotas cause by themselves


def limits_in(mode: Mode) -> Limits:
    return limits_of(reclaim=mode is Mode.RECLAIM, lend=mode is Mode.LEND)


def play_round(
    policy: Model | Rule, limits: Limits, pools: Pools, asked: Floats, demand: Floats, elapsed: Floats
) -> tuple[Pools, Loads]:
    """The steps of `decide`, without its fallbacks and explanations. Then the teams deploy."""
    present, memory = asked >= 0, pools.memory
    snapshot = Snapshot(
        tenants=memory.tenants,
        resources=memory.resources,
        capacity=zeros_like(elapsed) + 1,
        asked=asked,
        quota=pools.firm * present,
        lent=pools.lent * present if limits.lending else None,
        used=pools.used,
    )
    state = read_state(snapshot, limits)
    firm, memory = lower_firm(state, memory, elapsed)
    lent, memory = lower_loans(state, memory, firm, elapsed)
    with torch.no_grad():
        view = View(state, _without_gradient(observe(state, memory, elapsed)), firm, lent)

    rule = policy.rule if isinstance(policy, Model) else policy
    seen, correction = rule.estimate(view), Correction()
    if isinstance(policy, Model):
        with torch.no_grad():
            of_pool, of_teams = policy.features(view, seen)
        correction = policy.correction(policy.factor(of_pool), policy.allocation(of_teams))
    # Max-min needs a sort, which is slow here. The two differ only where basic shares do not all fit.
    grants = grant(view, rule.corrected(view, seen, correction), share_owed=proportionally)
    with torch.no_grad():
        memory = remember(view, grants)

    quotas = grants.quotas
    total = _after_refusals(rule, view, correction, quotas, demand) if limits.lending else quotas.total
    used = smaller(demand, total)
    deployed = used.sum(0)
    at_once = smaller(demand, quotas.total).sum(0) if limits.lending else deployed
    loads = Loads(deployed, smaller(demand * (1 + STRESS), total).sum(0), deployed - at_once)
    return Pools(quotas.firm, total - quotas.firm if limits.lending else pools.lent, used, memory), loads


def _after_refusals(rule: Rule, view: View, correction: Correction, quotas: Quotas, demand: Floats) -> Floats:
    """[N, P]: the totals once each refused pod has been lent room, or there is none left."""
    state, firm, total = view.state, quotas.firm, quotas.total
    occupied = larger(state.used, smaller(demand, total))  # pods that end keep their room through the step
    later = view._replace(state=state._replace(occupied=occupied), firm=firm)
    to_lend = rule.room_to_lend(later, correction)
    if to_lend is None:
        to_lend = plain_room_to_lend(later.state, view.memory.of_pool, firm)
    room = smaller(to_lend, state.highest - larger(firm, occupied).sum(0))
    wanted = smaller(demand, state.most_total)
    return lend_in_bulk(firm=firm, total=total, occupied=occupied, wanted=wanted, room=room)


def _without_gradient(memory: Memory) -> Memory:
    def fixed(field: Any) -> Any:
        return field.detach() if getattr(field, "requires_grad", False) else field

    return replace(memory, of_tenants=TenantHistory(*map(fixed, memory.of_tenants)))


def outcome(policy: Model | Rule, mode: Mode, batch: Batch) -> Outcome:
    """Plays a whole batch with NumPy."""
    pools, limits, deployed = Pools.new(batch.adopted.astype(float)), limits_in(mode), []
    for inputs in zip(batch.asked, batch.demand, batch.elapsed, strict=True):
        pools, loads = play_round(policy, limits, pools, *(part.astype(float, order="C") for part in inputs))
        deployed.append(loads.deployed)
    load = np.array(deployed)
    servable, served = ((np.minimum(part, 1) * batch.scored).sum(0) for part in (batch.demand.sum(1), load))
    over, rounds = load > 1 + ROUNDING, np.maximum(batch.scored.sum(0), 1)
    return Outcome(
        unserved=100 * (servable - served) / np.maximum(servable, TINY),
        overrun=100 * (over * batch.scored).sum(0) / rounds,
        avoidable_overrun=100 * (over * batch.avoidable).sum(0) / rounds,
    )
