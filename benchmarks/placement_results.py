"""Prints the tables of docs/methods/placement-results.md, but for the ablation.

python benchmarks/placement_results.py DATA [--models MODELS] [--only TABLE...]

DATA holds placement/ and sources/. MODELS is the folder that placement_models.py wrote.
"""

import argparse
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from placement_common import LIKE_THE_BENCHMARK, composed
from quota_common import heading, interval, row

from plimsoll_policy.placement import Model, load_model
from plimsoll_simulation.placement import PEERS, Result, replay, scheduler
from plimsoll_simulation.report.savings import find_saving
from plimsoll_traces import PlacementTrace, read_placement
from plimsoll_traces.base import DAY

RIVALS = ("koordinator", "trimaran", "greedy")
SUMMED, WORST = ("hot_pods", "hot_capacity", "starved_cpu"), ("pending", "stacked", "single_zone")
SHAPES = {
    "10 nodes": {"nodes": 10, "days": 5},
    "One zone": {"zones": (1,)},
    "Zones of 6:3:1": {"zones": (6, 3, 1)},
    "Requests 3 times use, load 25%": {"request": 3, "load": 0.25},
    "Load 20%": {"load": 0.2},
}


def guarded(results: list[Result]) -> str:
    shares = [1 - result.decided_by.get("irl", 0) / sum(result.decided_by.values()) for result in results]
    return f"{max(shares):.1%}"


def full_table(title: str, traces: dict[str, PlacementTrace], models: list[Model], peer_seeds: int) -> None:
    heading(title, "Policy", *traces, *(f"Σ {n}" for n in SUMMED), *(f"Worst {n}" for n in WORST), "Guard")
    runs = {"irl": [(model, 0) for model in models], "lpv": [(models[0], 0)]}
    runs |= {peer: [(None, seed) for seed in range(peer_seeds)] for peer in PEERS}
    for name, repeats in runs.items():
        results = [[replay(t, scheduler(name, m), seed=seed) for t in traces.values()] for m, seed in repeats]
        of = {n: np.array([[r.measures[n] for r in run] for run in results]) for n in (*SUMMED, *WORST)}
        row(
            name,
            *(f"{mean:.2f}" for mean in of["hot_pods"].mean(0)),
            *(interval(of[n].sum(1), 3 if n == "starved_cpu" else 2) for n in SUMMED),
            *(f"{of[n].max():.3f}" for n in WORST),
            guarded([result for run in results for result in run]) if name == "irl" else "",
        )
        if name == "irl" and len(models) > 1:
            first = {n: values[0] for n, values in of.items()}
            hot, sums = (f"{v:.2f}" for v in first["hot_pods"]), (f"{first[n].sum():.3f}" for n in SUMMED)
            row("irl, seed 1", *hot, *sums, *(f"{first[n].max():.3f}" for n in WORST), guarded(results[0]))


def benchmark(data: Path, models: list[Model]) -> None:
    traces = {name: read_placement(data / "placement" / name) for name in LIKE_THE_BENCHMARK}
    full_table("Benchmark traces", traces, models, peer_seeds=3)


def unseen(data: Path, models: list[Model]) -> None:
    traces = {name: composed(data, name, 9001 + n) for n, name in enumerate(LIKE_THE_BENCHMARK)}
    full_table("Workloads left out of training", traces, models, peer_seeds=1)


def shape_heading(title: str) -> None:
    heading(
        title, "Cluster", "irl", "lpv", "Best peer", "default", "Guard", "pending: irl", "pending: default"
    )


