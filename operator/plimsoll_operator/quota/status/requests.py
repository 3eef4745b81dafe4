"""The status of a request, and the Events that a change in it leaves."""

from typing import NamedTuple

from plimsoll_kube.api.client import Json
from plimsoll_operator.quota.api import keys
from plimsoll_operator.quota.api.keys import Problem
from plimsoll_operator.quota.api.records import Quota, Record, condition
from plimsoll_operator.quota.api.times import rfc3339
from plimsoll_operator.quota.plan.answers import Answer

HISTORY = 10
_CREDIT_STEP = 0.1  # a smaller drift is not worth a write


class Notice(NamedTuple):
    """An Event."""

    kind: str  # Normal or Warning
    reason: str
    message: str


def new_condition(owner: Record, old: Json, kind: str, holds: bool, why: Problem, now: float) -> Json:
    """`old` is the status so far."""
    last, status = condition(old, kind), str(holds)
    return {
        "type": kind,
        "status": status,
        "reason": why.reason,
        "message": why.message,
        "observedGeneration": owner.generation,
        "lastTransitionTime": last["lastTransitionTime"] if last.get("status") == status else rfc3339(now),
    }


def request_status(answer: Answer, quota: Quota | None, pools: list[str], now: float) -> Json | None:
    """None if the request says so already. `pools` are all that select its namespace."""
    request, old = answer.request, answer.request.status
    enforced = answer.unenforced or _enforcement(answer, quota)
    why = Problem(answer.reason, answer.message)
    conditions = [
        new_condition(request, old, "Granted", answer.phase == "Granted", why, now),
        new_condition(request, old, "Enforced", enforced.reason == "Enforced", enforced, now),
    ]
    if len(pools) > 1:
        overlap = (
            f"Pools {', '.join(pools)} all select this namespace. Only {pools[0]}, the oldest, answers it."
        )
        conditions.append(
            new_condition(request, old, "Conflict", True, Problem("SeveralPools", overlap), now)
        )
    status: Json = old | {
        "phase": answer.phase,
        "message": answer.message,
        "pool": answer.pool or "",
        "observedGeneration": request.generation,
        "requestedBy": old.get("requestedBy", request.requested_by)
        if request.answered
        else request.requested_by,
        "conditions": conditions,
    }
    status |= {"refusals": [refusal.to_json() for refusal in request.refusals if refusal.stands(now)]}
    if answer.granted is not None:
        status["lent"] = {
            request.spelling[k]: keys.text(k, value) for k, value in (answer.lent or {}).items()
        }
        status["granted"] = {
            request.spelling[key]: keys.text(key, value) for key, value in answer.granted.items()
        }
        ratios = [float(answer.granted.get(key, 0) / ask) for key, ask in request.hard.items() if ask]
        status["satisfactionRatio"] = int(min([1, *ratios]) * 1000) / 1000
    elif not request.answered:
        status.pop("satisfactionRatio", None)
    if answer.applied and not answer.unenforced:
        status["applied"] = {"quotaName": request.quota_name, "hard": answer.applied}
    status = {field: value for field, value in status.items() if value or field not in ("lent", "refusals")}
    credit = answer.credit
    if status == old and (credit is None or abs(credit - old.get("creditScore", -1)) < _CREDIT_STEP):
        return None
    if credit is not None:
        status["creditScore"] = round(credit, 2)
    asked = keys.summary(request.hard) or "invalid"
    status["summary"] = {
        "asked": asked,
        "granted": keys.summary(keys.amounts_of(status.get("granted"))) or "none",
    }
    if is_decision(old, status):
        entry = {"time": rfc3339(now), "generation": request.generation, "phase": answer.phase}
        entry |= {"reason": answer.reason, "requestedBy": status["requestedBy"], **status["summary"]}
        status["decisions"] = [*old.get("decisions", ()), entry][-HISTORY:]
    status["summary"]["lent"] = keys.summary(keys.amounts_of(status.get("lent"))) or "none"
    return status


def _enforcement(answer: Answer, quota: Quota | None) -> Problem:
    name = answer.request.quota_name
    whole = keys.total([answer.granted or {}, answer.lent or {}])
    if quota and whole.items() <= quota.enforced.items():
        return Problem("Enforced", f"The API server enforces this grant through ResourceQuota {name}.")
    return Problem(
        "Pending", f"ResourceQuota {name} is written. kube-controller-manager has yet to pick it up."
    )


def is_decision(old: Json, new: Json) -> bool:
    return any(old.get(field) != new.get(field) for field in ("observedGeneration", "phase", "granted"))


def notices(old: Json, new: Json) -> list[Notice]:
    found = []
    if is_decision(old, new):
        kind = "Warning" if new["phase"] in ("Rejected", "Waiting") else "Normal"
        asked = f"{new['requestedBy']} asked for {new['summary']['asked']}."
        found.append(Notice(kind, new["phase"], f"{asked} {new['message']}"))
    elif old.get("lent") != new.get("lent"):
        found.append(Notice("Normal", "LoanChanged", new["message"]))
    was, enforced = condition(old, "Enforced").get("reason"), condition(new, "Enforced")
    if enforced["reason"] != was and enforced["reason"] in ("Manual", "OtherWriter", "WriteFailed"):
        found.append(Notice("Warning", enforced["reason"], enforced["message"]))
    if was in ("Manual", "OtherWriter") and enforced["reason"] in ("Pending", "Enforced"):
        found.append(
            Notice("Normal", "Resumed", f"Plimsoll manages the quota again, at {new['summary']['granted']}.")
        )
    return found
