"""One round for one pool, without I/O: from what is known, to the writes and the answers."""

from dataclasses import dataclass

from plimsoll_operator.quota.api import keys
from plimsoll_operator.quota.api.keys import ZERO, Amounts
from plimsoll_operator.quota.api.pools import QuotaPool
from plimsoll_operator.quota.plan import tables
from plimsoll_operator.quota.plan.answers import Answer, answer, rejection
from plimsoll_operator.quota.plan.drafts import Write
from plimsoll_operator.quota.plan.reading import Reading
from plimsoll_operator.quota.plan.tenants import Tenant
from plimsoll_policy import quota as policy
from plimsoll_policy.quota import Reason

_SHORT = (
    Reason.CROWDED,
    Reason.POOL_FULL,
    Reason.MAX_GRANTED,
    Reason.NO_CAPACITY,
    Reason.RESERVED,
    Reason.GUARANTEE_WAITS,
)


class Outcome:
    """What a round means for one namespace."""

    def __init__(self, pool: QuotaPool, row: tables.Row, result: tables.Result, resources: list[str]) -> None:
        self.row, self.result = row, result
        self.tenant = tenant = row.tenant
        verdict = row.verdict(result)
        self.writes: list[Write] = []
        self.answers = [rejection(request, problem, pool.name) for request, problem in tenant.rejected]
        for draft in tenant.drafts:
            settled = tenant.settle(draft, verdict.firm, verdict.lent)
            self.writes += [settled.write] if settled.write and pool.enforces else []
            if draft.request and not draft.refused:
                self.answers.append(answer(pool, tenant, draft, settled, verdict))
        self.exhausted = {keys.request_of(key): why for key, why in verdict.reasons.items() if why in _SHORT}
        # By resource, though a limit may stand in for it.
        own = dict(zip(resources, row.keys, strict=True))
        self.firm = {name: verdict.firm.get(key, tenant.quota.get(key, ZERO)) for name, key in own.items()}
        self.lent = {name: verdict.lent.get(key, ZERO) for name, key in own.items()}
        self.used = {name: tenant.used.get(name, tenant.used.get(key, ZERO)) for name, key in own.items()}
        self.charge = {
            name: max(self.firm[name] + self.lent[name], tenant.used.get(key, ZERO))
            for name, key in own.items()
        }


@dataclass(frozen=True, kw_only=True)
class Plan:
    pool: QuotaPool
    resources: list[str]
    outcomes: dict[str, Outcome]  # by namespace
    writes: list[Write]
    answers: list[Answer]
    # Of each resource that the pool shares out:
    capacity: Amounts
    ceiling: Amounts
    factor: dict[str, float]
    charge: Amounts
    lent: Amounts
    used: Amounts
    exhausted: dict[str, Reason]  # those for which a request is waiting, with the most pressing reason
    decided_by: str
    fallback: str | None
    memory: policy.Memory


def plan_round(
    reading: Reading, memory: policy.Memory, *, model: policy.Model, last: Plan | None = None
) -> Plan:
    """`last` changes no result. It spares the work for namespaces in which nothing has changed."""
    # 1. Put each namespace into figures.
    pool, capacity, now = reading.pool, reading.capacity, reading.now
    known = (
        last.outcomes if last and (last.pool.uid, last.pool.generation) == (pool.uid, pool.generation) else {}
    )
    tenants = [
        was.tenant
        if (was := known.get(facts.namespace.name)) and was.tenant.facts == facts
        else Tenant(pool, facts)
        for facts in reading.facts
    ]
    resources = tables.resources_of(pool, tenants, capacity)
    if last and (last.resources, last.capacity.keys()) != (resources, capacity.keys()):
        known = {}
    rows = [
        was.row
        if (was := known.get(tenant.name)) and was.tenant is tenant
        else tables.Row(tenant, resources, capacity)
        for tenant in tenants
    ]

    # 2. Decide.
    proposers: dict[str, policy.Policy] = {"MASP": model, "Rule": model.rule}
    snapshot, limits = tables.snapshot(rows, resources, capacity), tables.limits(pool, tenants, resources)
    decision = policy.decide(snapshot, limits, memory, model=proposers.get(pool.policy), now=now)

    # 3. Turn each namespace's figures into writes and answers.
    outcomes = [
        was
        if (was := known.get(row.tenant.name)) and (was.row, was.result) == (row, result)
        else Outcome(pool, row, result, resources)
        for row, result in zip(rows, tables.results(decision, limits, snapshot.capacity), strict=True)
    ]
    columns = {key: resources.index(key) for key in capacity}
    return Plan(
        pool=pool,
        resources=resources,
        outcomes={outcome.tenant.name: outcome for outcome in outcomes},
        writes=[write for outcome in outcomes for write in outcome.writes],
        answers=[one for outcome in outcomes for one in outcome.answers],
        capacity=capacity,
        ceiling={key: keys.exact(float(decision.ceiling[column])) for key, column in columns.items()},
        factor={key: float(decision.factor[column]) for key, column in columns.items()},
        charge={key: sum((outcome.charge[key] for outcome in outcomes), ZERO) for key in capacity},
        lent={key: sum((outcome.lent[key] for outcome in outcomes), ZERO) for key in capacity},
        used={key: sum((outcome.used[key] for outcome in outcomes), ZERO) for key in capacity},
        exhausted=dict(sorted(short for outcome in outcomes for short in outcome.exhausted.items())),
        decided_by=str(decision.decided_by.value),
        fallback=decision.fallback,
        memory=decision.memory,
    )
