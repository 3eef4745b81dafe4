"""Judges a fine-tuned model against the one that it started from, on time that neither has been shown."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from plimsoll_policy import placement, quota
from plimsoll_policy.quota.proposers.constants import Mode
from plimsoll_simulation import placement as placement_simulation
from plimsoll_simulation import quota as quota_simulation
from plimsoll_simulation.placement import AUTOSCALERS
from plimsoll_simulation.placement.plimsoll import Plimsoll
from plimsoll_simulation.quota.measures import OVERRUN_BUDGET, measure_resources
from plimsoll_traces import PlacementTrace, QuotaTrace, TraceError
from plimsoll_traces.base import DAY

Trace = TypeVar("Trace", PlacementTrace, QuotaTrace)
Measures = dict[str, float]

TRAINED_SHARE = 0.7
_MIN_STEPS = 24
# Where a replay starts changes every later decision, so three starts even out some of the luck.
_WARM_UPS = (1, 3 / 4, 1 / 2)
_LEAST_HOT_GAIN = 0.02  # of the old hot time
_CORES_SLACK = 0.002  # of the old cores, when the goal is to pack
_PLACEMENT_SLACK = {"pending": 0.05, "stacked": 0.25, "single_zone": 0.5}  # percentage points
_LEAST_QUOTA_GAIN, _SERVED_FOR_SAFETY, _FLOOR_SLACK = 0.1, 2.0, 2.0  # percentage points


@dataclass(frozen=True, kw_only=True)
class Comparison:
    old: Measures
    new: Measures
    objection: str | None  # why the new model is not better

    def __str__(self) -> str:
        lines = [f"On the last {1 - TRAINED_SHARE:.0%} of the time, which was not trained on:"]
        lines.append(f"  {'':<12}{'old':>9}{'new':>9}")
        lines += [f"  {name:<12}{old:9.3f}{self.new[name]:9.3f}" for name, old in self.old.items()]
        return "\n".join(lines)


def earlier_part(trace: Trace) -> Trace:
    """What fine-tuning may learn from."""
    return trace.window(0, _cut(trace))


def compare_placement(
    traces: Sequence[PlacementTrace],
    old: placement.Model,
    new: placement.Model,
    report: Callable[[str], None],
    goal: placement.Goal = "spread",
) -> Comparison:
    runs: tuple[list[Measures], list[Measures]] = [], []
    for trace in traces:
        cut = _cut(trace)
        scaler = AUTOSCALERS.get(trace.autoscaler, AUTOSCALERS["karpenter"]) if goal == "pack" else None
        for share in _WARM_UPS:
            report(f"Comparing, replay {len(runs[0]) + 1} of {len(traces) * len(_WARM_UPS)}")
            warm_up = int(share * min(cut, DAY)) // trace.step * trace.step
            later = trace.window(cut - warm_up, trace.duration)
            for model, results in zip((old, new), runs, strict=True):
                scheduler = Plimsoll(model, "irl", goal)
                result = placement_simulation.replay(later, scheduler, autoscaler=scaler, warm_up=warm_up)
                results.append(result.measures)
    judged = ("hot_pods", *_PLACEMENT_SLACK, *(["cores"] if goal == "pack" else []))
    before, after = (
        {name: float(np.mean([run[name] for run in results])) for name in judged} for results in runs
    )
    return Comparison(old=before, new=after, objection=placement_objection(before, after))


def placement_objection(old: Measures, new: Measures) -> str | None:
    if new["hot_pods"] >= (1 - _LEAST_HOT_GAIN) * old["hot_pods"]:
        return f"hot_pods is not at least {_LEAST_HOT_GAIN:.0%} lower"
    worse = [name for name, slack in _PLACEMENT_SLACK.items() if new[name] > old[name] + slack]
    if new.get("cores", 0) > (1 + _CORES_SLACK) * old.get("cores", 0):
        worse.append("cores")
    return f"{worse[0]} is worse" if worse else None


def compare_quota(
    traces: Sequence[QuotaTrace], old: quota.Model, new: quota.Model, report: Callable[[str], None]
) -> Comparison:
    """Over every resource, in each mode: the mean served, and the worst overrun and floor."""
    summaries = []
    for name, model in (("old", old), ("new", new)):
        report(f"Comparing: replaying the {name} model")
        runs = [run for trace in traces for mode in Mode for run in _later_measures(trace, model, mode)]
        summaries.append(
            {
                measure: float(summed([run[measure] for run in runs]))
                for measure, summed in (("served", np.mean), ("overrun", np.max), ("floor_met", np.min))
            }
        )
    return Comparison(old=summaries[0], new=summaries[1], objection=quota_objection(*summaries))


def quota_objection(old: Measures, new: Measures) -> str | None:
    if new["overrun"] > max(old["overrun"], OVERRUN_BUDGET):
        return f"overrun is worse, and over its budget of {OVERRUN_BUDGET:g}%"
    if new["floor_met"] < old["floor_met"] - _FLOOR_SLACK:
        return "floor_met is worse"
    safer = old["overrun"] > OVERRUN_BUDGET >= new["overrun"]
    needed = -_SERVED_FOR_SAFETY if safer else _LEAST_QUOTA_GAIN
    if new["served"] < old["served"] + needed:
        return "served is much lower" if safer else f"served is not at least {needed:g} points higher"
    return None


def _later_measures(trace: QuotaTrace, model: quota.Model, mode: Mode) -> list[Measures]:
    reclaim, lend = mode is Mode.RECLAIM, mode is Mode.LEND
    granted = quota_simulation.replay(trace, "masp", model=model, reclaim=reclaim, lend=lend).quota
    return list(measure_resources(trace, granted, _cut(trace)).values())


def _cut(trace: PlacementTrace | QuotaTrace) -> int:
    if trace.steps < _MIN_STEPS:
        raise TraceError(f"a trace has {trace.steps} steps, and fine-tuning needs at least {_MIN_STEPS}")
    step = int(TRAINED_SHARE * trace.steps)
    return step * trace.step if isinstance(trace, PlacementTrace) else int(trace.times[step])
