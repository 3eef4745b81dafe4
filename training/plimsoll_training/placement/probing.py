"""Gathers transitions for identification, under the expert with some placements made at random."""

from collections.abc import Sequence

import numpy as np

from plimsoll_policy.load.forecast import PRESENT
from plimsoll_policy.load.records import UNITS
from plimsoll_policy.placement.expert import Expert, Weights
from plimsoll_simulation.placement import replay
from plimsoll_simulation.placement.cluster import Cluster
from plimsoll_simulation.placement.plimsoll import Informed
from plimsoll_traces import PlacementTrace
from plimsoll_traces.base import Floats, Ints
from plimsoll_training.placement.identification import MAX_TRANSITIONS, Transitions
from plimsoll_training.placement.synthesis import integrator

STEP_SECONDS = 1800  # at five minutes nothing has had time to change, and the model says nothing
RANDOM_SHARE = 0.3


class _Probe(Informed):
    def __init__(self, expert: Expert) -> None:
        self._expert = expert
        self.transitions: list[Floats] = []  # each (nodes, 8): ρ, x, u and the next x

    def begin(self, cluster: Cluster, rng: np.random.Generator) -> None:
        super().begin(cluster, rng)
        self._arrived = np.zeros_like(cluster.capacity)
        self._start: tuple[Floats, Floats, np.ndarray] | None = None

    def choose(self, pod: int, candidates: Ints) -> int:
        if self.rng.random() < RANDOM_SHARE:
            return int(self.rng.choice(candidates))
        rows, described = self.describe(pod, candidates)
        return int(candidates[self._expert.scores(self.ledger, rows, described, self.cluster.now).argmax()])

    def bound(self, pod: int, node: int) -> None:
        super().bound(pod, node)
        self._arrived[:, node] += self._profiled(pod)

    def ended(self, pod: int, node: int) -> None:
        self._arrived[:, node] -= self._profiled(pod)
        super().ended(pod, node)

    def _profiled(self, pod: int) -> Floats:
        load: Floats = (
            self.ledger.pods.newcomers.expect(self.record(pod), self.cluster.now).staying[PRESENT] * UNITS
        )
        return load

    def sampled(self, pods: Ints, usage: Floats) -> None:
        super().sampled(pods, usage)
        cluster = self.cluster
        if cluster.step % max(STEP_SECONDS // cluster.trace.step, 1) or not cluster.up.any():
            return
        x, summary = self._centred(cluster.measured), self.ledger.summary(cluster.now)
        if self._start:
            rho, before, was_up = self._start
            rows = np.hstack((np.tile(rho, (len(x), 1)), before, self._centred(self._arrived), x))
            self.transitions.append(rows[was_up & cluster.up])
        self._start = np.array([summary.load[0], summary.arrival_rate]), x, cluster.up
        self._arrived[:] = 0

    def _centred(self, amounts: Floats) -> Floats:
        capacity, up = self.cluster.capacity, self.cluster.up
        centred: Floats = (amounts / capacity).T - amounts[:, up].sum(1) / capacity[:, up].sum(1)
        return centred


def probe(traces: Sequence[PlacementTrace], rng: np.random.Generator) -> Transitions:
    expert, rows, times = Expert(integrator(), Weights()), [np.empty((0, 8))], [np.empty(0)]
    for trace in traces:
        scheduler = _Probe(expert)
        replay(trace, scheduler, seed=int(rng.integers(2**31)))
        for index, transitions in enumerate(scheduler.transitions):
            rows.append(transitions)
            times.append(np.full(len(transitions), index / len(scheduler.transitions)))
    # The end of every trace is what gets held out.
    ordered = np.concatenate(rows)[np.concatenate(times).argsort(kind="stable")]
    rho, x, u, x_next = np.split(ordered[:: 1 + len(ordered) // MAX_TRANSITIONS], 4, axis=1)
    return Transitions(rho=rho, x=x, u=u, x_next=x_next)
