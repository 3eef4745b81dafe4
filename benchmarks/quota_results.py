"""Prints the tables of docs/methods/quota-results.md, but for the paper's.

python benchmarks/quota_results.py DATA [--model FILE] [--only benchmark peers varied padding speed]

DATA holds quota/, quota-steady/ and sources/.
"""

import argparse
import itertools
import time
from pathlib import Path

import numpy as np
from quota_common import heading, measures, quotas, row, side_by_side

from plimsoll_policy.quota import Model, Policy, decide, load_model
from plimsoll_policy.quota.proposers.constants import Mode
from plimsoll_policy.quota.proposers.rule import Rule
from plimsoll_simulation.quota.kinds import HELD_OUT_KINDS, TRAINED_KINDS, measured, varied_pools
from plimsoll_simulation.quota.measures import OVERRUN_BUDGET, share_met
from plimsoll_simulation.quota.peers import FIXED_RATIO_RULES, step_at_fixed_ratio
from plimsoll_simulation.quota.replays import WARM_UP_SECONDS
from plimsoll_simulation.quota.simulator import Scenario, Simulator
from plimsoll_traces import QuotaTrace, read_quota
from plimsoll_traces.composing import QuotaRecipe, compose_quota, read_demand_series, read_usage_series
from plimsoll_traces.composing.series import Series
from plimsoll_training.quota import Settings
from plimsoll_training.quota.batches import Batch, by_size, pack
from plimsoll_training.quota.rollouts import outcome

TRACES = ("quota/cerit", "quota/helios", "quota/snowflake", "quota-steady")
TRAINED_SOURCES = (
    "demand-cerit.csv.gz",
    "demand-helios.csv.gz",
    "demand-snowflake.csv.gz",
    "usage-google.parquet",
)
HELD_OUT_SOURCES = ("usage-bitbrains.parquet",)
RATIOS = np.geomspace(1, 5, 100)
POOLS, SEED = 200, 9001  # no training run draws from this seed

Measures = dict[str, float]


def policies(model: Model) -> dict[str, Model | Rule]:
    return {"masp": model, "rule": model.rule}


def summary_heading(title: str) -> None:
    heading(title, "Policy", "Mode", "Unserved", "Summed", "quota-steady", "Overrun", "Worst floor_met")


def summary_row(name: str, mode: Mode, results: list[Measures]) -> None:
    *unserved, steady = (100 - one["served"] for one in results)
    by_trace, overrun = (
        ", ".join(f"{x:.2f}" for x in xs) for xs in (unserved, [m["overrun"] for m in results])
    )
    floor = min(one["floor_met"] for one in results)
    row(name, mode, by_trace, f"{sum(unserved):.2f}", f"{steady:.2f}", overrun, f"{floor:.0f}")


def benchmark(data: Path, model: Model) -> None:
    summary_heading("The benchmark traces")
    scenarios = [Scenario.of(read_quota(data / name)) for name in TRACES]
    for mode, (name, policy) in itertools.product(Mode, policies(model).items()):
        summary_row(name, mode, [measures(one, quotas(one, policy, mode))[0] for one in scenarios])


def peers(data: Path, _: Model) -> None:
    summary_heading("Peers")
    traces = [read_quota(data / name) for name in TRACES]
    for mode, name in itertools.product((Mode.FIRM, Mode.RECLAIM), FIXED_RATIO_RULES):
        swept = [at_every_ratio(trace, name, mode) for trace in traces]
        summary_row(f"{name} x1", mode, [tried[0] for tried in swept])
        safe = [[one for one in tried if one["overrun"] <= OVERRUN_BUDGET] for tried in swept]
        summary_row(f"{name}, tuned", mode, [max(tried, key=lambda m: m["served"]) for tried in safe])


def at_every_ratio(trace: QuotaTrace, rule: str, mode: Mode) -> list[Measures]:
    scenario = side_by_side([trace] * len(RATIOS))
    simulator, quota = Simulator.in_mode(scenario, mode), np.empty_like(scenario.asked)
    while not simulator.done:
        step_at_fixed_ratio(simulator, FIXED_RATIO_RULES[rule], RATIOS)
        quota[simulator.step - 1] = simulator.quota
    return measures(scenario, quota)


