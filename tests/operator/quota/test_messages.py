"""What a team is told."""

import pytest

from plimsoll_operator.quota.api.keys import CPU
from tests.operator.quota.cluster import Cluster
from tests.operator.quota.scenes import crowded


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
