"""A namespace as the pool sees it: one ask, one quota, one loan and one use for each key.

Every quota in a namespace must pass, so the tightest binds, and only that one is charged.
"""

from decimal import Decimal
from typing import NamedTuple

from plimsoll_operator.quota.api import keys, rejections
from plimsoll_operator.quota.api.keys import ZERO, Amounts, Problem
from plimsoll_operator.quota.api.pools import QuotaPool
from plimsoll_operator.quota.api.records import Request, condition
from plimsoll_operator.quota.api.refusals import Refusal, lacking
from plimsoll_operator.quota.plan.drafts import Draft, Write
from plimsoll_operator.quota.plan.reading import Facts


class Settled(NamedTuple):
    """One quota as a round leaves it."""

    firm: Amounts
    lent: Amounts
    write: Write | None


class Tenant:
    def __init__(self, pool: QuotaPool, facts: Facts) -> None:
        self.facts = facts
        self.name = facts.namespace.name
        self.group = pool.tree.group_of(facts.namespace.labels)
        self.overrides = {key: override for override in facts.overrides for key in override.hard}
        self.rejected: list[tuple[Request, Problem]] = []
        self.drafts = self._read_drafts()
        ending = facts.namespace.ending
        self._writable = [
            d for d in self.drafts if not ending and not d.manual and d.name not in facts.paused
        ]
        for draft in self.drafts:
            if draft.name in facts.paused:
                draft.pause(facts.paused[draft.name])
        self._read_limits(pool.enforces)
        self._read_use(pool.enforces)
        self._read_refusals(pool.above_ask)
        self._read_written()

    def _read_drafts(self) -> list[Draft]:
        quotas = self.facts.quotas
        requests = [] if self.facts.namespace.ending else list(self.facts.requests.values())
        owners = rejections.owners(requests)
        drafts = []
        for request in requests:
            name = request.quota_name
            if problem := rejections.why_rejected(request, owners, quotas):
                self.rejected.append((request, problem))
            if owners[name] is request and not (name in quotas and quotas[name].scoped):
                drafts.append(Draft(self.name, name, quotas.get(name), request, refused=bool(problem)))
        others = (quota for name, quota in quotas.items() if name not in owners and not quota.scoped)
        return drafts + [Draft(self.name, quota.name, quota, None, refused=False) for quota in others]

    def _read_limits(self, enforcing: bool) -> None:
        parts = {draft.name: self._base(draft, enforcing) for draft in self.drafts}
        self._bases = {name: firm for name, (firm, _) in parts.items()}
        in_force = {name: firm | self._overridden(name, firm) for name, firm in self._bases.items()}
        self._wanted = {
            d.name: in_force[d.name] | d.asks | self._overridden(d.name, d.asks) for d in self.drafts
        }
        wanted = keys.tightest(self._wanted.values())
        self.asked = {key: wanted[key] for d in self.drafts for key in d.asks if key not in self.overrides}
        firm = keys.tightest(in_force.values())
        whole = keys.tightest(
            keys.total(both) | self._overridden(name, both[0]) for name, both in parts.items()
        )
        # The policy decides nothing for a key that is not asked for, so a loan there is simply charged.
        self.quota = {key: firm[key] if key in self.asked else value for key, value in whole.items()}
        self.quota |= {key: wanted[key] for key in self.overrides if key in wanted}
        self.lent = {key: whole[key] - firm[key] for key in self.asked if key in firm}

    def _read_use(self, enforcing: bool) -> None:
        quotas = [draft.quota for draft in self.drafts if draft.quota]
        pods, admitted = self.facts.pods, keys.largest(quota.admitted for quota in quotas)
        counted = keys.largest(quota.used for quota in quotas)
        self.deployed = {
            key: used for key, used in counted.items() if not keys.is_of_pods(key)
        } | pods.deployed
        # Pods that are on no node count only as far as a quota let them in, so they cannot shut the pool.
        self.used = keys.largest([self.deployed, admitted])
        self.waiting = {
            key: min(size, self.used.get(key, ZERO) - self.deployed.get(key, ZERO))
            for key, size in pods.waiting.items()
        }
        self.running = keys.total([self.deployed, self.waiting])  # or about to, given room
        self.peak = {
            key: peak - (self.used.get(key, ZERO) - self.running.get(key, ZERO))
            for key, peak in self.facts.peak.items()
        }
        # Room is free only once the lower quota is enforced, and no write of a higher one is under way.
        tables = [
            keys.tightest(draft.standing | draft.before_override for draft in self.drafts),
            keys.tightest(quota.hard for quota in quotas),
            keys.tightest(quota.enforced for quota in quotas),
            *self.facts.reserved,
        ]
        self.held = keys.largest([admitted, *(tables if enforcing else ())])

    def _read_refusals(self, above_ask: Decimal) -> None:
        """A loan is all or nothing, so refusals come one at a time, and a large one holds up no other."""
        whole = keys.total([self.quota, self.lent])
        self.lendable = {key: ask * (1 + above_ask) for key, ask in self.asked.items()}
        reach = keys.largest([whole, self.lendable])
        self.blocked: Amounts = {}
        self.admissible: Amounts = {}  # the part of that which has room already
        self.beyond_ask: Amounts = {}  # what it would have to ask for, to let a refused pod in

        def share(refusal: Refusal) -> Decimal:
            return max(
                (size / (reach.get(key) or 1) for key, size in refusal.requested.items()), default=ZERO
            )

        for refusal in sorted(self.facts.refusals, key=share):
            before = keys.total([self.running, self.blocked])
            if over := lacking(refusal.requested, used=before, hard=reach):
                self.beyond_ask |= {key: before.get(key, ZERO) + refusal.requested[key] for key in over}
                continue
            self.blocked = keys.total([self.blocked, refusal.requested])
            if lacking(refusal.requested, used=before, hard=whole):
                break
            self.admissible = self.blocked

    def _read_written(self) -> None:
        """Sized pods must be able to get their written requests back. That keeps quota, and earns none."""
        whole = keys.total([self.quota, self.lent])
        self.written = {
            key: min(self.running[key] + lowered, whole[key], self.lendable.get(key, whole[key]))
            for key, lowered in self.facts.pods.lowered.items()
            if lowered and key in whole and key in self.running
        }
        self.peak = keys.largest([self.peak, self.written])

    def _base(self, draft: Draft, enforcing: bool) -> tuple[Amounts, Amounts]:
        """The quota's firm part and its loan, as they would stand without overrides."""
        firm = {key: value - draft.lent.get(key, ZERO) for key, value in draft.standing.items()}
        firm |= draft.before_override if draft in self._writable else {}
        status = draft.request.status if draft.request and not enforcing else {}
        if condition(status, "Enforced").get("reason") != "RecommendOnly":
            return firm, draft.lent
        # Go on from the last recommendation.
        granted, lent = keys.amounts_of(status.get("granted")), keys.amounts_of(status.get("lent"))
        advised = [key for key in granted if key in draft.asks and key not in self.overrides]
        return firm | {k: granted[k] for k in advised}, draft.lent | {k: lent.get(k, ZERO) for k in advised}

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

    def settle(self, draft: Draft, decided: Amounts, loans: Amounts) -> Settled:
        """One quota's values, given what was decided for the namespace, and the write that makes them so."""
        base = self._bases[draft.name]
        if draft not in self._writable:
            return Settled(base, draft.lent, None)
        firm = dict(base)
        whole = keys.total([base, draft.lent if draft.hold else self._still_used(draft)])
        for key, ask in draft.asks.items():
            kept = min(base.get(key, ZERO), ask)
            reclaimed = key in self.asked and decided[key] < min(self.quota.get(key, ZERO), self.asked[key])
            binds = base.get(key) == self.quota.get(key)
            firm[key] = decided[key] if reclaimed and binds else max(decided.get(key, ZERO), kept)
            whole[key] = max(firm[key], decided.get(key, ZERO) + loans.get(key, ZERO))
        before = {}
        for key, earlier in draft.before_override.items():
            # The team did not ask for this cut, so it stops at their use and follows that down.
            floor = min(max(self.used.get(key, ZERO), self.written.get(key, ZERO)), draft.standing[key])
            if key not in self.overrides and earlier < floor and earlier <= whole[key] <= floor:
                firm[key], whole[key], before[key] = floor, floor, earlier
        for key, value in self._overridden(draft.name, firm).items():
            firm[key], whole[key], before[key] = value, value, firm[key]
        lent = {key: value - firm[key] for key, value in whole.items() if value > firm[key]}
        return Settled(firm, lent, draft.write(whole, lent, before))

    def _still_used(self, draft: Draft) -> Amounts:
        """A loan that no request stands behind follows use down, or deleting one would make it firm."""
        firm, needed = self._bases[draft.name], keys.largest([self.running, self.written])
        return {
            key: min(loan, max(ZERO, needed.get(key, ZERO) - firm[key])) for key, loan in draft.lent.items()
        }
