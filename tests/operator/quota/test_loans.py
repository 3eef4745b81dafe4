"""Loans: what a refused pod is lent, and when that ends or gives way."""

import pytest

from plimsoll_operator.quota.api.keys import CPU
from tests.operator.quota.cluster import GATED
from tests.operator.quota.scenes import crowded, deploy, group
from tests.policy.quota.driving import FORMAT_2


@pytest.mark.parametrize("policy", ["MASP", "Rule", "MaxMin"])
def test_refused_pods_are_lent_what_they_need_and_the_loan_follows_use_down(policy):
    cluster = crowded(policy=policy)

    pods = deploy(cluster, 12)

    answer = cluster.answer("a")
    assert len(pods) == 12 and answer.lent[CPU] > 0 and cluster.status()["policy"] == policy
    assert cluster.limit("a") == answer.granted[CPU] + answer.lent[CPU] and "on loan" in answer.message
    for key in pods:
        cluster.cache.pods.gone(key)
    cluster.wait(7200)
    assert cluster.answer("a").lent == {}


@pytest.mark.parametrize("change", ["deleted", "key dropped", "invalid", "renamed"])
def test_no_change_to_the_request_makes_a_loan_firm(change):
    cluster = crowded()
    pods = deploy(cluster, 12)

    if change == "deleted":
        cluster.cache.requests.remove("compute", "a")
    else:
        hard = {"key dropped": {"pods": 99}, "invalid": {CPU: "x"}, "renamed": {CPU: 60}}[change]
        cluster.ask("a", hard, quotaName="other" if change == "renamed" else "compute")
    cluster.settle()
    assert cluster.limit("a") == (17 if change == "renamed" else 43)
    for key in pods:
        cluster.cache.pods.gone(key)
    cluster.settle()

    assert cluster.limit("a") == 17


def test_an_override_replaces_a_loan_and_ends_at_the_firm_quota():
    cluster = crowded()
    pods = deploy(cluster, 12)
    cluster.change(overrides=[{"namespace": "a", "hard": {CPU: 90}, "until": "2999-01-01T00:00:00Z"}])
    assert (cluster.answer("a").lent, cluster.limit("a")) == ({}, 90)

    cluster.change(overrides=[])
    cluster.settle()
    assert cluster.limit("a") >= 43
    for key in pods:
        cluster.cache.pods.gone(key)
    cluster.wait(7200)

    assert cluster.limit("a") == 17


@pytest.mark.parametrize(
    ("spec", "admitted", "words"),
    [
        ({"lending": {"enabled": False}}, 3, "has no more cpu to give"),
        ({"perNamespace": {"max": {CPU: 25}}}, 6, "perNamespace.max"),
        ({"maxGranted": {CPU: 178}}, 6, "maxGranted"),
        ({}, 17, "Ask for more: at least 61 cpu."),
        ({"lending": {"aboveAsk": 0.1}}, 19, "more cpu than you asked for"),
    ],
)
def test_a_loan_stops_at_each_limit_and_the_team_is_told_which(spec, admitted, words):
    cluster = crowded(**spec)

    assert len(deploy(cluster, 30)) == admitted
    assert words in cluster.answer("a").message


def test_a_pod_that_can_never_fit_holds_up_no_other():
    cluster = crowded()

    cluster.refuse("a", {CPU: 500}, {CPU: 12})
    cluster.settle()

    assert 19 <= cluster.limit("a") < 30


def test_pods_on_no_node_earn_no_loan():
    cluster = crowded()
    cluster.pod("a", "10", GATED)
    cluster.quota("a", {CPU: "17"}, used={CPU: "17"})

    cluster.refuse("a", {CPU: 10})

    assert "Pods that are on no node fill your quota" in cluster.answer("a").message
    assert cluster.limit("a") == 17


def asking_for_more(policy, **spec):
    """A crowded pool in which team b has been lent 60 cores for one pod, and team a may need 40."""
    cluster = crowded(policy=policy, **spec)
    for name in "ab":
        cluster.namespace(name, shop="yes")
    cluster.ask("b", {CPU: 77})
    cluster.refuse("b", {CPU: 70})
    cluster.settle()
    assert cluster.limit("b") == 77
    return cluster


def tick(cluster, seconds):
    for _ in range(0, seconds, 5):
        cluster.now += 5
        cluster.settle()


@pytest.fixture
def frozen_model(monkeypatch):
    """Turns are tested in a pool that is lent nearly full, which a trained reserve need not allow."""
    monkeypatch.setattr("tests.operator.quota.cluster.MODEL", FORMAT_2)


BOUNDS = [
    {},
    {"maxGranted": {CPU: 232}},
    {"groups": [group("shop", max={CPU: 96})]},
    {"groups": [group("other")]},
]


@pytest.mark.parametrize("spec", BOUNDS)
@pytest.mark.parametrize("policy", ["MASP", "MaxMin"])
@pytest.mark.usefixtures("frozen_model")
def test_a_loan_that_was_never_taken_up_gives_way_at_once_to_another_teams_refused_pod(policy, spec):
    cluster = asking_for_more(policy, **spec)
    cluster.refuse("b")

    assert len(deploy(cluster, 1, 40)) == 1


@pytest.mark.parametrize("spec", BOUNDS)
@pytest.mark.parametrize("policy", ["MASP", "MaxMin"])
@pytest.mark.usefixtures("frozen_model")
def test_a_team_that_keeps_drawing_loans_and_takes_none_up_has_one_turn_and_then_goes_last(policy, spec):
    cluster = asking_for_more(policy, **spec)
    cluster.refuse("a", {CPU: 40})
    tick(cluster, 20)
    assert cluster.limit("b") == 77

    tick(cluster, 15)
    assert cluster.limit("a") >= 47

    cluster.refuse("a")
    cluster.refuse("b", {CPU: 69})
    cluster.settle()
    assert cluster.limit("b") >= 76
    assert len(deploy(cluster, 1, 40)) == 1


def test_a_loan_that_only_admitted_a_gated_pod_gives_way_after_its_turn():
    cluster = asking_for_more("MaxMin")
    quota = cluster.cache.quotas.get("compute", "b")
    metadata = {"annotations": quota.annotations, "labels": quota.labels}
    cluster.quota("b", quota.written, used={CPU: "77"}, metadata=metadata)
    cluster.pod("b", "70", GATED)
    cluster.refuse("b")
    assert deploy(cluster, 1, 40) == []

    tick(cluster, 35)

    assert cluster.limit("a") == 47


@pytest.mark.parametrize("policy", ["MASP", "MaxMin"])
def test_a_team_with_a_second_refused_pod_keeps_the_loan_for_its_first_for_one_turn(policy):
    cluster = crowded(policy=policy, maxGranted={CPU: 200})
    cluster.ask("b", {CPU: 90})
    cluster.refuse("b", {CPU: 35}, {CPU: 36})
    cluster.settle()
    assert cluster.limit("b") >= 42

    cluster.refuse("a", {CPU: 38})
    tick(cluster, 20)
    assert cluster.limit("b") >= 42

    tick(cluster, 15)
    assert cluster.limit("a") >= 45
