"""What has gone wrong for users of load-aware schedulers. More cases are in e2e/placement."""

import math

import msgspec
import pytest

from plimsoll_kube.sizing.pods import SizablePod
from plimsoll_kube.usage.metrics_api import Sample
from tests.extender.rig import CORES, MEMORY, Rig, key, node, on_node, pod


@pytest.fixture(params=["irl", "lpv"])
def rig(request):
    return Rig(10, policy=request.param)


@pytest.fixture(params=["one Deployment", "unrelated pods"])
def deployment(request):
    return "web" if request.param == "one Deployment" else None


def all_at(rig, share, **others):
    rig.sample(dict.fromkeys(rig.names, share) | others)


def test_a_burst_between_samples_ends_even_although_one_node_is_cooler_and_the_watch_is_late(rig, deployment):
    all_at(rig, 0.30, n3=0.27)
    on_their_way = []
    for _ in range(100):  # 20 a second, each seen 2 s after it was bound
        arrival = pod(deployment=deployment)
        on_their_way.append((arrival, rig.ranked(arrival)[0]))
        if len(on_their_way) > 40:
            rig.bind(*on_their_way.pop(0))
        rig.wait(0.05)
    for late in on_their_way:
        rig.bind(*late)
    loads, one_pod = rig.expected().values(), 0.5 / CORES
    assert sum(loads) == pytest.approx(2.97 + 100 * one_pod)
    assert max(loads) - min(loads) <= 2 * one_pod


def test_the_ledger_follows_a_binding_to_our_second_choice(rig):
    all_at(rig, 0.25)
    arrival = pod("4")
    first, second, *_ = rig.ranked(arrival)
    assert rig.expected()[first] == pytest.approx(0.5)
    rig.bind(arrival, second)
    assert (rig.expected()[first], rig.expected()[second]) == pytest.approx((0.25, 0.5))
    assert rig.metric("bindings_total", choice="other") == 1


def test_the_ledger_follows_a_binding_that_we_were_not_asked_about(rig):
    all_at(rig, 0.25)
    rig.bind(pod("4"), "n0")
    assert rig.expected()["n0"] == pytest.approx(0.5)
    assert rig.ranked(pod())[-1] == "n0"


def test_room_is_reserved_once_however_often_a_pod_is_scored_and_freed_if_it_never_binds(rig):
    arrival = pod("4")
    rig.burst([arrival] * 3)
    assert sum(rig.expected().values()) == pytest.approx(0.25)
    rig.wait(60)
    assert sum(rig.expected().values()) == pytest.approx(0)


@pytest.mark.parametrize("ending", ["Succeeded", "Failed", "deleted"])
def test_a_pod_that_ends_before_the_next_sample_takes_its_load_with_it(rig, ending):
    job = pod("1")
    rig.bind(job, "n0", running_since=rig.now - 60)
    rig.sample_pod(job, cores=8)
    rig.sample({"n0": 0.6})
    if ending == "deleted":
        rig.cluster.pod_gone(key(job))
    else:
        rig.cluster.pod_changed(
            key(job), msgspec.convert(on_node(job, "n0") | {"status": {"phase": ending}}, SizablePod)
        )
    assert rig.expected()["n0"] == pytest.approx(0.1, abs=1e-4)


def test_a_pod_that_used_less_than_we_guessed_leaves_no_negative_load_behind(rig):
    job = pod("8")
    rig.bind(job, "n0", running_since=rig.now - 60)
    rig.sample({"n0": 0.05})
    rig.cluster.pod_gone(key(job))
    assert rig.expected()["n0"] >= 0
    rig.bind(pod("4"), "n0")
    assert rig.expected()["n0"] >= 0.25 - 1e-4  # no hidden credit swallows the next pod


