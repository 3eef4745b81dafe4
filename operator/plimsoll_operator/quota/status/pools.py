"""The status of a pool."""

import math
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal

from plimsoll_kube.api.client import Json
from plimsoll_operator.quota.api import keys
from plimsoll_operator.quota.api.keys import ZERO, Amounts, Problem
from plimsoll_operator.quota.api.pools import QuotaPool
from plimsoll_operator.quota.api.records import condition
from plimsoll_operator.quota.cache.membership import Share
from plimsoll_operator.quota.plan.planner import Plan
from plimsoll_operator.quota.status.requests import Notice, new_condition
from plimsoll_policy.quota import Reason

_FACTOR_STEP = 0.05  # a smaller drift is not worth a write
_NAMED = 5
_ADVICE = {  # by what bounds a key
    "capacity": "raise the pool's spec.capacity, or both ends of its relaxFactor.",
    "guarantees": "what is left is guaranteed to other groups.",
    "holders": "a group's guarantee is unmet, and takes back nothing that others hold or run. "
    "Lower their requests, enable reclaim, or raise the pool's limits.",
    "maxGranted": "raise the pool's maxGranted.",
    "nodePools": "raise the limits of the NodePools.",
    "nodes": "only nodes that exist count, and a node autoscaler adds none for pods that quota refuses. "
    "If you run one, set spec.capacity or spec.karpenterNodePools.",
}
_BOUNDS = {Reason.MAX_GRANTED: "maxGranted", Reason.RESERVED: "guarantees", Reason.GUARANTEE_WAITS: "holders"}


def pool_status(pool: QuotaPool, share: Share, plan: Plan, now: float) -> Json:
    explicit = {keys.CPU, keys.MEMORY, *pool.capacity, *pool.max_granted}
    shown = [key for key in plan.capacity if key in explicit or plan.charge[key] or keys.is_extended(key)]
    tables = {"capacity": plan.capacity, "granted": plan.charge, "lent": plan.lent, "used": plan.used}
    factor = {key: math.ceil(round(plan.factor[key] * 1000, 6)) / 1000 for key in shown}
    main = [key for key in sorted(shown, key=keys.in_order) if plan.capacity[key]][:3] or shown[:1]
    summary = {field: keys.summary({key: table[key] for key in main}) for field, table in tables.items()}
    summary["relaxFactor"] = ",".join(f"{keys.short(key)}={factor[key]:.2f}" for key in main)
    ready = "Deciding, and changing no quota." if not pool.enforces else "Deciding."
    left_out = [*_nodes_left_out(share), *_node_pool_gaps(pool, share)[:_NAMED]]
    remarks = [
        *_idle_overrides(pool, plan, now)[:_NAMED],
        *_hollow_guarantees(pool, plan)[:_NAMED],
        *left_out,
    ]
    verdicts = {
        "Ready": (True, Problem("Deciding", " ".join([ready, *remarks]))),
        "Conflict": _conflict(share),
        "OverCeiling": _over_ceiling(plan),
        "Exhausted": _exhausted(pool, share, plan),
    }
    return pool.status | {
        "observedGeneration": pool.generation,
        **{field: keys.texts({key: table[key] for key in shown}) for field, table in tables.items()},
        "ceiling": keys.texts({key: _rounded_up(key, plan.ceiling[key]) for key in shown}),
        "relaxFactor": factor,
        "policy": plan.decided_by,
        "leftOut": left_out,
        "groups": _groups(pool, plan, shown),
        "summary": summary,
        "conditions": [
            new_condition(pool, pool.status, kind, *verdict, now) for kind, verdict in verdicts.items()
        ],
    }


def invalid_pool_status(pool: QuotaPool, now: float) -> Json:
    why = Problem("InvalidSpec", " ".join([*pool.problems[:_NAMED], "Until then, no quota changes."]))
    ready = new_condition(pool, pool.status, "Ready", False, why, now)
    return pool.status | {"observedGeneration": pool.generation, "conditions": [ready]}


def failing_pool_status(pool: QuotaPool, error: Exception, now: float) -> Json:
    why = Problem("RoundsFailing", f"No request is answered, because rounds fail: {str(error)[:300]}")
    others = [found for found in pool.status.get("conditions", ()) if found["type"] != "Ready"]
    return pool.status | {"conditions": [new_condition(pool, pool.status, "Ready", False, why, now), *others]}


def is_worth_writing(old: Json, new: Json) -> bool:
    drifting = ("relaxFactor", "ceiling", "summary")
    if any(old.get(field) != value for field, value in new.items() if field not in drifting):
        return True
    was = old.get("relaxFactor", {})
    return any(
        abs(value - was.get(key, 0)) >= _FACTOR_STEP for key, value in new.get("relaxFactor", {}).items()
    )


def pool_notices(old: Json, new: Json) -> list[Notice]:
    return [
        Notice("Warning", found["reason"], found["message"])
        for found in new.get("conditions", ())
        if (found["status"] == "True") != (found["type"] == "Ready")
        and condition(old, found["type"]).get("status") != found["status"]
    ]


def _rounded_up(key: str, value: Decimal) -> Decimal:
    return math.ceil(value / keys.step(key)) * keys.step(key)


def _listed(names: Iterable[str]) -> str:
    ordered = sorted(names)
    return ", ".join(ordered[:_NAMED]) + (f" and {len(ordered) - _NAMED} more" if ordered[_NAMED:] else "")


