"""Replays a whole trace under a policy that is given by name."""

import csv
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from plimsoll_policy.quota import Model, Policy, load_model
from plimsoll_simulation.quota.measures import measure_resources
from plimsoll_simulation.quota.peers import (
    FIXED_RATIO_RULES,
    Fixed,
    GreedyOracle,
    Random,
    step_at_fixed_ratio,
)
from plimsoll_simulation.quota.rewards import fairness
from plimsoll_simulation.quota.simulator import Scenario, Simulator
from plimsoll_traces import QuotaTrace
from plimsoll_traces.base import DAY, Floats
from plimsoll_traces.writing import replacing

POLICIES = ("masp", "rule", *FIXED_RATIO_RULES, "random", "fixed", "greedy")
WARM_UP_SECONDS = 2 * DAY


@dataclass(frozen=True, kw_only=True, eq=False)
class Result:
    quota: Floats  # [T, N, R], firm and lent
    measures: dict[str, dict[str, float]]  # by resource
    fallbacks: int  # rounds that another policy decided in the chosen one's place
    warm_up: int  # seconds at the start that were not scored


def replay(
    trace: QuotaTrace,
    policy: str = "masp",
    *,
    model: Policy | None = None,
    reclaim: bool = False,
    lend: bool = False,
    adopted: Floats | float = 0.0,
    ratio: float = 1.0,
    seed: int = 0,
    progress: Callable[[], None] = lambda: None,
) -> Result:
    """`model` and `lend` are for masp and rule, `ratio` for the fixed-ratio rules, and `seed` for random.

    `adopted`, [N, R], is the quota at the start.
    """
    scenario = replace(Scenario.of(trace), adopted=adopted)
    simulator = Simulator(scenario, reclaim=reclaim, lend=lend and policy in ("masp", "rule"))
    proposer = None if policy in FIXED_RATIO_RULES else _proposer(policy, simulator, model, seed)
    quota, ratios, credit = np.empty((3, *trace.asked.shape))
    for step, asked in enumerate(trace.asked):
        if proposer is None:
            step_at_fixed_ratio(simulator, FIXED_RATIO_RULES[policy], ratio)
            ratios[step] = simulator.quota / np.where(asked > 0, asked, 1)
        else:
            ratios[step] = simulator.decide(proposer).proposed_ratio
        quota[step], credit[step] = simulator.quota, simulator.memory.of_tenants.credit
        progress()

    warm_up = warm_up_seconds(trace)
    measures = measure_resources(trace, quota, warm_up)
    scored = trace.times >= warm_up
    tables = ratios, credit, np.minimum(trace.demand, quota), trace.asked
    for column, resource in enumerate(trace.resources):
        wanted, credits, deployed, asked = (table[scored, :, column].T for table in tables)
        by_step = fairness(wanted, credits, deployed, asked > 0).sum(0)
        measures[resource]["allocation_fairness"] = float(by_step.mean())
    return Result(quota=quota, measures=measures, fallbacks=simulator.fallbacks, warm_up=warm_up)


def warm_up_seconds(trace: QuotaTrace) -> int:
    """A short trace would have little or nothing left to score."""
    return WARM_UP_SECONDS if trace.times[-1] > 1.5 * WARM_UP_SECONDS else int(trace.times[-1]) // 4


def write_decisions(path: Path, trace: QuotaTrace, result: Result) -> None:
    """A row for each quota at the start, and one whenever it changes."""
    changed = np.ones(result.quota.shape, dtype=bool)
    changed[1:] = result.quota[1:] != result.quota[:-1]
    steps, tenants, resources = np.nonzero(changed)
    names = np.array(trace.tenants)[tenants], np.array(trace.resources)[resources]
    with replacing(path) as file:
        writer = csv.writer(file)
        writer.writerow(("time", "tenant", "resource", "quota"))
        writer.writerows(zip(trace.times[steps], *names, result.quota[changed].tolist(), strict=True))


def _proposer(name: str, simulator: Simulator, model: Policy | None, seed: int) -> Policy:
    if name == "masp":
        return model or load_model()
    if name == "rule":
        return (model if isinstance(model, Model) else load_model()).rule
    others: dict[str, Policy] = {
        "random": Random(np.random.default_rng(seed)),
        "fixed": Fixed(),
        "greedy": GreedyOracle(simulator),
    }
    return others[name]
