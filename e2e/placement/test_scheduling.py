"""The real kube-scheduler, with the chart's configuration, calling the real extender."""

from collections import Counter

import pytest

from e2e.placement.helpers import HOSTNAME, PREFIX, loads, post
from plimsoll_sandbox import manifests
from plimsoll_sandbox.processes import wait_for

WARM = 6  # of a node's 8 cores: far above the others, and under the hot line


def prefer(kind, **term):
    return {kind: {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, **term}]}}


def beside(app):
    return {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": HOSTNAME}


def test_real_load_outranks_what_the_resource_plugins_make_of_requests(case):
    padded, _ = case.add_nodes(0, 6.5)
    case.deploy("padded", 1, cpu="7", uses="100m", nodeName=padded)
    wait_for("its real use to show", lambda: loads(case.extender, [padded])[padded] < 0.1)
    decided = case.extender.metric(f"{PREFIX}decisions_total")
    assert case.place("ours") == padded
    assert case.place("stock", schedulerName="default-scheduler") != padded
    assert case.extender.metric(f"{PREFIX}decisions_total") == decided + 1


def test_the_weakest_node_affinity_wins_over_load(case):
    *_, warm = case.add_nodes(*[0] * 11, WARM)
    on_warm = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [warm]}]}
    anywhere = {"weight": 99, "preference": {"matchExpressions": [{"key": HOSTNAME, "operator": "Exists"}]}}
    affinity = prefer("nodeAffinity", preference=on_warm)
    affinity["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"].append(anywhere)
    assert case.place("fussy", affinity=affinity) == warm  # by one point in a hundred


def test_load_decides_among_the_nodes_that_a_pod_prefers_even_outside_the_best_ten(case):
    case.add_nodes(*[0] * 12)
    cooler, hotter = case.add_nodes(4, 6.5, zones="b")
    case.deploy("padded", 1, cpu="6", uses="1m", nodeName=cooler)
    wait_for("its real use to show", lambda: loads(case.extender, [cooler])[cooler] < 0.6)
    case.add_nodes(*[6] * 7)  # so that the two fall in different bands
    in_b = {"matchExpressions": [{"key": manifests.ZONE, "operator": "In", "values": ["b"]}]}
    assert case.place("fussy", affinity=prefer("nodeAffinity", preference=in_b)) == cooler != hotter


def test_preferred_pod_affinity_and_anti_affinity_win_over_load(case):
    cool, warm = case.add_nodes(0, WARM)
    case.deploy("rival", 1, nodeName=cool)
    case.deploy("friend", 1, nodeName=warm)
    assert case.place("near", affinity=prefer("podAffinity", podAffinityTerm=beside("friend"))) == warm
    assert case.place("far", affinity=prefer("podAntiAffinity", podAffinityTerm=beside("rival"))) == warm
    assert case.place("indifferent") == cool


def test_a_prefer_no_schedule_taint_wins_over_load(case):
    (cool,) = case.add_nodes(0, taints=[{"key": "spare", "effect": "PreferNoSchedule"}])
    (warm,) = case.add_nodes(WARM)
    assert case.place("plain") == warm
    assert case.place("tolerant", tolerations=[{"key": "spare", "operator": "Exists"}]) == cool


def test_a_soft_spread_constraint_wins_over_load(case):
    *_, warm = case.add_nodes(0, 0, 0, WARM, zones="aaab")
    constraint = beside("spread") | {
        "topologyKey": manifests.ZONE,
        "maxSkew": 1,
        "whenUnsatisfiable": "ScheduleAnyway",
    }
    assert case.deploy("spread", 6, topologySpreadConstraints=[constraint])[warm] == 3


def test_an_evicted_replica_does_not_return_to_a_hot_node_for_its_anti_affinity(case):
    hot, *_ = nodes = case.add_nodes(*[2.1] * 4)
    apart = prefer("podAntiAffinity", podAffinityTerm=beside("web"))
    assert case.deploy("web", 4, affinity=apart) == Counter(nodes)
    case.api.patch(f"/api/v1/nodes/{hot}", {"metadata": {"annotations": {f"{manifests.PREFIX}cpu": "7.7"}}})
    wait_for("the heat to show", lambda: loads(case.extender, [hot])[hot] > 0.95)
    (evicted,) = case.api.items(case.pods, fieldSelector=f"spec.nodeName={hot}")
    case.api.delete(f"{case.pods}/{evicted['metadata']['name']}")

    def placed():
        pods = case.api.items(case.pods, fieldSelector="spec.nodeName!=")
        found = [
            pod["spec"]["nodeName"] for pod in pods if pod["metadata"]["uid"] != evicted["metadata"]["uid"]
        ]
        return len(found) == 4 and found

    assert hot not in wait_for("its replacement", placed)


