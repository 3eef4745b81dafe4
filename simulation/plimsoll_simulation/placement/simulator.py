"""Replays a trace. In each step pods end, are resized and moved; the queue is placed; nodes come and go."""

import time
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from plimsoll_simulation.placement.autoscaling.pool import pool_for
from plimsoll_simulation.placement.autoscaling.rules import Autoscaler
from plimsoll_simulation.placement.autoscaling.scaling import Scaling
from plimsoll_simulation.placement.cluster import Cluster, Mover, Recorded, Scheduler, Sizer
from plimsoll_simulation.placement.contention import memory_victims, share_cpu
from plimsoll_simulation.placement.hpas import Hpas, scaled_workloads
from plimsoll_simulation.placement.measures import Happenings, Tally
from plimsoll_traces import PlacementTrace
from plimsoll_traces.base import DAY, Flags, Floats, Ints

Question = tuple[int, Ints]  # a pod, and the nodes that it may go to
Placing = Generator[Question, int, list[int]]  # returns the pods that are left waiting


@dataclass(frozen=True, kw_only=True, eq=False)
class Result:
    trace: PlacementTrace  # whose rows the arrays below mean. It has what autoscalers may add.
    measures: dict[str, float]
    load: NDArray[np.float32]  # [steps, nodes, 2]: the demand on each node
    up: Flags  # [steps, nodes]
    requested: Floats  # [steps, 2], by all running pods
    requests: Floats  # [pods, 2]: each pod's last
    decisions: Ints  # [placements, 3]: pod, node and step, in order. An evicted pod is placed again.
    decided_by: dict[str, int]
    decision_seconds: float  # the median
    warm_up: int  # seconds at the start that were not scored


def default_warm_up(trace: PlacementTrace) -> int:
    """The first day, or the first quarter of a trace that lasts no longer than that."""
    return DAY if trace.duration > DAY else trace.steps // 4 * trace.step


