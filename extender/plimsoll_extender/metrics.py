"""The extender's own counters. Every label has a fixed set of values."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from plimsoll_policy.placement import GUARD_REASONS

PREFIX = "plimsoll_placement_"
_LATENCY_BUCKETS = (
    *(1e-4, 1.5e-4, 2e-4, 2.5e-4, 3e-4, 4e-4, 6e-4),
    *(0.001, 0.0015, 0.002, 0.0025, 0.003, 0.004, 0.005, 0.007, 0.01, 0.02, 0.05, 0.1, 0.3),
)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        latency = Histogram(
            f"{PREFIX}request_seconds",
            "Time to read a request and work out its answer.",
            ["verb"],
            buckets=_LATENCY_BUCKETS,
            registry=self.registry,
        )
        self.latency = {verb: latency.labels(verb) for verb in ("prioritize", "filter")}
        self.decisions = self._counters("decisions", "Pods scored, by who decided.", "policy", "irl", "lpv")
        self.fallbacks = self._counters(
            "fallbacks", "Decisions that the guard gave to the LPV expert.", "reason", *GUARD_REASONS
        )
        self.abstentions = self._counters(
            "abstentions",
            "Pods left to kube-scheduler's own scores.",
            "reason",
            "not_ready",
            "unknown_nodes",
            "error",
        )
        self.bindings = self._counters(
            "bindings",
            "Scored pods that were bound, by whether our first choice won.",
            "choice",
            "first",
            "other",
        )
        self.avoidable_hot_bindings = self._counter(
            "avoidable_hot_bindings", "Pods bound to a hot node although our first choice was not hot."
        )
        self.bad_requests = self._counter("bad_requests", "Requests refused as malformed or oversized.")
        self.usage_errors = self._counter("usage_errors", "Failed readings of usage.")
        self.model_loads = self._counter("model_loads", "Models taken into use, the first included.")
        kills = Counter(
            "plimsoll_sizing_memory_kills",
            "OOM kills and memory evictions, by whether the pod was sized.",
            ["sized"],
            registry=self.registry,
        )
        self.memory_kills = {sized: kills.labels(sized) for sized in ("true", "false")}
        self.sizing_model_refused = Gauge(
            "plimsoll_sizing_model_refused", "1 while the sizing model is unusable.", registry=self.registry
        )
        self.model_refused = Gauge(
            f"{PREFIX}model_refused", "1 while the model file is unusable.", registry=self.registry
        )

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        return Counter(PREFIX + name, text, labels, registry=self.registry)

    def _counters(self, name: str, text: str, label: str, *values: str) -> dict[str, Counter]:
        """Each starts at zero, so that a rate sees its first rise."""
        counter = self._counter(name, text, label)
        return {value: counter.labels(value) for value in values}
