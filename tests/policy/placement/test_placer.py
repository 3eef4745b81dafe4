from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from plimsoll_policy.models.files import ModelError, read_model, shipped_path, write_model
from plimsoll_policy.placement import Placer, load_model, save_model
from plimsoll_policy.placement.actor import REWARD_ROWS
from plimsoll_policy.placement.goals import REWARDED
from tests.policy.placement.rig import GIB, expected_cores, ledger_of, pod, run, sample_nodes

MODEL = load_model()
BOTH = pytest.mark.parametrize("policy", ["irl", "lpv"])


def with_actor(**changes):
    return replace(MODEL, actor=replace(MODEL.actor, **changes))


def rank(cores, model=MODEL, arrival=None, policy="irl"):
    ledger = ledger_of(len(cores))
    sample_nodes(ledger, cores, 100)
    return Placer(ledger, model, policy).rank(arrival or pod("a"), list(ledger.nodes.row), 100)


LOVES_HEAT = with_actor(theta=1e4 * (np.array(REWARDED["spread"]) == "cpu_now"))


@pytest.mark.parametrize("cpu", [2, 16, 192])
@pytest.mark.parametrize("loads", [(0.02, 0.3, 0.6), (0.1, 0.7), (0.05, 0.25, 0.25, 0.25), (0.5, 0.65, 0.9)])
def test_the_actor_decides_on_a_fresh_cluster_and_takes_the_coolest_node(cpu, loads):
    ledger = ledger_of(len(loads), zones=2, cpu=cpu)
    names = list(ledger.nodes.row)
    ledger.nodes_sampled(names, [[load * cpu, cpu * GIB] for load in loads], 100, 15, 100)
    ranking = Placer(ledger, MODEL).rank(pod("a", cpu=0.25), names, 100)
    assert (ranking.policy, ranking.best) == ("irl", 0)


@BOTH
@pytest.mark.parametrize("busy", [0.5, 0.7])
def test_an_idle_node_that_is_full_of_padded_requests_beats_a_busy_one(policy, busy):
    ledger = ledger_of(2)
    for number in range(6):
        run(ledger, pod(f"padded{number}", "padded", cpu=2), "n0")
    run(ledger, pod("greedy", cpu=0.5), "n1")
    uids = [*(f"padded{number}" for number in range(6)), "greedy"]
    ledger.pods_sampled(uids, [[0.2, GIB]] * 6 + [[16 * busy, GIB]], 100, 15, 100)
    ledger.nodes_sampled(["n0", "n1"], [[1.2, 6 * GIB], [16 * busy, GIB]], 100, 15, 100)
    for arrival in pod("new"), pod("another", "padded", cpu=2):
        assert Placer(ledger, MODEL, policy).rank(arrival, ["n0", "n1"], 100).best == 0


@BOTH
@pytest.mark.parametrize("cpu", [8, 32])
@pytest.mark.parametrize("uses", [0.2, 1.0])
def test_nodes_that_differ_only_in_load_rank_in_the_order_of_it(policy, cpu, uses):
    ledger = ledger_of(4, cpu=cpu)
    names = list(ledger.nodes.row)
    ledger.workload_recalled("web", [[uses, GIB]] * 2, [85, 100])
    ledger.nodes_sampled(names, [[load * cpu, 4 * GIB] for load in (0.05, 0.25, 0.5, 0.94)], 100, 15, 100)
    scores = Placer(ledger, MODEL, policy).rank(pod("a", "web", cpu=2), names, 100).scores
    assert (np.diff(scores) < 0).all()


@BOTH
def test_a_node_that_is_short_of_memory_is_avoided_although_its_cpu_is_idle(policy):
    ledger = ledger_of(2)
    ledger.nodes_sampled(["n0", "n1"], [[1, 56 * GIB], [5, 16 * GIB]], 100, 15, 100)
    assert Placer(ledger, MODEL, policy).rank(pod("a"), ["n0", "n1"], 100).best == 1


@BOTH
def test_replicas_go_to_different_nodes_and_to_every_zone(policy):
    ledger = ledger_of(12, zones=3)
    names, won = list(ledger.nodes.row), []
    sample_nodes(ledger, [3.5, 4, 4] * 4, 100)
    for number in range(9):
        replica = pod(f"p{number}", "web", cpu=0.2, revision="r")
        won.append(Placer(ledger, MODEL, policy).rank(replica, names, 100).best)
        ledger.pod_scored(replica, names[won[-1]], 100)
    assert len(set(won)) == 9
    assert won[0] % 3 != won[1] % 3
    assert min(Counter(node % 3 for node in won).values()) >= 2
    assert len({node % 3 for node in won}) == 3


@BOTH
def test_spreading_many_replicas_does_not_fill_a_busy_node_while_the_others_are_cool(policy):
    ledger = ledger_of(10)
    names = list(ledger.nodes.row)
    sample_nodes(ledger, [9.6] + [1.6] * 9, 100)
    for number in range(200):
        replica = pod(f"p{number}", "web", cpu=0, revision="r")
        ledger.pod_scored(replica, names[Placer(ledger, MODEL, policy).rank(replica, names, 100).best], 100)
    assert expected_cores(ledger)[0] < 0.75 * 16


