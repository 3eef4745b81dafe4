"""What a team's request is answered with."""

from dataclasses import dataclass

from plimsoll_operator.quota.api import keys
from plimsoll_operator.quota.api.keys import Amounts, Problem
from plimsoll_operator.quota.api.pools import QuotaPool
from plimsoll_operator.quota.api.records import Request
from plimsoll_operator.quota.plan.drafts import Draft
from plimsoll_operator.quota.plan.messages import Situation
from plimsoll_operator.quota.plan.tables import Verdict
from plimsoll_operator.quota.plan.tenants import Settled, Tenant

_RECOMMENDING = Problem("RecommendOnly", "The pool is in Recommend mode, so no quota was changed.")


@dataclass(frozen=True, kw_only=True, eq=False)
class Answer:
    request: Request
    phase: str
    reason: str
    message: str
    pool: str | None
    granted: Amounts | None = None  # firm; None leaves the last grant as it is
    lent: Amounts | None = None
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


def answer(pool: QuotaPool, tenant: Tenant, draft: Draft, settled: Settled, verdict: Verdict) -> Answer:
    request = draft.request
    assert request
    situation = Situation(pool, tenant, draft, settled, verdict)
    on_nodes = [key for key, ask in request.hard.items() if ask and keys.is_on_nodes(keys.request_of(key))]
    waiting = not any(situation.whole[key] for key in on_nodes or request.hard)
    return Answer(
        request=request,
        phase="Granted" if not situation.short else "Waiting" if waiting else "PartiallyGranted",
        reason=situation.reason(),
        message=situation.message(),
        pool=pool.name,
        granted={key: settled.firm[key] for key in request.hard if key in settled.firm},
        lent={key: settled.lent[key] for key in request.hard if key in settled.lent},
        applied=settled.write.hard if settled.write else draft.written,
        credit=verdict.credit,
        unenforced=draft.hold if pool.enforces else _RECOMMENDING,
    )
