"""A QuotaPool, parsed and checked."""

from decimal import Decimal
from typing import NamedTuple

import msgspec

from plimsoll_kube.api.client import Json
from plimsoll_kube.objects.constraints import Toleration
from plimsoll_kube.objects.durations import duration_seconds
from plimsoll_operator.quota.api import keys
from plimsoll_operator.quota.api.groups import GroupTree
from plimsoll_operator.quota.api.keys import Amounts
from plimsoll_operator.quota.api.records import Record, Selector
from plimsoll_operator.quota.api.times import timestamp

_DEFAULT_MAX_FACTOR = 3.0


class Override(NamedTuple):
    namespace: str
    hard: Amounts
    until: float
    description: str


class QuotaPool(Record):
    kind = "QuotaPool"

    def __init__(self, body: Json) -> None:
        super().__init__(body)
        spec = body["spec"]
        self.seniority = self.created, self.name  # the oldest pool keeps what several select
        self.status: Json = body.get("status") or {}
        self.journal: Json = self.status.get("ledger", {})
        self.namespaces = Selector(spec["namespaceSelector"])
        self.nodes = Selector(spec.get("nodeSelector", {}))
        self.problems = self.namespaces.problems("namespaceSelector") + self.nodes.problems("nodeSelector")
        self.doubts: list[str] = []  # no reason to stop a pool that is already stored
        self.capacity = self._amounts("capacity", spec.get("capacity"))
        self.max_granted = self._amounts("maxGranted", spec.get("maxGranted"))
        self.least = self._amounts("perNamespace.min", spec.get("perNamespace", {}).get("min"))
        self.most = self._amounts("perNamespace.max", spec.get("perNamespace", {}).get("max"))
        self.policy: str = spec.get("policy", "MASP")
        self.enforces = spec.get("mode") != "Recommend"
        reclaim = spec.get("reclaim", {})
        self.idle_for: str = reclaim.get("idleFor", "6h")
        self.idle_seconds = (
            self._seconds("reclaim.idleFor", self.idle_for) if reclaim.get("enabled") else None
        )
        lending = spec.get("lending", {})
        self.lends: bool = lending.get("enabled", True)
        self.loan_seconds = self._seconds("lending.idleFor", lending.get("idleFor", "1h")) or 0.0
        self.above_ask = Decimal(str(lending.get("aboveAsk", 0) if self.lends else 0))
        self.tolerations = msgspec.convert(spec.get("tolerations", []), list[Toleration])
        self.node_pools: list[str] = list(dict.fromkeys(spec.get("karpenterNodePools", ())))
        self.tree = GroupTree(spec.get("groups", []))
        self.problems += self.tree.problems
        self.overrides = [found for entry in spec.get("overrides", ()) if (found := self._override(entry))]
        self._bounds = self._all_bounds(spec.get("relaxFactor", {}))
        for key in sorted(self.least.keys() & self.most.keys()):
            if self.least[key] > self.most[key]:
                self.problems.append(f"perNamespace.min is above perNamespace.max for {key}. Lower it.")

    def factor_bounds(self, key: str) -> tuple[float, float]:
        return self._bounds.get(key, (1.0, 1.0))

    def _amounts(self, field: str, hard: Json | None) -> Amounts:
        amounts, problem = keys.checked(hard or {})
        if problem:
            self.problems.append(f"In {field}, {problem.message}")
        if why := keys.forgotten_unit(hard or {}, amounts):
            self.doubts.append(f"In {field}, {why}")
        return amounts

    def _seconds(self, field: str, duration: str) -> float | None:
        try:
            return duration_seconds(duration)
        except ValueError as error:
            self.problems.append(f"In {field}, {error}.")
            return None

    def _override(self, entry: Json) -> Override | None:
        field = f"the override for {entry['namespace']}"
        try:
            until = timestamp(entry["until"])
        except ValueError:
            self.problems.append(f"In {field}, until is not a time. Write it like 2027-01-05T09:00:00Z.")
            return None
        description = f"until {entry['until']}" + (f" ({entry['reason']})" if entry.get("reason") else "")
        return Override(entry["namespace"], self._amounts(field, entry["hard"]), until, description)

    def _all_bounds(self, spec: Json) -> dict[str, tuple[float, float]]:
        shared = self._checked_bounds("relaxFactor", spec, (1.0, _DEFAULT_MAX_FACTOR))
        bounds = dict.fromkeys((keys.CPU, keys.MEMORY), shared)
        for spelling, own in spec.get("resources", {}).items():
            if why := keys.key_problem(spelling):
                self.problems.append(f"In relaxFactor.resources, {why}")
            key = keys.canonical(spelling)
            bounds[key] = self._checked_bounds(
                f"relaxFactor for {spelling}", own, bounds.get(key, (1.0, 1.0))
            )
        return bounds

    def _checked_bounds(
        self, field: str, spec: dict[str, float], default: tuple[float, float]
    ) -> tuple[float, float]:
        """A bound that is left out gives way to the one that is set."""
        low = spec.get("min", min(default[0], spec.get("max", default[0])))
        high = spec.get("max", max(default[1], low))
        if low > high:
            self.problems.append(f"In {field}, min ({low}) is above max ({high}). Lower it.")
        return float(low), float(high)
