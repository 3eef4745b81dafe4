"""What a team is told, in up to three short sentences: what it has, what it waits for, and what it can do.

Only the most pressing cause is told. A message holds no figure that drifts, or it would never rest.
"""

import math
from collections.abc import Sequence

from plimsoll_operator.quota.api import keys, scopes
from plimsoll_operator.quota.api.keys import ZERO
from plimsoll_operator.quota.api.pools import QuotaPool
from plimsoll_operator.quota.api.refusals import is_seen, lacking
from plimsoll_operator.quota.plan.drafts import Draft
from plimsoll_operator.quota.plan.tables import Verdict
from plimsoll_operator.quota.plan.tenants import Settled, Tenant
from plimsoll_policy.quota import Reason

_NAMED = 3
_WAIT = "Wait for other teams to free some, or ask the platform team for an override."
# The condition's reason, the cause and the cure, the most pressing first.
_CAUSES = {
    Reason.NO_CAPACITY: (
        "NoCapacity",
        "Pool {pool} has no {keys}.",
        "Check the spelling, or ask the platform team to add some.",
    ),
    Reason.GUARANTEE_WAITS: (
        "GuaranteeWaiting",
        "Your group's guarantee of {keys} waits for other teams in pool {pool} to give back quota or loans.",
        "It is served first when they do, and the platform team can set an override until then.",
    ),
    Reason.MAX_GRANTED: ("MaxGranted", "Pool {pool} has reached its maxGranted for {keys}.", _WAIT),
    Reason.GROUP_MAX: (
        "GroupMax",
        "Your group has reached its maximum of {keys}.",
        "Ask its other teams to lower their requests, or the platform team to raise it.",
    ),
    Reason.POOL_FULL: ("PoolFull", "Pool {pool} has no more {keys} to give.", _WAIT),
    Reason.RESERVED: ("Reserved", "The {keys} left in pool {pool} is guaranteed to other groups.", _WAIT),
    Reason.CROWDED: ("PoolNearlyFull", "Pool {pool} is nearly out of {keys}.", _WAIT),
    Reason.TENANT_MAX: (
        "NamespaceMax",
        "Pool {pool} gives one namespace no more {keys}.",
        "Ask the platform team to raise perNamespace.max.",
    ),
    Reason.RECLAIMED: (
        "Reclaimed",
        "The {keys} that stayed idle for {idle_for} was taken back.",
        "It can return when a pod is refused, if the pool has room.",
    ),
    Reason.UNUSED: (
        "NotYetUsed",
        "More {keys} is given only for pods that need it.",
        "Deploy them, and your quota grows if the pool has room.",
    ),
    Reason.PAIRED: ("Paired", "CPU and memory are given in the same proportion.", _WAIT),
}
_BORROWABLE = (Reason.POOL_FULL, Reason.RESERVED, Reason.CROWDED, Reason.UNUSED, Reason.PAIRED)
_BORROW = "You can still borrow: a refused pod is lent what it needs or more, if the pool has idle room."


