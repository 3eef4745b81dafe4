"""Firm quota, overrides and what a pool is charged."""

from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from plimsoll_operator.quota.api import keys, rejections
from plimsoll_operator.quota.api.keys import CPU
from plimsoll_operator.quota.api.records import condition
from plimsoll_operator.quota.api.times import rfc3339, timestamp
from plimsoll_operator.quota.status.requests import request_status
from tests.operator.quota.cluster import GATED, NO_ROOM, NOW, Cluster


def test_room_is_not_granted_again_until_the_api_server_enforces_the_decrease():
    cluster = Cluster()
    cluster.quota("a", {CPU: "2"}, enforced={CPU: "10"})
    cluster.ask("b", {CPU: "8"})
    cluster.settle()
    assert cluster.limit("b") == 0

    cluster.quota("a", {CPU: "2"})
    cluster.settle()

    assert cluster.limit("b") == 8


def test_a_quota_without_a_status_is_charged_what_its_pods_request():
    cluster = Cluster()
    cluster.quota("a", {CPU: "1"})
    cluster.pod("a", "7")

    assert cluster.plan().charge[CPU] == 7


@pytest.mark.parametrize(
    ("pod", "deployed", "waiting"),
    [
        ({}, 9, 0),
        ({"deletionTimestamp": rfc3339(NOW + 30)}, 9, 0),
        ({"deletionTimestamp": rfc3339(NOW)}, 0, 0),
        ({"node": "made-up"}, 0, 0),
        ({"node": ""}, 0, 0),
        ({"why_pending": NO_ROOM}, 0, 9),
        (
            {"why_pending": "0/3 nodes are available: 3 node(s) didn't match Pod's node affinity/selector."},
            0,
            0,
        ),
        ({"why_pending": GATED}, 0, 0),
    ],
)
def test_only_a_pod_that_holds_room_on_a_real_node_counts_as_deployed(pod, deployed, waiting):
    cluster = Cluster()
    cluster.quota("a", {CPU: "9"}, used={CPU: "9"})
    cluster.pod("a", "9", **pod)

    tenant = cluster.plan().outcomes["a"].tenant

    assert (tenant.used[CPU], tenant.deployed.get(CPU, 0), tenant.waiting.get(CPU, 0)) == (
        9,
        deployed,
        waiting,
    )


def test_a_deleted_pod_stops_counting_when_its_grace_period_ends():
    cluster = Cluster()
    cluster.pod("a", "9", deletionTimestamp=rfc3339(NOW + 30))

    assert [cluster.plan(NOW + seconds).charge[CPU] for seconds in (29, 30)] == [9, 0]


def test_a_pod_larger_than_every_node_is_not_charged():
    cluster = Cluster()
    cluster.pod("a", "500")
    cluster.pod("a", "8")

    assert cluster.plan().charge[CPU] == 8


def test_pods_that_a_quota_let_in_stay_charged_when_it_is_lowered_before_they_bind():
    cluster = Cluster()
    cluster.quota("a", {CPU: "9"}, used={CPU: "9"})
    cluster.quota("a", {CPU: "1"}, used={CPU: "9"})
    cluster.quota("there-first", {CPU: "1"}, used={CPU: "240"})

    assert cluster.plan().charge[CPU] == 10


def test_a_pool_above_its_ceiling_names_those_who_use_more_than_any_quota():
    cluster = Cluster()
    cluster.quota("unlimited", {"pods": "9"})
    cluster.pod("unlimited", "30")
    cluster.quota("scoped", {CPU: "9"}, scopes=["NotTerminating"])
    cluster.pod("scoped", "9")

    assert "Use beyond any quota: unlimited (30)." in condition(cluster.status(), "OverCeiling")["message"]


def test_a_quota_that_is_emptied_in_the_middle_of_a_round_is_still_restored():
    cluster = Cluster()
    cluster.quota("a", {CPU: "50", "pods": "7"})
    cluster.ask("a", {CPU: "50"})
    (answer,) = cluster.plan().answers
    cluster.quota("a", {})

    status = request_status(answer, cluster.cache.quotas.get("compute", "a"), [], NOW)

    assert status["applied"]["hard"] == {CPU: "50", "pods": "7"}


def test_a_refusal_for_quota_keeps_it_from_being_reclaimed_until_it_is_old():
    cluster = Cluster(reclaim={"enabled": True, "idleFor": "1m"}, perNamespace={"min": {CPU: 1}})
    cluster.quota("a", {CPU: "9"}, used={CPU: "0"})
    cluster.ask("a", {CPU: "9"})
    cluster.settle()
    cluster.refuse("a", {CPU: 8})
    assert [cluster.plan(NOW + seconds).writes for seconds in (300, 600, 900)] == [[], [], []]
    later = [cluster.plan(NOW + seconds).writes for seconds in range(1500, 1800, 30)]
    assert [write.hard for write in next(filter(None, later))] == [{CPU: "1"}]


