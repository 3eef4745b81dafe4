"""What the page says about quota."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from plimsoll_policy.quota import Model
from plimsoll_simulation.placement.side_by_side import Advance
from plimsoll_simulation.quota import Result, replay
from plimsoll_simulation.quota.measures import OVERRUN_BUDGET, measure_resources, share_met
from plimsoll_simulation.quota.replays import warm_up_seconds
from plimsoll_simulation.report.pictures import line, time_ticks
from plimsoll_simulation.report.replays import Job, Progress, run_jobs
from plimsoll_simulation.report.verdicts import Verdict, figure, unless_faulty
from plimsoll_traces import QuotaTrace
from plimsoll_traces.base import GIB, Floats
from plimsoll_traces.summary import Summary, summarize_quota

_MOST_CHARTS = 200  # for each resource
_NOTICEABLE = 1.0  # percentage points of demand
_LESS_IDLE = 0.9  # idle quota over the baseline's
# Points of demand that freeing quota may cost. A replay refuses for a step what a pool lends in seconds.
_MOST_REFUSED = 3.0
_NO_DEMAND = Verdict(
    helps=False, headline="Nothing can be said about quota.", detail="No team ran anything in this trace."
)
_DEFAULTS, _RECLAIMING = "Plimsoll, with a pool's defaults", "Plimsoll, with reclaim on"
_RULES = {"all-or-nothing": "All or nothing", "max-min": "Max-min"}


@dataclass(frozen=True, kw_only=True, eq=False)
class Granting:
    label: str
    quota: Floats  # [scored steps, teams, resources]
    measures: dict[str, dict[str, float]]  # by resource, with `idle` as a mean amount
    reclaim: bool = False

    @property
    def served(self) -> float:
        return float(np.mean([each["served"] for each in self.measures.values()]))

    @property
    def overrun(self) -> float:
        return max(each["overrun"] for each in self.measures.values())


@dataclass(frozen=True, kw_only=True)
class Team:
    """The amounts are means."""

    name: str
    asked: float
    demand: float
    idle_before: float
    idle_after: float
    met: float  # percent of its demand, under Plimsoll
    top: float
    lines: dict[str, str]  # asked, quota and demand, as points; only the largest teams have them


@dataclass(frozen=True, kw_only=True)
class QuotaFindings:
    trace: QuotaTrace
    summary: Summary
    verdict: Verdict
    adopted: bool  # whether the replay began with the quotas that teams had
    rows: list[Granting]
    baseline: Granting
    chosen: Granting
    teams: dict[str, list[Team]]  # by resource, the largest first
    ticks: list[tuple[float, str]]
    warm_up: int

    def most_idle(self, resource: str) -> float:
        return max(row.measures[resource]["idle"] for row in self.rows)


def quota_findings(
    trace: QuotaTrace,
    *,
    model: Model | None = None,
    autoscaled: bool = False,
    reclaim: bool = False,
    ratio: float = 1.0,
    progress: Progress = lambda name, share: None,
) -> QuotaFindings:
    """Plimsoll lends, as a pool does by default. `reclaim` and `ratio` are for the fixed rules."""
    summary = summarize_quota(trace)
    if autoscaled:  # its nodes follow demand, so a pool is told what it may grow to
        trace = replace(trace, capacity=np.broadcast_to(trace.capacity.max(axis=0), trace.capacity.shape))
    warm_up, recorded = warm_up_seconds(trace), trace.provenance.is_recording
    as_asked = _granting(trace, "As it was" if recorded else "Grant every ask", trace.asked, warm_up)
    # A recording's asks are the quotas that teams had. Other asks can have been, if the pool could bear them.
    adopted = recorded or as_asked.overrun <= OVERRUN_BUDGET
    ours = {"policy": "masp", "model": model, "lend": True, "adopted": trace.asked[0] * adopted}
    settings: dict[str, dict[str, Any]] = {_DEFAULTS: ours, _RECLAIMING: ours | {"reclaim": True}}
    for rule, label in () if adopted else _RULES.items():
        label += f" at {ratio:g}×" + ", with reclaim" * reclaim
        settings[label] = {"policy": rule, "reclaim": reclaim, "ratio": ratio}

    def run(label: str, advance: Advance) -> Result:
        return replay(trace, **settings[label], progress=advance)

    results = run_jobs({label: Job(partial(run, label), trace.steps) for label in settings}, progress)
    defaults, reclaiming, *rules = (
        _granting(trace, label, result.quota, warm_up) for label, result in results.items()
    )
    baseline = max(rules, key=lambda rule: rule.served, default=as_asked)
    chosen = worth_turning_on(defaults, reclaiming, baseline)
    found = verdict(chosen, baseline, defaults) if trace.demand.any() else _NO_DEMAND
    return QuotaFindings(
        trace=trace,
        summary=summary,
        verdict=unless_faulty(found, summary),
        adopted=adopted,
        rows=[as_asked, *rules, defaults, reclaiming],
        baseline=baseline,
        chosen=chosen,
        teams={name: _teams(trace, baseline, chosen, column) for column, name in enumerate(trace.resources)},
        ticks=time_ticks(warm_up, trace.duration),
        warm_up=warm_up,
    )


def worth_turning_on(defaults: Granting, reclaiming: Granting, baseline: Granting) -> Granting:
    """Reclaim, if it frees quota or serves more, and still leaves Plimsoll a help."""
    gains = _frees(reclaiming, defaults) or reclaiming.served >= defaults.served + _NOTICEABLE
    return reclaiming if gains and verdict(reclaiming, baseline, defaults).helps else defaults


def verdict(ours: Granting, baseline: Granting, defaults: Granting) -> Verdict:
    resource, gain, helps = _main_resource(ours), ours.served - baseline.served, True
    before, after = (each.measures[resource]["idle"] for each in (baseline, ours))
    idle = f"from {_amount(resource, before)} to {_amount(resource, after)}"
    plimsoll, serves = "With reclaim on, Plimsoll" if ours.reclaim else "Plimsoll", f"{ours.served:.1f}%"
    if ours.overrun > max(baseline.overrun, OVERRUN_BUDGET):
        headline, helps = "Plimsoll would promise more quota than this pool can keep.", False
    elif gain >= _NOTICEABLE:
        headline = f"{plimsoll} would serve {serves} of demand, up from {baseline.served:.1f}%."
        headline += f" Idle quota would go {idle}."
    elif baseline.overrun > OVERRUN_BUDGET >= ours.overrun and -gain <= baseline.overrun:
        headline = f"{plimsoll} would stop the pool being overrun, and idle quota would go {idle}."
    elif _frees(ours, baseline) and gain > -_MOST_REFUSED:
        headline = f"{plimsoll} would cut idle quota {idle}, and serve {serves} of demand."
    elif gain <= -_NOTICEABLE:
        headline, helps = (
            f"Plimsoll would serve less demand, {serves}, and idle quota would go {idle}.",
            False,
        )
    else:
        headline, helps = f"Plimsoll would free little or no idle quota: it would go {idle}.", False
    remarks = [f"That frees {_amount(resource, before - after)}."] * _frees(ours, baseline)
    remarks.append(
        f"It serves {serves} of demand and overruns the pool {ours.overrun:.1f}% of the time, against "
        f"{baseline.served:.1f}% and {baseline.overrun:.1f}% for “{baseline.label}”."
    )
    if ours.reclaim:
        left = _amount(resource, defaults.measures[resource]["idle"])
        remarks.append(f"Reclaim is off by default, which leaves {left} idle.")
    return Verdict(helps=helps, headline=headline, detail=" ".join(remarks))


def _main_resource(granting: Granting) -> str:
    return "cpu" if "cpu" in granting.measures else next(iter(granting.measures))


def _frees(one: Granting, other: Granting) -> bool:
    resource = _main_resource(one)
    return one.measures[resource]["idle"] < _LESS_IDLE * other.measures[resource]["idle"]


def _amount(resource: str, amount: float) -> str:
    if resource == "memory":
        return f"{figure(amount / GIB)} GiB"
    return f"{figure(amount)} {'cores' if resource == 'cpu' else resource}"


def _granting(trace: QuotaTrace, label: str, quota: Floats, warm_up: int) -> Granting:
    measures, scored = measure_resources(trace, quota, warm_up), trace.times >= warm_up
    idle = _idle(quota[scored], trace.demand[scored]).sum(axis=0)
    for resource, amount in zip(trace.resources, idle.tolist(), strict=True):
        measures[resource]["idle"] = amount
    return Granting(label=label, quota=quota[scored], measures=measures, reclaim=label == _RECLAIMING)


def _idle(quota: Floats, demand: Floats) -> Floats:
    return np.asarray(np.maximum(quota - demand, 0).mean(axis=0))


def _teams(trace: QuotaTrace, baseline: Granting, ours: Granting, column: int) -> list[Team]:
    scored = slice(trace.steps - len(ours.quota), None)
    demand, asked, quota = (t[..., column] for t in (trace.demand[scored], trace.asked[scored], ours.quota))
    tables = {"demand": demand, "asked": asked, "quota": quota}
    tops, met = np.maximum(asked, demand).max(axis=0), share_met(demand, quota)
    before, after = _idle(baseline.quota[..., column], demand), _idle(quota, demand)
    return [
        Team(
            name=trace.tenants[team],
            asked=asked[:, team].mean(),
            demand=demand[:, team].mean(),
            idle_before=before[team],
            idle_after=after[team],
            met=100 * met[team],
            top=tops[team],
            lines={name: line(t[:, team], tops[team]) for name, t in tables.items() if rank < _MOST_CHARTS},
        )
        for rank, team in enumerate(np.argsort(-asked.sum(axis=0), kind="stable"))
        if tops[team]
    ]
