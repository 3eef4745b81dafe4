"""The quota metrics."""

import time
from collections import Counter as Tally
from collections.abc import Iterable, Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from plimsoll_kube.api.client import Json
from plimsoll_operator.quota.api.keys import Amounts
from plimsoll_operator.quota.api.records import Request, condition
from plimsoll_operator.quota.api.times import timestamp
from plimsoll_operator.quota.cache.usage import NOTHING_USED
from plimsoll_operator.quota.plan.planner import Plan

_PHASES = ("Granted", "PartiallyGranted", "Waiting", "Rejected")
_QUICK = (0.05, 0.1, 0.25, 0.5, 1, 2, 5, 15, 60)
_SLOW = (1, 10, 60, 600, 3600, 21600, 86400)
_GAUGES = {
    "relax_factor": ("How many times its capacity the pool may grant.", "resource"),
    "capacity": ("The pool's capacity, in cores, bytes or units.", "resource"),
    "ceiling": ("The most that the pool may be charged.", "resource"),
    "granted": ("The pool's charge: for each namespace, the larger of its quota and its use.", "resource"),
    "used": ("What counts against the pool's quotas.", "resource"),
    "lent": ("The part of the charge that is on loan.", "resource"),
    "idle": ("Quota that is granted and not used.", "resource"),
    "requests": ("QuotaRequests, by phase.", "phase"),
    "longest_wait_seconds": ("How long the oldest request that is not granted in full has waited.",),
    "last_round_timestamp_seconds": ("When the pool was last decided.",),
}
_BY_NAMESPACE = {
    "asked": "What the namespace asks for.",
    "firm": "Its firm quota.",
    "lent": "Its loan.",
    "requested": "What its pods request.",
    "used": "What its pods really use, by the metrics API.",
    "idle": "Its quota and loan, less what its pods request.",
}


class Metrics(Collector):
    """The gauges come from the leader alone, so they can be summed over replicas."""

    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(f"plimsoll_quota_{name}", about, labels, registry=registry)

        def histogram(name: str, about: str, buckets: tuple[float, ...]) -> Histogram:
            return Histogram(f"plimsoll_quota_{name}", about, ["pool"], buckets=buckets, registry=registry)

        self._decisions = counter("decisions", "Changes to a request's answer.", "pool", "phase")
        self._fallbacks = counter(
            "fallbacks", "Rounds that a simpler policy had to decide.", "pool", "reason"
        )
        self.write_failures = counter("write_failures", "Writes to a ResourceQuota that failed.", "pool")
        self.round_failures = counter("round_failures", "Rounds that ended in an error.", "pool")
        self.model_reloads = counter("model_reloads", "Changes to the model file.", "result")
        self._latency = histogram("decision_seconds", "From seeing a new spec to answering it.", _QUICK)
        self._waits = histogram("wait_seconds", "From a request's first answer to its grant in full.", _SLOW)
        self._samples: dict[str, list[tuple[str, list[str], float]]] = {}
        self._plans: dict[str, Plan] = {}
        self.measured: dict[str, Amounts] | None = None  # real use, by namespace
        registry.register(self)

    def decided(self, request: Request, status: Json) -> None:
        pool = status["pool"]
        self._decisions.labels(pool, status["phase"]).inc()
        if not request.answered:
            self._latency.labels(pool).observe(time.monotonic() - request.seen_at)
        if status["phase"] == "Granted":
            self._waits.labels(pool).observe(_waited_seconds(request, time.time()))

    def round_ended(self, pool: str, plan: Plan, now: float) -> None:
        if plan.fallback:
            self._fallbacks.labels(pool, plan.fallback).inc()
        self.write_failures.labels(pool)
        self.round_failures.labels(pool)
        self._plans[pool] = plan
        idle = {key: charge - plan.used[key] for key, charge in plan.charge.items()}
        phases = Tally(answer.phase for answer in plan.answers)
        tables = {"relax_factor": plan.factor, "capacity": plan.capacity, "ceiling": plan.ceiling}
        tables |= {"granted": plan.charge, "lent": plan.lent, "used": plan.used, "idle": idle}
        samples = [
            (name, [pool, key], float(table[key]))  # type: ignore[index]
            for name, table in tables.items()
            for key in plan.capacity
        ]
        samples += [("requests", [pool, phase], phases[phase]) for phase in _PHASES]
        longest = max((_waited_seconds(answer.request, now) for answer in plan.answers), default=0)
        samples += [("longest_wait_seconds", [pool], longest), ("last_round_timestamp_seconds", [pool], now)]
        self._samples[pool] = samples

    def forget(self, pool: str) -> None:
        self._samples.pop(pool, None)
        self._plans.pop(pool, None)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Runs in a thread, beside the rounds, so it copies what they change."""
        families = {
            name: GaugeMetricFamily(f"plimsoll_quota_{name}", about, labels=["pool", *labels])
            for name, (about, *labels) in _GAUGES.items()
        }
        for samples in self._samples.copy().values():
            for name, labels, value in samples:
                families[name].add_metric(labels, value)
        yield from families.values()
        yield from self._by_namespace()

    def _by_namespace(self) -> Iterable[GaugeMetricFamily]:
        labels = ["pool", "group", "namespace", "resource"]
        families = {
            name: GaugeMetricFamily(f"plimsoll_quota_namespace_{name}", about, labels=labels)
            for name, about in _BY_NAMESPACE.items()
        }
        measured = self.measured
        for pool, plan in self._plans.copy().items():
            for namespace, outcome in plan.outcomes.items():
                tenant = outcome.tenant
                group = plan.pool.tree.groups[tenant.group].path if tenant.group >= 0 else ""
                for key in (key for key in plan.capacity if outcome.charge[key] or key in tenant.asked):
                    figures = {
                        "asked": tenant.asked.get(key),
                        "firm": outcome.firm[key],
                        "lent": outcome.lent[key],
                        "requested": outcome.used[key],
                        "used": None if measured is None else measured.get(namespace, NOTHING_USED).get(key),
                        "idle": outcome.charge[key] - outcome.used[key],
                    }
                    for name, value in figures.items():
                        if value is not None:
                            families[name].add_metric([pool, group, namespace, key], float(value))
        return families.values()


def _waited_seconds(request: Request, now: float) -> float:
    if request.status.get("phase") not in ("PartiallyGranted", "Waiting"):
        return 0.0
    return max(0.0, now - timestamp(condition(request.status, "Granted")["lastTransitionTime"]))
