"""Prints the bill of four estates, and the harm beside it, under Plimsoll and under VPA with bin packing.

python benchmarks/savings.py [DATA] [--autoscaler cluster-autoscaler] [--services N]

DATA holds sources/usage-*.parquet, and the estates are made of the workloads that training never saw. Without
it, their series are generated. Each is what `plimsoll trace compose estate` makes with the same settings.
"""

import argparse
from pathlib import Path

import numpy as np

from plimsoll_policy.placement import load_model
from plimsoll_simulation.placement import AUTOSCALERS, monthly_cost, replay_policies
from plimsoll_traces.composing import EstateRecipe, compose_estate, read_usage_series

ESTATES = {  # the source, and the settings
    "web": ("traffic", {"seed": 301, "hpa": 0.6, "office": 0.1}),
    "office": ("traffic", {"seed": 302, "hpa": 0.1, "office": 0.9}),
    "steady": ("google", {"seed": 303, "burstiness": 0.0}),
    "bursty": ("bitbrains", {"seed": 304, "burstiness": 0.8}),
}
STACKS = {"irl+pack+sizing+moves": "Plimsoll", "vpa+packed": "VPA with bin packing", "default": "As written"}
PRICES = {"core_price": 0.033, "gib_price": 0.0045}  # dollars an hour, about what clouds charge on demand
COLUMNS = {
    "cost": ("Dollars a month", ",.0f"),
    "short_minutes": ("Minutes short of CPU", ".0f"),
    "memory_evictions": ("Memory evictions", ".1f"),
    "hot_pods": ("Hot time, %", ".2f"),
    "hpa_replicas": ("Replicas under HPAs", ".0f"),
    "moves": ("Evictions a pod-day", ".2f"),
    "resizes": ("Resizes a pod-day", ".1f"),
}


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_stacks(estate: str, runs: list[dict[str, dict[str, float]]]) -> None:
    for name, title in STACKS.items():
        means = {column: np.mean([run[name][column] for run in runs]) for column in COLUMNS}
        print_row(estate, title, *(format(means[column], digits) for column, (_, digits) in COLUMNS.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--autoscaler", choices=AUTOSCALERS, default="karpenter")
    parser.add_argument("--services", type=int, default=60)
    options = parser.parse_args()
    print_row("Estate", "Stack", *(title for title, _ in COLUMNS.values()))
    print("|---" * (2 + len(COLUMNS)) + "|")
    runs = []
    for estate, (source, settings) in ESTATES.items():
        series = read_usage_series(options.data / f"sources/usage-{source}.parquet") if options.data else None
        trace = compose_estate(EstateRecipe(services=options.services, split="held-out", **settings), series)
        results = replay_policies(
            trace, list(STACKS), model=load_model(), autoscaler=AUTOSCALERS[options.autoscaler]
        )
        runs.append(
            {n: r.measures | {"cost": monthly_cost(r.measures, **PRICES)} for n, r in results.items()}
        )
        print_stacks(estate, runs[-1:])
    print_stacks("mean", runs)


if __name__ == "__main__":
    main()
