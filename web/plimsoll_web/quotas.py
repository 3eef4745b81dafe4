"""Reads the quota of pools and teams, with the same code as `plimsoll quota status`."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from plimsoll_kube.api.client import Client, Json
from plimsoll_operator.quota.api import keys, names
from plimsoll_operator.quota.api.keys import Amounts
from plimsoll_operator.quota.api.records import Quota, Request
from plimsoll_operator.quota.cache.usage import NOTHING_USED, measured_use
from plimsoll_operator.quota.reports.holdings import FIGURES, holding
from plimsoll_operator.quota.reports.survey import pool_report, request_report, survey, visible_quotas


@dataclass(frozen=True, kw_only=True)
class TeamQuota:
    holdings: list[Json]  # a row for each key, as in a pool's report
    requests: list[Json]


@dataclass(frozen=True)
class Quotas:
    pools: dict[str, Json] = field(default_factory=dict)
    teams: dict[str, TeamQuota] = field(default_factory=dict)


async def read_quotas(client: Client, namespace: str | None) -> Quotas:
    """A pool shows other teams, so none is read for one namespace."""
    measured = await measured_use(client, namespace)

    def team(name: str, requests: list[Request], quotas: list[Quota]) -> dict[str, TeamQuota]:
        use = {} if measured is None else measured.get(name, NOTHING_USED)
        return {name: _team_quota(requests, quotas, use)} if requests or quotas else {}

    if namespace:
        requests = list(map(Request, await client.list(names.requests_in(namespace))))
        return Quotas(teams=team(namespace, requests, await visible_quotas(client, namespace)))
    found = await survey(client)
    quotas = Quotas(pools={name: pool_report(found, name, measured) for name in sorted(found.pools)})
    for name in found.namespaces:
        quotas.teams.update(team(name, found.requests[name], found.quotas[name]))
    return quotas


def _team_quota(requests: list[Request], quotas: Iterable[Quota], use: Amounts) -> TeamQuota:
    held = holding(requests, quotas, use)
    return TeamQuota(
        holdings=[
            {"key": key} | {name: float(held[name][key]) if key in held[name] else None for name in FIGURES}
            for key in sorted(held["granted"].keys() | held["asked"].keys(), key=keys.in_order)
        ],
        requests=[request_report(request, quotas) for request in requests],
    )
