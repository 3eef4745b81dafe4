from dataclasses import replace

import pytest

from plimsoll_policy.placement import Node, Placer, node_loads
from tests.policy.placement.rig import FROZEN_MODEL, GIB, ledger_of, pod, run

NOW = 600
pytestmark = pytest.mark.parametrize("policy", ["irl", "lpv"])


def cluster(requested, used, displaced):
    """n0 has the displaced pods, and each later node a pod that requests and uses so many of its 16 cores."""
    ledger = ledger_of(1 + len(requested))
    pods = [pod(f"old-{name}", name, cpu=cpu, revision=name) for name, cpu in displaced.items()]
    for each in pods:
        run(ledger, each, "n0")
    for number, cpu in enumerate(requested, start=1):
        pods.append(pod(f"other-{number}", cpu=cpu))
        run(ledger, pods[-1], f"n{number}")
    for now in 300, NOW:
        usage = [[cores, GIB] for cores in [0.5] * len(displaced) + used]
        ledger.pods_sampled([each.uid for each in pods], usage, now, 300, now)
    return ledger


def taint(ledger, leaving=True):
    ledger.node_seen(Node(name="n0", zone="z0", cpu=16, memory=64 * GIB, leaving=leaving))


def place(ledger, policy, name, cpu, goal="pack"):
    """Where its replacement goes, of the other nodes that fit it. None if none does."""
    loads, new = node_loads(ledger), pod(f"new-{name}", name, cpu=cpu, revision=name)
    fitting = [
        n for n, has in zip(loads.names, loads.requested[:, 0], strict=True) if has + cpu <= 16 and n != "n0"
    ]
    if not fitting:
        return None
    node = fitting[Placer(ledger, FROZEN_MODEL, policy, goal).rank(new, fitting, NOW).best]
    ledger.pod_bound(new, node, NOW)
    return node


@pytest.mark.parametrize("heard_first", ["taint", "event"])
def test_a_replacement_goes_where_karpenter_planned_and_the_next_pod_is_free_again(policy, heard_first):
    ledger = cluster([12, 4], [3, 1], {"web": 1})
    news = [lambda: taint(ledger), lambda: ledger.drains.nominated("old-web", "n2")]
    for tell in news if heard_first == "taint" else reversed(news):
        tell()
    assert place(ledger, policy, "web", 1) == "n2"
    assert not ledger.drains.by_workload


def test_the_plan_is_not_followed_onto_a_node_that_would_turn_hot(policy):
    ledger = cluster([12, 4], [3, 12.5], {"web": 1})
    taint(ledger)
    ledger.drains.nominated("old-web", "n2")
    assert place(ledger, policy, "web", 1) == "n1"


def test_a_risk_of_heat_is_no_reason_to_take_the_room_of_another_replacement(policy):
    """Otherwise a node is bought for the large pod, and drained again, for as long as the risk lasts."""
    ledger = cluster([12, 12.5], [3, 12.9], {"small": 1, "large": 4})
    taint(ledger)
    assert [place(ledger, policy, "small", 1), place(ledger, policy, "large", 4)] == ["n2", "n1"]


@pytest.mark.parametrize("why", ["no drain", "called off", "only cordoned"])
def test_without_a_drain_a_nomination_steers_nothing(policy, why):
    ledger = cluster([12, 4], [3, 1], {"web": 1})
    ledger.drains.nominated("old-web", "n2")
    if why != "no drain":
        taint(ledger)
        taint(ledger, leaving=why != "called off")
        for now in NOW, NOW + 3600:
            ledger.drains.expire(now)
    assert place(ledger, policy, "web", 1) == "n1"


@pytest.mark.parametrize(("drain", "large_goes_to"), [("tainted", "n1"), ("deleted", "n1"), ("unseen", None)])
def test_a_small_replacement_leaves_the_only_gap_that_a_large_one_fits(policy, drain, large_goes_to):
    """Only n1 has room for the large pod. It is also the fuller by memory, which draws the small one."""
    ledger = cluster([12, 12.5], [3, 3], {"small": 1, "large": 4})
    run(ledger, replace(pod("cache", cpu=0), memory_request=40 * GIB), "n1")
    ledger.pods_sampled(["cache"], [[0, 10 * GIB]], NOW, 300, NOW)
    if drain == "tainted":
        taint(ledger)
    for name in "small", "large":
        ledger.pod_gone(f"old-{name}", NOW)
    if drain == "deleted":
        ledger.node_gone("n0")
    place(ledger, policy, "small", 1)
    assert place(ledger, policy, "large", 4) == large_goes_to


def test_a_small_shard_leaves_the_gap_of_its_large_sibling(policy):
    ledger = cluster([12, 12.5], [3, 3], {})
    run(ledger, replace(pod("cache", cpu=0), memory_request=40 * GIB), "n1")
    ledger.pods_sampled(["cache"], [[0, 10 * GIB]], NOW, 300, NOW)
    for cpu in 1, 4:
        run(ledger, pod(f"old-{cpu}", "db", cpu=cpu, revision="db"), "n0")
    taint(ledger)
    assert place(ledger, policy, "db", 1) == "n2"
    assert [each.request[0] for each in ledger.drains.by_workload["db"]] == [4]


def test_the_plan_gives_a_node_no_more_pods_than_it_has_slots(policy):
    ledger = cluster([2, 2], [1, 1], {"a": 1, "b": 1, "c": 1})
    ledger.node_seen(Node(name="n1", zone="z0", cpu=16, memory=64 * GIB, slots=3))
    taint(ledger)
    place(ledger, policy, "a", 1)
    assert [ledger.drains.by_workload[name][0].target for name in "bc"] == ["n1", "n2"]
