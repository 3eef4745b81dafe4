"""Translates between tenants' exact amounts and the policy's tables of floats."""

from collections.abc import Sequence
from decimal import Decimal
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plimsoll_operator.quota.api import keys
from plimsoll_operator.quota.api.keys import ZERO, Amounts
from plimsoll_operator.quota.api.pools import QuotaPool
from plimsoll_operator.quota.api.refusals import lacking
from plimsoll_operator.quota.plan.tenants import Tenant
from plimsoll_policy import quota as policy
from plimsoll_policy.quota import Reason


class Result(NamedTuple):
    """One tenant's row of a decision."""

    quota: list[float]
    lent: list[float]
    reason: list[int]
    credit: list[float]
    bound: list[int]  # the Reason why no loan can come, or 0


class Verdict(NamedTuple):
    """A namespace's new quota and loan for each key that it asks for, and why."""

    firm: Amounts
    lent: Amounts
    reasons: dict[str, Reason]
    unmet: list[str]  # the keys that a refused pod still lacks
    credit: float | None
    unlendable: dict[str, Reason]  # the keys for which no loan can come


class Row:
    """One tenant's row of each table."""

    def __init__(self, tenant: Tenant, resources: list[str], capacity: Amounts) -> None:
        self.tenant = tenant
        self.keys = [tenant.key_for(key) if key in capacity else key for key in resources]
        tables = {
            "asked": (tenant.asked, np.nan),
            "quota": (tenant.quota, np.nan),
            "lent": (tenant.lent, 0),
            "used": (tenant.used, 0),
            "held": (tenant.held, 0),
            "deployed": (tenant.deployed, 0),
            "waiting": (tenant.waiting, 0),
            "peak_used": (tenant.peak, 0),
            "blocked": (tenant.blocked, 0),
            "admissible": (tenant.admissible, 0),
            "largest_pod": (tenant.facts.pods.largest, 0),
        }
        self.cells = {
            field: _floats(amounts, self.keys, missing) for field, (amounts, missing) in tables.items()
        }

    def verdict(self, result: Result) -> Verdict:
        tenant = self.tenant
        firm: Amounts = {}
        whole: Amounts = {}
        reasons: dict[str, Reason] = {}
        for key, quota, loan, code in zip(self.keys, result.quota, result.lent, result.reason, strict=True):
            if key in tenant.asked:
                value = _as_decimal(quota, tenant.asked[key], tenant.quota.get(key, ZERO))
                if key not in firm or value < firm[key]:  # a limit that stands in has two columns
                    firm[key], reasons[key] = value, Reason(code)
                with_loan = keys.exact(quota + loan) if loan else value
                whole[key] = min(with_loan, whole.get(key, with_loan))
        for key in tenant.asked.keys() - firm.keys():
            firm[key], whole[key] = _unshared(tenant, key)
            reasons[key] = Reason.GRANTED if firm[key] == tenant.asked[key] else Reason.NO_CAPACITY
        # Even a loan that the pool wants back at once stops at what running pods wrote.
        whole = {key: max(value, tenant.written.get(key, ZERO)) for key, value in whole.items()}
        lent = {key: value - firm[key] for key, value in whole.items() if value > firm[key]}
        # Over the first two resources that it has a quota for: CPU and memory, as a rule.
        scores = [
            c for key, c in zip(self.keys, result.credit, strict=True) if key in firm or key in tenant.quota
        ]
        unmet = lacking(tenant.blocked, used=tenant.running, hard=whole)
        unlendable = {key: Reason(why) for key, why in zip(self.keys, result.bound, strict=True) if why}
        return Verdict(firm, lent, reasons, unmet, fmean(scores[:2]) if scores else None, unlendable)


def resources_of(pool: QuotaPool, tenants: Sequence[Tenant], capacity: Amounts) -> list[str]:
    """The policy sees no other keys, so that made-up ones cannot widen its tables."""
    capped = {*pool.most, *(key for group in pool.tree.groups for key in group.most)}
    asked = {key for tenant in tenants for key in tenant.asked}
    bounded = (key for key in asked if key in keys.LIMITS or key in capped)
    return sorted({*capacity, *bounded}, key=keys.in_order) or [keys.CPU]  # its tables need a column


