"""Prints the tables of docs/methods/quota-results.md, but for the paper's.

python benchmarks/quota_results.py DATA [--models MODELS] [--only fresh benchmark peers padding unseen speed]

DATA holds quota/ and sources/. MODELS is the folder that quota_models.py wrote.
"""

import argparse
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from quota_common import heading, interval, measures, quotas, row, side_by_side

from plimsoll_policy.quota import Policy, load_model
from plimsoll_policy.quota.proposers.rule import Rule
from plimsoll_simulation.quota import replay
from plimsoll_simulation.quota.measures import OVERRUN_BUDGET, share_met
from plimsoll_simulation.quota.peers import FIXED_RATIO_RULES, step_at_fixed_ratio
from plimsoll_simulation.quota.replaying import WARM_UP_SECONDS
from plimsoll_simulation.quota.simulator import Scenario, Simulator
from plimsoll_traces import QuotaTrace, read_quota
from plimsoll_traces.composing import (
    QuotaRecipe,
    compose_quota,
    read_demand_series,
    read_usage_series,
)

SOURCES = ("cerit", "helios", "snowflake")
MODES = {"no": False, "yes": True}
FRESH_SEEDS = range(9001, 9013)
RATIOS = np.geomspace(1, 5, 100)
UNSEEN = [  # source, tenants, seconds between rounds, days
    ("google", 2, 900, 14),
    ("google", 16, 30, 4),
    ("google", 16, 3600, 14),
    ("google", 2000, 3600, 14),
    ("bitbrains", 2, 900, 28),
    ("bitbrains", 16, 900, 28),
    ("bitbrains", 200, 900, 28),
    ("bitbrains", 2000, 3600, 28),
]

Policies = dict[str, list[Policy]]  # a name, and its training seeds
Measures = dict[str, float]


def benchmark_traces(data: Path) -> list[QuotaTrace]:
    return [read_quota(data / "quota" / source) for source in SOURCES]


def summary_heading(title: str) -> None:
    worst = ("Worst overrun, by trace", "Worst floor_met", "Worst jain", "Most reclaims")
    heading(title, "Policy", "Reclaim", *SOURCES, "Unserved, summed", *worst)


def summary_row(name: str, mode: str, seeds: list[list[Measures]]) -> None:
    unserved = np.array([[100 - trace["served"] for trace in seed] for seed in seeds])
    every = {key: [trace[key] for seed in seeds for trace in seed] for key in seeds[0][0]}
    overrun = np.reshape(every["overrun"], unserved.shape).max(0)
    worst = (
        ", ".join(f"{value:.2f}" for value in overrun),
        f"{min(every['floor_met']):.0f}",
        f"{min(every['jain']):.3f}",
    )
    by_trace = (f"{mean:.2f}" for mean in unserved.mean(0))
    row(name, mode, *by_trace, interval(unserved.sum(1)), *worst, f"{max(every['reclaims']):.0f}")


def benchmark(data: Path, policies: Policies) -> None:
    summary_heading("The benchmark traces")
    traces = benchmark_traces(data)
    for mode, reclaim in MODES.items():
        for name, seeds in policies.items():
            results = [
                [replay(t, model=seed, reclaim=reclaim).measures["cpu"] for t in traces] for seed in seeds
            ]
            summary_row(name, mode, results)


def peers(data: Path, _: Policies) -> None:
    summary_heading("Peers")
    traces = benchmark_traces(data)
    for mode, reclaim in MODES.items():
        for name in FIXED_RATIO_RULES:
            swept = [at_every_ratio(trace, name, reclaim) for trace in traces]
            summary_row(f"{name} x1", mode, [[tried[0] for tried in swept]])
            safe = [[one for one in tried if one["overrun"] <= OVERRUN_BUDGET] for tried in swept]
            summary_row(f"{name}, tuned", mode, [[max(tried, key=lambda m: m["served"]) for tried in safe]])
        for name in ("random", "fixed", "greedy"):
            summary_row(name, mode, [[replay(t, name, reclaim=reclaim).measures["cpu"] for t in traces]])


def at_every_ratio(trace: QuotaTrace, rule: str, reclaim: bool) -> list[Measures]:
    scenario = side_by_side([trace] * len(RATIOS))
    simulator, quota = Simulator(scenario, reclaim=reclaim), np.empty_like(scenario.asked)
    while not simulator.done:
        step_at_fixed_ratio(simulator, FIXED_RATIO_RULES[rule], RATIOS)
        quota[simulator.step - 1] = simulator.quota
    return measures(scenario, quota)


def fresh(data: Path, policies: Policies) -> None:
    """The same demand with other asks. Models are chosen by this table, never by the benchmark traces."""
    columns = "Unserved, summed", "By seed", "Mean overrun", "Traces over the budget", "Worst overrun"
    heading("Freshly composed traces", "Policy", "Reclaim", *columns)
    sources = [read_demand_series(data / f"sources/demand-{source}.csv.gz") for source in SOURCES]
    scenarios = [side_by_side([compose_quota(QuotaRecipe(seed=n), s) for n in FRESH_SEEDS]) for s in sources]
    for mode, reclaim in MODES.items():
        for name, seeds in policies.items():
            results = [
                [m for s in scenarios for m in measures(s, quotas(s, p, reclaim=reclaim))] for p in seeds
            ]
            unserved = [len(SOURCES) * np.mean([100 - m["served"] for m in seed]) for seed in results]
            overrun = np.array([[m["overrun"] for m in seed] for seed in results])
            over = ", ".join(map(str, (overrun > OVERRUN_BUDGET).sum(1))) + f" of {overrun.shape[1]}"
            by_seed = ", ".join(f"{value:.2f}" for value in unserved)
            row(
                name,
                mode,
                interval(unserved),
                by_seed,
                interval(overrun.mean(1)),
                over,
                f"{overrun.max():.2f}",
            )


