"""Composes the placement training traces, and trains a model on them for each of three seeds.

python benchmarks/placement_models.py DATA MODELS [--seed 1]

DATA holds sources/usage-*.parquet. A quarter of their workloads is left out. Seed 1 ships, to spread.
The actors learn on the shipped forecast, so train that first.
"""

import argparse
import resource
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from plimsoll_traces import read_placement, write_placement

RECIPES = [  # source, nodes, load, request; dealt out over three rounds in turn
    ("bitbrains", 60, 0.55, 1.0),
    ("bitbrains", 60, 0.52, 1.1),
    ("bitbrains", 60, 0.56, 0.9),
    ("google", 60, 0.66, 0.85),
    ("google", 60, 0.68, 0.85),
    ("google", 60, 0.64, 0.9),
    ("bitbrains", 48, 0.45, 1.3),
    ("google", 48, 0.55, 1.1),
    ("bitbrains", 48, 0.48, 1.3),
    ("generated", 24, 0.55, 1.0),
    ("bitbrains", 24, 0.25, 2.5),
    ("google", 12, 0.6, 0.9),
]
PACKING_RECIPES = [  # an autoscaler sets the number of nodes, so here that only sets the amount of work
    ("bitbrains", 24, 0.5, 1.4),
    ("google", 24, 0.5, 1.3),
    ("bitbrains", 16, 0.3, 3.0),
    ("google", 12, 0.4, 2.0),
    ("bitbrains", 10, 0.5, 1.7),
    ("google", 24, 0.5, 1.5),
]
ESTATES = [("bitbrains", 0.3), ("generated", 0.8), ("google", 0.5)]  # source, share with office hours
# Of each of those traces, whose usual node has 16 cores. On smaller nodes, one pod would make a node hot
# wherever it went, which teaches nothing. Training's drills have those.
NODE_SCALES = [1, 1, 0.5, 0.5, 1, 2, 0.5, 1, 0.5]


def plimsoll(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "plimsoll_cli", *map(str, arguments)], check=True)


def compose(data: Path, folder: Path, recipes: list[tuple], first_seed: int, *more: object) -> list[Path]:
    traces = []
    for seed, (source, nodes, load, request) in enumerate(recipes, start=first_seed):
        traces.append(folder / f"{source}-{seed}")
        series = [] if source == "generated" else [data / f"sources/usage-{source}.parquet"]
        options = [
            "--nodes",
            nodes,
            "--load",
            load,
            "--request",
            request,
            "--days",
            3,
            "--split",
            "train",
            *more,
        ]
        if not traces[-1].exists():
            plimsoll("trace", "compose", "placement", *series, *options, "--seed", seed, "--out", traces[-1])
    return traces


def compose_estates(data: Path, folder: Path) -> list[Path]:
    """Without HPAs, since hindsight needs to know each pod's use wherever it runs."""
    traces = []
    for seed, (source, office) in enumerate(ESTATES, start=251):
        traces.append(folder / f"estate-{source}-{seed}")
        series = [] if source == "generated" else [data / f"sources/usage-{source}.parquet"]
        options = "--services", 40, "--days", 4, "--hpa", 0, "--office", office, "--request", 1.5
        if not traces[-1].exists():
            more = "--split", "train", "--seed", seed, "--out", traces[-1]
            plimsoll("trace", "compose", "estate", *series, *options, *more)
    return traces


def with_nodes_scaled(folder: Path, scale: float) -> Path:
    out = folder.with_name(f"{folder.name}-nodes-x{scale}")
    if not out.exists():
        trace = read_placement(folder)
        nodes = replace(trace.nodes, capacity=trace.nodes.capacity * scale)
        provenance = replace(trace.provenance, recipe=trace.provenance.recipe | {"node_scale": scale})
        write_placement(out, replace(trace, nodes=nodes, provenance=provenance))
    return out


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", type=Path)
    parser.add_argument("--seed", nargs="+", type=int, default=[1, 2, 3])
    args = parser.parse_args()
    (args.models / "traces").mkdir(parents=True, exist_ok=True)
    traces = compose(args.data, args.models / "traces", RECIPES, 101)
    elastic = compose(args.data, args.models / "traces", PACKING_RECIPES, 201, "--wander", 0.15)
    elastic += compose_estates(args.data, args.models / "traces")
    elastic = list(map(with_nodes_scaled, elastic, NODE_SCALES))
    for seed in args.seed:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        model = args.models / f"{seed}.safetensors"
        plimsoll("train", "placement", *traces, "--seed", seed, "--out", model)
        plimsoll(
            "train", "placement", *elastic, "--seed", seed, "--out", model, "--goal=pack", "--from", model
        )
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        print(f"Seed {seed} took {sum(after[:2]) - sum(before[:2]):.0f} CPU-seconds", flush=True)


if __name__ == "__main__":
    main()
