"""The fewest moves that cure a hot node, found by what-ifs on the ledger."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from plimsoll_policy.load import Pod, WhatIf, node_loads, pod_estimate
from plimsoll_policy.load.forecast import HORIZONS
from plimsoll_policy.load.history import DAY, HOUR
from plimsoll_policy.load.records import Floats, Indices
from plimsoll_policy.load.views import NodeLoads, PodLoad
from plimsoll_policy.placement import Placer
from plimsoll_policy.rebalancing.replicas import replicas

# How far under the hot line each node should end, as a share of allocatable.
SOURCE_MARGIN, TARGET_MARGIN = 0.02, 0.03
_MOST_PODS, _MOST_TARGETS = 8, 100  # that are weighed for one move
_MOST_CHECKS = 5000  # of a pod against a node, in one plan: kube-scheduler may be waiting
_WITHIN_THE_HOUR = HORIZONS <= HOUR
# Later heat counts for less, because there is time to move again.
_EDGES = np.concatenate(([0], (HORIZONS[1:] + HORIZONS[:-1]) / 2, [DAY]))
_WEIGHTS = -np.diff(np.exp(-_EDGES / (1.5 * HOUR)))

MayGo = Callable[[Pod, str], bool]


class Step(NamedTuple):
    load: PodLoad
    target: str
    exposure: float  # the pods that it is expected to leave on a hot node, at either end


class Planner:
    """For one node, at one moment."""

    def __init__(self, placer: Placer, source: str, may_go: MayGo, now: float) -> None:
        self.homeless: set[str] = set()  # UIDs of pods for which no target was found
        self._placer, self._ledger = placer, placer.ledger
        self._source, self._may_go, self._now = source, may_go, now
        self._nodes = node_loads(placer.ledger)
        self._random, self._checks_left = np.random.default_rng(int(now)), _MOST_CHECKS

    def limits(self, source: NodeLoads) -> tuple[Floats, Floats]:
        """The load at which the source is cured, and the one to reach if that takes no more moves."""
        capacity = source.capacity[0]
        return capacity * self._ledger.hot, capacity * (self._ledger.hot - SOURCE_MARGIN)

    def cure(self, movable: Sequence[PodLoad], *, most: int) -> list[Step]:
        """Empty unless `most` moves are enough."""
        steps: list[Step] = []
        source = node_loads(self._ledger, [self._source])
        cured, aim = self.limits(source)
        with WhatIf(self._ledger, self._now) as trial:
            while (source.expected > cured).any():
                step = self._best_step(source, movable, cured, aim) if len(steps) < most else None
                if step is None:
                    return []
                steps.append(step)
                trial.take_away(step.load.pod.uid)
                trial.add(step.load.pod, step.target)
                self._book(step)
                source = node_loads(self._ledger, [self._source])
                movable = [load for load in movable if load is not step.load]
        return steps

    def _best_step(
        self, source: NodeLoads, movable: Sequence[PodLoad], cured: Floats, aim: Floats
    ) -> Step | None:
        """Of the pods that reach the aim, the one that leaves least risk. Failing that, the largest."""
        present = source.expected[0]

        def relief(load: PodLoad) -> tuple[bool, bool, float]:
            left, over = present - load.present, present > cured
            share = (load.present[over] / (present - cured)[over]).sum()
            return bool((left <= aim).all()), bool((left <= cured).all()), float(share)

        steps: list[Step] = []
        for load in sorted(movable, key=relief, reverse=True):
            if len(steps) == _MOST_PODS or (steps and not relief(load)[0]) or self._checks_left <= 0:
                break
            if load.pod.uid not in self.homeless and (step := self._step(source, load)):
                steps.append(step)
            else:
                self.homeless.add(load.pod.uid)
        return min(steps, key=lambda step: step.exposure, default=None)

    def _brings(self, load: PodLoad) -> Floats:
        """The replacement may use what this pod does, or what its workload usually does."""
        brings: Floats = np.maximum(load.present, pod_estimate(self._ledger, load.pod, self._now).expected)
        return brings

    def _book(self, step: Step) -> None:
        nodes, load, at = self._nodes, step.load, self._nodes.names.index(step.target)
        nodes.expected[at] += self._brings(load)
        nodes.requested[at] += (load.pod.cpu_request, load.pod.memory_request)
        nodes.forecast[at] += load.forecast
        nodes.variance[at] += load.variance

    def _allowed(self, pod: Pod, safe: Indices) -> list[int]:
        """A sample that differs from one review to the next, so that a pod with few nodes finds them."""
        rows = []
        for at in self._random.permutation(safe)[: _MOST_CHECKS // 5].tolist():
            self._checks_left -= 1
            if (name := self._nodes.names[at]) != self._source and self._may_go(pod, name):
                rows.append(at)
                if len(rows) == _MOST_TARGETS:
                    break
        return rows

    def _step(self, source: NodeLoads, load: PodLoad) -> Step | None:
        """The placer chooses among the nodes that would stay cool: those without a replica, if it can."""
        nodes, pod = self._nodes, load.pod
        later = (nodes.forecast[:, :, _WITHIN_THE_HOUR] + load.forecast[:, _WITHIN_THE_HOUR]).max(2)
        highest = np.maximum(nodes.expected + self._brings(load), later)
        cool = highest <= nodes.capacity * (self._ledger.hot - TARGET_MARGIN)
        fits = nodes.requested + np.array((pod.cpu_request, pod.memory_request)) <= nodes.capacity
        safe = np.flatnonzero((cool & fits & ~np.isnan(nodes.measured)).all(1) & ~nodes.leaving)
        rows = self._allowed(pod, safe)
        if not rows:
            return None
        hosts = {one.node for one in replicas(self._ledger, pod.workload)}
        rows = [at for at in rows if nodes.names[at] not in hosts] or rows
        best = rows[self._placer.preview(pod, [nodes.names[at] for at in rows], self._now).best]
        added = self._exposure(nodes, best, load, +1) - self._exposure(nodes, best, load, 0)
        return Step(load, nodes.names[best], self._exposure(source, 0, load, -1) + added)

    def _exposure(self, nodes: NodeLoads, at: int, load: PodLoad, change: int) -> float:
        """With `change` more of the pod on it: a node's pods, times the share of time that it will be hot."""
        line = (nodes.capacity[at] * self._ledger.hot)[:, None]
        mean = nodes.forecast[at] + change * load.forecast  # (2, horizons)
        variance = nodes.variance[at] + change * load.variance
        deviations = (mean - line) / np.sqrt(np.maximum(variance, 0) + (0.01 * line) ** 2)
        chance = 0.5 + 0.5 * np.tanh(0.85 * deviations)  # close to the normal distribution's
        return float((nodes.pods[at] + change) * (chance.max(0) @ _WEIGHTS))
