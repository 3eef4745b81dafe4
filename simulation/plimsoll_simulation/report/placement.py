"""What the page says about placing, packing, sizing and moves."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from plimsoll_simulation.report import features, pictures, placement_verdicts, workloads
from plimsoll_simulation.report.features import RECORDED, STOCK, Measures
from plimsoll_simulation.report.replays import Outcome, Replays
from plimsoll_simulation.report.savings import SAVED
from plimsoll_simulation.report.verdicts import Verdict, unless_faulty, unless_too_short
from plimsoll_traces import PlacementTrace
from plimsoll_traces.base import Floats
from plimsoll_traces.summary import Summary, summarize_placement

Price = Callable[[dict[str, float]], float]  # of a month, from a replay's measures

_LINES = {RECORDED: "real", STOCK: "stock"}  # as the style sheet knows them


@dataclass(frozen=True, kw_only=True)
class PolicyRow:
    label: str
    measures: Measures
    chosen: bool


@dataclass(frozen=True, kw_only=True)
class Chart:
    top: float
    lines: dict[str, str]  # real, stock and ours, as points


@dataclass(frozen=True, kw_only=True)
class PlacementFindings:
    trace: PlacementTrace
    replays: Replays
    summary: Summary
    cost: Verdict
    heat: Verdict
    realism: Verdict | None  # if the trace says what really happened
    rows: list[PolicyRow]
    sample_rows: list[PolicyRow]
    nodes: Chart
    requested: Chart
    heat_maps: dict[str, str]  # by policy
    advice: list[workloads.Advice]
    namespaces: list[workloads.Namespace]
    ticks: list[tuple[float, str]]
    warm_up: int


def placement_findings(replays: Replays, price: Price | None = None) -> PlacementFindings:
    trace, whole, chosen = replays.trace, replays.whole, replays.chosen
    summary, warm_up = summarize_placement(trace), whole[STOCK].warm_up
    measures = {name: outcome.measures for name, outcome in whole.items()}
    realism = (
        placement_verdicts.on_realism(measures[RECORDED], measures[STOCK]) if RECORDED in whole else None
    )
    drawn = {name: style for name, style in (_LINES | {chosen: "ours"}).items() if name in whole}
    removed = {name: saving["nodes"] for name, saving in replays.savings.items()}
    most_nodes = max(whole[name].heat.shape[1] for name in (STOCK, chosen))
    return PlacementFindings(
        trace=trace,
        replays=replays,
        summary=summary,
        cost=unless_faulty(unless_too_short(_on_cost(replays, price), trace.duration), summary),
        heat=unless_faulty(placement_verdicts.on_heat(measures, chosen), summary),
        realism=realism,
        rows=_rows(whole, replays, price),
        sample_rows=_rows(replays.sample, replays, price),
        nodes=_chart({style: whole[name].nodes - removed.get(name, 0) for name, style in drawn.items()}),
        requested=_chart({drawn[name]: whole[name].requested_cores for name in (STOCK, chosen)}),
        heat_maps={name: pictures.heat_map(whole[name].heat, most_nodes) for name in (STOCK, chosen)},
        advice=workloads.largest_change_first(replays.advice),
        namespaces=workloads.namespaces(trace),
        ticks=pictures.time_ticks(warm_up, trace.duration),
        warm_up=warm_up,
    )


def _on_cost(replays: Replays, price: Price | None) -> Verdict:
    if not replays.autoscaler and not replays.savings:
        return placement_verdicts.CHANGING_SIZE

    def needed(name: str) -> Measures:
        measures, saving = replays.whole[name].measures, replays.savings.get(name, {})
        gone = {key: measures[key] - saving[key] for key in SAVED if saving}
        return _priced(measures | saving | gone, price)

    fixed_nodes = None if replays.autoscaler else replays.whole[STOCK].measures["nodes"]
    return placement_verdicts.on_cost(needed(STOCK), needed(replays.chosen), fixed_nodes=fixed_nodes)


def _priced(measures: dict[str, float], price: Price | None) -> Measures:
    return measures | {"cost": price(measures)} if price else measures


def _rows(outcomes: Mapping[str, Outcome], replays: Replays, price: Price | None) -> list[PolicyRow]:
    """What was, the peers, Plimsoll's steps in order, and any other variant of it that was asked for."""
    steps = features.steps(autoscaled=bool(replays.autoscaler))
    peers = [name for name in outcomes if not features.is_ours(name)]
    labels = {name: f"+ {features.added_by(name)}" for name in steps[1:] if outcomes.keys() >= set(steps)}
    return [
        PolicyRow(
            label=labels.get(name) or features.label(name),
            measures=_priced(outcomes[name].measures, price),
            chosen=name == replays.chosen,
        )
        for name in dict.fromkeys((RECORDED, STOCK, *peers, *steps, *outcomes))
        if name in outcomes
    ]


def _chart(series: Mapping[str, Floats]) -> Chart:
    top = max(1.0, *(values.max() for values in series.values()))
    return Chart(top=top, lines={style: pictures.line(values, top) for style, values in series.items()})
