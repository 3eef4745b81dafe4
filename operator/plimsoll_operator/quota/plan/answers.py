"""What a team is told: the phase, why, and what would get the rest.

A message holds no figure that moves by itself, or an idle operator would keep rewriting it.
"""

from collections import defaultdict
from dataclasses import dataclass

from plimsoll_operator.quota.api import keys
from plimsoll_operator.quota.api.keys import Amounts, Problem
from plimsoll_operator.quota.api.pools import QuotaPool
from plimsoll_operator.quota.api.records import Request
from plimsoll_operator.quota.plan.drafts import Draft, Write
from plimsoll_operator.quota.plan.tenants import Tenant
from plimsoll_policy.quota import Reason

_EXPLANATIONS = {
    Reason.NO_CAPACITY: Problem(
        "NoCapacity",
        "Pool {pool} has none of this. Check the key's spelling, or ask the platform team to add such nodes, "
        "or to set the pool's spec.capacity if an autoscaler adds them on demand.",
    ),
    Reason.MAX_GRANTED: Problem(
        "MaxGranted",
        "Pool {pool} has reached its maxGranted. The rest follows by itself when other teams give quota "
        "back, or when the platform team raises that ceiling.",
    ),
    Reason.POOL_FULL: Problem(
        "PoolFull",
        "Pool {pool} has no more room. The rest follows by itself when other teams give quota back or the "
        "pool grows. In an incident, the platform team can add an override.",
    ),
    Reason.CROWDED: Problem(
        "PoolNearlyFull",
        "Pool {pool} is nearly full, so more comes in steps while the namespace stays at its quota, or when "
        "other teams give quota back.",
    ),
    Reason.PAIRED: Problem(
        "Paired", "CPU and memory are granted in the same proportion, so this follows when the other does."
    ),
    Reason.RECLAIMED: Problem(
        "Reclaimed",
        "Quota that stayed idle for {idle_for} was taken back. It returns when a workload is refused a pod.",
    ),
    Reason.UNUSED: Problem(
        "NotYetUsed",
        "The rest follows by itself, as far as pool {pool} has room, once the namespace is using what it has "
        "or a Deployment, StatefulSet, DaemonSet or Job is refused a pod. Other refusals are not seen: for "
        "one large bare pod or volume, ask the platform team for an override or a higher perNamespace.min.",
    ),
    Reason.TENANT_MAX: Problem(
        "NamespaceMax",
        "That is the most that pool {pool} grants one namespace. For more, ask the platform team to raise "
        "perNamespace.max or to add an override.",
    ),
}
_RECOMMENDING = Problem("RecommendOnly", "The pool is in Recommend mode, so no quota was changed.")


@dataclass(frozen=True, kw_only=True)
class Answer:
    request: Request
    phase: str
    reason: str
    message: str
    pool: str | None
    granted: Amounts | None = None  # None leaves the last grant as it is
    applied: dict[str, str] | None = None  # the whole quota, as this round leaves it
    credit: float | None = None
    unenforced: Problem | None = None  # why Plimsoll is not enforcing it


def rejection(request: Request, problem: Problem, pool: str | None, *, phase: str = "Rejected") -> Answer:
    return Answer(
        request=request,
        phase=phase,
        reason=problem.reason,
        message=problem.message,
        pool=pool,
        unenforced=Problem(problem.reason, "Nothing was granted for this spec. Any quota stays as it was."),
    )


def answer(
    pool: QuotaPool,
    tenant: Tenant,
    draft: Draft,
    values: Amounts,
    write: Write | None,
    reasons: dict[str, Reason],
    credit: float | None,
) -> Answer:
    request = draft.request
    assert request
    granted = {key: values[key] for key in request.hard if key in values}
    short = sorted((k for k, ask in request.hard.items() if granted.get(k, -1) < ask), key=keys.in_order)
    causes = defaultdict(list)
    for key in short:
        got, ask = keys.readable(key, granted.get(key, keys.ZERO)), keys.readable(key, request.hard[key])
        causes[_cause(pool, tenant, draft, key, reasons)].append(f"{got} of {ask} {request.spelling[key]}")
    sentences = [f"Granted {', '.join(amounts)}. {cause.message}" for cause, amounts in causes.items()]
    if not short:
        sentences = ["Granted in full.", *([draft.hold.message] if draft.hold else [])]
    sentences += _remarks(tenant, draft, granted)
    if not pool.enforces:
        sentences.insert(0, f"Recommendation only: pool {pool.name} changes no quota.")
    on_nodes = [key for key, ask in request.hard.items() if ask and keys.is_on_nodes(keys.request_of(key))]
    waiting = not any(granted.get(key) for key in on_nodes or request.hard)
    return Answer(
        request=request,
        phase="Granted" if not short else "Waiting" if waiting else "PartiallyGranted",
        reason=min(causes, key=lambda cause: cause.reason == "Paired").reason if short else "Granted",
        message=" ".join(sentences),
        pool=pool.name,
        granted=granted,
        applied=write.hard if write else draft.written,
        credit=credit,
        unenforced=draft.hold if pool.enforces else _RECOMMENDING,
    )


def _cause(pool: QuotaPool, tenant: Tenant, draft: Draft, key: str, reasons: dict[str, Reason]) -> Problem:
    if draft.hold:
        return draft.hold
    if key in tenant.overrides:
        return Problem("Override", "Only the platform team can change that.")
    reason = reasons[key]
    if reason == Reason.GRANTED and (other := tenant.tighter_draft(draft, key)):
        cure = (
            f"Raise QuotaRequest {other.request.name} too"
            if other.request
            else f"Set spec.quotaName to {other.name}"
        )
        return Problem("OtherQuota", f"ResourceQuota {other.name} sets a tighter limit, which binds. {cure}.")
    if reason == Reason.UNUSED and reasons.get(keys.request_of(key), Reason.GRANTED) != Reason.GRANTED:
        reason = reasons[keys.request_of(key)]  # a limit follows its request
    name, template = _EXPLANATIONS.get(reason, _EXPLANATIONS[Reason.UNUSED])
    return Problem(name, template.format(pool=pool.name, idle_for=pool.idle_for))


def _remarks(tenant: Tenant, draft: Draft, granted: Amounts) -> list[str]:
    remarks = []
    for key, value in granted.items():
        amount = f"{key} to {keys.readable(key, value)}"
        if key in tenant.overrides and not draft.manual:
            remarks.append(f"An override sets {amount} {tenant.overrides[key].description}.")
        elif key in draft.asks and value > draft.asks[key]:
            remarks.append(f"An override has ended, and {key} follows the namespace's use back down.")
        elif key in draft.asks and value == draft.asks[key] and (other := tenant.tighter_draft(draft, key)):
            remarks.append(f"ResourceQuota {other.name} sets a tighter limit on {key}.")
    return remarks
