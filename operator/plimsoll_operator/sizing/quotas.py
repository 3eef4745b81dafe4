"""The room in a namespace's ResourceQuotas."""

import math
import time
from collections import deque
from collections.abc import Iterator

import msgspec

from plimsoll_kube.objects.core import Part, Quantities
from plimsoll_kube.objects.quantities import amount
from plimsoll_kube.sizing.namespaces import ByNamespace, namespace_of
from plimsoll_kube.sizing.pods import RESOURCES
from plimsoll_policy.sizing.shapes import Size

_UNSEEN_SECONDS = 5.0  # for an admitted pod to show in a quota's status
_RAISE_TO, _GIVE_BACK = 0.5, 0.75  # shares of a quota. The gap keeps raises from coming and going.
_MOST_UNSEEN = 1000  # in one namespace


class _Amounts(Part):
    hard: Quantities = msgspec.field(default_factory=dict)
    used: Quantities = msgspec.field(default_factory=dict)


class Quota(Part):
    spec: _Amounts = msgspec.field(default_factory=_Amounts)
    status: _Amounts = msgspec.field(default_factory=_Amounts)


def fits(more: Size, free: Size) -> bool:
    """A quota that is overdrawn on one resource still admits more of the other."""
    return all(need <= spare + 1e-9 for need, spare in zip(more, free, strict=True) if need > 0)


class Quotas(ByNamespace[Quota]):
    def __init__(self) -> None:
        super().__init__()
        self._unseen: dict[str, deque[tuple[float, str, Size]]] = {}  # by namespace: when, whose, how much

    def gone(self, key: str) -> None:
        super().gone(key)
        self._unseen.pop(namespace_of(key), None)

    def charge(self, namespace: str, identity: str, size: Size) -> None:
        """Counts a new pod, or a raise, until the quotas' statuses show it."""
        if self.within(namespace):
            unseen = self._unseen.setdefault(namespace, deque(maxlen=_MOST_UNSEEN))
            unseen.append((time.monotonic(), identity, size))

    def free(self, namespace: str) -> Size:
        return Size(
            *(
                min((hard - used for hard, used in self._limits(namespace, name)), default=math.inf)
                for name in RESOURCES
            )
        )

    def spare(self, namespace: str, *, owed: Size, identity: str = "") -> Size:
        """What may go to requests above the written ones. Below zero, they must be given back.

        Lowered pods count as written, since they are `owed` that much. Raises may then fill half a quota,
        and are given back once three quarters are taken. What `identity` was charged is left out.
        """
        since = time.monotonic() - _UNSEEN_SECONDS
        unseen = {who: size for at, who, size in self._unseen.get(namespace, ()) if at > since}
        unseen.pop(identity, None)

        def spare(index: int) -> float:
            taken = [(hard, used + owed[index]) for hard, used in self._limits(namespace, RESOURCES[index])]
            if over := [
                used - _GIVE_BACK * hard for hard, used in taken if _GIVE_BACK * hard < used < math.inf
            ]:
                return -max(over)
            room = min((_RAISE_TO * hard - used for hard, used in taken), default=math.inf)
            return max(room - sum(size[index] for size in unseen.values()), 0.0)

        return Size(spare(0), spare(1))

    def _limits(self, namespace: str, resource: str) -> Iterator[tuple[float, float]]:
        """The limit and the use of each key that counts requests. Use that is not yet known is infinite."""
        for quota in self.within(namespace):
            for key in (resource, f"requests.{resource}"):
                if limits := [
                    amount(side.hard[key]) for side in (quota.spec, quota.status) if key in side.hard
                ]:
                    used = quota.status.used.get(key)
                    yield min(limits), math.inf if used is None else amount(used)