def test_no_preference_puts_a_pod_on_a_node_that_it_overloads_while_a_cool_one_fits(case):
    (hot,) = case.add_nodes(7.5)
    (cool,) = case.add_nodes(0, taints=[{"key": "spare", "effect": "PreferNoSchedule"}])
    case.deploy("friend", 1, nodeName=hot)
    on_hot = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [hot]}]}
    affinity = prefer("nodeAffinity", preference=on_hot) | prefer(
        "podAffinity", podAffinityTerm=beside("friend")
    )
    assert case.place("fussy", affinity=affinity) == case.place("plain") == cool


def test_replicas_spread_over_nodes_and_zones_without_asking(case):
    nodes = case.add_nodes(1, 2, 2, 1, 2, 2, 1, 2, 2, zones="abc")  # zone a is the coolest
    placed = case.deploy("web", 3)
    assert max(placed.values()) == 1
    assert len({nodes.index(name) % 3 for name in placed}) > 1
    assert case.deploy("wide", 9) == Counter(nodes)


def test_a_burst_of_a_hundred_pods_does_not_pile_onto_the_cooler_node(case):
    nodes = case.add_nodes(1.8, *[2] * 9)
    for number in range(100):
        case.api.create(manifests.pod(case.namespace, f"pod-{number}", case.template("200m")))
    wait_for(
        "the burst to bind", lambda: not case.api.items(case.pods, fieldSelector="spec.nodeName=", limit="1")
    )
    placed = Counter(pod["spec"]["nodeName"] for pod in case.api.items(case.pods))
    assert all(6 <= placed[name] <= 14 for name in nodes), placed


def test_the_ledger_follows_another_scheduler_s_pod_from_its_start_to_its_end(case):
    (node,) = case.add_nodes(0)
    template = case.template("4", schedulerName="default-scheduler")
    template["metadata"]["annotations"][f"{manifests.PREFIX}start-after"] = "3600"
    path = case.api.path_of(case.api.create(manifests.pod(case.namespace, "slow", template)))
    wait_for("its load to count", lambda: loads(case.extender, [node])[node] == pytest.approx(0.5))
    assert loads(case.extender, [node], "measured")[node] == 0
    case.api.patch(f"{path}/status", {"status": {"phase": "Failed"}})
    wait_for("its load to go", lambda: loads(case.extender, [node])[node] < 0.01)


def test_only_a_pod_that_was_scored_is_known_by_its_uid(case):
    case.add_nodes(0, 0)
    case.place("web")
    (pod,) = case.api.items(case.pods)
    assert "policy" in case.extender.read(f"/scored/{pod['metadata']['uid']}")
    assert case.extender.read("/scored/unheard-of") is None


def test_shadow_mode_leaves_the_choice_to_the_scheduler_and_counts_the_disagreement(case, variant):
    padded, hot = case.add_nodes(0, 7.5)
    case.deploy("padded", 1, cpu="6", uses="100m", nodeName=padded)
    wait_for("its real use to show", lambda: 0 < loads(case.extender, [padded])[padded] < 0.1)
    shadow, _ = variant(shadow=True)
    assert case.place("web", schedulerName="variant") == hot
    wait_for("the count", lambda: shadow.metric(f"{PREFIX}avoidable_hot_bindings_total") == 1)
    assert shadow.metric(f"{PREFIX}bindings_total", choice="other") == 1


def test_the_load_filter_overrules_a_preference_but_leaves_no_pod_pending(case, variant):
    cool, hot, hotter = case.add_nodes(0, 7.2, 7.8)
    filtering, _ = variant(loadFilter=True)
    not_cool = {"matchExpressions": [{"key": HOSTNAME, "operator": "NotIn", "values": [cool]}]}
    assert (
        case.place("fussy", schedulerName="variant", affinity=prefer("nodeAffinity", preference=not_cool))
        == cool
    )
    required = {
        "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [not_cool]}}
    }
    assert case.place("strict", schedulerName="variant", affinity=required) == hot
    assert post(filtering, "/filter", {"Pod": {}, "NodeNames": [hot, hotter]})["NodeNames"] == [hot, hotter]
