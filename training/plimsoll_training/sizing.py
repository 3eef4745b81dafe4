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

from plimsoll_policy.load import HOT
from plimsoll_policy.load.forecast_model import load_forecast
from plimsoll_policy.load.history import DAY, History
from plimsoll_policy.load.records import CPU, Floats
from plimsoll_policy.sizing.fitting import LARGEST_SHARE
from plimsoll_policy.sizing.margins import Margins
from plimsoll_policy.sizing.recommend import DAY_HOURS, EACH, foresee, highest_of_last, steady_cores
from plimsoll_policy.sizing.spans import Spans
from plimsoll_traces import PlacementTrace, TraceError

_DEAL_EVERY = 1200  # seconds
_CHANGE_PRICE = 0.1  # one more resize a day must save a tenth of a pod's use
_START = Margins(mean=0.85, spread=0.5, noise=0.8)
_BOUNDS = {"mean": (0.6, 1.5), "spread": (0, 3), "noise": (0, 1.5)}


class Outcome(NamedTuple):
    cores_over_use: float
    hot_share: float  # of pod-time
    changes: float  # of its advice, in a day of a pod's life


class Forecasts:
    """What was forecast for each workload before each step of a trace. Margins do not change it."""

    def __init__(self, trace: PlacementTrace) -> None:
        if trace.duration < 2 * DAY:
            raise TraceError("fitting sizes needs a trace of two days or more, since the first is not scored")
        self.trace, self.node = trace, float(np.median(trace.nodes.capacity[:, CPU]))
        forecast, history, spans = load_forecast(), History(), Spans()
        rows = np.arange(trace.workload_id.max() + 1)
        self._coming = np.zeros((trace.steps, len(rows), 2, 2), np.float32)
        self._recent = np.zeros((trace.steps, len(rows), 2), np.float32)  # present and sustained cores
        self._day_peak = np.zeros((trace.steps, len(rows)), np.float32)
        for step in range(1, trace.steps):
            now, (pods, usage) = step * trace.step, trace.usage.at(step - 1)
            replicas = np.bincount(trace.workload_id[pods], minlength=len(rows))
            cores = np.bincount(trace.workload_id[pods], usage[:, CPU], len(rows)) / np.maximum(replicas, 1)
            history.add(rows, np.where(replicas > 0, cores, np.nan), trace.step, now)
            gains = spans.gains(trace.step * np.sign(replicas), np.full(len(rows), now))
            self._recent[step] = self._recent[step - 1] + gains * (cores[:, None] - self._recent[step - 1])
            self._coming[step], self._day_peak[step] = self._coming[step - 1], self._day_peak[step - 1]
            if now >= DAY and now % spans.forecast < trace.step:
                self._coming[step] = foresee(forecast, history, rows, now, EACH)
                self._day_peak[step] = highest_of_last(history, rows, now, hours=DAY_HOURS)

    def advice(self, margins: Margins) -> Floats:
        """(steps, workloads), and 0 during the first day."""
        advice = np.zeros(self._coming.shape[:2])
        for step in range(int(DAY // self.trace.step), len(advice)):
            present, sustained = self._recent[step].T
            advice[step] = steady_cores(
                advice[step - 1],
                self._coming[step],
                present=present,
                least=sustained,
                day_peak=self._day_peak[step],
                margins=margins,
                hot=HOT[CPU],
                pacing=EACH,
            )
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