def test_an_override_can_hold_a_team_down_and_its_room_is_kept_for_it():
    cluster = Cluster(overrides=[{"namespace": "a", "hard": {CPU: 1}, "until": "2999-01-01T00:00:00Z"}])
    cluster.quota("a", {CPU: "8"})
    cluster.ask("b", {CPU: "10"})
    cluster.settle()
    assert (cluster.limit("a"), cluster.limit("b")) == (1, 2)

    cluster.change(overrides=[])
    cluster.settle()

    assert (cluster.limit("a"), cluster.limit("b")) == (8, 2)


def test_an_override_that_does_nothing_is_named_in_the_pool():
    cluster = Cluster(overrides=[{"namespace": "typo", "hard": {CPU: 9}, "until": "2999-01-01T00:00:00Z"}])

    status = cluster.status()

    assert (
        "for typo has no effect: that namespace is not in this pool" in condition(status, "Ready")["message"]
    )


def test_made_up_resources_get_nothing_and_do_not_widen_the_policys_tables():
    cluster = Cluster()
    cluster.ask("a", {f"requests.example.com/thing-{number}": 1 for number in range(64)})

    plan = cluster.plan()

    assert (len(plan.memory.resources), set(plan.writes[0].hard.values())) == (2, {"0"})


def test_a_namespace_cannot_make_quotas_without_end():
    cluster = Cluster()
    for number in range(rejections.MAX_QUOTAS + 3):
        cluster.ask("a", {"pods": 1}, f"request-{number}")

    plan = cluster.plan()

    assert len(plan.writes) == rejections.MAX_QUOTAS
    assert [answer.reason for answer in plan.answers if answer.phase == "Rejected"] == ["TooManyRequests"] * 3


def test_objects_stored_by_the_first_release_are_understood():
    pool, request, quota = yaml.safe_load_all(Path(__file__).with_name("stored-v1alpha1.yaml").read_text())
    cluster = Cluster()
    cluster.cache.pools.put(pool)
    cluster.cache.requests.put(request)
    cluster.cache.quotas.put(quota)
    labels = pool["spec"]["namespaceSelector"]["matchLabels"]
    cluster.cache.namespaces.put({"metadata": {"name": "team-a", "resourceVersion": 1, "labels": labels}})
    until = timestamp(pool["spec"]["overrides"][0]["until"])

    during, after = cluster.plan(until - 1), cluster.plan(until + 1)

    assert (during.writes, during.outcomes["team-a"].tenant.held[CPU]) == ([], 95)
    assert during.answers[0].request.requested_by == "alice"
    assert after.writes[0].hard == {CPU: "40", "pods": "9"}


AMOUNT = st.integers(0, 12)
DRAFT = st.tuples(
    st.none() | AMOUNT, st.none() | AMOUNT, st.sampled_from(["cpu", CPU])
)  # quota, ask, spelling


@settings(max_examples=150, deadline=None)
@given(
    st.lists(st.tuples(AMOUNT, st.lists(DRAFT, max_size=3)), max_size=4),
    st.sampled_from(["MASP", "MaxMin"]),
    st.data(),
)
def test_any_part_of_a_rounds_writes_keeps_the_invariants_and_the_writes_stop(namespaces, policy, data):
    cluster = Cluster(20, policy=policy, relaxFactor={"min": 1, "max": 1})
    used = {}
    for number, (cpu, drafts) in enumerate(namespaces):
        namespace = f"team-{number}"
        cluster.quota(namespace, {"pods": "9"}, "other")
        cluster.pod(namespace, cpu)
        used[namespace] = cpu
        for name, (quota, ask, spelling) in zip("xyz", drafts, strict=False):
            if quota is not None:
                cluster.quota(namespace, {spelling: str(quota)}, name)
            if ask is not None:
                cluster.ask(namespace, {CPU: ask}, name)

    def charge():
        return sum(max(cluster.limit(namespace), cpu) for namespace, cpu in used.items())

    allowed, writes = max(charge(), 20), cluster.plan().writes
    for write in writes:
        ask = cluster.cache.requests.get(write.name, write.namespace).hard[CPU]
        had = write.replaces.hard[CPU] if write.replaces else 0
        assert min(had, ask) <= keys.amounts_of(write.hard)[CPU] <= ask
    cluster.apply(write for write in writes if data.draw(st.booleans()))
    assert charge() <= allowed
    cluster.settle()
    assert charge() <= allowed
