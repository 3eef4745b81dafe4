"""One unscoped ResourceQuota and its request: what the quota stands at, and how it is rewritten."""

import json
from dataclasses import dataclass

from plimsoll_kube.api.client import Json
from plimsoll_operator.quota.api import keys, names
from plimsoll_operator.quota.api.keys import Amounts, Problem
from plimsoll_operator.quota.api.records import Quota, Request, condition

# While Enforced has one of these reasons, a value that we did not write is news.
_WATCHING = ("Enforced", "Pending", "OtherWriter")


@dataclass(frozen=True, kw_only=True)
class Write:
    namespace: str
    name: str
    replaces: Quota | None
    hard: dict[str, str]
    notes: dict[str, str]  # our annotations
    generation: int  # the request's, or 0 for an override of a quota that has none
    restores: bool

    def reservation(self) -> Json:
        """Leaves out the keys that stay as they are, so that no quota can swell the pool's status."""
        kept = self.replaces.written if self.replaces else {}
        hard = {
            spelling: quantity
            for spelling, quantity in self.hard.items()
            if kept.get(spelling) != quantity or keys.canonical(spelling) in (keys.CPU, keys.MEMORY)
        }
        return {
            "namespace": self.namespace,
            "quotaName": self.name,
            "create": not self.replaces,
            "hard": hard,
        }


class Draft:
    def __init__(
        self, namespace: str, name: str, quota: Quota | None, request: Request | None, *, refused: bool
    ) -> None:
        self.namespace, self.name, self.quota, self.request = namespace, name, quota, request
        self.refused = refused
        self.manual = bool(quota and quota.manual)
        self.lost = {} if self.manual else self._lost()
        self.written = (quota.written if quota else {}) | self.lost
        self.standing: Amounts = keys.amounts_of(self.written) if self.lost or not quota else quota.hard
        self.lent: Amounts = quota.lent if quota else {}  # the part of that which is a loan
        self.before_override = {
            k: v for k, v in (quota.before_override if quota else {}).items() if k in self.standing
        }
        self.hold = self._manual() or self._edited()  # why the request is not acted on
        self.asks: Amounts = request.hard if request and not refused and not self.hold else {}

    def _lost(self) -> dict[str, str]:
        """The keys that were deleted or emptied out. Each would mean unlimited."""
        if self.request is None:
            return {}
        present = self.quota.hard if self.quota else {}
        noted = self.quota.granted if self.quota else {}  # known even before the request's first status
        lost = {}
        for spelling, quantity in (self.request.applied or keys.texts(noted)).items():
            key = keys.canonical(spelling)
            if key not in present and (not present or key in self.request.spelling):
                # A loan is not restored. And an admin may have lowered it, so others may have the room.
                last = keys.amounts_of(self.request.status.get("granted")).get(key)
                lowered = last is not None and last < keys.amounts_of({key: quantity})[key]
                lost[spelling] = keys.text(key, last) if lowered else quantity
        return lost

    def _manual(self) -> Problem | None:
        if not self.manual:
            return None
        return Problem(
            "Manual",
            f"An admin has taken over ResourceQuota {self.name}. "
            f"This request applies again when they remove its annotation {names.MANUAL}.",
        )

    def _edited(self) -> Problem | None:
        """Somebody else's edit stands until the request changes."""
        request, quota = self.request, self.quota
        if not request or not quota or not request.answered:
            return None
        if condition(request.status, "Enforced").get("reason") not in _WATCHING:
            return None
        ours = quota.granted or keys.amounts_of(request.applied)
        edited = [key for key in request.hard if key in ours and quota.hard.get(key, ours[key]) != ours[key]]
        if not edited:
            return None
        key = edited[0]
        return Problem(
            "OtherWriter",
            f"{quota.other_writers.get(key) or 'Another writer'} set {key} in ResourceQuota {self.name} to "
            f"{keys.readable(key, quota.hard[key])}, which stands until this request changes. "
            "If the quota is in Git, take it out by the steps that `plimsoll quota adopt` prints.",
        )

    def pause(self, problem: Problem) -> None:
        self.hold, self.asks = problem, {}

    def write(self, values: Amounts, lent: Amounts, before_override: Amounts) -> Write | None:
        """What gives the quota these values, loans included, unless it has them. Other keys are kept."""
        changed = {key: value for key, value in values.items() if self.standing.get(key) != value}
        quota, request = self.quota, self.request
        # Another writer's edit must stay visible, so only what we change is noted as ours.
        granted = {key: values[key] for key in self.asks} or (quota.granted if quota else {})
        granted = granted | {key: values[key] for key in [*lent, *(changed.keys() & granted.keys())]}
        if not changed and not self.lost:
            noted = quota and (quota.granted, quota.lent, quota.before_override) == (
                granted,
                lent,
                before_override,
            )
            if not quota or (noted and (quota.managed or not self.asks)):
                return None
        hard = dict(self.written)
        for key, value in changed.items():
            spellings = [spelling for spelling in hard if keys.canonical(spelling) == key]
            for spelling in spellings or [request.spelling[key] if request else key]:
                hard[spelling] = keys.text(key, value)
        notes = {names.GRANTED: granted, names.LENT: lent, names.BEFORE_OVERRIDE: before_override}
        return Write(
            namespace=self.namespace,
            name=self.name,
            replaces=quota,
            hard=hard,
            notes={
                name: json.dumps(keys.texts(noted), sort_keys=True) for name, noted in notes.items() if noted
            },
            generation=request.generation if request and (self.asks or self.lost) else 0,
            restores=bool(self.lost),
        )
