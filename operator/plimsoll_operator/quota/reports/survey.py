"""Reads requests and pools."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import ForbiddenError, KubeError
from plimsoll_operator.quota.api import keys, names
from plimsoll_operator.quota.api.keys import Amounts
from plimsoll_operator.quota.api.pools import QuotaPool
from plimsoll_operator.quota.api.records import Namespace, Quota, Record, Request, condition
from plimsoll_operator.quota.cache.membership import Membership
from plimsoll_operator.quota.cache.usage import NOTHING_USED, measured_use
from plimsoll_operator.quota.reports.holdings import holding, holding_rows
from plimsoll_operator.quota.status.pools import pool_notices

Kept = TypeVar("Kept", bound=Record)

ASK_FOR_POOL_VIEWER = "Ask your platform team to bind you to the ClusterRole plimsoll-pool-viewer."


class PoolsHiddenError(KubeError):
    """The user may not see whole pools."""


@dataclass(frozen=True)
class Survey:
    pools: dict[str, QuotaPool]
    membership: Membership
    namespaces: dict[str, Namespace]
    requests: dict[str, list[Request]]  # by namespace
    quotas: dict[str, list[Quota]]

    def pool(self, name: str) -> QuotaPool:
        if name not in self.pools:
            raise KubeError(f"there is no QuotaPool {name}. The pools are: {', '.join(self.pools) or 'none'}")
        return self.pools[name]


async def survey(client: Client) -> Survey:
    try:
        return await _survey(client)
    except ForbiddenError as error:
        raise PoolsHiddenError(f"you may not see whole pools. {ASK_FOR_POOL_VIEWER}") from error


async def _survey(client: Client) -> Survey:
    pools = {pool.name: pool for pool in map(QuotaPool, await client.list(names.POOLS))}
    namespaces = {
        one.name: one for one in map(Namespace, await client.list(names.NAMESPACES)) if not one.ending
    }
    return Survey(
        pools,
        Membership(pools.values(), namespaces.values(), {}),
        namespaces,
        _by_namespace(map(Request, await client.list(names.REQUESTS))),
        _by_namespace(map(Quota, await client.list(names.QUOTAS))),
    )


def _by_namespace(records: Iterable[Kept]) -> dict[str, list[Kept]]:
    found = defaultdict(list)
    for record in records:
        found[record.namespace].append(record)
    return found


async def visible_quotas(client: Client, namespace: str) -> list[Quota]:
    try:
        return list(map(Quota, await client.list(names.quotas_in(namespace))))
    except ForbiddenError:
        return []


async def status_report(client: Client, namespace: str | None, pool: str | None) -> Json:
    """The namespace's requests, and its pool. Where it has none, every pool."""
    requests = []
    if namespace:
        quotas = await visible_quotas(client, namespace)
        try:
            bodies = await client.list(names.requests_in(namespace))
        except ForbiddenError as error:
            raise KubeError(
                f"you may not see the QuotaRequests in namespace {namespace}. Ask for the role view there."
            ) from error
        requests = [request_report(Request(body), quotas) for body in bodies]
    try:
        found = await survey(client)
    except PoolsHiddenError:
        if pool:
            raise
        return {"namespace": namespace, "requests": requests, "pools": []}
    if namespace and not requests and namespace not in found.namespaces:
        raise KubeError(f"there is no namespace {namespace}")
    own = found.membership.pools_of.get(namespace or "", [])[:1]
    measured = await measured_use(client)
    shown = [found.pool(pool).name] if pool else own or sorted(found.pools)
    return {
        "namespace": namespace,
        "requests": requests,
        "pools": [pool_report(found, name, measured) for name in shown],
    }


def request_report(request: Request, quotas: Iterable[Quota]) -> Json:
    status = request.status
    quota = next((quota for quota in quotas if quota.name == request.quota_name), None)
    used = {
        request.spelling[key]: keys.text(key, quota.used[key])
        for key in request.spelling
        if quota and key in quota.used
    }
    enforced = condition(status, "Enforced")
    return {
        "namespace": request.namespace,
        "name": request.name,
        "pool": status.get("pool") or None,
        "phase": status["phase"] if request.answered else "Unanswered",
        "asked": {key: str(value) for key, value in request.written.items()},
        "granted": status.get("granted", {}),
        "lent": status.get("lent", {}),
        "used": used,
        "enforced": request.answered and enforced.get("status") == "True",
        "creditScore": status.get("creditScore"),
        "message": status["message"]
        if request.answered
        else "The operator has not answered yet. Is it running?",
    }


def _firm(quota: Quota) -> dict[str, str]:
    """A loan can outlast its request."""
    return quota.written | {
        spelling: keys.text(key, quota.hard[key] - quota.lent[key])
        for spelling in quota.written
        if (key := keys.canonical(spelling)) in quota.lent
    }


def pool_report(found: Survey, name: str, measured: dict[str, Amounts] | None) -> Json:
    """With a row for each request, and for each quota that is charged without one."""
    pool, rows, teams = found.pools[name], [], {}
    for namespace in sorted(found.membership.shares[name].namespaces):
        requests, quotas = found.requests[namespace], found.quotas[namespace]
        rows += [request_report(request, quotas) for request in requests]
        use = {} if measured is None else measured.get(namespace, NOTHING_USED)
        teams[namespace] = (
            pool.tree.group_of(found.namespaces[namespace].labels),
            holding(requests, quotas, use),
        )
        requested = {request.quota_name for request in requests}
        rows += [
            {"namespace": namespace, "name": quota.name, "phase": "NoRequest", "asked": {}}
            | {"granted": _firm(quota), "lent": keys.texts(quota.lent), "used": keys.texts(quota.used)}
            for quota in quotas
            if not quota.scoped and quota.name not in requested
        ]
    status = pool.status
    figures = {
        field: status.get(field, {})
        for field in ("capacity", "ceiling", "granted", "lent", "used", "relaxFactor")
    }
    warnings = [notice.message for notice in pool_notices({}, status)] + status.get("leftOut", [])
    return {
        "name": name,
        **figures,
        "charged": figures["granted"],  # the table's name for it
        "warnings": warnings,
        "namespaces": rows,
        "holdings": holding_rows(pool, teams),
    }