def _groups(pool: QuotaPool, plan: Plan, shown: list[str]) -> list[Json]:
    """Each with the groups under it."""
    members = defaultdict(list)
    for outcome in plan.outcomes.values():
        for index in pool.tree.lineage(outcome.tenant.group):
            members[index].append(outcome)

    def sums(tables: list[Amounts]) -> dict[str, str]:
        return keys.texts({key: total for key in shown if (total := sum((t[key] for t in tables), ZERO))})

    return [
        {
            "name": group.path,
            "namespaces": len(members[index]),
            "granted": sums([outcome.charge for outcome in members[index]]),
            "lent": sums([outcome.lent for outcome in members[index]]),
            "used": sums([outcome.used for outcome in members[index]]),
        }
        for index, group in enumerate(pool.tree.groups)
    ]


def _nodes_left_out(share: Share) -> list[str]:
    found = [
        f"Left out of the capacity, as {why}: {_listed(nodes)}."
        for why, nodes in sorted(share.left_out.items())
    ]
    tainted = any(why.startswith("tainted") for why in share.left_out)
    return found[:_NAMED] + ["To count a tainted node, name its taint in spec.tolerations."] * tainted


def _node_pool_gaps(pool: QuotaPool, share: Share) -> list[str]:
    return [
        f"NodePool {name} sets no limit on {key}, so it is granted in full. Set one, or spec.capacity."
        for name, limits in share.node_pools.items()
        for key in (keys.CPU, keys.MEMORY)
        if key not in limits and key not in pool.capacity and key not in pool.max_granted
    ] + [
        f"NodePool {name} adds nothing: it does not exist, cannot be read, or counts for an older pool."
        for name in pool.node_pools
        if name not in share.node_pools
    ]


def _hollow_guarantees(pool: QuotaPool, plan: Plan) -> list[str]:
    return [
        f"The groups are guaranteed more {key} than the pool has. Lower the guarantees, or add capacity."
        for key, promised in pool.tree.guaranteed_under(-1).items()
        if promised > min(plan.capacity.get(key, promised), pool.max_granted.get(key, promised))
    ]


def _idle_overrides(pool: QuotaPool, plan: Plan, now: float) -> list[str]:
    """In an incident, an override must not do nothing in silence."""
    quotas = {name: outcome.tenant.quota for name, outcome in plan.outcomes.items()} if pool.overrides else {}
    return [
        f"The override of {key} for {override.namespace} has no effect: "
        + (
            "no quota there has that key, or one is tighter and not Plimsoll's to change."
            if override.namespace in quotas
            else "that namespace is not in this pool."
        )
        for override in pool.overrides
        for key, value in override.hard.items()
        if now < override.until and quotas.get(override.namespace, {}).get(key, -1) < value
    ]


def _conflict(share: Share) -> tuple[bool, Problem]:
    overlaps = [
        f"Pools {older} and {younger} both select the {things} {_listed(names)}, "
        f"which count only for {older}, the older. Narrow a {selector}."
        for things, selector, shared in (
            ("namespaces", "namespaceSelector", share.shared_namespaces),
            ("nodes", "nodeSelector, or set capacity", share.shared_nodes),
        )
        for (older, younger), names in sorted(shared.items())
    ]
    if not overlaps:
        return False, Problem("NoOverlap", "No other pool selects these namespaces or nodes.")
    reason = "SharedNamespaces" if share.shared_namespaces else "SharedNodes"
    return True, Problem(reason, " ".join(overlaps[:_NAMED]))


def _over_ceiling(plan: Plan) -> tuple[bool, Problem]:
    sentences = []
    for key in sorted(plan.capacity, key=keys.in_order):
        if plan.charge[key] <= plan.ceiling[key] * Decimal("1.000001"):
            continue
        idle = {name: one.firm[key] + one.lent[key] - one.used[key] for name, one in plan.outcomes.items()}
        largest = sorted((name for name in idle if idle[name] > 0), key=lambda name: -idle[name])[:_NAMED]
        holders = ", ".join(f"{name} ({keys.readable(key, idle[name])})" for name in largest) or "none"
        beyond = [name for name in idle if idle[name] < 0 and not _has_scoped_quota(plan, name, key)]
        beyond = sorted(beyond, key=idle.__getitem__)[:_NAMED]
        users = ", ".join(f"{name} ({keys.readable(key, -idle[name])})" for name in beyond)
        sentences.append(
            f"The pool is charged {keys.readable(key, plan.charge[key])} {key}, above its ceiling. "
            f"Largest idle holders: {holders}." + (f" Use beyond any quota: {users}." if users else "")
        )
    if not sentences:
        return False, Problem("WithinCeiling", "The pool's charge is within its ceiling.")
    cure = "Nothing is cut, and no more is granted. Lower their requests, enable reclaim, or add capacity."
    return True, Problem("OverCeiling", " ".join([*sentences[:3], cure]))


def _has_scoped_quota(plan: Plan, namespace: str, key: str) -> bool:
    return any(q.scoped and key in q.hard for q in plan.outcomes[namespace].tenant.facts.quotas.values())


def _exhausted(pool: QuotaPool, share: Share, plan: Plan) -> tuple[bool, Problem]:
    if not plan.exhausted:
        return False, Problem("RoomLeft", "No request is waiting for room.")
    concerned = defaultdict(list)
    for key, reason in plan.exhausted.items():
        concerned[_bound(pool, share, key, reason)].append(key)
    advice = [
        f"QuotaRequests are waiting for {_listed(among)}: {_ADVICE[bound]}"
        for bound, among in sorted(concerned.items())
    ]
    return True, Problem("WaitingForNodes" if "nodes" in concerned else "CeilingReached", " ".join(advice))


def _bound(pool: QuotaPool, share: Share, key: str, reason: Reason) -> str:
    if reason in _BOUNDS:
        return _BOUNDS[reason]
    if key in pool.capacity or not keys.is_on_nodes(key):
        return "capacity"
    return "nodePools" if any(key in limits for limits in share.node_pools.values()) else "nodes"
