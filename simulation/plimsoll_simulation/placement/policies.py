"""Policies by name, and the decision log.

A name is a scheduler and any features, joined by `+`: `irl+pack+sizing+moves`, or `vpa+packed`.
"""

import csv
from collections.abc import Callable, Mapping
from pathlib import Path

from plimsoll_policy.placement import Model, load_model
from plimsoll_simulation.placement.autoscaling.rules import Autoscaler
from plimsoll_simulation.placement.cluster import Mover, Recorded, Scheduler, Sizer
from plimsoll_simulation.placement.peers import schedulers
from plimsoll_simulation.placement.peers.descheduler import Descheduler
from plimsoll_simulation.placement.peers.vpa import Vpa
from plimsoll_simulation.placement.plimsoll import Informed, Moves, Plimsoll
from plimsoll_simulation.placement.simulator import Result, replay
from plimsoll_simulation.placement.sizing import Sizing
from plimsoll_traces import PlacementTrace
from plimsoll_traces.writing import replacing

PEERS: dict[str, type[Scheduler]] = {
    "default": schedulers.Default,
    "koordinator": schedulers.Koordinator,
    "trimaran": schedulers.Trimaran,
    "greedy": schedulers.Greedy,
    "threshold": schedulers.Threshold,
}
POLICIES = ("irl", "lpv", *PEERS, "recorded")
AUTOSCALED = (
    "irl+pack+sizing+moves",
    "irl+pack+sizing",
    "irl+pack",
    "irl",
    "vpa+packed",
    "packed",
    "default",
)
_SCHEDULERS: dict[str, type[Scheduler]] = {**PEERS, "packed": schedulers.Packed, "recorded": Recorded}
_FEATURES = ("pack", "sizing", "moves", "vpa", "descheduler")


class PolicyError(ValueError):
    """No policy has that name. The message says why."""


def scheduler(name: str, model: Model | None = None, *, pack: bool = False) -> Scheduler:
    """One of POLICIES, or `packed`. `irl` and `lpv` use the shipped model unless they are given another."""
    if name in ("irl", "lpv"):
        return Plimsoll(
            model or load_model(), "irl" if name == "irl" else "lpv", "pack" if pack else "spread"
        )
    return _SCHEDULERS[name]()


def parse_policy(name: str) -> tuple[str, set[str]]:
    """The scheduler, and the features."""
    parts = name.split("+")
    features, others = set(parts).intersection(_FEATURES), [part for part in parts if part not in _FEATURES]
    if len(others) != 1 or others[0] not in ("irl", "lpv", *_SCHEDULERS):
        raise PolicyError(
            f"there is no policy {name!r}: choose from irl, lpv, {', '.join(_SCHEDULERS)}, "
            f"and add any of {', '.join('+' + feature for feature in _FEATURES)}"
        )
    faults = {
        "recorded takes no features": others == ["recorded"] and features,
        "pack and moves need irl or lpv": others[0] in _SCHEDULERS and features & {"pack", "moves"},
        "take sizing or vpa, not both": features >= {"sizing", "vpa"},
        "take moves or descheduler, not both": features >= {"moves", "descheduler"},
    }
    for fault in filter(faults.get, faults):
        raise PolicyError(f"there is no policy {name!r}: {fault}")
    return others[0], features


def replay_policy(
    trace: PlacementTrace,
    name: str,
    *,
    model: Model | None = None,
    autoscaler: Autoscaler | None = None,
    seed: int = 0,
    warm_up: int | None = None,
    progress: Callable[[], object] | None = None,
    give_up_above: Mapping[str, float] | None = None,
) -> Result:
    """`recorded` keeps the trace's own nodes, whatever the autoscaler."""
    base, features = parse_policy(name)
    chooser = scheduler(base, model, pack="pack" in features)
    sizer: Sizer | None = Vpa() if "vpa" in features else None
    mover: Mover | None = Descheduler() if "descheduler" in features else None
    if "sizing" in features:
        sizer = Sizing(chooser if isinstance(chooser, Informed) else Informed())
    if "moves" in features and isinstance(chooser, Plimsoll):
        mover = Moves(chooser)
    return replay(
        trace,
        chooser,
        autoscaler=None if base == "recorded" else autoscaler,
        sizer=sizer,
        mover=mover,
        seed=seed,
        warm_up=warm_up,
        progress=progress,
        give_up_above=give_up_above,
    )


def policies_for(trace: PlacementTrace, autoscaler: Autoscaler | None = None) -> list[str]:
    names = (*AUTOSCALED, "recorded") if autoscaler else POLICIES
    return [name for name in names if name != "recorded" or trace.has_real_nodes]


def write_decisions(path: Path, result: Result) -> None:
    (pod, node, step), trace = result.decisions.T, result.trace
    with replacing(path) as file:
        writer = csv.writer(file)
        writer.writerow(("pod", "node", "time"))
        writer.writerows(zip(trace.pods.name[pod], trace.nodes.name[node], step * trace.step, strict=True))