class Replay:
    def __init__(
        self,
        trace: PlacementTrace,
        scheduler: Scheduler,
        *,
        autoscaler: Autoscaler | None = None,
        sizer: Sizer | None = None,
        mover: Mover | None = None,
        seed: int = 0,
        warm_up: int | None = None,
    ) -> None:
        scaled = None if isinstance(scheduler, Recorded) else scaled_workloads(trace)
        trace = scaled.trace if scaled else trace
        pool = pool_for(trace) if autoscaler else None
        self.trace = trace = pool.trace if pool else trace
        self.scheduler, self.cluster, self.tally = scheduler, Cluster(trace, autoscaled=bool(pool)), Tally()
        self.warm_up = default_warm_up(trace) if warm_up is None else warm_up
        self.load = np.zeros((trace.steps, len(trace.nodes), 2), np.float32)
        self.up, self.requested = np.zeros(self.load.shape[:2], bool), np.zeros((trace.steps, 2))
        self.decisions: list[tuple[int, int, int]] = []
        self._scaling = Scaling(autoscaler, pool, self.cluster) if autoscaler and pool else None
        self._hpas = Hpas(scaled, self.cluster) if scaled else None
        self._victims: list[int] = []  # of the nodes that ran out of memory in the step before
        self._sizer, self._mover, self._next_node, self._happened = sizer, mover, 0, Happenings()
        parts = [part for part in (scheduler, sizer, mover) if part]
        self._observers = list(dict.fromkeys(each for part in parts for each in (*part.relies_on, part)))
        rng = np.random.default_rng(seed)
        for observer in self._observers:
            observer.begin(self.cluster, rng)

    def questions(
        self, progress: Callable[[], object] | None = None, give_up_above: Mapping[str, float] | None = None
    ) -> Generator[Question, int, None]:
        """Yields each decision, and must be sent the chosen node."""
        trace, scaling = self.trace, self._scaling
        arrivals, departures = _by_step(trace.first_step, trace.steps), _by_step(trace.last_step, trace.steps)
        waiting: list[int] = []
        for step in range(trace.steps):
            self._happened = happened = Happenings()
            ended, new = self._turnover(departures[step], arrivals[step])
            for pod in ended:
                self._end(pod)
            waiting = [pod for pod in waiting if pod not in ended]
            evicted = self._evict(self._victims) if scaling else []
            evicted += self._set_nodes(scaling.booted() if scaling and step else trace.nodes_up(step))
            evicted += self._resize()
            evicted += self._move()
            self._admit(new.tolist())
            fixed = trace.pinned | trace.inherited if step == 0 else trace.pinned
            queue = self._queue(evicted, waiting, new, fixed)
            if not scaling:  # a drain may end jobs, and so change what is expected of those that wait
                for observer in self._observers:
                    observer.queued(queue)
            waiting = yield from self._place(queue, fixed)
            happened.arrived, happened.unplaced = len(new), int((self.cluster.node[new] < 0).sum())
            if scaling:
                waiting = yield from self._add_nodes(scaling, waiting)
                displaced = yield from self._place(self._drain(scaling), trace.pinned)
                waiting = yield from self._add_nodes(scaling, waiting + displaced)
            happened.waiting += len(waiting)
            self._run()
            if progress:
                progress()
            if give_up_above and self._sure_to_pass(give_up_above):
                return

    def _turnover(self, departing: Ints, arriving: Ints) -> tuple[dict[int, None], Ints]:
        """The pods that end in this step, as an ordered set, and the new ones."""
        ended, new = departing.tolist(), arriving[self.trace.last_step[arriving] > self.cluster.step]
        if self._hpas:
            scaled_in, scaled_out = self._hpas.scale()
            ended += scaled_in
            new = np.concatenate((new[~self.trace.scaled[new]], np.array(scaled_out, np.int64)))
        return dict.fromkeys(ended), new

    def _sure_to_pass(self, limits: Mapping[str, float]) -> bool:
        trace, step = self.trace, self.cluster.step
        daemons = (trace.steps - step) * len(trace.nodes) if self._scaling else 0
        replicas = (trace.steps - step) * int(trace.scaled.sum()) if self._hpas else 0
        best = self.tally.at_best(
            int(trace.usage.offsets[-1] - trace.usage.offsets[step]) + daemons + replicas
        )
        return any(best[name] > limits[name] for name in best.keys() & limits.keys())

    def _place(self, queue: list[int], fixed: Flags) -> Placing:
        trace, cluster, waiting = self.trace, self.cluster, []
        sample, any_doomed = self.scheduler.sample_size(int(cluster.up.sum())), cluster.doomed.any()
        for pod in queue:
            node = -1
            if fixed[pod] or isinstance(self.scheduler, Recorded):
                node = int(trace.pods.node[pod])
            elif len(candidates := self._sample(cluster.feasible(pod), sample)):
                if any_doomed and not (doomed := cluster.doomed[candidates]).all():
                    candidates = candidates[~doomed]  # their taint outweighs every other score
                node = yield pod, candidates
            if node >= 0 and cluster.up[node]:
                self._bind(pod, node)
                self._happened.placed.append(pod)
            elif not trace.pinned[pod]:
                waiting.append(pod)
        return waiting

    def _add_nodes(self, scaling: Scaling, waiting: list[int]) -> Placing:
        while waiting:
            scaling.order_nodes(waiting)
            if ((up := scaling.booted()) == self.cluster.up).all():
                break
            self._set_nodes(up)
            left = yield from self._place(waiting, self.trace.pinned)
            self._happened.waiting += (len(waiting) - len(left)) * scaling.boot_steps
            waiting = left
        return waiting

    def _drain(self, scaling: Scaling) -> list[int]:
        cluster, up = self.cluster, self.cluster.up.copy()
        up[scaling.nodes_to_drain()] = False
        evicted = self._set_nodes(up)
        before, cluster.doomed = cluster.doomed, scaling.unneeded()
        for node in np.flatnonzero(up & (before != cluster.doomed)).tolist():
            for observer in self._observers:
                observer.node_changed(node, up=True)
        return evicted

    def _admit(self, pods: list[int]) -> None:
        if self._sizer:
            for pod in pods:
                self.cluster.request[pod] = self._sizer.size(pod)

    def _resize(self) -> list[int]:
        """Returns the pods that the sizer replaces."""
        cluster, resizes = self.cluster, self._sizer.resizes() if self._sizer else []
        resizes.sort(key=lambda resize: (resize[1] > cluster.request[resize[0]]).any())  # falls make room
        for pod, request in resizes:
            if cluster.resize(pod, request):
                self._happened.resized += 1
                for observer in self._observers:
                    observer.resized(pod, int(cluster.node[pod]))
        return self._evict(self._sizer.replacements()) if self._sizer else []

    def _move(self) -> list[int]:
        first: dict[int, int] = {}  # by revision
        for pod in filter(self.cluster.may_evict, self._mover.evictions() if self._mover else ()):
            first.setdefault(int(self.trace.revision_id[pod]), pod)
        return self._evict(list(first.values()))

    def _evict(self, pods: list[int]) -> list[int]:
        pods = [pod for pod in pods if self.cluster.node[pod] >= 0]
        for pod in pods:
            self._end(pod)
        replaced = [pod for pod in pods if not self.trace.pinned[pod]]
        self._happened.evicted += len(replaced)
        self._admit(replaced)
        return replaced

    def _bind(self, pod: int, node: int) -> None:
        self.cluster.bind(pod, node)
        self.decisions.append((pod, node, self.cluster.step))
        for observer in self._observers:
            observer.bound(pod, node)

    def _end(self, pod: int) -> None:
        if (node := int(self.cluster.node[pod])) >= 0:
            self.cluster.unbind(pod)
            for observer in self._observers:
                observer.ended(pod, node)

    def _set_nodes(self, up: Flags) -> list[int]:
        """Returns the pods that have lost their node."""
        cluster, evicted = self.cluster, []
        for node in np.flatnonzero(up != cluster.up).tolist():
            if not up[node]:
                evicted += self._evict(np.flatnonzero(cluster.node == node).tolist())
            for observer in self._observers:
                observer.node_changed(node, up=bool(up[node]))
            if up[node] and self._scaling and (daemon := int(self._scaling.pool.daemon[node])) >= 0:
                self._bind(daemon, node)
        cluster.up = up
        return evicted

    def _queue(self, evicted: list[int], waiting: list[int], new: Ints, fixed: Flags) -> list[int]:
        """Pods with a fixed node first, then by priority and time in the queue."""
        trace, step = self.trace, self.cluster.step
        old = np.array(waiting, np.int64)
        patient = (step - trace.first_step[old]) * trace.step <= trace.pods.max_wait[old]
        queue = np.concatenate((np.array(evicted, np.int64), old[patient], new))
        order = np.lexsort((-trace.pods.priority[queue], ~fixed[queue]))
        self._happened.dropped = int((~patient).sum())
        return list(queue[order].tolist())

    def _sample(self, feasible: Ints, size: int) -> Ints:
        """Like kube-scheduler, takes the first few that fit, starting where the last search stopped."""
        if len(feasible) <= size:
            return feasible
        start = int(feasible.searchsorted(self._next_node))
        sample = np.concatenate((feasible[start:], feasible[:start]))[:size]
        self._next_node = int(sample[-1]) + 1
        return sample

    def _demand(self) -> tuple[Ints, Floats]:
        """The running pods, and what each tries to use. Those under an HPA come first."""
        cluster = self.cluster
        listed, demand = self.trace.usage.at(cluster.step)
        running = np.flatnonzero(cluster.node[listed] >= 0)
        parts = [self._hpas.demand()] if self._hpas else []
        parts.append((listed[running].astype(np.int64), demand.take(running, 0)))
        if self._scaling:
            pool = self._scaling.pool
            with_daemons = np.flatnonzero(cluster.up & (pool.daemon >= 0))
            parts.append((pool.daemon[with_daemons], pool.daemon_usage[with_daemons]))
        return np.concatenate([pods for pods, _ in parts]), np.concatenate([demand for _, demand in parts])

    def _run(self) -> None:
        trace, cluster, step = self.trace, self.cluster, self.cluster.step
        pods, demand = self._demand()
        hosts, request, capacity = cluster.node[pods], cluster.request.take(pods, 0), cluster.capacity
        load = np.array([np.bincount(hosts, column, len(cluster.up)) for column in demand.T], float)
        self.load[step], self.up[step], self.requested[step] = load.T, cluster.up, cluster.requested.sum(1)

        # Metrics show what was served, not what was wanted.
        cluster.measured, served = np.minimum(load, capacity), demand.copy()
        served[:, 0] = share_cpu(
            demand=demand[:, 0], request=request[:, 0], host=hosts, load=load[0], capacity=capacity[0]
        )
        guarded = np.where(trace.pinned[pods], np.inf, request[:, 1])  # a node's own agents go last
        rows = memory_victims(
            demand=demand[:, 1], request=guarded, host=hosts, load=load[1], capacity=capacity[1]
        )
        # On fixed nodes a victim stays, so that the trace's placements alone are judged. It counts once.
        victims = [pod for pod in pods[rows].tolist() if not trace.pinned[pod]]
        killed = victims if self._scaling else [pod for pod in victims if pod not in self._victims]
        self._victims, self._happened.killed = victims, len(killed)

        if step * trace.step >= self.warm_up:
            billed = cluster.up | self._scaling.booting if self._scaling else cluster.up
            self.tally.add(cluster, self._happened, pods=pods, load=load, billed=billed)
            self.tally.add_services(trace, step, pods=pods, served_cpu=served[:, 0])
        if self._hpas:
            self._hpas.sampled(served[trace.scaled[pods]])
        cluster.step += 1
        for observer in self._observers:
            observer.sampled(pods, served)
            for pod in killed:
                observer.killed(pod)


