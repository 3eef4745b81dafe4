"""Fits the CPU margins of sizing.

An autoscaler fills nodes to their requests and knows nothing of load. So a set of margins is judged by
dealing the sized pods onto nodes at random, and counting the cores bought and the pods that land on a hot
node. Plimsoll's own placing and moves come on top of that.
"""

from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from plimsoll_policy.load import HOT, Ledger, Node, Pod
from plimsoll_policy.load.profiles import DAY, HOUR
from plimsoll_policy.load.records import CPU, Floats
from plimsoll_policy.sizing.fitting import LARGEST_SHARE
from plimsoll_policy.sizing.margins import Margins, coming_cores
from plimsoll_traces import PlacementTrace, TraceError

_DEAL_EVERY = 1200  # seconds
_CHANGE_PRICE = 0.01  # one more resize a day must save a hundredth of a pod's use
_START = Margins(mean=1.05, spread=0.2, noise=0.8)
_BOUNDS = {"mean": (0.85, 1.5), "spread": (0, 3), "noise": (0, 3)}


class Outcome(NamedTuple):
    cores_over_use: float
    hot_share: float  # of pod-time
    changes: float  # of its advice, in a day of a pod's life


class Forecasts:
    """What the ledger expected of each workload before each step of a trace. Margins do not change it."""

    def __init__(self, trace: PlacementTrace) -> None:
        if trace.duration < 2 * DAY:
            raise TraceError("fitting sizes needs a trace of two days or more, since the first is not scored")
        self.trace, self.node = trace, float(np.median(trace.nodes.capacity[:, CPU]))
        ledger = Ledger(max_sample_age=max(180, 2 * trace.step))
        ledger.node_seen(Node(name="all", zone="", cpu=1e9, memory=1e18))
        profiles, names = ledger.pods.profiles, trace.pods.name.astype(object)
        workloads = list(map(str, range(trace.workload_id.max() + 1)))
        self.mean, self.spread = np.zeros((2, trace.steps, len(workloads)), np.float32)
        for step in range(trace.steps):
            now, rows = step * trace.step, profiles.find(workloads)
            learned = profiles.observed[rows] >= 2 * HOUR
            self.mean[step], self.spread[step] = np.array(coming_cores(profiles, rows, now)) * learned
            for pod in np.flatnonzero(trace.last_step == step):
                ledger.pod_gone(names[pod], now)
            for pod in np.flatnonzero(trace.first_step == step):
                ledger.pod_bound(Pod(uid=names[pod], workload=workloads[trace.workload_id[pod]]), "all", now)
                ledger.pod_started(names[pod], now)
            pods, usage = trace.usage.at(step)
            ledger.pods_sampled(names[pods].tolist(), usage, now + trace.step, trace.step, now + trace.step)

    def advice(self, margins: Margins) -> Floats:
        """(steps, workloads), and 0 while a workload is being learned."""
        advice = margins.cores(self.mean, self.spread, HOT[CPU])
        for before, wanted, spread in zip(advice[:-1], advice[1:], self.spread[1:], strict=True):
            np.copyto(wanted, before, where=~margins.outdated(before, wanted, spread))
        return advice

    def judge(self, margins: Margins, seed: int) -> Outcome:
        trace, advice, rng = self.trace, self.advice(margins), np.random.default_rng(seed)
        ceiling = np.where(trace.pods.limit[:, CPU] > 0, trace.pods.limit[:, CPU], LARGEST_SHARE * self.node)
        changes = (advice[1:] != advice[:-1]).cumsum(0)
        stride, totals = max(_DEAL_EVERY // trace.step, 1), np.zeros(5)
        for step in range(int(DAY // trace.step), trace.steps - 1, stride):
            pods, usage = trace.usage.at(step)
            order = rng.permutation(len(pods))
            pods, used, workload = pods[order], usage[order, CPU], trace.workload_id[pods[order]]
            sized = (advice[step, workload] > 0) & trace.sizable[pods, CPU]
            request = np.where(
                sized, np.minimum(advice[step, workload], ceiling[pods]), trace.pods.request[pods, CPU]
            )
            changed = (changes[step, workload] - changes[step - stride, workload]) @ sized
            totals += request.sum(), used.sum(), _on_hot_nodes(request, used, self.node), changed, len(pods)
        requested, used_in_all, hot_pods, changed_in_all, pod_steps = np.maximum(totals, 1e-9).tolist()
        days = pod_steps * stride * trace.step / DAY
        return Outcome(requested / used_in_all, hot_pods / pod_steps, changed_in_all / days)


def _on_hot_nodes(request: Floats, used: Floats, node: float) -> int:
    """Each pod shares a node with the next ones in the ring, and part of the last, to keep this smooth."""
    asked, load = (np.concatenate(([0], each, each)).cumsum() for each in (request, used))
    first = slice(len(request))
    shared = np.interp(asked[first] + node, asked, load) - load[first]
    return int((shared > HOT[CPU] * node).sum())


def fit(
    traces: Sequence[PlacementTrace], *, seed: int, caution: float, trials: int, report: Callable[[str], None]
) -> tuple[Margins, list[Outcome]]:
    """The cheapest margins that the search finds, and their outcome on each trace."""
    forecasts = []
    for number, trace in enumerate(traces, 1):
        report(f"Forecasting trace {number} of {len(traces)}")
        forecasts.append(Forecasts(trace))
    names = [field.name for field in fields(Margins)]

    def margins(point: Floats) -> Margins:
        return Margins(**dict(zip(names, point.tolist(), strict=True)))

    def cost(point: Floats) -> float:
        outcome = np.mean([each.judge(margins(point), seed) for each in forecasts], axis=0)
        return float(outcome @ [1, caution, _CHANGE_PRICE])

    report(f"Trying {trials} sets of margins")
    found = minimize(
        cost,
        [getattr(_START, name) for name in names],
        method="COBYQA",
        bounds=[_BOUNDS[name] for name in names],
        options={"maxfev": trials, "initial_tr_radius": 0.12, "final_tr_radius": 0.005},
    )
    best = margins(found.x.round(3))
    return best, [each.judge(best, seed) for each in forecasts]
