from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from plimsoll_policy.load import Ledger, Node, pod_estimate
from plimsoll_policy.placement import Placer, load_model, save_model
from tests.policy.placement.rig import GIB, ledger_of, pod, run, sample_nodes

MODEL = load_model()
POLICIES = pytest.mark.parametrize("policy", ["irl", "lpv"])
GOALS = pytest.mark.parametrize("goal", ["spread", "pack"])
NOW = 7200


def filled(requested, used, *, cpu=16, **settings):
    """Each node has eight pods, which together request and use these shares of its CPU."""
    ledger, names = Ledger(**settings), [f"n{number}" for number in range(len(used))]
    for name, request in zip(names, requested, strict=True):
        ledger.node_seen(Node(name=name, zone="", cpu=cpu, memory=4 * cpu * GIB))
        for number in range(8):
            run(ledger, pod(f"{name}-{number}", cpu=request * cpu / 8), name)
    uids = [f"{name}-{number}" for name in names for number in range(8)]
    for now in range(600, NOW + 1, 600):
        ledger.pods_sampled(uids, [[use * cpu / 8, GIB] for use in np.repeat(used, 8)], now, 600, now)
    ledger.nodes_sampled(names, [[use * cpu, 8 * GIB] for use in used], NOW, 15, NOW)
    return ledger, names


@POLICIES
@pytest.mark.parametrize("cpu", [8, 16, 64])
def test_pack_takes_the_fullest_safe_node_and_spread_the_coolest(policy, cpu):
    ledger, names = filled([0.1, 0.4, 0.7, 0.85], [0.05, 0.2, 0.4, 0.84], cpu=cpu)
    arrival = pod("a", cpu=cpu / 32)
    packed, spread = (
        Placer(ledger, MODEL, policy, goal).rank(arrival, names, NOW) for goal in ("pack", "spread")
    )
    assert (packed.guard, (-packed.scores).argsort().tolist(), spread.best) == (None, [2, 1, 0, 3], 0)


@POLICIES
def test_pack_leaves_more_margin_on_a_small_node(policy):
    def takes_the_fuller(cpu, used):
        ledger, names = filled([0.3, 0.75], [0.25, used], cpu=cpu)
        return Placer(ledger, MODEL, policy, "pack").rank(pod("a", cpu=0.5), names, NOW).best

    small, large = (sum(takes_the_fuller(cpu, used) for used in np.linspace(0.4, 0.7, 7)) for cpu in (4, 32))
    assert small < large


@POLICIES
@pytest.mark.parametrize(("slots", "cpu", "best"), [(110, 0.1, 1), (10, 0.1, 0), (10, 2, 1)])
def test_pack_keeps_a_nodes_last_pod_slots_for_pods_that_fill_its_room(policy, slots, cpu, best):
    ledger, names = filled([0.52, 0.7], [0.1, 0.1])
    ledger.node_seen(Node(name="n1", zone="", cpu=16, memory=64 * GIB, slots=slots))
    assert Placer(ledger, MODEL, policy, "pack").rank(pod("a", cpu=cpu), names, NOW).best == best


@POLICIES
def test_pack_fills_a_nodes_pod_slots_where_all_pods_are_small(policy):
    ledger, hosts = ledger_of(0), Counter()
    for name in "abcd":
        ledger.node_seen(Node(name=name, zone="", cpu=32, memory=128 * GIB, slots=20))
    for number in range(38):
        names, arrival = [name for name in "abcd" if hosts[name] < 20], pod(f"p{number}", cpu=0.1)
        run(
            ledger, arrival, node := names[Placer(ledger, MODEL, policy, "pack").rank(arrival, names, 0).best]
        )
        hosts[node] += 1
    assert sorted(hosts.values()) == [18, 20]


@POLICIES
def test_the_hot_line_decides_which_node_is_safe(policy):
    def choice(hot):
        ledger, names = filled([0.3, 0.8], [0.2, 0.58], hot=hot)
        ranking = Placer(ledger, MODEL, policy, "pack").rank(pod("a", cpu=0.5, cpu_limit=0.5), names, NOW)
        return ranking.best, ranking.overloaded.tolist()

    assert choice((0.85, 0.9)) == (1, [False, False])
    assert choice((0.6, 0.9)) == (0, [False, True])


@pytest.mark.parametrize("hot", [(0, 0.9), (0.8, 1.1), (0.8,), (np.nan, 0.9)])
def test_a_hot_line_that_makes_no_sense_is_refused(hot):
    with pytest.raises(ValueError, match="hot line"):
        Ledger(hot=hot)


@POLICIES
def test_pack_still_spreads_replicas(policy):
    ledger, names = filled([0.05, 0.1, 0.3, 0.7], [0.02, 0.05, 0.1, 0.3])
    placer, hosts = Placer(ledger, MODEL, policy, "pack"), []
    for number in range(3):
        replica = pod(f"p{number}", "web", cpu=0.2, revision="r")
        hosts.append(names[placer.rank(replica, names, NOW).best])
        run(ledger, replica, hosts[-1], NOW)
    assert hosts == ["n3", "n2", "n1"]


