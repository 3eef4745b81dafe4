from dataclasses import replace

import numpy as np
import pytest

from plimsoll_simulation.placement import replay_policy
from plimsoll_simulation.report import features, placement_verdicts, replays, savings
from plimsoll_simulation.report.placement import placement_findings
from plimsoll_traces import FOREVER
from plimsoll_traces.composing import PlacementRecipe, compose_placement


def figures(cores=100, hot=0, pending=0, short=0):
    return {
        "cores": cores,
        "requested_cores": cores,
        "nodes": cores / 10,
        "hot_pods": hot,
        "pending": pending,
        "short_minutes": short,
        "memory_evictions": 0,
    }


def findings(trace):
    return placement_findings(replays.replay_for_page(trace, {}, advise=lambda trace, steps: []))


@pytest.mark.parametrize("policy", ["default", "default+sizing"])
def test_the_nodes_said_to_be_saved_can_really_go(policy):
    trace = compose_placement(
        PlacementRecipe(nodes=16, days=1.5, step=3600, load=0.08, request=3, job_share=0)
    )
    bar, tried = replay_policy(trace, "default").measures, {}

    def measure(smaller):
        tried[16 - smaller.nodes_up(0).sum()] = measures = replay_policy(smaller, policy).measures
        return measures

    saved = savings.find_saving(trace, measure, bar, sized="sizing" in policy)
    assert 0 < saved["nodes"] < 16
    left = tried[saved["nodes"]]
    assert left["cores"] == pytest.approx(bar["cores"] - saved["cores"])
    assert all(left[name] <= bar[name] + savings.TOLERANCE for name in ("hot_pods", "pending"))


def test_a_large_trace_has_its_steps_from_a_day_and_its_headline_from_the_whole(monkeypatch):
    monkeypatch.setattr(replays, "_WHOLE_TRACE_PODS", 0)
    trace = compose_placement(PlacementRecipe(nodes=6, days=2.5, step=3600, job_share=0))
    found = findings(trace)
    assert (len(found.sample_rows), len(found.rows)) == (5, 2)
    assert f"to {replay_policy(trace, found.replays.chosen).measures['hot_pods']:.2f}%" in found.heat.headline


def test_no_saving_is_claimed_for_a_cluster_that_changes_size_by_unknown_means():
    trace = compose_placement(PlacementRecipe(nodes=4, days=2, step=3600))
    trace = replace(trace, nodes=replace(trace.nodes, ended=np.array([FOREVER] * 3 + [21_600])))
    assert findings(trace).cost == placement_verdicts.CHANGING_SIZE


def test_a_badly_placed_recording_is_not_plimsolls_gain_and_is_pointed_out():
    trace = compose_placement(PlacementRecipe(nodes=4, days=1.25, step=3600, load=0.3))
    late = np.maximum(trace.pods.created, 3600)  # so that no replay inherits the bad placement
    rows = trace.usage.offsets[1]
    usage = replace(trace.usage, pod=trace.usage.pod[rows:], demand=trace.usage.demand[rows:])
    usage = replace(usage, offsets=np.maximum(trace.usage.offsets - rows, 0))
    pods = replace(trace.pods, created=late, node=np.zeros(len(late), int))
    found = findings(replace(trace, pods=pods, usage=usage))
    real, stock = (found.replays.whole[name].measures["hot_pods"] for name in ("recorded", "default"))
    assert real > stock + 20
    assert f"from {stock:.2f}%" in found.heat.headline
    assert found.realism.headline == "The replay differs from reality in hot time."


@pytest.mark.parametrize(
    ("real", "close"), [(figures(104, 2.5), True), (figures(80, 2), False), (figures(100, 0.5), False)]
)
def test_the_replay_of_the_stock_scheduler_is_checked_against_what_happened(real, close):
    assert placement_verdicts.on_realism(real, figures(100, 2)).helps == close