def shape_row(name: str, traces: list[PlacementTrace], model: Model) -> None:
    results = {
        policy: [replay(t, scheduler(policy, model), warm_up=min(DAY, t.duration // 2)) for t in traces]
        for policy in ("irl", "lpv", "default", *RIVALS)
    }
    hot = {policy: np.mean([r.measures["hot_pods"] for r in runs]) for policy, runs in results.items()}
    figures = (hot["irl"], hot["lpv"], min(hot[peer] for peer in RIVALS), hot["default"])
    pending = (max(r.measures["pending"] for r in results[policy]) for policy in ("irl", "default"))
    row(name, *(f"{f:.2f}" for f in figures), guarded(results["irl"]), *(f"{p:.3f}" for p in pending))


def shapes(data: Path, models: list[Model]) -> None:
    shape_heading("Other clusters: hot_pods, the mean of a Bitbrains and a Google trace")
    for seed, (name, changes) in enumerate(SHAPES.items(), start=9101):
        recipe = {"nodes": 30, "days": 2.5} | changes
        traces = [composed(data, like, seed, **recipe) for like in ("bitbrains-busy", "google-dense")]
        shape_row(name, traces, models[0])


def sampling(data: Path, models: list[Model]) -> None:
    heading("Three days on 20 nodes: hot_pods", "Trace", "Seconds between samples", "irl", *RIVALS)
    for like in "bitbrains-busy", "google-dense":
        for step in 300, 15:
            trace = composed(data, like, 9106, nodes=20, days=3, step=step)
            results = (replay(trace, scheduler(policy, models[0])) for policy in ("irl", *RIVALS))
            row(like, step, *(f"{result.measures['hot_pods']:.2f}" for result in results))


def large(data: Path, models: list[Model]) -> None:
    shape_heading("1,000 nodes: hot_pods on a Bitbrains trace")
    shape_row("1,000 nodes", [composed(data, "bitbrains-busy", 9201, nodes=1000, days=1)], models[0])


def paper(data: Path, models: list[Model]) -> None:
    heading("The paper's comparison", "Targets", "Policy", "Violations, %", "SLA cost a day", "Decision, µs")
    for zones, each in (2, 3), (4, 4), (6, 6), (9, 9):
        recipe = {"nodes": zones * each, "zones": (1,) * zones, "priorities": True, "max_wait": 600}
        trace = composed(data, "bitbrains-busy", 9301, days=3, **recipe)
        for name in ("irl", "lpv", "greedy", "threshold"):
            result = replay(trace, scheduler(name, models[0]))
            violations, cost = result.measures["violations"], result.measures["sla_cost"]
            row(
                zones * each,
                name,
                f"{violations:.2f}",
                f"{cost:,.0f}",
                f"{result.decision_seconds * 1e6:.0f}",
            )


def savings(data: Path, models: list[Model]) -> None:
    def measure(trace: PlacementTrace, policy: str = "irl") -> dict[str, float]:
        return replay(trace, scheduler(policy, models[0]), warm_up=DAY).measures

    heading("Nodes saved at the default's hot time", "Trace, first 3 days", "Nodes saved", "Share of cores")
    for name in LIKE_THE_BENCHMARK:
        trace = read_placement(data / "placement" / name).window(0, 3 * DAY)
        stock = measure(trace, "default")
        saved = find_saving(trace, measure, stock)
        row(name, f"{saved['nodes']:.0f} of {stock['nodes']:.0f}", f"{saved['cores'] / stock['cores']:.0%}")


def cost_of(data: Path, days: int) -> tuple[int, int, float, float]:
    trace = composed(data, "google-busy", 9401, days=days)
    started = time.process_time()
    replay(trace, scheduler("irl"))
    mebibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return len(trace.pods), len(trace.usage.pod), time.process_time() - started, mebibytes


def growth(data: Path, _: list[Model]) -> None:
    heading("Replaying irl on 60 nodes", "Days", "Pods", "Usage rows", "CPU-seconds", "Peak MiB")
    for days in (5, 50):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            row(days, *(f"{figure:,.0f}" for figure in fresh.submit(cost_of, data, days).result()))


def main() -> None:
    tables = {
        table.__name__: table
        for table in (benchmark, unseen, shapes, sampling, large, paper, savings, growth)
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", type=Path)
    parser.add_argument("--only", nargs="+", choices=tables, default=list(tables))
    args = parser.parse_args()
    paths = sorted(args.models.glob("*.safetensors")) if args.models else []
    models = [load_model(path) for path in paths] or [load_model()]
    for name in args.only:
        tables[name](args.data, models)


if __name__ == "__main__":
    main()