def snapshot(rows: Sequence[Row], resources: list[str], capacity: Amounts) -> policy.Snapshot:
    def table(field: str) -> NDArray[np.float64]:
        return np.array([row.cells[field] for row in rows]).reshape(len(rows), len(resources))

    return policy.Snapshot(
        tenants=tuple(row.tenant.name for row in rows),
        resources=tuple(resources),
        capacity=np.array(
            [float(capacity.get(key, 0 if _needs_nodes(key) else np.inf)) for key in resources]
        ),
        asked=table("asked"),
        quota=table("quota"),
        lent=table("lent"),
        used=table("used"),
        held=table("held"),
        deployed=table("deployed"),
        waiting=table("waiting"),
        peak_used=table("peak_used"),
        blocked=table("blocked"),
        admissible=table("admissible"),
        largest_pod=table("largest_pod"),
    )


def limits(pool: QuotaPool, tenants: Sequence[Tenant], resources: list[str]) -> policy.Limits:
    def vector(amounts: Amounts, missing: float) -> NDArray[np.float64]:
        return np.array(_floats(amounts, resources, missing))

    tree = tuple(
        policy.Group(
            name=group.path,
            parent=group.parent,
            guaranteed=vector(pool.tree.guaranteed_under(index) | group.guaranteed, 0),
            most=vector(group.most, np.inf),
            weight=group.weight,
        )
        for index, group in enumerate(pool.tree.groups)
    )
    lending = policy.Lending(idle_seconds=pool.loan_seconds, above_ask=float(pool.above_ask))
    low, high = np.array([pool.factor_bounds(key) for key in resources]).T
    return policy.Limits(
        factor_min=low,
        factor_max=high,
        max_granted=vector(pool.max_granted, np.inf),
        tenant_min=vector(pool.least, np.nan),
        tenant_max=vector(pool.most, np.inf),
        unit=np.array([float(keys.step(key)) for key in resources]),
        reclaim_after_seconds=pool.idle_seconds,
        lending=lending if pool.lends else None,
        groups=policy.Groups(tree=tree, of_tenant=tuple(t.group for t in tenants)) if tree else None,
    )


def results(decision: policy.Decision, bounds: policy.Limits, capacity: NDArray[np.float64]) -> list[Result]:
    more = decision.charge + bounds.unit
    passed = [more > bounds.max_granted, more > bounds.factor_max * capacity]
    bound = np.broadcast_to(np.select(passed, [Reason.MAX_GRANTED, Reason.POOL_FULL]), decision.quota.shape)
    tables = (decision.quota, decision.lent, decision.reason, decision.credit.round(2), bound)
    # NaN equals nothing, and equal results spare a round its work.
    return list(map(Result, *(np.nan_to_num(table).tolist() for table in tables)))


def _floats(amounts: Amounts, among: list[str], missing: float) -> list[float]:
    return [float(amounts.get(key, missing)) for key in among]


def _needs_nodes(key: str) -> bool:
    """CPU and memory lack a capacity only where nothing bounds them, and not every node reports its disk."""
    return keys.is_on_nodes(key) and key not in (keys.CPU, keys.MEMORY, keys.EPHEMERAL)


def _unshared(tenant: Tenant, key: str) -> tuple[Decimal, Decimal]:
    """The firm quota, and that with its loan, for a key that the pool neither has nor bounds."""
    ask = tenant.asked[key]
    if not _needs_nodes(key):
        needed = tenant.running.get(key, ZERO) + tenant.blocked.get(key, ZERO)
        return ask, needed if ask < needed <= tenant.lendable[key] else ask
    had = tenant.quota[key] + tenant.lent[key] if key in tenant.quota else ask
    firm = min(ask, tenant.quota.get(key, ZERO))
    return firm, max(firm, min(ask, had, tenant.deployed.get(key, ZERO)))


def _as_decimal(quota: float, ask: Decimal, current: Decimal) -> Decimal:
    """An ask that is met, or a quota that stays, must come back from floats exactly as it went in."""
    if quota >= float(ask):
        return ask
    return current if quota == float(current) else min(keys.exact(quota), ask)