def replay(
    trace: PlacementTrace,
    scheduler: Scheduler,
    *,
    autoscaler: Autoscaler | None = None,
    sizer: Sizer | None = None,
    mover: Mover | None = None,
    seed: int = 0,
    warm_up: int | None = None,
    progress: Callable[[], object] | None = None,
    give_up_above: Mapping[str, float] | None = None,
) -> Result:
    """`seed` breaks the peers' ties, and `progress` is called after each step.

    It stops once a measure is sure to end above its limit in `give_up_above`. The result has it above too.
    """
    run = Replay(
        trace, scheduler, autoscaler=autoscaler, sizer=sizer, mover=mover, seed=seed, warm_up=warm_up
    )
    questions, seconds = run.questions(progress, give_up_above), []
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
        trace=run.trace,
        measures=run.tally.measures(),
        load=run.load,
        up=run.up,
        requested=run.requested,
        requests=run.cluster.request,
        decisions=np.array(run.decisions, np.int64).reshape(-1, 3),
        decided_by=scheduler.decided_by(),
        decision_seconds=float(np.median(seconds)) if seconds else 0.0,
        warm_up=run.warm_up,
    )


def _by_step(step_of_pod: Ints, steps: int) -> list[Ints]:
    order = step_of_pod.argsort(kind="stable")
    return np.split(order, step_of_pod[order].searchsorted(np.arange(1, steps + 1)))
