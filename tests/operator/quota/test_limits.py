"""What a tenant with the edit role must not get past, and what a pool's capacity is."""

import json

import pytest

from plimsoll_operator.quota.api import rejections
from plimsoll_operator.quota.api.keys import CPU, MEMORY
from plimsoll_operator.quota.api.records import condition
from plimsoll_operator.quota.api.times import rfc3339
from plimsoll_operator.quota.apply.reservations import within_budget
from tests.operator.quota.cluster import GATED, GPU, NO_ROOM, NOW, Cluster

POLICIES = pytest.mark.parametrize("policy", ["MASP", "Rule", "MaxMin"])
CONTROL_PLANE = {"key": "node-role.kubernetes.io/control-plane"}


def long_keys(batch):
    return {
        f"{'a' * 60}.{'b' * 60}.c{batch}-{n}.storageclass.storage.k8s.io/requests.storage": "1Gi"
        for n in range(64)
    }


@POLICIES
@pytest.mark.parametrize("node", ["", "worker", "made-up"])
def test_force_deleted_pods_never_take_a_team_past_max_granted(policy, node):
    cluster = Cluster(64, policy=policy, maxGranted={CPU: 32})
    cluster.quota("a", {CPU: "8"})
    cluster.ask("a", {CPU: 1000})

    for _ in range(10):
        cluster.settle()
        cluster.pod("a", str(cluster.limit("a")), node=node, deletionTimestamp=rfc3339(NOW))

    assert cluster.limit("a") <= 32 and cluster.plan().charge[CPU] <= 32


@POLICIES
def test_waiting_pods_buy_no_quota_and_what_covers_running_pods_follows_them_down(policy):
    cluster = Cluster(policy=policy, capacity={CPU: 10, GPU: 8}, lending={"enabled": False})
    cluster.quota("holder", {GPU: "4"})
    running = [cluster.pod("a", {"nvidia.com/gpu": 1}) for _ in range(8)]
    for _ in range(16):
        cluster.pod("a", {"nvidia.com/gpu": 1}, NO_ROOM)
    cluster.ask("a", {GPU: 24})
    cluster.settle()
    assert cluster.limit("a", GPU) == 8

    for key in running:
        cluster.cache.pods.gone(key)
    cluster.settle()

    assert cluster.limit("a", GPU) <= 4


@POLICIES
@pytest.mark.parametrize("why", [GATED, NO_ROOM])
def test_pods_on_no_node_in_a_namespace_without_quota_do_not_shut_the_pool(policy, why):
    cluster = Cluster(64, policy=policy)
    for _ in range(60):
        cluster.pod("queue", "4", why)
    cluster.ask("b", {CPU: 4})

    assert cluster.answer("b").granted == {CPU: 4}


@pytest.mark.parametrize("policy", ["MASP", "Rule"])
def test_a_team_that_runs_nothing_does_not_get_every_device(policy):
    cluster = Cluster(policy=policy, capacity={CPU: 10, GPU: 4})
    cluster.ask("first", {GPU: 4})
    cluster.settle()
    cluster.ask("next", {GPU: 2})
    cluster.refuse("next", {GPU: 2})

    cluster.settle()

    assert cluster.limit("first", GPU) <= 2 == cluster.limit("next", GPU)


def test_rotating_keys_does_not_grow_a_quota_without_end():
    cluster = Cluster()
    for batch in range(4):
        cluster.ask("a", long_keys(batch))
        cluster.settle()

    assert len(cluster.cache.quotas.get("compute", "a").hard) == rejections.MAX_QUOTA_KEYS
    assert cluster.answer("a").reason == "TooManyKeys"
    cluster.ask("a", long_keys(0))
    assert cluster.answer("a").phase == "Granted"


def test_changing_quota_name_does_not_leave_quotas_without_end():
    cluster = Cluster()
    for number in range(20):
        cluster.ask("a", {"pods": 1}, quotaName=f"quota-{number}")
        cluster.settle()

    assert (len(cluster.cache.quotas.within("a")), cluster.answer("a").reason) == (16, "TooManyQuotas")


