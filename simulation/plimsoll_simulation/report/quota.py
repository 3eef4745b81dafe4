"""What the page says about quota."""

from dataclasses import dataclass

import numpy as np

from plimsoll_policy.quota import Model
from plimsoll_simulation.quota import Result, replay
from plimsoll_simulation.quota.measures import OVERRUN_BUDGET, measure_resources, share_met
from plimsoll_simulation.report.pictures import line, time_ticks
from plimsoll_simulation.report.verdicts import Verdict, unless_faulty
from plimsoll_traces import QuotaTrace
from plimsoll_traces.base import RECORD_COMMAND, Floats
from plimsoll_traces.summary import Summary, summarize_quota

Measures = dict[str, dict[str, float]]  # by resource

_MOST_TEAMS = 200  # charts for each resource
_NOTICEABLE = 1.0  # percentage points of demand
_NO_DEMAND = Verdict(
    helps=False, headline="Nothing can be said about quota.", detail="No team ran anything in this trace."
)
_LESS_IDLE = 0.05  # of capacity


@dataclass(frozen=True, kw_only=True)
class PolicyRow:
    label: str
    measures: Measures
    ours: bool = False


@dataclass(frozen=True, kw_only=True)
class TeamChart:
    name: str
    top: float
    met: float  # percent of its demand
    lines: dict[str, str]  # asked, quota and demand, as points


@dataclass(frozen=True, kw_only=True)
class QuotaFindings:
    trace: QuotaTrace
    summary: Summary
    verdict: Verdict
    rows: list[PolicyRow]
    teams: dict[str, list[TeamChart]]  # by resource, the largest first
    ticks: list[tuple[float, str]]
    warm_up: int


def quota_findings(
    trace: QuotaTrace,
    results: dict[str, Result],
    *,
    model: Model | None = None,
    reclaim: bool = False,
    ratio: float = 1.0,
) -> QuotaFindings:
    """Replays what `results` lacks, with the settings that it was made with."""
    ours, first_come, max_min = (
        results.get(name) or replay(trace, name, model=model, reclaim=reclaim, ratio=ratio)
        for name in ("masp", "all-or-nothing", "max-min")
    )
    # A recording's asks are the quotas that teams really had.
    recorded = trace.provenance.recipe.get("command") == RECORD_COMMAND
    as_asked = measure_resources(trace, trace.asked, ours.warm_up)
    settings = f"{ratio:g}×" + ", with reclaim" * reclaim
    rows = [
        PolicyRow(label="As it was" if recorded else "Grant every ask", measures=as_asked),
        PolicyRow(label="Plimsoll" + ", with reclaim" * reclaim, measures=ours.measures, ours=True),
        PolicyRow(label=f"All or nothing at {settings}", measures=first_come.measures),
        PolicyRow(label=f"Max-min at {settings}", measures=max_min.measures),
    ]
    if not reclaim:
        reclaiming = replay(trace, "masp", model=model, reclaim=True)
        rows.insert(2, PolicyRow(label="Plimsoll, with reclaim", measures=reclaiming.measures))
    baseline = rows[0] if recorded else max(rows[-2:], key=lambda row: _overall(row.measures)[0])
    summary = summarize_quota(trace)
    found = verdict(ours.measures, baseline.measures, baseline.label) if trace.demand.any() else _NO_DEMAND
    return QuotaFindings(
        trace=trace,
        summary=summary,
        verdict=unless_faulty(found, summary),
        rows=rows,
        teams={name: _teams(trace, ours, column) for column, name in enumerate(trace.resources)},
        ticks=time_ticks(ours.warm_up, trace.duration),
        warm_up=ours.warm_up,
    )


def verdict(ours: Measures, baseline: Measures, baseline_label: str) -> Verdict:
    (served, overrun, idle), (was_served, was_overrun, was_idle) = _overall(ours), _overall(baseline)
    gain, helps = served - was_served, True
    if overrun > max(was_overrun, OVERRUN_BUDGET):
        headline, helps = "Plimsoll would promise more quota than this pool can keep.", False
    elif gain >= _NOTICEABLE:
        headline = f"Plimsoll would serve {served:.1f}% of demand, up from {was_served:.1f}%."
    elif was_overrun > OVERRUN_BUDGET >= overrun and -gain <= was_overrun:
        headline = f"Plimsoll would stop the pool being overrun, and serve {served:.1f}% of demand."
    elif gain > -_NOTICEABLE and was_idle - idle >= _LESS_IDLE:
        less = 1 - idle / was_idle
        headline = f"Granting afresh, Plimsoll would serve about as much with {less:.0%} less idle quota."
    elif gain <= -_NOTICEABLE:
        headline, helps = "Plimsoll would not help with quota: it would serve less demand.", False
    else:
        headline, helps = "Plimsoll would not help with quota on this trace.", False
    detail = (
        f"It serves {served:.1f}% of demand, leaves {idle:.0%} of capacity granted but idle, and overruns "
        f"the pool {overrun:.1f}% of the time. For “{baseline_label}” these are {was_served:.1f}%, "
        f"{was_idle:.0%} and {was_overrun:.1f}%."
    )
    detail += " The replay starts from no quota. Quota that you adopt falls only by reclaim or a lower ask."
    if len(ours) > 1:
        detail += " Overrun is that of the worst resource, and the others are means."
    return Verdict(helps=helps, headline=headline, detail=detail)


def _overall(measures: Measures) -> tuple[float, float, float]:
    served, overrun, idle = np.array(
        [[m["served"], m["overrun"], m["idle_quota"]] for m in measures.values()]
    ).T
    return served.mean(), overrun.max(), idle.mean()


def _teams(trace: QuotaTrace, result: Result, column: int) -> list[TeamChart]:
    scored = trace.times >= result.warm_up
    tables: dict[str, Floats] = {"demand": trace.demand, "asked": trace.asked, "quota": result.quota}
    tables = {name: table[scored, :, column] for name, table in tables.items()}
    tops, met = (
        np.maximum(tables["asked"], tables["demand"]).max(axis=0),
        share_met(tables["demand"], tables["quota"]),
    )
    return [
        TeamChart(
            name=trace.tenants[team],
            top=tops[team],
            met=100 * met[team],
            lines={name: line(table[:, team], tops[team]) for name, table in tables.items()},
        )
        for team in np.argsort(-tables["asked"].sum(axis=0), kind="stable")[:_MOST_TEAMS]
        if tops[team]
    ]
