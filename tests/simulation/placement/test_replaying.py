from dataclasses import replace

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from plimsoll_simulation.placement import PEERS, replay, scheduler
from plimsoll_simulation.placement.cluster import Scheduler
from plimsoll_simulation.placement.environment import PlacementEnvironment
from plimsoll_traces import FOREVER
from plimsoll_traces.composing import PlacementRecipe, compose_placement
from tests.simulation.placement.tiny import STEP, tiny


def run(trace, policy="default", **options):
    return replay(trace, scheduler(policy), warm_up=0, **options)


def test_the_measures_of_a_small_case_are_those_worked_out_by_hand():
    web = {"kind": "Deployment", "workload": "web"}
    pods = [web | {"node": 0}, web | {"node": 0}, {"node": 1}, {"node": 0, "uses": 10, "first": 3}]
    assert run(tiny(pods, nodes=2, zones=["a", "b"]), "recorded").measures == pytest.approx(
        {
            "hot_pods": 100 * 3 / 13,
            "hot_capacity": 100 / 8,
            "starved_cpu": 100 * 2 / 22,
            "pending": 0,
            "stacked": 50,
            "single_zone": 100,
            "dropped": 0,
            "violations": 25,
            "sla_cost": 100 / 4 * 288,
            "cores": 20,
            "memory_gib": 128,
            "nodes": 2,
            "memory_full": 0,
            "short_minutes": 0,
            "memory_evictions": 0,
            "hpa_replicas": 0,
            "moves": 0,
            "resizes": 0,
            "waited": 0,
        }
    )


def test_a_pod_waits_until_its_requests_fit_and_the_higher_priority_goes_first():
    pods = [{"request": 10, "last": 2}, {"request": 6, "first": 1}, {"request": 6, "first": 1, "priority": 5}]
    result = run(tiny(pods))
    assert result.decisions.tolist() == [[0, 0, 0], [2, 0, 2]]
    assert result.measures["pending"] == 50
    assert result.measures["sla_cost"] == 500 * 3 / 4 * 288


def test_a_pod_gives_up_when_its_waiting_limit_has_passed():
    result = run(tiny([{"request": 10, "last": 3}, {"max_wait": STEP}]))
    assert (len(result.decisions), result.measures["dropped"]) == (1, 50)
    assert result.measures["sla_cost"] == (2 * 500 + 1000) / 4 * 288


@pytest.mark.parametrize("policy", ["default", "irl"])
def test_pods_of_a_node_that_goes_are_placed_again_but_its_daemon_is_not(policy):
    pods = [{"kind": "DaemonSet", "node": 0}, {}, {"kind": "DaemonSet", "node": 1, "request": 10, "last": 1}]
    result = run(tiny(pods, nodes=2, node_ends=[2 * STEP, FOREVER]), policy)
    assert result.decisions.tolist() == [[0, 0, 0], [2, 1, 0], [1, 0, 0], [1, 1, 2]]


def test_a_pod_goes_only_to_the_nodes_that_it_is_allowed():
    result = run(tiny([{"allowed": 1}] * 4, nodes=3, allowed=[[False, False, True]]))
    assert result.decisions[:, 1].tolist() == [2] * 4


def test_a_large_cluster_offers_a_sample_that_moves_round_it():
    offered = []

    class Watching(Scheduler):
        def choose(self, pod, candidates):
            offered.append(candidates.tolist())
            return candidates[0]

    replay(tiny([{}] * 2, nodes=150, steps=1), Watching())
    assert offered == [list(range(100)), [*range(100, 150), *range(50)]]


@pytest.mark.parametrize(
    ("policy", "node"), [("default", 2), ("koordinator", 0), ("trimaran", 1), ("greedy", 0), ("lpv", 0)]
)
def test_each_scheduler_follows_its_own_rule(policy, node):
    idle, near_target, little_asked = {"request": 6, "uses": 0.2}, {"request": 4, "uses": 2}, {"uses": 7.5}
    there = [
        pod | {"kind": "DaemonSet", "node": n} for n, pod in enumerate([idle, near_target, little_asked])
    ]
    assert run(tiny([*there, {"first": 2}], nodes=3), policy).decisions[-1, 1] == node


@pytest.mark.parametrize(("uses", "chosen"), [([1, 6, 7.5], {0, 1}), ([9, 7.5, 8], {1})])
def test_threshold_takes_any_node_under_80_percent_or_else_the_coolest(uses, chosen):
    there = [{"kind": "DaemonSet", "node": node, "uses": cores} for node, cores in enumerate(uses)]
    trace = tiny([*there, {"first": 2}], nodes=3)
    assert {run(trace, "threshold", seed=seed).decisions[-1, 1] for seed in range(12)} == chosen


@pytest.mark.parametrize("policy", ["irl", "lpv", *PEERS])
def test_no_scheduler_sees_the_future(policy):
    trace = compose_placement(PlacementRecipe(nodes=6, days=0.5, step=1800))
    half, demand = trace.steps // 2, trace.usage.demand.copy()
    demand[trace.usage.offsets[half] :] *= 3
    ended = np.where(trace.last_step > half + 1, trace.duration, trace.pods.ended)
    other = replace(trace, usage=replace(trace.usage, demand=demand), pods=replace(trace.pods, ended=ended))
    first, second = (run(one, policy).decisions for one in (trace, other))
    assert first[first[:, 2] <= half].tolist() == second[second[:, 2] <= half].tolist()


def test_the_shipped_model_has_far_less_hot_time_than_the_default_on_a_generated_trace():
    trace = compose_placement(PlacementRecipe(seed=5, nodes=16, days=1.5, step=900, load=0.5))
    default, irl = (replay(trace, scheduler(policy)) for policy in ("default", "irl"))
    assert irl.measures["hot_pods"] < default.measures["hot_pods"] / 3
    assert irl.decided_by["irl"] > 0.95 * len(irl.decisions)


def test_the_environment_follows_gymnasium_s_rules():
    check_env(PlacementEnvironment([tiny([{}, {}, {"first": 1}], nodes=2)]), skip_render_check=True)


def test_the_environment_charges_for_hot_time_and_for_an_infeasible_choice():
    environment = PlacementEnvironment([tiny([{"request": 8, "uses": 9}, {"request": 8}], nodes=2)])
    environment.reset(seed=0)
    observation, reward, over, _, info = environment.step(0)
    assert (reward, over, info["action_mask"].tolist()) == (0, False, [False, True])
    assert observation.any(axis=1).tolist() == [False, True]
    _, reward, over, _, info = environment.step(0)
    assert (reward, over, info["measures"]["hot_pods"]) == (pytest.approx(-1 - 4 * STEP / 3600), True, 50)


@pytest.mark.parametrize(
    ("second", "name", "whole"),
    [({"uses": 9}, "hot_pods", 100 * 8 / 14), ({"request": 10}, "pending", 100 * 4 / 14)],
)
def test_a_replay_gives_up_only_once_it_is_sure_to_end_above_a_limit(second, name, whole):
    trace = tiny([{}, second | {"last": 4}], steps=10)
    within, above = (run(trace, give_up_above={name: whole + change}) for change in (0.01, -0.01))
    assert within.measures == run(trace).measures and within.measures[name] == pytest.approx(whole)
    assert above.up.sum() == 4 and above.measures[name] > whole