class Situation:
    """One request, as a round leaves it."""

    def __init__(
        self, pool: QuotaPool, tenant: Tenant, draft: Draft, settled: Settled, verdict: Verdict
    ) -> None:
        assert draft.request
        self._pool, self._tenant, self._draft, self._verdict = pool, tenant, draft, verdict
        self._asks = {key: draft.request.hard[key] for key in sorted(draft.request.hard, key=keys.in_order)}
        self._firm, self._lent = settled.firm, settled.lent
        self.whole = {key: self._firm.get(key, ZERO) + self._lent.get(key, ZERO) for key in self._asks}
        self.short = [key for key, ask in self._asks.items() if self._firm.get(key, -1) < ask]

    def reason(self) -> str:
        if not self.short:
            return "Granted"
        if self._draft.hold:
            return self._draft.hold.reason
        if all(key in self._tenant.overrides for key in self.short):
            return "Override"
        return "OtherQuota" if self._other_quota(self.short) else _CAUSES[self._cause(self.short)[0]][0]

    def message(self) -> str:
        if self._draft.hold:
            return f"{self._holdings()} {self._draft.hold.message}"
        causes = (self._below_use, self._refused, self._override, self._scoped, self._rest)
        return " ".join([self._holdings(), *next(filter(None, (cause() for cause in causes)), ())])

    def _holdings(self) -> str:
        def amount(key: str) -> str:
            firm, loan = self._firm.get(key, ZERO), self._lent.get(key)
            of = f"{keys.readable(key, firm)} of " if key in self.short else ""
            text = of + keys.spoken(key, self._asks[key] if of else firm)
            return text + (f" (plus {keys.readable(key, loan)} on loan)" if loan else "")

        have = "You have" if self._pool.enforces else "Recommendation only: you would have"
        return f"{have} {_listed([amount(key) for key in self.short or self._asks])}" + (
            ", as you asked." if self._firm.items() >= self._asks.items() else "."
        )

    def _below_use(self) -> Sequence[str]:
        over = [key for key, value in self.whole.items() if self._tenant.deployed.get(key, ZERO) > value]
        if not over:
            return ()
        warning = (
            f"You already use more {_names(over)} than that, so new pods and replacements will be refused."
        )
        if any(key in self._tenant.overrides for key in over):
            return warning, self._override()[0]
        if low := [key for key in over if self._asks[key] < self._tenant.deployed[key]]:
            amounts = [keys.spoken(key, self._tenant.deployed[key]) for key in low]
            return warning, f"Ask for at least {_listed(amounts)}, or scale down."
        if other := self._other_quota(over):
            return warning, other[-1]
        reason, concerned = self._cause(over)
        if self._lends(reason, concerned) and self._verdict.unlendable.keys().isdisjoint(over):
            return self._refused() or (f"You already use more {_names(over)} than that.", _BORROW)
        return warning, _WAIT if reason in _BORROWABLE else _CAUSES[reason][2]

    def _refused(self) -> Sequence[str]:
        tenant, refusals = self._tenant, self._tenant.facts.refusals
        if unmet := [key for key in self._asks if key in self._verdict.unmet]:
            reason, concerned = self._cause(unmet)
            if reason in (Reason.UNUSED, Reason.RECLAIMED, Reason.PAIRED):
                reason = Reason.POOL_FULL if self._pool.lends else Reason.CROWDED
            cause, cure = self._explained(reason, concerned)
            return f"A refused pod is waiting: {cause[0].lower()}{cause[1:]}", cure
        if beyond := [key for key in self._asks if key in tenant.beyond_ask and key not in tenant.overrides]:
            units = {key: math.ceil(tenant.beyond_ask[key] / keys.step(key)) for key in beyond}
            amounts = [keys.spoken(key, count * keys.step(key)) for key, count in units.items()]
            return self._other_quota(beyond) or (
                f"A pod was refused because it needs more {_names(beyond)} than you asked for.",
                f"Ask for more: at least {_listed(amounts)}.",
            )
        if any(
            lacking(one.requested, used=tenant.used, hard=self.whole)
            and not lacking(one.requested, used=tenant.running, hard=self.whole)
            for one in refusals
        ):
            return (
                "Pods that are on no node fill your quota.",
                "Nothing is lent for them: mend or delete any that are stuck.",
            )
        return ()

    def _override(self) -> Sequence[str]:
        overrides = self._tenant.overrides
        if found := [key for key in self._asks if key in overrides]:
            amounts = [f"{key} to {keys.readable(key, self.whole[key])}" for key in found]
            return (f"An override sets {_listed(amounts)} {overrides[found[0]].description}.",)
        before = self._draft.before_override
        if ended := [k for k, ask in self._asks.items() if self._firm[k] > min(ask, before.get(k, ask))]:
            return (f"An override has ended, and your {_names(ended)} follows your use back down.",)
        return ()

    def _scoped(self) -> Sequence[str]:
        # A team that is short must hear why, unless a scoped quota is tighter still.
        among = {key: self.whole[key] for key in self.short} or self._asks
        binding = [
            f"ResourceQuota {name} holds {scopes.described(quota.scopes)} "
            f"to {keys.spoken(key, quota.hard[key])}"
            for name, quota in sorted(self._tenant.facts.quotas.items())
            if quota.scoped
            and (key := next((k for k, has in among.items() if quota.hard.get(k, has) < has), None))
        ]
        cure = "Plimsoll changes no scoped quota, so ask the platform team for more there."
        return (f"But {_listed(binding)}.", cure) if binding else ()

    def _rest(self) -> Sequence[str]:
        if not self.short:
            return self._other_quota(list(self._asks))
        if other := self._other_quota(self.short):
            return other
        reason, concerned = self._cause(self.short)
        if reason != Reason.GUARANTEE_WAITS and all(self.whole[k] >= self._asks[k] for k in self.short):
            return ("A loan goes back when your pods stop using it.",)
        if not self._lends(reason, concerned):
            return self._explained(reason, concerned)
        if full := [key for key in concerned if key in self._verdict.unlendable]:
            return self._explained(self._verdict.unlendable[full[0]], full[:1])
        return self._explained(reason, concerned)[0], _BORROW

    def _lends(self, reason: Reason, concerned: list[str]) -> bool:
        pool = self._pool
        return pool.lends and pool.enforces and reason in _BORROWABLE and any(map(is_seen, concerned))

    def _other_quota(self, among: list[str]) -> Sequence[str]:
        for key in among:
            met = self._verdict.reasons.get(key) == Reason.GRANTED
            if met and (other := self._tenant.tighter_draft(self._draft, key)):
                return f"ResourceQuota {other.name} sets a tighter limit on {keys.short(key)}.", _lifting(
                    other
                )
        return ()

    def _cause(self, among: list[str]) -> tuple[Reason, list[str]]:
        """The most pressing reason, and the keys that it concerns."""
        reasons = {}
        for key in (key for key in among if key in self._verdict.reasons):
            reason, followed = (
                self._verdict.reasons[key],
                self._verdict.reasons.get(keys.request_of(key), Reason.GRANTED),
            )
            reason = (
                followed if reason == Reason.UNUSED and followed in _CAUSES else reason
            )  # as a limit does
            reasons[key] = reason if reason in _CAUSES else Reason.UNUSED
        first = min(reasons.values(), key=list(_CAUSES).index, default=Reason.UNUSED)
        return first, [key for key, reason in reasons.items() if reason == first]

    def _explained(self, reason: Reason, concerned: list[str]) -> tuple[str, str]:
        _, cause, cure = _CAUSES[reason]
        return cause.format(pool=self._pool.name, keys=_names(concerned), idle_for=self._pool.idle_for), cure


def _lifting(other: Draft) -> str:
    if other.quota and other.quota.keeper:
        return f"It is kept by {other.quota.keeper}, so ask the platform team."
    return (
        f"Raise QuotaRequest {other.request.name} too."
        if other.request
        else f"Set spec.quotaName to {other.name}."
    )


def _names(among: list[str]) -> str:
    return _listed([keys.short(key) for key in among])


def _listed(items: list[str]) -> str:
    *first, last = items if len(items) <= _NAMED else [*items[:_NAMED], f"{len(items) - _NAMED} more"]
    return f"{', '.join(first)} and {last}" if first else last
