"""Groups: guarantees, maximums and weights."""

import pytest

from plimsoll_operator.quota.api.keys import CPU, MEMORY
from plimsoll_operator.quota.api.records import condition
from tests.operator.quota.cluster import Cluster
from tests.operator.quota.scenes import deploy, group


def test_a_guarantee_is_granted_at_once_and_others_only_borrow_it():
    cluster = Cluster(100, groups=[group("payments", guaranteed={CPU: 40})])
    cluster.namespace("pay", payments="yes")
    cluster.ask("a", {CPU: 100})
    assert (cluster.answer("a").granted, cluster.answer("a").reason) == ({CPU: 60}, "Reserved")
    assert len(deploy(cluster, 7, 10, running=0)) == 7

    cluster.ask("pay", {CPU: 40})

    assert cluster.answer("pay").granted == {CPU: 40}


@pytest.mark.parametrize(
    "spec", [{}, {"policy": "MASP", "relaxFactor": {"max": 1}}, {"policy": "Rule", "maxGranted": {CPU: 100}}]
)
def test_a_guarantee_that_comes_after_the_pool_has_filled_says_what_it_waits_for(spec):
    cluster = Cluster(100, **spec)
    cluster.quota("early", {CPU: "100"})
    cluster.ask("early", {CPU: 100})
    cluster.settle()
    cluster.change(groups=[group("payments", guaranteed={CPU: 40})])
    cluster.namespace("pay", payments="yes")
    cluster.ask("pay", {CPU: 40})
    cluster.ask("rest", {CPU: 40})

    answer = cluster.answer("pay")

    assert (answer.granted, answer.reason) == ({CPU: 0}, "GuaranteeWaiting")
    assert "guarantee of cpu waits for other teams in pool general to give back" in answer.message
    assert "guarantee is unmet" in condition(cluster.status(), "Exhausted")["message"]
    cluster.ask("early", {CPU: 60})
    assert cluster.answer("pay").granted == {CPU: 40}


def test_a_groups_max_bounds_the_groups_within_it():
    tree = [group("shop", max={CPU: 30, "pods": 10}, groups=[group("web", max={CPU: 8})])]
    cluster = Cluster(100, groups=tree)
    cluster.namespace("web", shop="yes", web="yes")
    cluster.namespace("rest", shop="yes")
    cluster.namespace("elsewhere", web="yes")
    for name in ("web", "rest", "elsewhere"):
        cluster.ask(name, {CPU: 50, "pods": 50})

    assert cluster.answer("web").reason == "GroupMax"
    assert [cluster.limit(name) for name in ("web", "rest", "elsewhere")] == [8, 22, 50]
    assert cluster.limit("web", "pods") + cluster.limit("rest", "pods") <= 10
    groups = [(g["name"], g["namespaces"], g["granted"][CPU]) for g in cluster.status()["groups"]]
    assert groups == [("shop", 2, "30"), ("shop/web", 1, "8")]


def test_scarce_room_is_shared_by_weight():
    cluster = Cluster(90, groups=[group("heavy", weight=2), group("light")])
    for name in ("heavy", "light"):
        cluster.namespace(name, **{name: "yes"})
        cluster.ask(name, {CPU: 90})

    cluster.settle()

    assert (cluster.limit("heavy"), cluster.limit("light")) == (60, 30)


def nested(depth):
    return [group("g", groups=nested(depth - 1))] if depth else []


@pytest.mark.parametrize(
    ("groups", "words"),
    [
        ([group("a"), group("a")], "Two groups are named a"),
        ([{"name": "a"}], "Give it a namespaceSelector"),
        (
            [group("a", groups=[group("b", maximum={})])],
            "In group a/b: Object contains unknown field `maximum`",
        ),
        ([group("a", groups=[group("b", weight="heavy")])], "weight"),
        ([group("a", groups=[{"name": "b", "namespaceSelector": {"matchLabels": 3}}])], "matchLabels"),
        ([group("=cmd()")], "name"),
        ([group("a", max={MEMORY: "lots"})], "is not a quantity"),
        ([group("a", guaranteed={CPU: 9}, max={"cpu": 8})], "more requests.cpu is guaranteed than its max"),
        (
            [group("a", guaranteed={CPU: 1}, groups=[group("b", guaranteed={CPU: 2})])],
            "more requests.cpu than it is",
        ),
        (nested(9), "nested 8 deep"),
    ],
)
def test_a_mistake_in_a_group_is_named(groups, words):
    (problem,) = Cluster(groups=groups).pool.problems

    assert words in problem


def test_guarantees_beyond_the_capacity_are_pointed_out():
    cluster = Cluster(10, groups=[group("a", guaranteed={CPU: 11})])

    assert "guaranteed more requests.cpu than the pool has" in condition(cluster.status(), "Ready")["message"]


def test_a_guarantee_that_the_pool_is_too_small_for_waits_for_no_other_team():
    cluster = Cluster(30, groups=[group("payments", guaranteed={CPU: 40})])
    for name in ("pay", "bill"):
        cluster.namespace(name, payments="yes")
        cluster.ask(name, {CPU: 20})

    assert cluster.answer("pay").reason == "PoolFull"
    assert "raise the pool's spec.capacity" in condition(cluster.status(), "Exhausted")["message"]
