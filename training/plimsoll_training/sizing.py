"""Fits the CPU margins of sizing.

An autoscaler fills nodes to their requests and knows nothing of load. So a set of margins is judged by
dealing the sized pods onto nodes at random, and counting the cores bought, the resizes and the pods that land
on a hot node. Plimsoll's own placing and moves come on top of that. Many sets are judged at once.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult, differential_evolution

from plimsoll_policy.load import HOT
from plimsoll_policy.load.forecast_model import load_forecast
from plimsoll_policy.load.history import DAY, History
from plimsoll_policy.load.records import CPU, Floats
from plimsoll_policy.sizing import recommend, timing
from plimsoll_policy.sizing.fitting import LARGEST_SHARE
from plimsoll_policy.sizing.margins import Margins
from plimsoll_policy.sizing.spans import Spans
from plimsoll_traces import PlacementTrace, TraceError

_DEAL_EVERY = 3600  # seconds
_RESIZE_PRICE = 0.14  # one more resize a day must save this share of a pod's use
_SEARCHED = {
    "mean": (0.6, 1.2),
    "spread": (0, 1),
    "later": (0, 1),
    # Hot time does not show how badly a late raise starves a pod, so these two are kept low.
    "noise": (0, 1.2),
    "surge": (1.1, 1.4),
    "least_raise": (1.05, 1.5),
    "least_cut": (1.2, 2.6),
    "least_lasting_cut": (1.05, 1.6),
}
_TRIED_AT_ONCE = 4 * len(_SEARCHED)


class Outcome(NamedTuple):
    cores_over_use: float
    hot_share: float  # of pod-time
    resizes: float  # in a day of a pod's life


class Forecasts:
    """What was forecast for each workload before each step of a trace. Margins do not change it."""

    def __init__(self, trace: PlacementTrace) -> None:
        if trace.duration < 2 * DAY:
            raise TraceError("fitting sizes needs a trace of two days or more, since the first is not scored")
        self.trace, self.node = trace, float(np.median(trace.nodes.capacity[:, CPU]))
        forecast, history, spans = load_forecast(), History(), Spans()
        rows = np.arange(trace.workload_id.max() + 1)
        self._coming = np.zeros((trace.steps, len(rows), 2, 3), np.float32)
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
            surprised = recommend.is_surprising(self._recent[step, :, 0], self._coming[step])
            if now >= DAY and len(due := rows[surprised | (now % spans.forecast < trace.step)]):
                self._coming[step, due] = recommend.foresee(forecast, history, due, now, recommend.EACH)
                self._day_peak[step, due] = recommend.highest_of_last(
                    history, due, now, hours=recommend.DAY_HOURS
                )

    def judge(self, points: Floats, seed: int) -> Floats:
        """(margins, sets) -> (the fields of Outcome, sets)."""
        trace, rng = self.trace, np.random.default_rng(seed)
        ceiling = np.where(trace.pods.limit[:, CPU] > 0, trace.pods.limit[:, CPU], LARGEST_SHARE * self.node)
        totals, used_in_all, pod_steps = np.zeros((len(Outcome._fields), points.shape[1])), 1e-9, 1e-9
        stride = max(_DEAL_EVERY // trace.step, 1)
        for step, cores, resizes in self._requests(points, stride):
            pods, usage = trace.usage.at(step)
            order = rng.permutation(len(pods))
            pods, used, workload = pods[order], usage[order, CPU], trace.workload_id[pods[order]]
            sized = (cores[:, workload] > 0) & trace.sizable[pods, CPU]
            request = np.where(
                sized, np.minimum(cores[:, workload], ceiling[pods]), trace.pods.request[pods, CPU]
            )
            hot = [_on_hot_nodes(each, used, self.node) for each in request]
            totals += request.sum(1), hot, (resizes[:, workload] * sized).sum(1)
            used_in_all, pod_steps = used_in_all + used.sum(), pod_steps + len(pods)
        pod_days = pod_steps * stride * trace.step / DAY
        outcomes: Floats = totals / np.array([used_in_all, pod_steps, pod_days])[:, None]
        return outcomes

    def _requests(self, points: Floats, stride: int) -> Iterator[tuple[int, Floats, Floats]]:
        """Every `stride` steps: the cores of a mean replica and its resizes since, each (sets, workloads)."""
        columns: dict[str, Any] = dict(zip(_SEARCHED, points[:, :, None], strict=True))
        margins, first = Margins(**columns), int(DAY // self.trace.step)
        advice: Floats = np.zeros((points.shape[1], self._recent.shape[1]))
        cores, resized_at, resizes = np.zeros((3, *advice.shape))
        for step in range(first, self.trace.steps):
            now, (present, sustained) = step * self.trace.step, self._recent[step].T
            advice = recommend.steady_cores(
                advice,
                self._coming[step],
                present=present,
                least=sustained,
                day_peak=self._day_peak[step],
                pod_peak=self._day_peak[step],
                margins=margins,
                hot=HOT[CPU],
            )
            cut = (now >= resized_at + timing.REST) & (cores - advice > timing.worthwhile_cut(cores, CPU))
            due = cut | (advice > (1 + timing.LEAST_RAISE.cpu) * cores)
            cores[due], resized_at[due] = advice[due], now
            resizes += due
            if (step - first) % stride == stride - 1:
                yield step, cores, resizes
                resizes[:] = 0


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

    def costs(points: Floats) -> Floats:
        outcomes = np.mean([each.judge(points, seed) for each in forecasts], axis=0)
        found: Floats = np.array([1, caution, _RESIZE_PRICE]) @ outcomes
        return found

    def progress(intermediate_result: OptimizeResult) -> None:  # SciPy goes by the argument's name
        tried = (intermediate_result.nit + 1) * _TRIED_AT_ONCE
        report(f"  {tried} tried, and the best costs {intermediate_result.fun:.3f}")

    # Wide margins would only slow the search down, unless it is told to be very careful.
    searched = _SEARCHED | ({"mean": (0.6, 1.5), "spread": (0, 3)} if caution > 10 else {})
    report(f"Trying about {trials} sets of margins")
    best = differential_evolution(
        costs,
        list(searched.values()),
        maxiter=trials // _TRIED_AT_ONCE,
        popsize=_TRIED_AT_ONCE // len(_SEARCHED),
        mutation=(0.4, 0.8),
        tol=0,
        seed=seed,
        callback=progress,
        polish=False,
        updating="deferred",
        vectorized=True,
    ).x.round(3)
    outcomes = [Outcome(*each.judge(best[:, None], seed)[:, 0].tolist()) for each in forecasts]
    return Margins(**dict(zip(_SEARCHED, best.tolist(), strict=True))), outcomes
