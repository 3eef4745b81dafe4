"""What a round takes from the cache, in one go. Nothing in it changes afterwards."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from plimsoll_operator.quota.api import keys
from plimsoll_operator.quota.api.keys import Amounts, Problem
from plimsoll_operator.quota.api.pools import Override, QuotaPool
from plimsoll_operator.quota.api.records import Namespace, Quota, Request
from plimsoll_operator.quota.api.refusals import Refusal
from plimsoll_operator.quota.cache.cluster import ClusterCache
from plimsoll_operator.quota.cache.membership import Share
from plimsoll_operator.quota.cache.pods import PodSums


class Facts(NamedTuple):
    """All that a Tenant is made from, but for the pool's spec. While these stay equal, it is used again."""

    namespace: Namespace
    pools: list[str]  # all that select it
    requests: dict[str, Request]
    quotas: dict[str, Quota]
    pods: PodSums
    peak: Amounts  # its highest use since the last round
    refusals: list[Refusal]  # those that stand
    overrides: list[Override]  # those in force
    reserved: list[Amounts]  # writes that may be under way
    paused: dict[str, Problem]  # quotas that cannot be written for now


class Reading(NamedTuple):
    pool: QuotaPool
    share: Share
    capacity: Amounts
    facts: list[Facts]
    now: float


def read_pool(
    pool: QuotaPool, cache: ClusterCache, *, paused: Mapping[str, dict[str, Problem]], now: float
) -> Reading:
    """`paused` names, by namespace, the quotas that cannot be written for now."""
    share = cache.membership.shares[pool.name]
    return Reading(pool, share, share.capacity(pool, cache.pods), _facts(pool, cache, paused, now), now)


def _facts(
    pool: QuotaPool, cache: ClusterCache, paused: Mapping[str, dict[str, Problem]], now: float
) -> list[Facts]:
    overrides, reserved = defaultdict(list), defaultdict(list)
    for override in pool.overrides:
        if now < override.until:
            overrides[override.namespace].append(override)
    for other in cache.pools:  # a namespace can change pools while a write is under way
        for reservation in other.journal.get("reservations", ()):
            reserved[reservation["namespace"]].append(keys.amounts_of(reservation["hard"]))
    membership, namespaces = cache.membership, cache.namespaces.within("")
    return [
        Facts(
            namespace=namespaces[name],
            pools=membership.pools_of[name],
            requests=(requests := dict(cache.requests.within(name))),
            quotas=dict(cache.quotas.within(name)),
            pods=cache.pods.sums(name, now),
            peak=cache.peaks.get(name, {}),
            refusals=[one for request in requests.values() for one in request.refusals if one.stands(now)],
            overrides=overrides.get(name, []),
            reserved=reserved.get(name, []),
            paused=paused.get(name, {}),
        )
        for name in sorted(membership.shares[pool.name].namespaces)
    ]
