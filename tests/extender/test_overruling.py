"""The goal, the hot line, and the scores that outweigh a pod's preferences."""

import pytest
import yaml

from plimsoll_extender.scoring import OVERRULING
from plimsoll_kube.objects.core import as_node
from plimsoll_policy.load import node_loads
from plimsoll_sandbox.chart import named, render
from tests.extender.rig import Rig, node, pod

TERM = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "kubernetes.io/hostname"}
APART = {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"podAffinityTerm": TERM}]}}


def scores(rig, arrival, names=None):
    return {score["Host"]: score["Score"] for score in rig.ask("/prioritize", arrival, names)}


def one_overloaded(nodes=3, **settings):
    rig = Rig(nodes, **settings)
    rig.sample(dict.fromkeys(rig.names, 0.28) | {"n0": 0.97})
    return rig


@pytest.mark.parametrize("goal", ["spread", "pack"])
@pytest.mark.parametrize("nodes", [4, 120])
def test_an_overloaded_node_is_scored_below_anything_that_a_preference_can_make_up(goal, nodes):
    given = scores(one_overloaded(nodes, goal=goal), pod(affinity=APART))
    assert given.pop("n0") <= 10 - OVERRULING
    assert set(given.values()) <= set(range(1, 11))


def test_that_score_outweighs_every_plugin_of_the_chart_s_scheduler():
    config = named(render("1.34.3", {}), "ConfigMap", "plimsoll-scheduler")["data"]["config.yaml"]
    config = yaml.safe_load(config)
    plugins = sum(plugin["weight"] for plugin in config["profiles"][0]["plugins"]["multiPoint"]["enabled"])
    assert (OVERRULING - 10) * 10 * config["extenders"][0]["weight"] > 100 * (plugins + 3)


def test_scores_stay_from_one_to_ten_until_some_pod_has_a_preference():
    rig = one_overloaded()
    assert sorted(scores(rig, pod()).values()) == [8, 9, 10]
    rig.bind(pod(affinity=APART), "n1")
    assert scores(rig, pod())["n0"] < 0


def test_when_every_node_is_overloaded_preferences_decide_and_no_node_is_ruled_out():
    rig = Rig(2, load_filter=True)
    rig.sample({"n0": 0.97, "n1": 0.95})
    assert sorted(scores(rig, pod(affinity=APART)).values()) == [9, 10]
    assert rig.ask("/filter", pod())["NodeNames"] == rig.names


def test_the_hot_line_is_a_setting():
    for line, hot in ((0.85, 0.9), 0), ((0.5, 0.9), 1):
        rig = Rig(2, hot=line, load_filter=True)
        rig.sample({"n0": 0.6, "n1": 0.1})
        assert rig.metric("hot_nodes") == len(rig.ask("/filter", pod())["FailedNodes"]) == hot


def half_full(goal):
    rig = Rig(3, goal=goal)
    for name in ["n0"] * 10 + ["n1"] * 6 + ["n2"] * 2:
        rig.bind(pod("500m"), name, running_since=rig.now - 60)
    rig.sample({"n0": 5 / 16, "n1": 3 / 16, "n2": 1 / 16})
    return rig


def test_packing_consolidates_even_when_every_node_is_under_used():
    assert "n2" not in half_full("pack").burst([pod("200m") for _ in range(6)])
    assert half_full("spread").ranked(pod())[0] != "n0"


@pytest.mark.parametrize(
    "taint",
    [
        {"key": "DeletionCandidateOfClusterAutoscaler", "effect": "PreferNoSchedule"},
        {"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"},
        {"key": "karpenter.sh/disrupted", "effect": "NoSchedule"},
    ],
    ids=lambda taint: taint["key"],
)
def test_even_a_pod_that_tolerates_everything_avoids_a_node_that_is_about_to_be_removed(taint):
    rig = half_full("pack")
    rig.cluster.node_changed("n0", as_node(node("n0", taints=[taint])))
    assert rig.ranked(pod(tolerations=[{"operator": "Exists"}]))[-1] == "n0"
    rig.cluster.node_changed("n0", as_node(node("n0")))
    assert not node_loads(rig.cluster.ledger).leaving.any()