def varied(data: Path, model: Model) -> None:
    """New pools, side by side, with refused pods lent to in bulk."""
    for title, kinds, sources in (
        ("trained on", TRAINED_KINDS, TRAINED_SOURCES),
        ("held out", HELD_OUT_KINDS, HELD_OUT_SOURCES),
    ):
        kinds = kinds | {name: measured(read_source(data / "sources" / name)) for name in sources}
        pools = varied_pools(np.random.default_rng(SEED), kinds, steps=Settings.rounds)
        batches = [pack(same_size) for same_size in by_size(itertools.islice(pools, POOLS))]
        columns = (
            "Policy",
            "Mode",
            "Unserved",
            "Over the budget",
            "Over 5%",
            "Worst",
            "With adopted quotas' own",
        )
        heading(f"{POOLS} new pools of the kinds {title}", *columns)
        for mode, (name, policy) in itertools.product(Mode, policies(model).items()):
            row(name, mode, *varied_cells(batches, policy, mode))


def read_source(path: Path) -> Series:
    return (read_usage_series if path.name.startswith("usage") else read_demand_series)(path)


def varied_cells(batches: list[Batch], policy: Model | Rule, mode: Mode) -> list[object]:
    """Only the last cell counts the overruns that adopted quotas cause by themselves."""
    outcomes = np.hstack([outcome(policy, mode, batch) for batch in batches])
    unserved, overrun, avoidable = np.asarray_chkfinite(outcomes)
    over = [(avoidable > line).sum() for line in (OVERRUN_BUDGET, 5)]
    return [f"{unserved.mean():.2f}", *over, f"{avoidable.max():.2f}", (overrun > OVERRUN_BUDGET).sum()]


def padding(data: Path, model: Model) -> None:
    heading(
        "Points of demand met that a team gains by tripling its asks, with loans", "Trace", "Mean", "Most"
    )
    for name in TRACES[:3]:
        gains = padding_gains(read_quota(data / name), model)
        row(name, f"{gains.mean():.2f}", f"{gains.max():.2f}")


def padding_gains(trace: QuotaTrace, policy: Policy) -> np.ndarray:
    """In pool i, tenant i alone pads. In the last pool nobody does."""
    tenants = np.arange(len(trace.tenants))
    scenario = side_by_side([trace] * (len(tenants) + 1))
    scenario.asked[:, tenants, tenants] *= 3
    scored = trace.times >= WARM_UP_SECONDS
    quota, demand = quotas(scenario, policy, Mode.LEND)[scored], trace.demand[scored, :, 0]
    gains = share_met(demand, quota[:, tenants, tenants]) - share_met(demand, quota[..., -1])
    return 100 * gains[demand.any(axis=0)]


def speed(_: Path, model: Model) -> None:
    heading("The operator's round in NumPy, for CPU and memory with loans", "Tenants", "Median CPU ms")
    for tenants in (20, 200, 2000):
        recipe = QuotaRecipe(tenants=tenants, step=3600, days=4, resources=("cpu", "memory"))
        simulator, seconds = Simulator(Scenario.of(compose_quota(recipe)), lend=True), []
        while not simulator.done:
            pool, now = simulator.pool(), float(simulator.scenario.times[simulator.step])
            started = time.process_time()
            decide(pool, simulator.limits, simulator.memory, model=model, now=now)
            seconds.append(time.process_time() - started)
            simulator.decide(model)
        row(tenants, f"{1000 * np.median(seconds):.1f}")


def main() -> None:
    tables = {table.__name__: table for table in (benchmark, peers, varied, padding, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--only", nargs="+", choices=tables, default=list(tables))
    args = parser.parse_args()
    for name in args.only:
        tables[name](args.data, load_model(args.model))


if __name__ == "__main__":
    main()