def test_a_pod_s_estimate_holds_through_two_minutes_in_an_init_container(rig):
    slow = pod("2")
    rig.bind(slow, "n0")
    for _ in range(8):
        rig.wait(15)
        rig.sample_pod(slow, cores=0.001)
        rig.sample({"n0": 0.001 / CORES})
        assert rig.expected()["n0"] == pytest.approx(2 / CORES, abs=0.005)
    rig.bind(slow, "n0", running_since=rig.now)
    for cores in (0.3, 2, 2):  # the first window is mostly the init container's
        rig.wait(10)
        rig.sample_pod(slow, cores)
        rig.sample({"n0": cores / CORES})
        assert 2 / CORES - 0.005 <= rig.expected()["n0"] <= 2.3 / CORES + 0.005
    assert rig.expected()["n0"] == pytest.approx(2 / CORES, abs=0.005)


def test_a_node_whose_sample_freezes_at_95_percent_is_later_estimated_from_its_pods(rig):
    rig.bind(pod("4"), "n0", running_since=rig.now - 60)
    frozen_at = rig.now
    rig.sample({"n0": 0.95})
    assert rig.expected()["n0"] == pytest.approx(0.95)
    for _ in range(20):
        rig.wait(15)
        rig.sample({"n0": 0.95}, taken=frozen_at)
    assert rig.expected()["n0"] == pytest.approx(0.25)
    assert rig.metric("nodes", sample="stale") == 1
    assert rig.metric("sample_age_seconds") == 300


def test_a_new_node_without_metrics_gets_some_of_a_burst_and_not_all(rig, deployment):
    all_at(rig, 0.4)
    rig.add(node("new"))
    assert 2 <= rig.burst(pod(deployment=deployment) for _ in range(50))["new"] <= 25
    assert rig.metric("nodes", sample="missing") == 1


@pytest.mark.parametrize("cores", [math.nan, 2.6 * CORES], ids=["no CPU", "260%"])
def test_an_odd_sample_leaves_scores_finite_and_shows_in_a_gauge(rig, cores):
    rig.sample(dict.fromkeys(rig.names[1:], 0.3))
    rig.cluster.nodes_sampled([Sample("n0", rig.now, 15, cores, MEMORY / 8)])
    explained = rig.ask("/explain", pod())["nodes"]
    assert [math.isfinite(entry["score"]) for entry in explained] == [True] * 10
    assert math.isnan(cores) or rig.ranked(pod())[-1] == "n0"
    assert rig.metric("nodes", sample="implausible") == 1
    rig.wait(15)
    all_at(rig, 0.3)
    assert (rig.metric("nodes", sample="implausible"), rig.metric("nodes", sample="fresh")) == (0, 10)


@pytest.mark.parametrize("policy", ["irl", "lpv"])
def test_when_every_node_is_at_95_percent_none_is_ruled_out_and_the_coolest_wins(policy):
    rig = Rig(10, policy=policy, load_filter=True)
    all_at(rig, 0.96, n6=0.94)
    assert rig.ask("/filter", pod())["NodeNames"] == rig.names
    assert rig.ranked(pod())[0] == "n6"
    assert rig.metric("hot_nodes") == 10


@pytest.mark.parametrize(("busy", "at_most"), [(0.6, 8), (0.8, 3)])
def test_pods_without_requests_spread_over_the_nodes_that_are_not_busy_outside_kubernetes(
    rig, deployment, busy, at_most
):
    all_at(rig, 0.05, n0=busy)
    won = rig.burst(pod(None, deployment=deployment) for _ in range(200))
    assert won["n0"] <= at_most  # an even share is 20
    assert all(15 <= won[name] <= 30 for name in rig.names[1:]), won


def test_a_restarted_extender_does_not_count_old_pods_as_new(rig):
    old = [pod("2") for _ in range(6)]
    for running in old:
        rig.bind(running, "n0", running_since=rig.now - 3600)
    rig.sample({"n0": 0.1, "n1": 0.7})
    assert rig.expected()["n0"] == pytest.approx(0.1)
    for running in old:
        rig.sample_pod(running, cores=0.25)
    assert rig.expected()["n0"] == pytest.approx(0.1)
    assert rig.ranked(pod(), ["n0", "n1"]) == ["n0", "n1"]
