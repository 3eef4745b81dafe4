"""What a namespace allows: its LimitRanges, and the room in its ResourceQuotas."""

import math
import time
from collections import deque
from collections.abc import Iterator
from typing import Generic, TypeVar

import msgspec

from plimsoll_kube.objects.core import Quantities
from plimsoll_kube.objects.quantities import amount
from plimsoll_kube.sizing.pods import RESOURCES, Pair, pair
from plimsoll_policy.sizing import Size

STEPS = (1000.0, 2.0**-20)  # in a core, and in a byte: requests are whole millicores and mebibytes
_UNSEEN_SECONDS = 5.0  # for an admitted pod to show in a quota's status

Kept = TypeVar("Kept")


class _Limit(msgspec.Struct, rename="camel", gc=False):
    type: str = ""
    min: Quantities | None = None
    max: Quantities | None = None
    max_limit_request_ratio: Quantities | None = None


class _Limits(msgspec.Struct, gc=False):
    limits: list[_Limit] | None = None


class LimitRange(msgspec.Struct, gc=False):
    spec: _Limits = msgspec.field(default_factory=_Limits)


class _Amounts(msgspec.Struct, gc=False):
    hard: Quantities = {}
    used: Quantities = {}


class Quota(msgspec.Struct, gc=False):
    spec: _Amounts = msgspec.field(default_factory=_Amounts)
    status: _Amounts = msgspec.field(default_factory=_Amounts)


class _ByNamespace(Generic[Kept]):
    def __init__(self) -> None:
        self._kept: dict[str, dict[str, Kept]] = {}

    def changed(self, key: str, kept: Kept) -> None:
        self._kept.setdefault(key.partition("/")[0], {})[key] = kept

    def gone(self, key: str) -> None:
        namespace = key.partition("/")[0]
        self._kept.get(namespace, {}).pop(key, None)
        if not self._kept.get(namespace):
            self._kept.pop(namespace, None)

    def within(self, namespace: str) -> list[Kept]:
        return list(self._kept.get(namespace, {}).values())


class Bounds:
    def __init__(self) -> None:
        self.ranges: _ByNamespace[LimitRange] = _ByNamespace()
        self.quotas: _ByNamespace[Quota] = _ByNamespace()
        self._unseen: deque[tuple[float, str, str, Pair]] = deque(maxlen=1000)  # time, namespace, id, size

    def allowed(self, namespace: str, kind: str, limit: Pair) -> tuple[Size, Size]:
        """The least and the most that a Container or a Pod with this limit may request. 0 is no bound."""
        least, most = [0.0, 0.0], [0.0, 0.0]
        for rule in (rule for each in self.ranges.within(namespace) for rule in each.spec.limits or ()):
            for index in range(len(RESOURCES)) if rule.type == kind else ():
                least[index] = max(least[index], pair(rule.min)[index])
                if ratio := pair(rule.max_limit_request_ratio)[index]:
                    # Just above, since the API server divides in floating point.
                    steps = math.ceil(limit[index] / ratio * STEPS[index] * (1 + 1e-9))
                    least[index] = max(least[index], steps / STEPS[index])
                most[index] = min(filter(None, (most[index], pair(rule.max)[index])), default=0.0)
        return Size(*least), Size(*most)

    def charge(self, namespace: str, identity: str, size: Pair) -> None:
        """Counts a new pod, or a raise, until the quotas' statuses show it."""
        if self.quotas.within(namespace):
            self._unseen.append((time.monotonic(), namespace, identity, size))

    def may_add(self, namespace: str, identity: str, index: int, *, more: float, saved: float) -> bool:
        """Whether `more` of a resource, which includes a raise, is sure to cost no other pod its place.

        It must fit twice, since another replica admits pods too. It must also come out of what sizing has
        saved in the namespace, or else leave half of the quota free.
        """
        since = time.monotonic() - _UNSEEN_SECONDS
        while self._unseen and self._unseen[0][0] < since:
            self._unseen.popleft()
        for hard, used in self._limits(namespace, RESOURCES[index]):
            others = {who: size[index] for _, where, who, size in self._unseen if where == namespace}
            added = more + sum(others.values()) - others.get(identity, 0.0)
            if used + 2 * added > hard or (added > saved and used + added > hard / 2):
                return False
        return True

    def _limits(self, namespace: str, resource: str) -> Iterator[tuple[float, float]]:
        for quota in self.quotas.within(namespace):
            for key in (resource, f"requests.{resource}"):
                if limits := [
                    amount(side.hard[key]) for side in (quota.spec, quota.status) if key in side.hard
                ]:
                    yield (
                        min(limits),
                        amount(quota.status.used[key]) if key in quota.status.used else math.inf,
                    )