@BOTH
def test_a_node_that_breaks_an_optional_sli_ranks_last_even_if_it_was_not_first(policy):
    ledger = ledger_of(4)
    sample_nodes(ledger, [2, 3, 6, 7], 100)
    ledger.slis_sampled(["n1"], [3], 100)
    assert Placer(ledger, MODEL, policy).rank(pod("a"), list(ledger.nodes.row), 100).scores.argmin() == 1


def test_the_guard_lets_an_odd_choice_pass_while_it_breaks_no_slo():
    ranking = rank([2, 8], LOVES_HEAT)
    assert (ranking.policy, ranking.guard, ranking.best) == ("irl", None, 1)


@pytest.mark.parametrize("cores", [[2, 13], [14, 15]], ids=["one is hot", "both are hot"])
def test_the_guard_takes_over_when_the_actor_would_break_an_slo_and_the_expert_does_better(cores):
    ranking = rank(cores, LOVES_HEAT)
    assert (ranking.policy, ranking.guard, ranking.best) == ("lpv", "slo", 0)


def test_a_node_that_breaks_an_optional_sli_is_avoided_until_the_sample_expires():
    ledger = ledger_of(2)
    sample_nodes(ledger, [2, 6], 100)
    ledger.slis_sampled(["n0", "n1"], [1.4, 0.9], 100)
    placer = Placer(ledger, MODEL)
    ranking = placer.rank(pod("a"), ["n0", "n1"], 100)
    assert (ranking.guard, ranking.best) == ("slo", 1)
    sample_nodes(ledger, [2, 6], 400)
    ledger.expire(400)
    assert placer.rank(pod("a"), ["n0", "n1"], 400).best == 0


@pytest.mark.parametrize(
    ("reason", "model", "cpu"),
    [
        ("out_of_range", MODEL, 100),
        ("non_finite", with_actor(theta=MODEL.actor.theta * np.nan), 1),
        ("error", with_actor(biases=()), 1),
    ],
)
def test_the_expert_s_ranking_stands_in_when_the_actor_cannot_be_trusted(reason, model, cpu):
    ranking, expert = (rank([8, 2, 5], model, pod("a", cpu=cpu), policy) for policy in ("irl", "lpv"))
    assert (ranking.policy, ranking.guard, ranking.best) == ("lpv", reason, 1)
    assert ranking.scores == pytest.approx(expert.scores)


def test_an_unknown_candidate_ranks_in_the_middle_and_no_candidates_are_no_error():
    ledger = ledger_of(2)
    sample_nodes(ledger, [2, 10], 100)
    placer = Placer(ledger, MODEL)
    assert placer.rank(pod("a"), ["n1", "new", "n0"], 100).scores.argsort().tolist() == [0, 1, 2]
    assert len(placer.rank(pod("a"), [], 100).scores) == 0


def test_the_actor_s_logits_are_the_inferred_reward_plus_the_network():
    actor, described = MODEL.actor, rank([2, 5, 9, 12]).features
    hidden = inputs = (described.T - actor.centre) / actor.scale
    for weight, bias in zip(actor.weights[:-1], actor.biases, strict=False):
        hidden = np.maximum(hidden @ weight.T + bias, 0)
    plain = inputs[:, REWARD_ROWS["spread"]] @ actor.theta + hidden @ actor.weights[-1][0]
    assert np.diff(actor.logits(described)) == pytest.approx(np.diff(plain), rel=1e-3, abs=0.01)


def test_a_model_of_the_first_format_still_loads_and_ranks():
    assert rank([9, 2], load_model(Path(__file__).with_name("format-1.safetensors"))).best == 1


def test_a_model_whose_certificate_does_not_hold_is_refused(tmp_path):
    save_model(tmp_path / "m", replace(MODEL, controller=replace(MODEL.controller, A=2 * MODEL.controller.A)))
    with pytest.raises(ModelError, match="stability certificate"):
        load_model(tmp_path / "m")


@pytest.mark.parametrize("name", ["lpv.P", "actor.weight.1", "actor.theta", "expert.zone"])
def test_a_model_with_a_misshapen_tensor_is_refused_by_name(tmp_path, name):
    stored = read_model(shipped_path("placement"), "placement")
    write_model(tmp_path / "m", replace(stored, tensors=stored.tensors | {name: np.zeros(3)}))
    with pytest.raises(ModelError, match=name):
        load_model(tmp_path / "m")


@BOTH
def test_a_first_sample_that_caught_a_job_still_starting_does_not_pack_its_pods(policy):
    ledger = ledger_of(5)
    names = list(ledger.nodes.row)
    run(ledger, pod("first", "job", finite=True), "n0")
    ledger.pods_sampled(["first"], [[0.001, 0.01 * GIB]], 100, 15, 100)
    sample_nodes(ledger, [1.0, 1.1, 1.3, 1.5, 2.0], 100)
    placer, chosen = Placer(ledger, MODEL, policy), Counter()
    for number in range(30):
        arrival = pod(f"job{number}", "job", finite=True)
        node = names[placer.rank(arrival, names, 101).best]
        run(ledger, arrival, node, 101)
        chosen[node] += 1
    assert max(chosen.values()) <= 10
