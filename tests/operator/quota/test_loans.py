"""Loans and groups, and what a team is told."""

import pytest

from plimsoll_operator.quota.api.keys import CPU, MEMORY
from plimsoll_operator.quota.api.records import condition
from tests.operator.quota.cluster import GATED, Cluster


def crowded(**spec):
    """Ten teams hold 17 cores each in a pool of 150, and use 70 in all. Team a asks for 60."""
    cluster = Cluster(150, **spec)
    for name in "abcdefghij":
        cluster.quota(name, {CPU: "17"})
        cluster.ask(name, {CPU: 60 if name == "a" else 17})
        cluster.pod(name, "7")
    cluster.settle()
    return cluster


def deploy(cluster, count, cores=3, *, running=7):
    """Returns the pods of team a that get in, each after a refusal if need be."""
    pods = []
    for _ in range(count):
        if running + cores > cluster.limit("a"):
            cluster.refuse("a", {CPU: cores})
            cluster.settle()
        if running + cores > cluster.limit("a"):
            return pods
        cluster.refuse("a")
        pods.append(cluster.pod("a", str(cores)))
        running += cores
    return pods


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


def test_a_team_that_gets_no_increase_is_not_told_that_it_was_granted():
    answer = crowded().answer("a")

    assert answer.message == (
        "You have 17 of 60 cpu. Pool general has no more cpu to give. "
        "You can still borrow: a refused pod is lent what it needs or more, if the pool has idle room."
    )


@pytest.mark.parametrize("spec", [{"relaxFactor": {"max": 1}}, {"mode": "Recommend"}])
def test_no_loan_is_promised_where_the_pool_gives_none(spec):
    assert "borrow" not in crowded(**spec).answer("a").message


@pytest.mark.parametrize(("key", "promised"), [("count/pods", True), ("count/jobs.batch", False)])
def test_a_loan_is_promised_only_for_what_pods_and_claims_count_under(key, promised):
    cluster = Cluster(capacity={key: 10}, relaxFactor={"resources": {key: {"max": 2}}})
    cluster.quota("holder", {key: "10"})
    cluster.ask("a", {key: 8})

    assert (cluster.answer("a").phase != "Granted", "borrow" in cluster.answer("a").message) == (
        True,
        promised,
    )


@pytest.mark.parametrize(
    ("quota", "ask", "cure"),
    [({CPU: "12"}, 4, "Ask for at least 9 cpu"), (None, 12, "raise perNamespace.max")],
)
def test_a_quota_below_use_comes_with_a_warning(quota, ask, cure):
    cluster = Cluster(100, perNamespace={"max": {CPU: 5}})
    if quota:
        cluster.quota("a", quota)
    cluster.pod("a", "9")
    cluster.ask("a", {CPU: ask})

    message = cluster.answer("a").message

    assert "new pods and replacements will be refused" in message and cure in message


@pytest.mark.parametrize(
    ("refused", "others_add", "words"),
    [
        (0, 0, "You already use more cpu than that. You can still borrow"),
        (15, 0, "Ask for more: at least 22 cpu."),
        (5, 9, "ask the platform team for an override."),
    ],
)
def test_a_team_above_its_quota_is_offered_a_loan_only_while_one_can_come(refused, others_add, words):
    cluster = crowded(policy="MaxMin")
    for name in "bcdefghij" if others_add else "":
        cluster.pod(name, str(others_add))
    cluster.ask("a", {CPU: 1})
    cluster.settle()

    cluster.ask("a", {CPU: 20})
    if refused:
        cluster.refuse("a", {CPU: refused})

    assert words in cluster.answer("a").message


def test_a_team_above_another_quota_is_told_of_that_and_offered_no_loan():
    cluster = Cluster(100)
    cluster.quota("a", {CPU: "2"}, "other")
    cluster.pod("a", "9")
    cluster.ask("a", {CPU: 12})

    assert cluster.answer("a").message.endswith("will be refused. Set spec.quotaName to other.")


def test_what_an_ended_override_leaves_below_the_ask_is_said_to_follow_use_down():
    cluster = crowded(overrides=[{"namespace": "a", "hard": {CPU: 90}, "until": "2999-01-01T00:00:00Z"}])
    cluster.pod("a", "30")
    cluster.settle()

    cluster.change(overrides=[])

    assert "An override has ended, and your cpu follows your use back down." in cluster.answer("a").message


def test_scoped_quotas_that_bind_are_named():
    cluster = Cluster(100)
    cluster.quota("a", {CPU: "2"}, "batch", scopes=["Terminating"])
    cluster.quota("a", {CPU: "4"}, "services", scopes=["NotTerminating"])
    cluster.ask("a", {CPU: 10})

    assert (
        "ResourceQuota batch holds Terminating pods to 2 cpu and "
        "ResourceQuota services holds NotTerminating pods to 4 cpu."
    ) in cluster.answer("a").message


def test_a_scoped_quota_that_does_not_bind_hides_no_other_cause():
    cluster = crowded()
    cluster.quota("a", {"pods": "0"}, "no-best-effort", scopes=["BestEffort"])
    cluster.quota("a", {CPU: "30"}, "batch", scopes=["Terminating"])
    cluster.ask("a", {CPU: 60, "pods": 50})

    assert "Pool general has no more cpu to give." in cluster.answer("a").message


def group(name, **spec):
    return {"name": name, "namespaceSelector": {"matchLabels": {name: "yes"}}, **spec}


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


BOUNDS = [
    {},
    {"maxGranted": {CPU: 232}},
    {"groups": [group("shop", max={CPU: 96})]},
    {"groups": [group("other")]},
]


@pytest.mark.parametrize("spec", BOUNDS)
@pytest.mark.parametrize("policy", ["MASP", "MaxMin"])
def test_a_loan_that_was_never_taken_up_gives_way_at_once_to_another_teams_refused_pod(policy, spec):
    cluster = asking_for_more(policy, **spec)
    cluster.refuse("b")

    assert len(deploy(cluster, 1, 40)) == 1


@pytest.mark.parametrize("spec", BOUNDS)
@pytest.mark.parametrize("policy", ["MASP", "MaxMin"])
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


def test_a_guarantee_that_the_pool_is_too_small_for_waits_for_no_other_team():
    cluster = Cluster(30, groups=[group("payments", guaranteed={CPU: 40})])
    for name in ("pay", "bill"):
        cluster.namespace(name, payments="yes")
        cluster.ask(name, {CPU: 20})

    assert cluster.answer("pay").reason == "PoolFull"
    assert "raise the pool's spec.capacity" in condition(cluster.status(), "Exhausted")["message"]