@POLICIES
def test_pack_gathers_lone_pods_in_a_fresh_cluster_without_overloading_a_node(policy):
    ledger = ledger_of(6)
    names, placer, hosts = list(ledger.nodes.row), Placer(ledger, MODEL, policy, "pack"), Counter()
    for number in range(18):
        arrival = pod(f"p{number}")
        run(ledger, arrival, node := names[placer.rank(arrival, names, 0).best])
        hosts[node] += 1
    assert len(hosts) <= 3
    assert max(hosts.values()) <= 13


@POLICIES
@GOALS
def test_a_node_that_is_about_to_go_is_avoided_unless_the_others_would_overload(policy, goal):
    ledger, names = filled([0.2, 0.2, 0.2], [0.1, 0.1, 0.9])
    placer = Placer(ledger, MODEL, policy, goal)
    for leaving in 0, 1:
        for index in 0, 1:
            ledger.node_seen(
                Node(name=names[index], zone="", cpu=16, memory=64 * GIB, leaving=index == leaving)
            )
        assert (-placer.rank(pod("a"), names, NOW).scores).argsort().tolist() == [1 - leaving, leaving, 2]


@POLICIES
@GOALS
def test_when_every_node_is_hot_none_is_ruled_out(policy, goal):
    ledger, names = filled([0.5, 0.5], [0.9, 0.99])
    ranking = Placer(ledger, MODEL, policy, goal).rank(pod("a"), names, NOW)
    assert np.isfinite(ranking.scores).all()
    assert not ranking.overloaded.any()


@POLICIES
@GOALS
@pytest.mark.parametrize("samples", [0, 1, 200])
@pytest.mark.parametrize("cores", [0.1, 1.0, 3.0])
def test_an_evicted_replica_does_not_return_to_its_hot_node_to_avoid_a_sibling(policy, goal, samples, cores):
    ledger = ledger_of(4, zones=2)
    names, uids = list(ledger.nodes.row), [f"p{number}" for number in range(4)]
    for uid, name in zip(uids, names, strict=True):
        run(ledger, pod(uid, "web", revision="r"), name)
    for now in range(NOW - 15 * samples, NOW, 15):
        ledger.pods_sampled(uids, [[cores, GIB]] * 4, now + 15, 15, now + 15)
    sample_nodes(ledger, 16 * np.array([0.97, 0.28, 0.28, 0.28]), NOW)
    ledger.pod_gone("p0", NOW)
    ranking = Placer(ledger, MODEL, policy, goal).rank(pod("again", "web", revision="r"), names, NOW)
    assert (ranking.scores.argmin(), ranking.overloaded.tolist()) == (0, [True, False, False, False])


@POLICIES
@GOALS
@pytest.mark.parametrize("seed", range(3))
def test_no_overloaded_node_ever_ranks_above_a_cool_one(policy, goal, seed):
    rng, ledger = np.random.default_rng(seed), ledger_of(6, zones=3)
    names, placer = list(ledger.nodes.row), Placer(ledger, MODEL, policy, goal)
    ledger.nodes_sampled(names, rng.random((6, 2)) * [16, 64 * GIB], 100, 15, 100)
    for number in range(60):
        service = str(rng.integers(3))
        replica = pod(f"p{number}", service, cpu=float(rng.choice([0, 0.5, 2])), revision=service)
        ranking = placer.rank(replica, names, 100)
        hot = (ranking.expected_load > ledger.hot[:, None]).any(0)
        assert ranking.scores[hot].max(initial=-np.inf) < ranking.scores[~hot].min(initial=np.inf)
        ledger.pod_scored(replica, names[ranking.best], 100)


@pytest.mark.parametrize("seconds", [20, 120, 3600])
@pytest.mark.parametrize("pause", [1, 3600, 7 * 86400])
def test_the_next_run_is_expected_to_use_what_the_last_one_did_and_not_what_it_asks(seconds, pause):
    ledger = ledger_of(1)
    run(ledger, pod("first", "task", cpu=0.1, finite=True), "n0")
    for now in range(15, seconds, 15):
        ledger.pods_sampled(["first"], [[3, GIB]], now, 15, now)
    ledger.pod_gone("first", seconds)
    ledger.expire(seconds + pause)
    estimate = pod_estimate(ledger, pod("next", "task", cpu=0.1, finite=True), seconds + pause)
    assert estimate.expected[0] == pytest.approx(3, rel=0.05)


def test_a_model_without_a_packing_actor_packs_with_the_expert():
    ledger, names = filled([0.1, 0.6], [0.05, 0.3])
    old = load_model(Path(__file__).with_name("format-1.safetensors"))
    ranking = Placer(ledger, old, "irl", "pack").rank(pod("a"), names, NOW)
    assert (ranking.best, ranking.policy, ranking.guard) == (1, "lpv", None)


def test_the_shipped_model_has_an_actor_for_each_goal_and_survives_saving(tmp_path):
    ledger, names = filled([0.1, 0.6], [0.05, 0.3])
    save_model(tmp_path / "model", MODEL)
    for goal in "spread", "pack":
        shipped, saved = (
            Placer(ledger, m, "irl", goal).rank(pod("a"), names, NOW)
            for m in (MODEL, load_model(tmp_path / "model"))
        )
        assert (saved.policy, saved.scores.tolist()) == ("irl", shipped.scores.tolist())
