"""The fields and conditions of a QuotaPool."""

import time

import pytest

from e2e.quota.helpers import (
    CPU,
    FIXED,
    MAX_MIN,
    MEMORY,
    Team,
    condition,
    cores,
    eventually,
    kubectl,
    refusal,
)
from plimsoll_operator.quota.api.times import rfc3339
from plimsoll_sandbox import manifests

LATER = "2999-01-01T00:00:00Z"


def override(team, cpu, until=LATER):
    return {"namespace": team.name, "hard": {CPU: cpu}, "until": until, "reason": "incident"}


def test_capacity_is_the_nodes_less_what_pods_outside_the_pool_request(new_pool, api):
    pool = new_pool()
    node = pool.add_node(cpu="8")
    pool.add_node(cpu="4")
    Team(api).run_pod("3", nodeName=node)
    pool.team().run_pod("2", nodeName=node)

    status = pool.until(lambda status: (status["capacity"][CPU], status["used"][CPU]) == ("9", "2"))

    assert status["granted"][CPU] == "2"  # a namespace with no quota is charged its use


def test_a_node_selector_may_be_a_plain_map_of_labels(new_pool):
    pool = new_pool(nodeSelector={"plain": "map"})
    pool.add_node(cpu="7", labels={"plain": "map"})

    pool.until(lambda status: status["capacity"][CPU] == "7")


@pytest.mark.parametrize("policy", ["MASP", "MaxMin"])
def test_losing_nodes_stops_new_grants_and_shrinks_no_quota(new_pool, api, policy):
    pool = new_pool(policy=policy)
    nodes = [pool.add_node(cpu="8") for _ in range(3)]
    first, second = pool.team(), pool.team()
    first.file({CPU: "12"})
    first.until_granted(12)
    first.run_pod("12")
    pool.until(lambda status: status["used"][CPU] == "12")
    first.until_running(1)

    api.delete(f"/api/v1/nodes/{nodes[0]}")
    api.patch(
        f"/api/v1/nodes/{nodes[1]}/status",
        {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}},
    )
    pool.until(lambda status: status["capacity"][CPU] == "8")

    assert second.ask({CPU: "1"})["phase"] == "Waiting"
    assert first.hard() == {CPU: "12"}
    exhausted = pool.until_condition("Exhausted")
    assert exhausted["reason"] == "WaitingForNodes"
    assert "node autoscaler" in exhausted["message"] and "spec.capacity" in exhausted["message"]


@pytest.mark.parametrize(
    ("spec", "granted", "reason"),
    [
        ({"maxGranted": {CPU: "6"}}, 6, "MaxGranted"),
        ({"perNamespace": {"max": {"cpu": 3}}}, 3, "NamespaceMax"),
        ({"relaxFactor": {"min": 2, "max": 2}}, 20, "PoolFull"),
        ({"relaxFactor": {"min": 2, "resources": {"cpu": {"min": 1.5, "max": 1.5}}}}, 15, "PoolFull"),
    ],
    ids=["maxGranted", "perNamespace.max", "relaxFactor", "relaxFactor by resource"],
)
def test_a_limit_of_the_pool_bounds_the_grant_and_is_named(new_pool, spec, granted, reason):
    team = new_pool("10", **MAX_MIN, **spec).team()

    status = team.ask({CPU: "50"})

    assert (cores(team.hard()), condition({"status": status}, "Granted")["reason"]) == (granted, reason)


def test_the_basic_share_is_granted_unused_and_object_counts_can_be_capped(new_pool):
    team = new_pool("100", perNamespace={"min": {CPU: "70"}, "max": {"pods": 10}}).team()

    granted = team.ask({CPU: "90", "pods": 50})["granted"]

    assert cores(granted) >= 70
    assert granted["pods"] == "10"


def test_an_override_applies_above_every_limit_is_charged_and_expires(new_pool):
    pool = new_pool("10", **MAX_MIN, maxGranted={CPU: "10"}, perNamespace={"max": {CPU: "5"}})
    team, other = pool.team(), pool.team()
    team.ask({CPU: "4"})

    pool.change(overrides=[override(team, "90")])

    assert "An override sets requests.cpu to 90" in team.until_granted(90)["message"]
    assert pool.until(lambda status: status["granted"][CPU] == "90")
    assert other.ask({CPU: "2"})["phase"] == "Waiting"
    pool.change(overrides=[override(team, "90", until=rfc3339(time.time() + 1))])
    team.until_granted(4)
    other.until_granted(2)