def test_no_tenants_can_swell_the_reservations_in_the_pools_status():
    cluster = Cluster()
    for number in range(16 * 8):
        cluster.ask(f"team-{number // 16}", long_keys(number), f"request-{number}")
    cluster.quota("z", {CPU: "1"} | {key: "1Gi" for batch in range(60) for key in long_keys(batch)})
    cluster.ask("z", {CPU: 2})

    taken = within_budget(cluster.plan().writes, [])

    assert len(json.dumps([write.reservation() for write in taken])) < 300_000
    assert taken[-1].reservation()["hard"] == {CPU: "2"}


def test_a_quota_that_another_controller_keeps_is_not_taken_over():
    cluster = Cluster()
    cluster.quota("a", {"pods": "1500"}, "gke-resource-quotas")
    cluster.ask("a", {"pods": 2000}, "gke-resource-quotas")

    assert (cluster.plan().writes, cluster.answer("a").reason) == ([], "ForeignQuota")


@pytest.mark.parametrize(
    ("spec", "cores"),
    [
        ({}, 32),
        ({"nodeSelector": {"kubernetes.io/os": "linux"}}, 32),
        ({"nodeSelector": {"matchExpressions": [{"key": "spot", "operator": "DoesNotExist"}]}}, 32),
        ({"tolerations": [CONTROL_PLANE | {"operator": "Exists"}]}, 56),
        ({"nodeSelector": {"type": "virtual-kubelet"}}, 1000),
    ],
)
def test_a_tainted_node_counts_only_if_the_pool_selects_or_tolerates_it(spec, cores):
    cluster, linux = Cluster(None, **spec), {"kubernetes.io/os": "linux"}
    cluster.node("worker", {"cpu": 32}, {"key": "soft", "effect": "PreferNoSchedule"}, labels=linux)
    cluster.node("master", {"cpu": 24}, CONTROL_PLANE, labels=linux)
    cluster.node(
        "virtual",
        {"cpu": 1000},
        {"key": "virtual-kubelet.io/provider"},
        labels=linux | {"type": "virtual-kubelet"},
    )

    status = cluster.status()

    assert status["capacity"][CPU] == str(cores)
    assert ("tainted virtual-kubelet.io/provider: virtual." in " ".join(status["leftOut"])) == (cores < 1000)


@pytest.mark.parametrize(
    ("taint", "devices"),
    [
        ({"key": "nvidia.com/gpu"}, 4),
        ({"key": "sku", "value": "gpu"}, 4),
        ({"key": "virtual-kubelet.io/provider"}, 0),
    ],
)
def test_devices_count_despite_their_usual_taint(taint, devices):
    cluster = Cluster(None)
    cluster.node("gpu", {"cpu": 64, "nvidia.com/gpu": 4}, taint)

    capacity = cluster.plan().capacity

    assert (capacity[CPU], capacity.get(GPU, 0)) == (0, devices)


def test_advice_for_admins_names_only_the_keys_that_it_concerns():
    cluster = Cluster(None, maxGranted={MEMORY: "1Gi"})
    cluster.node("worker", {"cpu": 8, "memory": "32Gi"})
    cluster.ask("a", {CPU: 20})
    cluster.ask("b", {MEMORY: "20Gi"})
    cluster.settle()

    message = condition(cluster.status(), "Exhausted")["message"]

    assert (
        "for requests.memory: raise the pool's maxGranted." in message
        and "for requests.cpu: only nodes" in message
    )


def test_no_made_up_key_widens_the_policys_tables():
    cluster = Cluster()
    made_up = (
        "limits.a.storageclass.storage.k8s.io/persistentvolumeclaims",
        "count/limits.a",
        "requests.a/b",
    )
    cluster.ask("a", dict.fromkeys(("limits.cpu", *made_up), 1))

    assert cluster.plan().resources == [CPU, MEMORY, "limits.cpu"]
    assert cluster.answer("a").granted[made_up[0]] == 1
