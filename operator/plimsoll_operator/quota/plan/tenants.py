"""A namespace as the pool sees it: one ask, one quota and one use for each key.

Every quota in a namespace must pass, so the tightest binds, and only that one is charged.
"""

from collections.abc import Iterable, Mapping
from decimal import Decimal

from plimsoll_operator.quota.api import keys, rejections
from plimsoll_operator.quota.api.keys import ZERO, Amounts, Problem
from plimsoll_operator.quota.api.pools import Override
from plimsoll_operator.quota.api.records import Request, condition
from plimsoll_operator.quota.cache.cluster import ClusterCache
from plimsoll_operator.quota.plan.drafts import Draft, Write


class Tenant:
    def __init__(
        self,
        name: str,
        cache: ClusterCache,
        *,
        overrides: Iterable[Override],
        reserved: Iterable[Amounts],
        paused: Mapping[str, Problem],
        enforcing: bool,
        now: float,
    ) -> None:
        self.name = name
        namespace = cache.namespaces.get(name)
        ending = namespace is None or namespace.ending
        self.refused: list[tuple[Request, Problem]] = []
        self.drafts = self._read_drafts(cache, [] if ending else list(cache.requests.within(name).values()))
        self._writable = [s for s in self.drafts if not ending and not s.manual and s.name not in paused]
        for draft in self.drafts:
            if draft.name in paused:
                draft.pause(paused[draft.name])

        self.overrides = {key: override for override in overrides for key in override.hard}
        self._bases = {draft.name: self._base(draft, enforcing) for draft in self.drafts}
        in_force = {name: base | self._overridden(name, base) for name, base in self._bases.items()}
        self.quota = keys.tightest(in_force.values())
        self._wanted = {
            s.name: in_force[s.name] | s.asks | self._overridden(s.name, s.asks) for s in self.drafts
        }
        wanted = keys.tightest(self._wanted.values())
        self.asked = {key: wanted[key] for s in self.drafts for key in s.asks if key not in self.overrides}
        self.quota |= {key: wanted[key] for key in self.overrides if key in wanted}

        quotas = [draft.quota for draft in self.drafts if draft.quota]
        self.pods = cache.pods.usage(name)
        self.used = keys.largest([self.pods.total, *(quota.used for quota in quotas)])
        self.deployed = cache.pods.deployed(name, self.used, now)
        # A typo such as cpu: 500 makes a pod that holds nothing, and must not shut the pool.
        # Within a quota it still counts, as it does in admission.
        for key, size in self.pods.oversized.items():
            self.used[key] = max(self.used[key] - size, min(self.used[key], self.quota.get(key, ZERO)))
        self.peak = cache.peaks.get(name, {})
        self.blocked = keys.largest(
            b.requested for b in cache.refusals.within(name, cache.quotas.within(name), now)
        )
        # Room is free only once the lower quota is enforced, and no write of a higher one is under way.
        standing = keys.tightest(draft.standing | draft.before_override for draft in self.drafts)
        tables = [
            standing,
            keys.tightest(q.hard for q in quotas),
            keys.tightest(q.enforced for q in quotas),
            *reserved,
        ]
        self.held = keys.largest(tables) if enforcing else {}

    def _read_drafts(self, cache: ClusterCache, requests: list[Request]) -> list[Draft]:
        quotas = cache.quotas.within(self.name)
        owners = rejections.owners(requests)
        drafts = []
        for request in requests:
            name = request.quota_name
            if problem := rejections.why_rejected(request, owners, quotas):
                self.refused.append((request, problem))
            if owners[name] is request and not (name in quotas and quotas[name].scoped):
                drafts.append(Draft(self.name, name, quotas.get(name), request, refused=bool(problem)))
        others = (quota for name, quota in quotas.items() if name not in owners and not quota.scoped)
        return drafts + [Draft(self.name, quota.name, quota, None, refused=False) for quota in others]

    def _base(self, draft: Draft, enforcing: bool) -> Amounts:
        """What the quota would stand at without overrides."""
        base = draft.standing | draft.before_override if draft in self._writable else draft.standing
        status = draft.request.status if draft.request and not enforcing else {}
        if (
            condition(status, "Enforced").get("reason") == "RecommendOnly"
        ):  # go on from the last recommendation
            recommended = keys.amounts_of(status.get("granted"))
            return base | {
                k: v for k, v in recommended.items() if k in draft.asks and k not in self.overrides
            }
        return base

    def _overridden(self, draft_name: str, among: Amounts) -> Amounts:
        if not self.overrides or all(draft.name != draft_name for draft in self._writable):
            return {}
        return {key: override.hard[key] for key, override in self.overrides.items() if key in among}

    def key_for(self, resource: str) -> str:
        """Requests cannot exceed limits, so a limit stands in for requests that nothing else bounds."""
        limit = keys.limit_of(resource)
        if resource in self.quota or resource in self.asked:
            return resource
        return limit if limit in self.quota or limit in self.asked else resource

    def tighter_draft(self, draft: Draft, key: str) -> Draft | None:
        """Another quota that keeps the namespace below what this one asks."""
        tightest = min(self.drafts, key=lambda other: self._wanted[other.name].get(key, Decimal("inf")))
        return tightest if self._wanted[tightest.name][key] < self._wanted[draft.name][key] else None

    def settle(self, draft: Draft, decided: Amounts) -> tuple[Amounts, Write | None]:
        """One quota's values, given what was decided for the namespace, and the write that makes them so."""
        if draft not in self._writable:
            return draft.standing, None
        base = self._bases[draft.name]
        values = dict(base)
        for key, ask in draft.asks.items():
            kept = min(base.get(key, ZERO), ask)
            reclaimed = key in self.asked and decided[key] < min(self.quota.get(key, ZERO), self.asked[key])
            binds = base.get(key) == self.quota.get(key)
            values[key] = decided[key] if reclaimed and binds else max(decided.get(key, ZERO), kept)
        before = {}
        for key, earlier in draft.before_override.items():
            # The team did not ask for this cut, so it stops at their use and follows that down.
            floor = min(self.used.get(key, ZERO), draft.standing[key])
            if key not in self.overrides and earlier < floor and earlier <= values[key] <= floor:
                values[key], before[key] = floor, earlier
        for key, value in self._overridden(draft.name, values).items():
            values[key], before[key] = value, values[key]
        return values, draft.write(values, before)
