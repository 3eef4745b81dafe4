"""Rounds on a cache that is built by hand, for the cases that are too many to run on a cluster."""

import itertools
import time
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from plimsoll_kube.objects.core import as_node, as_pod
from plimsoll_operator.quota.api import keys, names, rejections
from plimsoll_operator.quota.api.keys import CPU
from plimsoll_operator.quota.api.records import condition, timestamp
from plimsoll_operator.quota.cache.cluster import ClusterCache
from plimsoll_operator.quota.plan.planner import plan_round
from plimsoll_operator.quota.status.pools import pool_status
from plimsoll_operator.quota.status.requests import request_status, rfc3339
from plimsoll_policy.quota import Memory, load_model

MODEL = load_model()
NOW = time.time() + 86400  # long after any pod of these tests has settled


class Cluster:
    def __init__(self, cpu=10, **spec):
        self.cache, self.memory, self._versions = ClusterCache(), Memory(), itertools.count(1)
        self.spec = {"namespaceSelector": {}, "capacity": {CPU: cpu}, "policy": "MaxMin"}
        self.change(**spec)

    def _put(self, store, namespace, name, metadata=None, **parts):
        version = next(self._versions)
        known = {"name": name, "namespace": namespace, "resourceVersion": version, "generation": version}
        store.put({"metadata": known | (metadata or {}), **parts})
        if namespace:
            self._put(self.cache.namespaces, "", namespace)

    def change(self, **spec):
        self.spec |= spec
        self._put(self.cache.pools, "", "general", spec=self.spec)

    def quota(self, namespace, hard, name="compute", *, enforced=None, used=None, metadata=None):
        status = {"hard": enforced or hard, "used": used}
        self._put(self.cache.quotas, namespace, name, metadata, spec={"hard": hard}, status=status)

    def ask(self, namespace, hard, name="compute"):
        self._put(self.cache.requests, namespace, name, spec={"hard": hard})

    def pod(self, namespace, cpu, why_pending=None):
        scheduled = {
            "type": "PodScheduled",
            "status": "False" if why_pending else "True",
            "message": why_pending or "",
        }
        body = {
            "spec": {"containers": [{"resources": {"requests": {"cpu": cpu}}}]},
            "status": {"conditions": [scheduled]},
        }
        self.cache.pods.changed(f"{namespace}/{next(self._versions)}", as_pod(body))

    def plan(self, now=NOW):
        plan = plan_round(
            self.cache.pools.get("general"), self.cache, self.memory, model=MODEL, paused={}, now=now
        )
        self.memory = plan.memory
        return plan

    def status(self):
        return pool_status(
            self.cache.pools.get("general"), self.cache.membership.shares["general"], self.plan(), NOW
        )

    def apply(self, writes):
        for write in writes:
            used = keys.texts(write.replaces.used) if write.replaces else None
            metadata = {"annotations": write.notes, "labels": {names.MANAGED: "true"}}
            self.quota(write.namespace, write.hard, write.name, used=used, metadata=metadata)

    def settle(self):
        for _ in range(20):
            if not (writes := self.plan().writes):
                return
            self.apply(writes)
        pytest.fail("the writes never stop")

    def limit(self, namespace):
        return min(
            (q.hard[CPU] for q in self.cache.quotas.within(namespace).values() if CPU in q.hard), default=0
        )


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
    ("why_pending", "deployed"),
    [
        (None, True),
        ("0/3 nodes are available: 3 Insufficient cpu.", True),
        ("0/3 nodes are available: 3 node(s) didn't match Pod's node affinity/selector.", False),
        ("Scheduling is blocked due to non-empty scheduling gates", False),
    ],
)
def test_only_a_pod_that_room_would_start_counts_as_deployed(why_pending, deployed):
    cluster = Cluster(policy="MASP")
    cluster.quota("a", {CPU: "9"})
    cluster.pod("a", "9", why_pending)

    cluster.plan()
    plan = cluster.plan(NOW + 3600)

    assert plan.used[CPU] == 9
    assert (plan.memory.of_tenants.usual[0, 0] > 0) == deployed


def test_a_pod_larger_than_every_node_is_neither_deployed_nor_charged():
    cluster = Cluster()
    cluster.cache.node_changed("node", as_node({"status": {"allocatable": {"cpu": "8"}}}))
    cluster.pod("a", "500", "0/1 nodes are available: 1 Insufficient cpu.")
    cluster.pod("a", "8", "0/1 nodes are available: 1 Insufficient cpu.")
    cluster.ask("a", {CPU: "500"})

    cluster.settle()

    assert (cluster.plan().tenants[0].deployed[CPU], cluster.limit("a")) == (8, 10)


def test_a_pool_above_its_ceiling_names_those_who_use_more_than_any_quota():
    cluster = Cluster()
    cluster.quota("unlimited", {"pods": "9"})
    cluster.pod("unlimited", "30")

    assert "Use beyond any quota: unlimited (30)." in condition(cluster.status(), "OverCeiling")["message"]


def test_use_that_no_known_pod_explains_counts_as_deployed_only_once_it_lasts():
    cluster = Cluster()
    cluster.quota("a", {CPU: "9"}, used={CPU: "0"})
    before = time.time()

    cluster.quota("a", {CPU: "9"}, used={CPU: "9"})

    assert [cluster.plan(now).tenants[0].deployed[CPU] for now in (before, NOW)] == [0, 9]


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
    message = (
        'pods "web-1" is forbidden: exceeded quota: compute, requested: cpu=8, used: cpu=0, limited: cpu=1'
    )
    cluster.cache.event_changed("a/web.1", {"message": message, "lastTimestamp": rfc3339(NOW)})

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

    assert (during.writes, during.tenants[0].held[CPU]) == ([], 95)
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
