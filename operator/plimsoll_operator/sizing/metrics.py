"""Sizing's metrics. They are scraped in another thread, which reads only what `refresh` has left."""

import time
from collections import Counter as Tally
from collections.abc import Iterable, Iterator, Sequence

from prometheus_client import CollectorRegistry, Counter
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from plimsoll_operator.sizing.cache import SizingCache
from plimsoll_policy.savings.account import Account, total
from plimsoll_policy.sizing.shapes import Size

OUTCOMES = ("sized", "unchanged", "exempt", "no_advice", "not_ready")
RESULTS = ("lowered", "raised", "restored", "failed")
PURPOSES = ("own_room", "neighbour")
_SAVED = "Written less present requests."


class Metrics(Collector):
    def __init__(self, cache: SizingCache, registry: CollectorRegistry) -> None:
        def counter(name: str, text: str, label: str, values: Sequence[str]) -> Counter:
            made = Counter(f"plimsoll_sizing_{name}", text, [label], registry=registry)
            for value in values:
                made.labels(value)
            return made

        self._cache = cache
        self.admissions = counter("admissions", "New pods seen.", "outcome", OUTCOMES)
        self.resizes = counter("resizes", "Resizes in place.", "result", RESULTS)
        self.evictions = counter("evictions", "Pods evicted to give a pod its room.", "purpose", PURPOSES)
        self._saved: dict[str, Size] = {}
        self._accounts: dict[str, Account] = {}  # by namespace
        self._pods = 0
        self._waiting: list[tuple[str, str, float]] = []
        registry.register(self)

    def refresh(self, waiting: Iterable[tuple[str, str, float]], now: float) -> None:
        """`waiting` has the namespace, the reason and the start of each wait."""
        cache = self._cache
        ours = list(filter(cache.is_ours, cache.pods.namespaces_with_sized()))
        self._saved = {namespace: cache.pods.saved_in(namespace) for namespace in ours}
        self._pods = sum(cache.pods.sized_in(each, all_of_them=cache.around.opted_in(each)) for each in ours)
        totals = {each: total(cache.accounts.within(each)) for each in cache.changed_accounts}
        self._accounts = {key: each for key, each in (self._accounts | totals).items() if each.pods}
        cache.changed_accounts.clear()
        self._waiting = [(namespace, reason, now - since) for namespace, reason, since in waiting]

    def collect(self) -> Iterator[GaugeMetricFamily]:
        def gauge(name: str, text: str, value: float) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"plimsoll_sizing_{name}", text, value=value)

        def by(
            name: str, text: str, labels: list[str], values: dict[tuple[str, ...], float]
        ) -> GaugeMetricFamily:
            family = GaugeMetricFamily(f"plimsoll_sizing_{name}", text, labels=labels)
            for key, value in values.items():
                family.add_metric(key, value)
            return family

        saved, accounts = self._saved, self._accounts
        for index, unit in enumerate(("cores", "memory_bytes")):
            yield gauge(f"saved_{unit}", _SAVED, sum(size[index] for size in saved.values()))
            yield by(
                f"namespace_saved_{unit}", _SAVED, ["namespace"], {(k,): v[index] for k, v in saved.items()}
            )
            ready: dict[tuple[str, ...], float] = {
                (name,): each.ready[index] for name, each in accounts.items()
            }
            yield by(f"namespace_ready_{unit}", "What waits only for the label.", ["namespace"], ready)
            held: dict[tuple[str, ...], float] = {
                (name, reason.value): size[index]
                for name, each in accounts.items()
                for reason, size in each.held.items()
            }
            yield by(
                f"namespace_held_back_{unit}", "Unneeded, and not lowered.", ["namespace", "reason"], held
            )
        yield gauge("pods", "Pods that are sized, or wait to be restored.", self._pods)
        yield gauge(
            "usage_fresh", "1 while requests may be lowered.", self._cache.usage.alive(time.monotonic())
        )
        pods, longest = Tally[tuple[str, ...]](), dict[tuple[str, ...], float]()
        for namespace, reason, seconds in self._waiting:
            pods[namespace, reason] += 1
            longest[namespace, reason] = max(longest.get((namespace, reason), 0.0), seconds)
        labels = ["namespace", "reason"]
        yield by("waiting_pods", "Lowered pods that wait for their room.", labels, dict(pods))
        yield by("longest_wait_seconds", "The longest that one of them has waited.", labels, longest)