def test_the_end_of_an_override_cuts_no_quota_below_its_use(new_pool, api):
    pool = new_pool("10", **FIXED)
    team = pool.team()
    team.ask({CPU: "2"})
    pool.change(overrides=[override(team, "30")])
    team.until_granted(30)
    pod = team.run_pod("20")
    pool.until(lambda status: status["used"][CPU] == "20")

    pool.change(overrides=[])

    team.until_granted(20)
    api.delete(pod)
    team.until_granted(2)


def test_an_override_works_for_a_namespace_that_never_filed_a_request(new_pool, api):
    pool = new_pool("10")
    team = pool.team()
    team.give_quota({"cpu": "2", "pods": "5"})

    pool.change(overrides=[override(team, "30")])
    eventually(team.hard, lambda hard: hard == {"cpu": "30", "pods": "5"})
    pool.change(overrides=[])

    eventually(team.hard, lambda hard: hard == {"cpu": "2", "pods": "5"})
    assert "labels" not in api.get(team.quota_path)["metadata"]


def test_a_namespace_in_two_pools_counts_once_and_both_say_so(new_pool, api):
    older, younger = new_pool("10"), new_pool("100")
    team = Team(api, older.labels | younger.labels)

    status = team.ask({CPU: "2"})

    assert (status["pool"], condition({"status": status}, "Conflict")["status"]) == (older.name, "True")
    for pool, charged in ((older, "2"), (younger, "0")):
        message = pool.until_condition("Conflict")["message"]
        assert team.name in message and f"count only for {older.name}" in message
        pool.until(lambda status, charged=charged: status["granted"][CPU] == charged)


def test_a_node_in_two_pools_counts_once_and_both_say_so(new_pool):
    older, younger = new_pool(), new_pool()
    younger.add_node(cpu="4")
    node = older.add_node(cpu="8", labels=older.labels | younger.labels)

    for pool, capacity in ((older, "8"), (younger, "4")):
        conflict = pool.until_condition("Conflict")
        assert (conflict["reason"], node in conflict["message"]) == ("SharedNodes", True)
        assert pool.until()["capacity"][CPU] == capacity


def test_a_pool_that_starts_above_its_ceiling_names_the_largest_idle_holders(new_pool):
    pool = new_pool("10", **FIXED)
    small, large, busy = pool.team(), pool.team(), pool.team()
    for team, cpu in ((small, "5"), (large, "30"), (busy, "40")):
        team.give_quota({CPU: cpu})
    busy.run_pod("40")
    pool.until(lambda status: (status["granted"][CPU], status["used"][CPU]) == ("75", "40"))

    assert f"holders: {large.name} (30), {small.name} (5)." in pool.until_condition("OverCeiling")["message"]
    assert large.ask({CPU: "30"})["phase"] == "Granted"


def test_recommend_changes_no_quota_and_shows_what_it_would_do(new_pool, api, operator):
    pool = new_pool("10", **MAX_MIN, mode="Recommend")
    holder, newcomer = pool.team(), pool.team()
    holder.give_quota({CPU: "9"})
    before = api.get(holder.quota_path)

    assert holder.ask({CPU: "2"})["granted"] == {CPU: "2"}
    newcomer.file({CPU: "20"})
    status = newcomer.until_granted(8)

    assert status["message"].startswith("Recommendation only")
    assert condition({"status": status}, "Enforced")["reason"] == "RecommendOnly"
    pool.change(overrides=[override(holder, "3")])
    pool.after_a_round(operator)
    assert (api.get(holder.quota_path), newcomer.hard()) == (before, None)
    pool.change(mode="Enforce", overrides=[])
    eventually(lambda: (holder.hard(), newcomer.hard()), lambda hard: hard == ({CPU: "2"}, {CPU: "8"}))


def test_kubectl_shows_the_figures_the_reason_and_the_events(new_pool, sandbox):
    pool = new_pool("10", **MAX_MIN)
    team = pool.team()
    team.file({CPU: "12", MEMORY: "1Gi"})
    request = ("-n", team.name, "quotarequests")

    kubectl(sandbox.plane, "wait", *request, "compute", "--for=condition=Enforced", "--timeout=60s")

    header, row = (line.split() for line in kubectl(sandbox.plane, "get", *request).splitlines())
    assert header[:4] == ["NAME", "ASKED", "GRANTED", "PHASE"]
    assert row[:4] == ["compute", "cpu=12,memory=1Gi", "cpu=10,memory=1Gi", "PartiallyGranted"]
    team.until_event("PartiallyGranted")
    described = kubectl(sandbox.plane, "describe", *request)
    assert "admin asked for cpu=12,memory=1Gi. You have 10 of 12 cpu" in described.split("Events:")[1]
    team.api.create(
        manifests.pod(team.name, "p", manifests.pod_template(requests={"cpu": "3", "memory": "1Gi"}))
    )
    pool.until(lambda status: status["used"][CPU] == "3")
    header, row = (
        line.split() for line in kubectl(sandbox.plane, "get", "quotapools", pool.name).splitlines()
    )
    assert header[1:6] == ["CAPACITY", "CHARGED", "USED", "RELAX", "FACTOR"]
    assert row[1:5] == ["cpu=10,memory=1Ti", "cpu=10,memory=1Gi", "cpu=3,memory=1Gi", "cpu=1.00,memory=1.00"]


