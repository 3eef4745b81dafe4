"""Why a request is refused. The webhook and the deciders share these, so neither depends on the other."""

from collections.abc import Iterable, Mapping
from itertools import islice

from plimsoll_operator.quota.api.keys import Problem
from plimsoll_operator.quota.api.pools import QuotaPool
from plimsoll_operator.quota.api.records import Quota, Request

MAX_QUOTAS = 16  # in a namespace, with those that earlier requests have left behind
MAX_QUOTA_KEYS = 128  # with those that earlier specs have left behind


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
    return _cannot_take(request, quotas[name]) if name in quotas else _cannot_create(name, owners, quotas)


def _cannot_take(request: Request, quota: Quota) -> Problem | None:
    if quota.keeper:
        return Problem(
            "ForeignQuota",
            f"ResourceQuota {quota.name} is kept by {quota.keeper}. Set spec.quotaName to a new name.",
        )
    added = request.hard.keys() - quota.hard.keys()
    if added and len(quota.hard) + len(added) > MAX_QUOTA_KEYS:
        return Problem(
            "TooManyKeys",
            f"ResourceQuota {quota.name} keeps every key that was ever asked for, and can have "
            f"{MAX_QUOTA_KEYS}. Leave out the new keys, or ask the platform team to remove old ones.",
        )
    return None


def _cannot_create(name: str, owners: Mapping[str, Request], quotas: Mapping[str, Quota]) -> Problem | None:
    ours = [quota.name for quota in quotas.values() if quota.managed]
    if name in islice(dict.fromkeys([*ours, *owners, name]), MAX_QUOTAS):
        return None
    return Problem(
        "TooManyQuotas",
        f"Plimsoll keeps up to {MAX_QUOTAS} quotas in a namespace, and deletes none. "
        "Set spec.quotaName to one that exists, or ask the platform team to delete old ones.",
    )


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
