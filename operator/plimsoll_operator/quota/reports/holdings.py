"""What each group and team of a pool holds and uses, the most wasteful first."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from decimal import Decimal

from plimsoll_kube.api.client import Json
from plimsoll_operator.quota.api import keys
from plimsoll_operator.quota.api.keys import ZERO, Amounts
from plimsoll_operator.quota.api.pools import QuotaPool
from plimsoll_operator.quota.api.records import Quota, Request

FIGURES = ("asked", "granted", "lent", "requested", "really_used", "idle")  # as the table's headings
# CSV and JSON have two of them under a second name too, and programs may count on the order.
EXPORTED = ("asked", "firm", "lent", "requested", "used", "idle", "granted", "really_used")
_SECOND_NAMES = {"firm": "granted", "used": "really_used"}
Holding = dict[str, Amounts]  # by figure


def holding(requests: Iterable[Request], quotas: Iterable[Quota], measured: Amounts) -> Holding:
    """Of one namespace, for the keys that it has a quota for. The tightest quota binds."""
    unscoped = [quota for quota in quotas if not quota.scoped]
    whole = keys.tightest(quota.hard for quota in unscoped)
    firm = keys.tightest(
        {key: value - q.lent.get(key, ZERO) for key, value in q.hard.items()} for q in unscoped
    )
    requested = keys.largest(quota.used for quota in unscoped)
    return {
        "asked": keys.tightest(r.hard for r in requests if r.status.get("phase") != "Rejected"),
        "granted": firm,
        "lent": {key: value - firm[key] for key, value in whole.items()},
        "requested": requested,
        "really_used": {key: value for key, value in measured.items() if key in whole},
        "idle": {key: max(ZERO, value - requested.get(key, ZERO)) for key, value in whole.items()},
    }


def holding_rows(pool: QuotaPool, teams: Mapping[str, tuple[int, Holding]]) -> list[Json]:
    """`teams` has each namespace's group and holding. A row is about one key, in cores, bytes or units."""
    capacity = keys.amounts_of(pool.status.get("capacity")) or dict.fromkeys((keys.CPU, keys.MEMORY), ZERO)
    paths = {index: group.path for index, group in enumerate(pool.tree.groups)}
    members = defaultdict(list)
    for group, own in teams.values():
        for index in pool.tree.lineage(group):
            members[index].append(own)
    groups = [
        (path, "", {figure: keys.total(own[figure] for own in members[index]) for figure in FIGURES})
        for index, path in paths.items()
    ]
    namespaces = [(paths.get(group, ""), name, own) for name, (group, own) in teams.items()]
    return [
        {"group": group, "namespace": namespace, "key": key}
        | {name: _number(own[_SECOND_NAMES.get(name, name)].get(key)) for name in EXPORTED}
        for holders in (groups, namespaces)
        for group, namespace, own in sorted(holders, key=lambda holder: -_waste(holder[2], capacity))
        for key in sorted(capacity, key=keys.in_order)
        if key in own["granted"] or key in own["asked"]
    ]


def _number(amount: Decimal | None) -> float | None:
    return None if amount is None else float(amount)


def _waste(own: Holding, capacity: Amounts) -> Decimal:
    """The largest share of any resource that it holds and does not really use, or does not request."""
    use, whole = own["requested"] | own["really_used"], keys.total([own["granted"], own["lent"]])
    shares = ((whole.get(key, ZERO) - use.get(key, ZERO)) / size for key, size in capacity.items() if size)
    return max(shares, default=ZERO)