def test_metrics_cover_decisions_waiting_the_factor_and_idle_quota(new_pool, operator):
    pool = new_pool("10", **MAX_MIN)
    team = pool.team()
    team.ask({CPU: "12"})
    team.run_pod("3")

    def metric(name, **labels):
        return operator.metric(f"plimsoll_quota_{name}", pool=pool.name, **labels)

    eventually(lambda: metric("idle", resource=CPU), lambda idle: idle == 7)
    assert metric("decisions_total", phase="PartiallyGranted") == metric("decision_seconds_count") == 1
    assert metric("relax_factor", resource=CPU) == metric("requests", phase="PartiallyGranted") == 1
    assert metric("longest_wait_seconds") > 0
    pool.change(capacity={CPU: "20"})
    eventually(lambda: metric("wait_seconds_sum"), bool)


def test_capacity_follows_the_limits_of_karpenters_node_pools(new_pool, api):
    pool = new_pool(karpenterNodePools=["general", "spot"])
    pool.until(lambda status: "NodePool general adds nothing" in status["leftOut"][0])
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    api.apply(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": "nodepools.karpenter.sh"},
            "spec": {
                "group": "karpenter.sh",
                "scope": "Cluster",
                "names": {"kind": "NodePool", "plural": "nodepools"},
                "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
            },
        }
    )
    eventually(lambda: api.find("/apis/karpenter.sh/v1/nodepools"), bool)

    for name, cpu in (("general", 100), ("spot", "60")):
        spec = {"limits": {"cpu": cpu, "memory": "100Gi"}}
        api.create(
            {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": spec}
        )

    assert pool.until(lambda status: status["capacity"] == {CPU: "144", MEMORY: "170Gi"})["leftOut"] == []


def test_nested_groups_are_stored_checked_and_kept_to(new_pool, api):
    inner = {"name": "web", "namespaceSelector": {"matchLabels": {"tier": "web"}}, "max": {CPU: "8"}}
    pool = new_pool(
        "100", policy="Rule", groups=[{"name": "shop", "guaranteed": {CPU: "40"}, "groups": [inner]}]
    )

    status = Team(api, pool.labels | {"tier": "web"}).ask({CPU: "30"})

    assert (status["granted"], condition({"status": status}, "Granted")["reason"]) == ({CPU: "8"}, "GroupMax")
    found = pool.until(lambda status: status["granted"][CPU] == "8")
    assert (found["policy"], [group["name"] for group in found["groups"]]) == ("Rule", ["shop", "shop/web"])
    typo = [{"name": "shop", "groups": [inner | {"wieght": 2}]}]
    assert "unknown field `wieght`" in refusal(lambda: pool.change(groups=typo))


def test_rounds_that_fail_show_in_ready_and_in_a_metric(new_pool, api, operator):
    pool = new_pool("10")
    pool.until()
    kinds = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": pool.name}}
    rule = {"apiGroups": ["plimsoll.dev"], "apiVersions": ["*"], "operations": ["UPDATE"]}
    rule |= {"resources": ["quotapools/status"], "resourceNames": [pool.name]}
    check = {
        "expression": "object.status.capacity == oldObject.status.capacity",
        "message": "stands in for etcd",
    }
    spec = {"matchConstraints": {"resourceRules": [rule]}, "validations": [check]}
    api.create(kinds | {"kind": "ValidatingAdmissionPolicy", "spec": spec})
    spec = {"policyName": pool.name, "validationActions": ["Deny"]}
    binding = api.create(kinds | {"kind": "ValidatingAdmissionPolicyBinding", "spec": spec})
    change = {"status": {"capacity": {CPU: "1"}}}
    eventually(lambda: refusal(lambda: api.patch(f"{pool.path}/status", change, dryRun="All")), bool)

    pool.change(capacity={CPU: "20"})

    ready = eventually(
        lambda: condition(api.get(pool.path), "Ready"), lambda found: found["status"] == "False"
    )
    assert (ready["reason"], "stands in for etcd" in ready["message"]) == ("RoundsFailing", True)
    assert operator.metric("plimsoll_quota_round_failures_total", pool=pool.name) >= 3
    api.delete(api.path_of(binding))
    pool.until_condition("Ready")
