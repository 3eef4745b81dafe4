"""Replays a trace: in each step pods leave, the queue is placed one pod at a time, and usage is sampled."""

import time
from collections.abc import Callable, Generator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from plimsoll_simulation.placement.cluster import Cluster, Recorded, Scheduler
from plimsoll_simulation.placement.measures import Tally
from plimsoll_traces import PlacementTrace
from plimsoll_traces.base import DAY, Flags, Ints

Question = tuple[int, Ints]  # a pod, and the nodes that it may go to


@dataclass(frozen=True, kw_only=True, eq=False)
class Result:
    measures: dict[str, float]
    load: NDArray[np.float32]  # [steps, nodes, 2]: the demand on each node
    decisions: Ints  # [placements, 3]: pod, node and step, in order
    decided_by: dict[str, int]
    decision_seconds: float  # the median
    warm_up: int  # seconds at the start that were not scored


def default_warm_up(trace: PlacementTrace) -> int:
    """The first day, or the first quarter of a trace that lasts no longer than that."""
    return DAY if trace.duration > DAY else trace.steps // 4 * trace.step


class Replay:
    def __init__(
        self, trace: PlacementTrace, scheduler: Scheduler, *, seed: int = 0, warm_up: int | None = None
    ) -> None:
        self.trace, self.scheduler, self.cluster, self.tally = trace, scheduler, Cluster(trace), Tally()
        self.warm_up = default_warm_up(trace) if warm_up is None else warm_up
        self.load = np.zeros((trace.steps, len(trace.nodes), 2), np.float32)
        self.decisions: list[tuple[int, int, int]] = []
        self._next_node = 0
        scheduler.begin(self.cluster, np.random.default_rng(seed))

    def questions(self, progress: Callable[[], object] | None = None) -> Generator[Question, int, None]:
        """Yields each decision, and must be sent the chosen node."""
        trace, cluster = self.trace, self.cluster
        arrivals, departures = _by_step(trace.first_step, trace.steps), _by_step(trace.last_step, trace.steps)
        waiting: list[int] = []
        for step in range(trace.steps):
            for pod in departures[step].tolist():
                self._end(pod)
            evicted = self._change_nodes(step)
            fixed = trace.pinned | trace.inherited if step == 0 else trace.pinned
            queue, dropped = self._queue(evicted, waiting, arrivals[step], fixed)
            waiting, placed, sample = [], [], self.scheduler.sample_size(int(cluster.up.sum()))
            for pod in queue:
                node = -1
                if fixed[pod] or isinstance(self.scheduler, Recorded):
                    node = int(trace.pods.node[pod])
                elif len(candidates := self._sample(cluster.feasible(pod), sample)):
                    node = yield pod, candidates
                if node >= 0 and cluster.up[node]:
                    cluster.bind(pod, node)
                    self.scheduler.bound(pod, node)
                    self.decisions.append((pod, node, step))
                    placed.append(pod)
                elif not trace.pinned[pod]:
                    waiting.append(pod)
            self._run(placed, len(waiting), dropped)
            if progress:
                progress()

    def _end(self, pod: int) -> None:
        if (node := int(self.cluster.node[pod])) >= 0:
            self.cluster.unbind(pod)
            self.scheduler.ended(pod, node)

    def _change_nodes(self, step: int) -> list[int]:
        """Returns the pods that have lost their node."""
        cluster, up, evicted = self.cluster, self.trace.nodes_up(step), []
        for node in np.flatnonzero(up != cluster.up).tolist():
            if not up[node]:
                for pod in np.flatnonzero(cluster.node == node).tolist():
                    self._end(pod)
                    evicted.append(pod)
            self.scheduler.node_changed(node, up=bool(up[node]))
        cluster.up = up
        return evicted

    def _queue(
        self, evicted: list[int], waiting: list[int], new: Ints, fixed: Flags
    ) -> tuple[list[int], int]:
        """Pods with a fixed node first, then by priority and time in the queue. Also counts drops."""
        trace, step = self.trace, self.cluster.step
        old = np.array(waiting, np.int64)
        old = old[trace.last_step[old] > step]
        patient = (step - trace.first_step[old]) * trace.step <= trace.pods.max_wait[old]
        queue = np.concatenate((np.array(evicted, np.int64), old[patient], new[trace.last_step[new] > step]))
        order = np.lexsort((-trace.pods.priority[queue], ~fixed[queue]))
        return queue[order].tolist(), int((~patient).sum())

    def _sample(self, feasible: Ints, size: int) -> Ints:
        """Like kube-scheduler, takes the first few that fit, starting where the last search stopped."""
        if len(feasible) <= size:
            return feasible
        start = int(feasible.searchsorted(self._next_node))
        sample = feasible.take(np.arange(start, start + size), mode="wrap")
        self._next_node = int(sample[-1]) + 1
        return sample

    def _run(self, placed: list[int], waiting: int, dropped: int) -> None:
        cluster, step = self.cluster, self.cluster.step
        listed, demand = self.trace.usage.at(step)
        running = np.flatnonzero(cluster.node[listed] >= 0)
        pods, demand = listed[running].astype(np.int64), demand.take(running, 0)
        hosts = cluster.node[pods]
        load = np.array([np.bincount(hosts, column, len(cluster.up)) for column in demand.T], float)
        self.load[step] = load.T
        if step * self.trace.step >= self.warm_up:
            self.tally.add(cluster, pods=pods, load=load, placed=placed, waiting=waiting, dropped=dropped)
        # Metrics show what was served, not what was wanted.
        cluster.measured = np.minimum(load, cluster.capacity)
        served = cluster.measured / np.maximum(load, 1e-12)
        cluster.step += 1
        self.scheduler.sampled(pods, demand * served.T.take(hosts, 0))


def replay(
    trace: PlacementTrace,
    scheduler: Scheduler,
    *,
    seed: int = 0,
    warm_up: int | None = None,
    progress: Callable[[], object] | None = None,
) -> Result:
    """`seed` breaks the peers' ties, and `progress` is called after each step."""
    run = Replay(trace, scheduler, seed=seed, warm_up=warm_up)
    questions, seconds = run.questions(progress), []
    question = next(questions, None)
    while question is not None:
        started = time.perf_counter()
        node = scheduler.choose(*question)
        seconds.append(time.perf_counter() - started)
        try:
            question = questions.send(node)
        except StopIteration:
            break
    return Result(
        measures=run.tally.measures(),
        load=run.load,
        decisions=np.array(run.decisions, np.int64).reshape(-1, 3),
        decided_by=scheduler.decided_by(),
        decision_seconds=float(np.median(seconds)) if seconds else 0.0,
        warm_up=run.warm_up,
    )


def _by_step(step_of_pod: Ints, steps: int) -> list[Ints]:
    order = step_of_pod.argsort(kind="stable")
    return np.split(order, step_of_pod[order].searchsorted(np.arange(1, steps + 1)))
