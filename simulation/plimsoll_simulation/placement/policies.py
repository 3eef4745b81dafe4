"""Schedulers by name, and the decision log."""

import csv
from pathlib import Path

from plimsoll_policy.placement import Model, load_model
from plimsoll_simulation.placement.cluster import Recorded, Scheduler
from plimsoll_simulation.placement.peers import schedulers
from plimsoll_simulation.placement.plimsoll import Plimsoll
from plimsoll_simulation.placement.replaying import Result
from plimsoll_traces import PlacementTrace

PEERS: dict[str, type[Scheduler]] = {
    "default": schedulers.Default,
    "koordinator": schedulers.Koordinator,
    "trimaran": schedulers.Trimaran,
    "greedy": schedulers.Greedy,
    "threshold": schedulers.Threshold,
}
POLICIES = ("irl", "lpv", *PEERS, "recorded")


def scheduler(name: str, model: Model | None = None) -> Scheduler:
    """One of POLICIES. `irl` and `lpv` use the shipped model unless they are given another."""
    if name in ("irl", "lpv"):
        return Plimsoll(model or load_model(), "irl" if name == "irl" else "lpv")
    return Recorded() if name == "recorded" else PEERS[name]()


def policies_for(trace: PlacementTrace) -> list[str]:
    return [name for name in POLICIES if name != "recorded" or trace.has_real_nodes]


def write_decisions(path: Path, trace: PlacementTrace, result: Result) -> None:
    (pod, node, step), trace = result.decisions.T, result.trace
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(("pod", "node", "time"))
        writer.writerows(zip(trace.pods.name[pod], trace.nodes.name[node], step * trace.step, strict=True))
