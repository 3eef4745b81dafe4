"""Which workloads a quota is refusing pods to, told from their FailedCreate events."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from plimsoll_kube.api.client import Json
from plimsoll_operator.quota.api import keys
from plimsoll_operator.quota.api.keys import Amounts
from plimsoll_operator.quota.api.records import Quota, timestamp

_REFUSAL = re.compile(r"exceeded quota: ([^,]+), requested: (\S+), used: (\S+), limited: (\S+)")
_LASTS_SECONDS = 1200  # a blocked controller tries again at least every 1,000 s


class Refusal(NamedTuple):
    kind: str
    name: str
    quota_name: str
    needed: Amounts  # the quota that would have let the pod in
    requested: Amounts
    at: float

    def is_lifted(self, quota: Quota) -> bool:
        return all(quota.enforced.get(key, needed) >= needed for key, needed in self.needed.items())

    def is_served(self, quota: Quota) -> bool:
        return all(quota.used.get(key, 0) >= needed for key, needed in self.needed.items())


class Refusals:
    def __init__(self) -> None:
        self._by_namespace: dict[str, dict[str, Refusal]] = {}

    def changed(self, key: str, event: Json) -> bool:
        """Whether the event is about quota."""
        found = _REFUSAL.search(event.get("message", ""))
        if not found:
            return False
        namespace, _, name = key.partition("/")
        requested, used = _amounts(found[2]), _amounts(found[3])
        workload = event.get("involvedObject", {})
        self._by_namespace.setdefault(namespace, {})[name] = Refusal(
            kind=workload.get("kind", ""),
            name=workload.get("name", ""),
            quota_name=found[1],
            needed={key: value + used.get(key, 0) for key, value in requested.items()},
            requested=requested,
            at=timestamp(event.get("lastTimestamp") or event["metadata"]["creationTimestamp"]),
        )
        return True

    def gone(self, key: str) -> None:
        namespace, _, name = key.partition("/")
        self._by_namespace.get(namespace, {}).pop(name, None)
        if not self._by_namespace.get(namespace):
            self._by_namespace.pop(namespace, None)

    def within(self, namespace: str, quotas: Mapping[str, Quota], now: float) -> list[Refusal]:
        """Those that stand. One that a grant has lifted stands until the pod has come, so it is not idle."""
        return [
            refusal
            for refusal in self._by_namespace.get(namespace, {}).values()
            if now - refusal.at < _LASTS_SECONDS
            and (quota := quotas.get(refusal.quota_name))
            and not quota.scoped
            and not refusal.is_served(quota)
        ]

    def mark_served(self, namespace: str, quota: Quota) -> None:
        """Forgets those whose pod has come, so that they do not return when use falls again."""
        for name, refusal in list(self._by_namespace.get(namespace, {}).items()):
            if refusal.quota_name == quota.name and refusal.is_served(quota):
                self.gone(f"{namespace}/{name}")


def _amounts(pairs: str) -> Amounts:
    return keys.amounts_of(
        {key: value for key, _, value in (pair.partition("=") for pair in pairs.split(","))}
    )
