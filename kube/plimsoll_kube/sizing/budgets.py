"""The PodDisruptionBudgets that would refuse an eviction even with every replica Ready."""

from collections.abc import Callable, Mapping

import msgspec

from plimsoll_kube.api.client import Json
from plimsoll_kube.objects.constraints import selects
from plimsoll_kube.objects.core import Metadata, Part
from plimsoll_kube.sizing.namespaces import ByNamespace, namespace_of

BUDGETS = "/apis/policy/v1/poddisruptionbudgets"


class _Spec(Part):
    selector: Json | None = None  # without one it selects no pod


class _Status(Part):
    expected_pods: int = 0
    desired_healthy: int = 0


class Budget(Part):
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


class Budgets:
    def __init__(self, on_change: Callable[[str], object]) -> None:
        self._on_change = on_change
        self._kept: ByNamespace[tuple[Json | None, bool]] = ByNamespace()  # its selector; whether it is shut

    def changed(self, key: str, budget: Budget) -> None:
        kept = budget.spec.selector, 0 < budget.status.expected_pods <= budget.status.desired_healthy
        if kept != self._kept.get(key):
            self._kept.changed(key, kept)
            self._on_change(namespace_of(key))

    def gone(self, key: str) -> None:
        self._kept.gone(key)
        self._on_change(namespace_of(key))

    def forbid_eviction(self, namespace: str, labels: Mapping[str, str]) -> bool:
        """The API server also refuses to evict a pod that two budgets select."""
        matching = [
            shut
            for selector, shut in self._kept.within(namespace)
            if selector is not None and selects(selector, labels)
        ]
        return len(matching) > 1 or any(matching)