@pytest.mark.parametrize(
    ("ours", "helps", "words"),
    [
        (figures(60), True, "60 cores instead of 100, and 6 nodes instead of 10"),
        (figures(99), False, "little or nothing"),
        (figures(120), False, "save nothing: it would need 120 cores instead of 100"),
        (figures(60, pending=3), False, "more pods would wait"),
        (figures(60, short=200), False, "services would suffer more"),
    ],
)
def test_the_answer_on_cost_admits_when_it_would_not_help(ours, helps, words):
    found = placement_verdicts.on_cost(figures(), ours)
    assert (found.helps, words in found.headline) == (helps, True)


@pytest.mark.parametrize(("nodes", "words"), [(6, "4 fewer"), (10, "as many"), (13, "3 more")])
def test_fewer_cores_may_sit_on_more_nodes(nodes, words):
    found = placement_verdicts.on_cost(figures(), figures(60) | {"nodes": nodes})
    assert found.detail.startswith(f"That is 40 fewer cores (40%) on {words} nodes.")


def test_the_harm_stands_beside_the_saving():
    found = placement_verdicts.on_cost(figures(short=3), figures(60, short=12) | {"memory_evictions": 0.4})
    assert found.helps
    assert "short of CPU for 12 minutes a month, against 3. Nodes would evict 0.4 pods" in found.detail


def test_a_trace_that_is_too_short_says_so_in_its_headline():
    found = findings(compose_placement(PlacementRecipe(nodes=4, days=0.25, step=1800, load=0.1, request=3)))
    assert found.cost.headline == "Too short to judge: this trace covers 6 hours, and a verdict needs 2 days."
    assert not found.cost.helps


def test_the_money_saved_says_what_it_is_in():
    found = placement_verdicts.on_cost(figures() | {"cost": 4000}, figures(60) | {"cost": 2474})
    assert found.headline.endswith("It saves 1,526 a month, in the currency of your prices.")


def test_nodes_that_are_spare_anyway_are_not_plimsolls_saving():
    found = placement_verdicts.on_cost(figures(60), figures(60), fixed_nodes=10)
    assert not found.helps
    assert "could lose 4 without Plimsoll" in found.detail


@pytest.mark.parametrize(
    ("was", "ours", "peer", "helps", "words"),
    [
        (8, figures(hot=2), 3, True, "cut time on hot nodes from 8.00% to 2.00%"),
        (8, figures(hot=2), 1, True, "“Trimaran” does better here"),
        (0.12, figures(hot=0), 1, True, "from 0.12% to 0.00%"),
        (0.05, figures(hot=0), 0, False, "hardly any"),
        (0.5, figures(60, hot=3), 9, False, "rise, from 0.50% to 3.00%.That is the price"),
        (8, figures(hot=7.5), 9, False, "would not help"),
        (8, figures(hot=2, pending=4), 3, False, "more pods would wait"),
    ],
)
def test_the_answer_on_hot_nodes_admits_when_it_would_not_help(was, ours, peer, helps, words):
    found = placement_verdicts.on_heat(
        {"default": figures(hot=was), "irl": ours, "trimaran": figures(hot=peer)}, "irl"
    )
    assert (found.helps, words in found.headline + found.detail) == (helps, True)


@pytest.mark.parametrize(
    ("autoscaled", "steps", "chosen"),
    [
        (True, [(100, 1), (99, 2), (60, 6), (61, 2)], "irl+pack+sizing+moves"),
        (True, [(100, 1), (90, 2), (90, 2), (90, 2)], "irl+pack"),
        (True, [(100, 1), (100, 1), (60, 1, 9), (60, 1, 9)], "irl"),
        (True, [(100, 1), (100, 1), (60, 1, 0, 300), (60, 1, 0, 300)], "irl"),
        (False, [(100, 1), (100, 1), (60, 1)], "irl+moves+sizing"),
        (False, [(100, 2), (100, 0.8), (115, 0.5)], "irl+moves"),
        (False, [(100, 1), (100, 1), (60, 8)], "irl"),
    ],
)
def test_a_feature_is_advised_only_if_it_gains_something(autoscaled, steps, chosen):
    names = features.steps(autoscaled=autoscaled)
    measures = {name: figures(*step) for name, step in zip(names, steps, strict=True)}
    assert features.worth_turning_on(measures | {"default": figures(hot=3)}, autoscaled=autoscaled) == chosen
