"""What the page says about placement."""

from dataclasses import dataclass

from plimsoll_simulation.placement import Result
from plimsoll_simulation.report.pictures import heat_map, time_ticks
from plimsoll_simulation.report.savings import Run, Savings, find_savings
from plimsoll_simulation.report.verdicts import Verdict, unless_faulty
from plimsoll_simulation.report.workloads import Misfit, misfits
from plimsoll_traces import PlacementTrace
from plimsoll_traces.summary import Summary, summarize_placement

_LABELS = {
    "recorded": "As it was",
    "irl": "Plimsoll",
    "lpv": "Plimsoll's fallback (LPV)",
    "default": "Stock scheduler (model)",
    "koordinator": "Koordinator (model)",
    "trimaran": "Trimaran (model)",
    "greedy": "Coolest node",
    "threshold": "Any node under 80%",
}
_MOSTLY_KNOWN = 0.98  # of pod-time has a real node
_RARE = 0.1  # percent of pod-time
_WORTHWHILE = 0.9  # Plimsoll's hot time over the baseline's
_MOSTLY_WAITING = 25.0  # percent of pod-time
_MORE_WAITING = 0.5  # percentage points


@dataclass(frozen=True, kw_only=True)
class PolicyRow:
    name: str
    label: str
    measures: dict[str, float]
    heat_map: str


@dataclass(frozen=True, kw_only=True)
class PlacementFindings:
    trace: PlacementTrace
    summary: Summary
    verdict: Verdict
    rows: list[PolicyRow]  # the baseline, Plimsoll, then the rest
    savings: Savings | None
    misfits: dict[str, list[Misfit]]  # by resource
    ticks: list[tuple[float, str]]
    warm_up: int


def placement_findings(trace: PlacementTrace, results: dict[str, Result], run: Run) -> PlacementFindings:
    """Replays Plimsoll and the baseline itself, if `results` lacks them."""
    baseline = "recorded" if trace.share_of_pod_time(trace.pods.node >= 0) >= _MOSTLY_KNOWN else "default"
    warm_up = next(iter(results.values())).warm_up
    needed = dict.fromkeys((baseline, "irl", "default"))
    results = {name: results.get(name) or run(trace, name, warm_up) for name in needed} | results
    if baseline != "recorded":
        results.pop("recorded", None)  # it would lack the heat of the pods with no known node
    rows = [
        PolicyRow(
            name=name,
            label=_LABELS.get(name, name),
            measures=result.measures,
            heat_map=heat_map(result, -(-warm_up // trace.step)),
        )
        for name, result in results.items()
    ]
    summary, measures = (
        summarize_placement(trace),
        {name: result.measures for name, result in results.items()},
    )
    return PlacementFindings(
        trace=trace,
        summary=summary,
        verdict=unless_faulty(verdict(measures, baseline), summary),
        rows=rows,
        savings=find_savings(trace, results, baseline, run) if results["irl"].trace is trace else None,
        misfits={"cpu": misfits(trace, 0), "memory": misfits(trace, 1)},
        ticks=time_ticks(warm_up, trace.duration),
        warm_up=warm_up,
    )


def verdict(measures: dict[str, dict[str, float]], baseline: str) -> Verdict:
    hot = {name: values["hot_pods"] for name, values in measures.items()}
    before, after = hot[baseline], hot["irl"]
    was = "As it was" if baseline == "recorded" else "Under the stock scheduler"
    remarks = [
        f"{was}, pods spend {before:.2f}% of their time on a hot node. Under Plimsoll it is {after:.2f}%."
    ]
    waiting = measures["irl"]["pending"] - measures[baseline]["pending"]
    helps = False
    if after > max(before / _WORTHWHILE, before + _RARE):
        headline = "Plimsoll would not help: it would make hot nodes worse on this trace."
    elif measures[baseline]["pending"] > _MOSTLY_WAITING:
        headline = "Nothing can be said about hot nodes: too many pods fit nowhere."
    elif before < _RARE:
        headline = "Plimsoll would not help with hot nodes: this cluster has hardly any."
    elif after > _WORTHWHILE * before:
        headline = "Plimsoll would not help with hot nodes on this trace."
    elif after > _WORTHWHILE * hot.get("default", before):
        headline = "Plimsoll would not help more than the stock scheduler does in the same replay."
    elif waiting > _MORE_WAITING:
        headline = "Plimsoll would cool the nodes, but more pods would wait for one."
        remarks.append(
            f"Waiting takes {waiting:.1f} points more of the pods' time, and a waiting pod makes no heat."
        )
    else:
        headline, helps = f"Plimsoll would cut time on hot nodes by {int(100 * (1 - after / before))}%.", True
    best = min(hot.keys() - {"irl", "recorded"} | {baseline}, key=lambda name: (hot[name], name))
    if best != baseline and hot[best] < min(_WORTHWHILE * after, after - _RARE):
        remarks.append(f"“{_LABELS.get(best, best)}” does better here, at {hot[best]:.2f}%.")
    return Verdict(helps=helps, headline=headline, detail=" ".join(remarks))