def padding(data: Path, policies: Policies) -> None:
    columns = (f"{source}: mean (worst)" for source in SOURCES)
    heading("Points of demand met that a tenant gains by tripling its asks", "Policy", "Reclaim", *columns)
    traces = benchmark_traces(data)
    for mode, reclaim in MODES.items():
        for name, seeds in policies.items():
            gains = [np.array([padding_gains(trace, seed, reclaim) for seed in seeds]) for trace in traces]
            row(name, mode, *(f"{interval(gain.mean(1))} ({gain.max():.1f})" for gain in gains))


def padding_gains(trace: QuotaTrace, policy: Policy, reclaim: bool) -> list[float]:
    """In pool i, tenant i alone pads. In the last pool nobody does."""
    tenants = np.arange(len(trace.tenants))
    scenario = side_by_side([trace] * (len(tenants) + 1))
    scenario.asked[:, tenants, tenants] *= 3
    scored = trace.times >= WARM_UP_SECONDS
    quota, demand = quotas(scenario, policy, reclaim=reclaim)[scored], trace.demand[scored, :, 0]
    gains = share_met(demand, quota[:, tenants, tenants]) - share_met(demand, quota[..., -1])
    return list(100 * gains[demand.any(axis=0)])


def unseen(data: Path, policies: Policies) -> None:
    columns = "Served", "Overrun", "floor_met", "Max-min x1: served", "overrun"
    heading("Unseen demand: without reclaim / with it", "Source", "Tenants", "Round", *columns)
    for source, tenants, step, days in UNSEEN:
        trace = usage_as_demand(data, source, QuotaRecipe(tenants=tenants, step=step, days=days))
        ours = [replay(trace, model=policies["shipped"][0], reclaim=on).measures for on in MODES.values()]
        theirs = [replay(trace, "max-min", reclaim=on).measures for on in MODES.values()]
        cells = [
            (ours, "served", min),
            (ours, "overrun", max),
            (ours, "floor_met", min),
            (theirs, "served", min),
            (theirs, "overrun", max),
        ]
        worst = [[pick(m[key] for m in mode.values()) for mode in modes] for modes, key, pick in cells]
        row(source, tenants, f"{step} s", *(" / ".join(f"{value:.1f}" for value in pair) for pair in worst))


def usage_as_demand(data: Path, source: str, recipe: QuotaRecipe) -> QuotaTrace:
    """Each workload's CPU stands for a tenant, who comes or goes, in a pool whose capacity changes."""
    series, rng = read_usage_series(data / f"sources/usage-{source}.parquet"), np.random.default_rng(1)
    cores = {name: v[:, :1] / v[:, 0].mean() * rng.lognormal(4, 0.8) for name, v in series.values.items()}
    recipe = replace(recipe, resources=("cpu", "memory"), churn=0.3, capacity_swing=0.05)
    return compose_quota(recipe, replace(series, values=cores))


def speed(data: Path, policies: Policies) -> None:
    heading("One round, for CPU and memory", "Tenants", "Median ms", "Slowest ms", "Over max-min's time")
    for tenants in (20, 200, 2000):
        trace = usage_as_demand(data, "bitbrains", QuotaRecipe(tenants=tenants, step=3600, days=4))
        ours, plain = (round_times(trace, policy) for policy in (policies["shipped"][0], None))
        row(
            tenants,
            f"{np.median(ours):.1f}",
            f"{max(ours):.1f}",
            f"{np.median(ours) / np.median(plain):.1f}x",
        )
    print(f"\ntorch was imported: {'torch' in sys.modules}")


def round_times(trace: QuotaTrace, policy: Policy | None) -> list[float]:
    simulator, milliseconds = Simulator(Scenario.of(trace), reclaim=True), []
    while not simulator.done:
        started = time.perf_counter()
        simulator.decide(policy)
        milliseconds.append(1000 * (time.perf_counter() - started))
    return milliseconds


def main() -> None:
    tables = {table.__name__: table for table in (benchmark, peers, fresh, padding, unseen, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", type=Path)
    parser.add_argument("--only", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--policy", nargs="+", help="shipped, rule, MASP-DDPG or MASP-SAC; all by default")
    args = parser.parse_args()
    policies: Policies = {"shipped": [load_model()], "rule": [Rule()]}
    for path in sorted(args.models.glob("*.safetensors")) if args.models else ():
        policies.setdefault(f"MASP-{path.stem.partition('-')[0].upper()}", []).append(load_model(path))
    for name in args.only:
        tables[name](args.data, {policy: policies[policy] for policy in args.policy or policies})


if __name__ == "__main__":
    main()
