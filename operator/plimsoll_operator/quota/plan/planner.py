"""One round for one pool, without I/O: from what is known, to the writes and the answers."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from plimsoll_operator.quota.api import keys
from plimsoll_operator.quota.api.keys import ZERO, Amounts, Problem
from plimsoll_operator.quota.api.pools import QuotaPool
from plimsoll_operator.quota.cache.cluster import ClusterCache
from plimsoll_operator.quota.plan.answers import Answer, answer, rejection
from plimsoll_operator.quota.plan.drafts import Write
from plimsoll_operator.quota.plan.tenants import Tenant
from plimsoll_policy import quota as policy
from plimsoll_policy.quota import Reason

_SHORT = (Reason.CROWDED, Reason.POOL_FULL, Reason.MAX_GRANTED, Reason.NO_CAPACITY)


@dataclass(frozen=True, kw_only=True)
class Plan:
    writes: list[Write]
    answers: list[Answer]
    tenants: list[Tenant]
    # Of each resource that the pool shares out:
    capacity: Amounts
    ceiling: Amounts
    factor: dict[str, float]
    charge: Amounts
    used: Amounts
    exhausted: dict[str, Reason]  # those for which a request is waiting
    fallback: str | None
    memory: policy.Memory


def plan_round(
    pool: QuotaPool,
    cache: ClusterCache,
    memory: policy.Memory,
    *,
    model: policy.Model,
    paused: Mapping[str, Mapping[str, Problem]],
    now: float,
) -> Plan:
    """`paused` names, by namespace, the quotas that cannot be written for now."""
    # 1. Read each namespace, and what the pool has.
    tenants = _tenants(pool, cache, paused, now)
    capacity = cache.membership.shares[pool.name].capacity(pool, cache.pods)
    asked = {key for tenant in tenants for key in tenant.asked}
    bounded = (key for key in asked if key.startswith("limits.") or key in pool.most)
    resources = sorted({*capacity, *bounded}, key=keys.in_order)
    # Each tenant's key for each resource.
    rows = [[tenant.key_for(key) if key in capacity else key for key in resources] for tenant in tenants]

    # 2. Decide.
    snapshot = _snapshot(tenants, rows, resources, capacity)
    chosen = model if pool.policy == "MASP" else None
    decision = policy.decide(snapshot, _limits(pool, resources), memory, model=chosen, now=now)

    # 3. Turn each namespace's figures into writes and answers.
    writes, answers = [], []
    exhausted: dict[str, Reason] = {}
    columns = {key: resources.index(key) for key in capacity}
    charge, used = dict.fromkeys(capacity, ZERO), dict.fromkeys(capacity, ZERO)
    results = zip(decision.quota.tolist(), decision.reason.tolist(), decision.credit.tolist(), strict=True)
    for tenant, row, (quotas, codes, credits) in zip(tenants, rows, results, strict=True):
        decided, reasons = _decided(tenant, row, quotas, codes)
        credit = _credit(tenant, row, credits)
        for draft in tenant.drafts:
            values, write = tenant.settle(draft, decided)
            writes += [write] if write and pool.enforces else []
            if draft.request and not draft.refused:
                answers.append(answer(pool, tenant, draft, values, write, reasons, credit))
        answers += [rejection(request, problem, pool.name) for request, problem in tenant.refused]
        for resource, column in columns.items():
            key = row[column]
            use = tenant.used.get(key, ZERO)
            charge[resource] += max(decided.get(key, tenant.quota.get(key, ZERO)), use)
            used[resource] += tenant.used.get(resource, use)
        exhausted |= {keys.request_of(key): reason for key, reason in reasons.items() if reason in _SHORT}
    return Plan(
        writes=writes,
        answers=answers,
        tenants=tenants,
        capacity=capacity,
        ceiling={key: keys.exact(float(decision.ceiling[column])) for key, column in columns.items()},
        factor={key: float(decision.factor[column]) for key, column in columns.items()},
        charge=charge,
        used=used,
        exhausted=exhausted,
        fallback=decision.fallback,
        memory=decision.memory,
    )


def _tenants(
    pool: QuotaPool, cache: ClusterCache, paused: Mapping[str, Mapping[str, Problem]], now: float
) -> list[Tenant]:
    overrides, reserved = defaultdict(list), defaultdict(list)
    for override in pool.overrides:
        if now < override.until:
            overrides[override.namespace].append(override)
    for other in cache.pools:  # a namespace can change pools while a write is under way
        for reservation in other.journal.get("reservations", ()):
            reserved[reservation["namespace"]].append(keys.amounts_of(reservation["hard"]))
    return [
        Tenant(
            name,
            cache,
            overrides=overrides.get(name, ()),
            reserved=reserved.get(name, ()),
            paused=paused.get(name, {}),
            enforcing=pool.enforces,
            now=now,
        )
        for name in sorted(cache.membership.shares[pool.name].namespaces)
    ]


def _snapshot(
    tenants: Sequence[Tenant], rows: list[list[str]], resources: list[str], capacity: Amounts
) -> policy.Snapshot:
    def table(amounts_of: Callable[[Tenant], Amounts], missing: float = 0.0) -> NDArray[np.float64]:
        tables = zip(map(amounts_of, tenants), rows, strict=True)
        cells = [float(amounts.get(key, missing)) for amounts, row in tables for key in row]
        return np.array(cells).reshape(len(tenants), len(resources))

    return policy.Snapshot(
        tenants=tuple(tenant.name for tenant in tenants),
        resources=tuple(resources),
        capacity=np.array(
            [float(capacity.get(key, 0 if _needs_nodes(key) else np.inf)) for key in resources]
        ),
        asked=table(lambda tenant: tenant.asked, np.nan),
        quota=table(lambda tenant: tenant.quota, np.nan),
        used=table(lambda tenant: tenant.used),
        held=table(lambda tenant: tenant.held),
        deployed=table(lambda tenant: tenant.deployed),
        peak_used=table(lambda tenant: tenant.peak),
        blocked=table(lambda tenant: tenant.blocked),
        largest_pod=table(lambda tenant: tenant.pods.largest),
    )


def _limits(pool: QuotaPool, resources: list[str]) -> policy.Limits:
    def vector(amounts: Amounts, missing: float) -> NDArray[np.float64]:
        return np.array([float(amounts.get(key, missing)) for key in resources])

    low, high = np.array([pool.factor_bounds(key) for key in resources]).T
    return policy.Limits(
        factor_min=low,
        factor_max=high,
        max_granted=vector(pool.max_granted, np.inf),
        tenant_min=vector(pool.least, np.nan),
        tenant_max=vector(pool.most, np.inf),
        unit=np.array([float(keys.step(key)) for key in resources]),
        reclaim_after_seconds=pool.idle_seconds,
    )


def _needs_nodes(key: str) -> bool:
    return keys.is_on_nodes(key) and key != keys.EPHEMERAL  # not every node reports its disk


def _decided(
    tenant: Tenant, row: list[str], quotas: list[float], codes: list[int]
) -> tuple[Amounts, dict[str, Reason]]:
    """The namespace's new quota for each key that it asks for, and why."""
    decided: Amounts = {}
    reasons: dict[str, Reason] = {}
    for key, quota, code in zip(row, quotas, codes, strict=True):
        if key in tenant.asked:
            value = _as_decimal(quota, tenant.asked[key], tenant.quota.get(key, ZERO))
            if key not in decided or value < decided[key]:  # a limit that stands in has two columns
                decided[key], reasons[key] = value, Reason(code)
    for key in tenant.asked.keys() - decided.keys():
        # The policy never sees these, so that made-up keys cannot widen its tables.
        ask = tenant.asked[key]
        had = max(tenant.quota.get(key, ZERO), tenant.used.get(key, ZERO))
        decided[key] = min(ask, had) if _needs_nodes(key) else ask
        reasons[key] = Reason.GRANTED if decided[key] == ask else Reason.NO_CAPACITY
    return decided, reasons


def _credit(tenant: Tenant, row: list[str], credits: list[float]) -> float | None:
    """The mean over the first two resources that it has a quota for: CPU and memory, as a rule."""
    scores = [c for key, c in zip(row, credits, strict=True) if key in tenant.asked or key in tenant.quota]
    return fmean(scores[:2]) if scores else None


def _as_decimal(quota: float, ask: Decimal, current: Decimal) -> Decimal:
    """An ask that is met, or a quota that stays, must come back from floats exactly as it went in."""
    if quota >= float(ask):
        return ask
    return current if quota == float(current) else min(keys.exact(quota), ask)
