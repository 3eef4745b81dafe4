"""What the quota benchmarks share: many pools in one replay, intervals, and Markdown tables."""

from collections.abc import Sequence

import numpy as np

from plimsoll_policy.quota import Policy
from plimsoll_policy.quota.proposers.constants import Mode
from plimsoll_simulation.quota.measures import measure
from plimsoll_simulation.quota.replays import WARM_UP_SECONDS
from plimsoll_simulation.quota.simulator import Scenario, Simulator
from plimsoll_traces import QuotaTrace
from plimsoll_traces.base import Floats

STUDENT_95 = {2: 12.706, 3: 4.303, 4: 3.182, 5: 2.776}  # by sample size


def side_by_side(traces: Sequence[QuotaTrace]) -> Scenario:
    """Each trace's first resource as an independent pool. The traces have one shape, and no churn."""
    return Scenario(
        times=traces[0].times,
        tenants=traces[0].tenants,
        resources=tuple(map(str, range(len(traces)))),
        asked=np.stack([trace.asked[..., 0] for trace in traces], axis=-1),
        demand=np.stack([trace.demand[..., 0] for trace in traces], axis=-1),
        capacity=np.stack([trace.capacity[..., 0] for trace in traces], axis=-1),
        side_by_side=True,
    )


def quotas(scenario: Scenario, policy: Policy, mode: Mode) -> Floats:
    """Firm and lent together."""
    simulator = Simulator.in_mode(scenario, mode)
    quota = np.empty_like(scenario.asked)
    for step in range(len(quota)):
        simulator.decide(policy)
        if simulator.fallbacks:
            raise RuntimeError(f"the policy gave way to its fallback at step {step}")
        quota[step] = simulator.quota
    return quota


def measures(scenario: Scenario, quota: Floats) -> list[dict[str, float]]:
    return [
        measure(
            times=scenario.times,
            asked=scenario.asked[..., pool],
            demand=scenario.demand[..., pool],
            capacity=scenario.capacity[..., pool],
            quota=quota[..., pool],
            warm_up_seconds=WARM_UP_SECONDS,
        )
        for pool in range(len(scenario.resources))
    ]


def interval(values: Sequence[float], digits: int = 2) -> str:
    """The mean, and for several values the half-width of its 95% interval."""
    text = f"{np.mean(values):.{digits}f}"
    if len(values) == 1:
        return text
    half = STUDENT_95[min(len(values), 5)] * np.std(values, ddof=1) / np.sqrt(len(values))
    return f"{text} ± {half:.{digits}f}"


def heading(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
