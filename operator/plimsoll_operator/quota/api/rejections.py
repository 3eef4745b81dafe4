"""Why a request is refused. The webhook and the deciders share these, so neither depends on the other."""

from collections.abc import Iterable, Mapping
from itertools import islice

from plimsoll_operator.quota.api.keys import Problem
from plimsoll_operator.quota.api.pools import QuotaPool
from plimsoll_operator.quota.api.records import Quota, Request

MAX_QUOTAS = 16  # in a namespace


def owners(requests: Iterable[Request]) -> dict[str, Request]:
    """Each quota's request: the one that already holds it, or else the oldest that is valid."""
    found: dict[str, Request] = {}
    for request in sorted(requests, key=lambda r: (not r.holds_quota, bool(r.problem), r.created, r.name)):
        found.setdefault(request.quota_name, request)
    return found


def why_rejected(
    request: Request, owners: Mapping[str, Request], quotas: Mapping[str, Quota]
) -> Problem | None:
    name = request.quota_name
    owner = owners.get(name, request)
    if request.problem:
        return request.problem
    if owner.name != request.name:
        return Problem(
            "DuplicateRequest",
            f"QuotaRequest {owner.name} already manages ResourceQuota {name}. "
            f"Edit {owner.name} instead, or give this request another spec.quotaName.",
        )
    if name in quotas and quotas[name].scoped:
        return Problem(
            "ScopedQuota",
            f"ResourceQuota {name} has scopes, and Plimsoll never takes over a scoped quota. "
            "Set spec.quotaName to an unscoped quota, or to a new name.",
        )
    if len(owners) >= MAX_QUOTAS and name not in islice(owners, MAX_QUOTAS):
        return Problem(
            "TooManyRequests",
            f"A namespace can have {MAX_QUOTAS} requests, and no more. Put these keys in one of them.",
        )
    return None


def no_pool(namespace: str, pools: Iterable[QuotaPool]) -> Problem:
    cause = f"Namespace {namespace} is in no QuotaPool."
    for pool in sorted(pools, key=lambda pool: pool.name):
        if labels := pool.namespaces.spec.get("matchLabels"):
            example = " ".join(f"{key}={value}" for key, value in labels.items())
            cure = f"label the namespace so that a pool selects it: {pool.name} selects {example}"
            return Problem("NoPool", f"{cause} Ask the platform team to {cure}.")
    return Problem(
        "NoPool", f"{cause} Ask the platform team to create one whose namespaceSelector matches it."
    )
