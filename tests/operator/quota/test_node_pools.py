"""A pool whose capacity comes from the limits of Karpenter's NodePools."""

import pytest

from plimsoll_operator.quota.api import names
from plimsoll_operator.quota.api.keys import CPU, MEMORY
from tests.operator.quota.cluster import Cluster

GIB = 2**30
DAEMON = {"ownerReferences": [{"kind": "DaemonSet", "name": "logs", "controller": True}]}


def with_node_pools(limits, **spec):
    cluster = Cluster(None, karpenterNodePools=list(limits), namespaceSelector={"pooled": "yes"}, **spec)
    for name, own in limits.items():
        cluster.put(cluster.cache.node_pools, "", name, spec={"limits": own})
    cluster.namespace("a", pooled="yes")
    return cluster


def add_node(cluster, name, node_pool="general"):
    sizes = {"cpu": "7500m", "memory": "36Gi"}, {"cpu": 8, "memory": "40Gi"}
    cluster.node(name, sizes[0], capacity=sizes[1], labels={names.NODE_POOL: node_pool})


@pytest.mark.parametrize("policy", ["MASP", "Rule", "MaxMin"])
@pytest.mark.parametrize("nodes", [0, 1])
@pytest.mark.parametrize("limits", [{"cpu": 100}, {"memory": "1Ti"}, {}])
def test_what_a_node_pool_does_not_limit_is_not_bounded(limits, nodes, policy):
    cluster = with_node_pools({"general": limits}, policy=policy)
    for number in range(nodes):
        add_node(cluster, f"n{number}")
    cluster.ask("a", {CPU: 20, MEMORY: "200Gi"})
    cluster.settle()

    assert (cluster.limit("a"), cluster.limit("a", MEMORY)) == (20, 200 * GIB)
    status = cluster.status()
    assert set(status["capacity"]) == {f"requests.{name}" for name in limits}
    assert "so it is granted in full" in status["leftOut"][0]


@pytest.mark.parametrize(
    "bound", [{"maxGranted": {MEMORY: "50Gi"}}, {"perNamespace": {"max": {MEMORY: "50Gi"}}}]
)
def test_the_pools_own_bounds_still_hold_there(bound):
    cluster = with_node_pools({"general": {"cpu": 100}}, **bound)
    cluster.ask("a", {CPU: 20, MEMORY: "200Gi"})
    cluster.settle()

    assert cluster.limit("a", MEMORY) == 50 * GIB


@pytest.mark.parametrize("nodes", [1, 3])
def test_a_limit_counts_less_what_nodes_reserve_and_daemon_sets_take(nodes):
    """Ten nodes reach the limits. Each reserves 4Gi, and its DaemonSets take 2Gi."""
    cluster = with_node_pools({"general": {"cpu": 80, "memory": "400Gi"}}, relaxFactor={"max": 1})
    cluster.put(cluster.cache.node_pools, "", "not-ours", spec={"limits": {"cpu": 900}})
    add_node(cluster, "other", "not-ours")
    for number in range(nodes):
        add_node(cluster, f"n{number}")
        cluster.pod("kube-system", {"cpu": "500m", "memory": "2Gi"}, node=f"n{number}", **DAEMON)
    cluster.pod("kube-system", {"cpu": "1", "memory": "1Gi"}, node="n0")
    cluster.ask("a", {MEMORY: "400Gi"})
    cluster.settle()

    assert cluster.status()["capacity"] == {CPU: "69", MEMORY: "339Gi"}
    assert 300 * GIB < cluster.limit("a", MEMORY) <= 339 * GIB


def test_without_a_node_a_usual_overhead_is_assumed_and_a_missing_node_pool_is_named():
    cluster = with_node_pools({"general": {"cpu": 100, "memory": "400Gi"}})
    cluster.change(karpenterNodePools=["general", "typo"])

    status = cluster.status()

    assert status["capacity"] == {CPU: "90", MEMORY: "340Gi"}
    assert "typo adds nothing" in status["leftOut"][0]
