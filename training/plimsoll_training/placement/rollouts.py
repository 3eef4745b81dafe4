"""Runs the expert or the actor over a trace, and keeps a sample of its decisions to learn from."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.load.records import Floats
from plimsoll_policy.placement.actor import inputs
from plimsoll_policy.placement.goals import DESCRIBE, INPUTS, Goal
from plimsoll_policy.placement.placer import Scorer
from plimsoll_simulation.placement import AUTOSCALERS, Result, replay
from plimsoll_simulation.placement.cluster import Cluster
from plimsoll_simulation.placement.peers.vpa import Vpa
from plimsoll_simulation.placement.plimsoll import Informed
from plimsoll_traces import PlacementTrace
from plimsoll_traces.base import Flags, Ints
from plimsoll_training.placement.drills import Handicaps
from plimsoll_training.placement.hindsight import credited_steps, hindsight_costs, packing_hindsight_costs

FAVOURITES, OTHERS = 10, 6  # the candidates kept of each decision: the best by the policy, and some at random
KEPT = FAVOURITES + OTHERS
SURE_HOURS = 2.0  # a pod credited with this long is always kept, and a shorter one in proportion


@dataclass(frozen=True, kw_only=True)
class Decisions:
    """The first candidate of each decision is the policy's choice."""

    features: np.ndarray  # (decisions, KEPT, features)
    feasible: Flags  # (decisions, KEPT): False is padding
    cost: np.ndarray  # (decisions, KEPT): in hindsight, the mean number of pods that the choice made hot
    weight: np.ndarray  # (decisions,): the hours that the choice is answerable for

    def __len__(self) -> int:
        return len(self.weight)

    @classmethod
    def join(cls, parts: Sequence["Decisions"]) -> "Decisions":
        return cls(**{f.name: np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(cls)})


class _Recorder(Informed):
    def __init__(self, policy: Scorer, goal: Goal, chance: Floats, handicaps: Handicaps) -> None:
        self._policy, self._chance, self._handicaps = policy, chance, handicaps
        self._goal = goal
        self.kept: dict[int, tuple[Ints, int, np.ndarray]] = {}  # by pod: the nodes, the step and the inputs

    def begin(self, cluster: Cluster, rng: np.random.Generator) -> None:
        super().begin(cluster, rng)
        workload = cluster.trace.workload_id
        self._hidden = (rng.random(workload.max(initial=0) + 1) < self._handicaps.hidden_share)[workload]

    def choose(self, pod: int, candidates: Ints) -> int:
        if self._hidden[pod] or self.rng.random() < self._handicaps.random_share:
            return int(candidates[int(self.rng.random() ** 2 * len(candidates))])  # unevenly, on purpose
        rows = self.ledger.nodes.find(self.node_names[candidates].tolist()).tolist()
        described = DESCRIBE[self._goal](self.ledger, self.record(pod), rows, self.cluster.now)
        costs = -self._policy.scores(self.ledger, rows, described, self.cluster.now)
        if len(candidates) > 1 and self.rng.random() < self._chance[pod]:
            order = costs.argsort(kind="stable")
            self.rng.shuffle(order[FAVOURITES:])
            seen = inputs(self._goal, described).T[order[:KEPT]]
            self.kept.setdefault(pod, (candidates[order[:KEPT]], self.cluster.step, seen))
        return int(candidates[costs.argmin()])

    def bound(self, pod: int, node: int) -> None:
        if not self._hidden[pod]:
            super().bound(pod, node)

    def sampled(self, pods: Ints, usage: NDArray[np.float64]) -> None:
        measured = slice(None if self._handicaps.pod_samples else 0)
        super().sampled(pods[measured], usage[measured])


def roll_out(
    trace: PlacementTrace,
    policy: Scorer,
    rng: np.random.Generator,
    handicaps: Handicaps | None = None,
    goal: Goal = "spread",
) -> tuple[Decisions, Result]:
    """Except in a drill, which has handicaps, `pack` meets an autoscaler, and half the time sized pods."""
    hours = credited_steps(trace) * trace.step / 3600
    chance = np.minimum(hours / min(SURE_HOURS, hours.max(initial=1e-9)), 1)
    recorder = _Recorder(policy, goal, chance, handicaps or Handicaps())
    autoscaler = sizer = None
    if goal == "pack" and not handicaps:
        autoscaler = list(AUTOSCALERS.values())[rng.integers(len(AUTOSCALERS))]
        sizer = Vpa() if rng.random() < 0.5 else None
    result = replay(trace, recorder, autoscaler=autoscaler, sizer=sizer, seed=int(rng.integers(2**31)))

    count = len(recorder.kept)
    described = np.zeros((count, KEPT, len(INPUTS[goal])), np.float32)
    feasible, cost = np.zeros((count, KEPT), bool), np.zeros((count, KEPT), np.float32)
    if not recorder.kept:
        costs = {}
    elif goal == "pack":
        costs = packing_hindsight_costs(result, {pod: kept[:2] for pod, kept in recorder.kept.items()})
    else:
        costs = hindsight_costs(trace, result, {pod: kept[0] for pod, kept in recorder.kept.items()})
    for row, (pod, (nodes, _, kept)) in enumerate(recorder.kept.items()):
        described[row, : len(nodes)], feasible[row, : len(nodes)] = kept, True
        cost[row, : len(nodes)] = costs[pod]
    pods = list(recorder.kept)
    weight = (hours[pods] / chance[pods]).astype(np.float32)
    return Decisions(features=described, feasible=feasible, cost=cost, weight=weight), result
