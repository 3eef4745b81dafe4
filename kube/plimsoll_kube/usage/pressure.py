"""Queries for how long containers are kept waiting. Each gives a share of time, from 0 to 1."""

from plimsoll_kube.usage.layout import Layout, series_of

LIMITS = "kube_pod_container_resource_limits"
# Past these shares a pod suffers. A container with many threads waits a little on any busy node.
SUFFERS_ABOVE = {"cpu": 0.25, "memory": 0.05}

_THROTTLED = "container_cpu_cfs_throttled_periods_total"
_PERIOD_SECONDS = 0.1  # of a CPU limit, unless the kubelet is told otherwise
_NEAR_LIMIT = 0.9  # from here on, the kernel reclaims a container's page cache for its own limit's sake
_THROTTLING_SECONDS = 1800
_CONTAINER = ("namespace", "pod", "container")


def pressure_queries(layout: Layout, state_layout: Layout, *, rate_seconds: int) -> dict[str, str]:
    """Pressure leaves out what a container's own limit causes, since no larger request would cure that."""

    def rate(metric: str, seconds: int = rate_seconds) -> str:
        return f"({layout.usage(metric, rate_seconds=seconds)})"

    cpu, memory = (rate(f"container_pressure_{name}_waiting_seconds_total") for name in ("cpu", "memory"))
    # Some stores drop cAdvisor's copy of the limit, and others have no kube-state-metrics.
    written = state_layout.max_by(_CONTAINER, series_of(LIMITS, 'resource="memory"'))
    limit = f"(({layout.usage('container_spec_memory_limit_bytes')}) > 0 or {written} > 0)"
    held = f"({layout.usage('container_memory_usage_bytes')})"
    periods = rate("container_cpu_cfs_periods_total", _THROTTLING_SECONDS)
    return {
        "cpu-pressure": f"({cpu} - {_PERIOD_SECONDS} * {rate(_THROTTLED)}) or {cpu}",
        "memory-pressure": f"{memory} unless ({held} >= {_NEAR_LIMIT} * {limit})",
        "cpu-throttling": f"{rate(_THROTTLED, _THROTTLING_SECONDS)} / ({periods} > 0)",
    }
