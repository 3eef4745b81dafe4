"""Real evictions, with the chart's RBAC. The cases are set up together, so that their waits overlap."""

import pytest

from e2e.placement.helpers import PREFIX
from plimsoll_sandbox.processes import free_port, wait_for

HOT = 6.1  # cores, which with a replica make 95% of a node


def budget(case, name, most_unavailable):
    spec = {"selector": {"matchLabels": {"app": "web"}}, "maxUnavailable": most_unavailable}
    metadata = {"namespace": case.namespace, "name": name}
    return case.api.create(
        {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec}
    )


@pytest.fixture(scope="module")
def cases(new_case):
    cases = {name: new_case(name != "unlabelled") for name in ("free", "budget", "two budgets", "unlabelled")}
    for name, case in cases.items():
        case.spread("web")
        case.before = case.placed()
        for number, most in enumerate({"budget": [0], "two budgets": [1, 1]}.get(name, [])):
            budget(case, f"web-{number}", most)
        case.heat(HOT)
    return cases


def test_a_hot_node_loses_exactly_one_replica_to_the_target_and_cools(cases):
    case = cases["free"]
    message = case.told("Moving")
    assert "95% CPU" in message
    assert "(uses 1.50 cores, requests 0.50 cores)" in message
    wait_for("the move to end", lambda: [move["outcome"] for move in case.journal()] == ["helped"])

    (move,), after = case.journal(), case.placed()
    assert [case.before[uid] for uid in case.before.keys() - after] == case.nodes[:1]
    assert [after[uid] for uid in after.keys() - case.before] == [move["target"]]
    assert case.load() < 0.85
    (event,) = case.events("MovedOffHotNode", "web")
    assert event["involvedObject"]["kind"] == "Deployment"
    assert f"from {case.nodes[0]}, which stayed hot" in event["message"]
    assert event["message"].endswith(f"goes to {move['target']}.")


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("budget", "disruption budget"),
        ("two budgets", "more than one PodDisruptionBudget"),
        ("unlabelled", "without the label plimsoll.dev/rebalancing=enabled"),
    ],
)
def test_a_protected_workload_loses_nothing_and_the_node_is_named(cases, name, reason):
    case = cases[name]
    assert "No move" in case.told(reason)
    assert (case.placed(), case.journal()) == (case.before, [])
    load = case.extender.metric("plimsoll_rebalancing_hot_node_load", node=case.nodes[0], resource="cpu")
    assert load == pytest.approx(0.95)


def test_the_replica_that_is_called_steers_a_replacement_against_its_preference(new_case):
    case = new_case()
    others = {
        "matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "NotIn", "values": case.nodes[2:]}]
    }
    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": others}]}
    case.spread("web", affinity={"nodeAffinity": preferred})
    case.heat(HOT)
    wait_for("the move", lambda: set(case.placed().values()) == set(case.nodes[1:]), timeout_s=90)


def test_a_routed_pod_moves_only_once_the_operator_runs(sandbox, new_case):
    case = new_case()
    routed = {"metadata": {"labels": {"plimsoll.dev/placement": "enabled"}}}
    case.api.patch(f"/api/v1/namespaces/{case.namespace}", routed)
    case.spread("web", schedulerName="default-scheduler")
    before = case.placed()
    case.heat(HOT)
    case.told("No move: Plimsoll's operator is not running")
    assert (case.placed(), case.journal()) == (before, [])

    case.heat(0)  # the sandbox points the webhooks at an operator only after it has started
    wait_for("the node to cool", lambda: case.load() < 0.5)
    sandbox.send_webhooks_to(sandbox.start_operator())
    case.heat(HOT)

    wait_for("the move", lambda: set(case.placed().values()) == set(case.nodes[1:]), timeout_s=90)
    (moved,) = case.api.items(case.pods, fieldSelector=f"spec.nodeName={case.nodes[2]}")
    assert moved["spec"]["schedulerName"] == "plimsoll"


def test_a_new_leader_does_not_repeat_a_move_that_is_under_way(new_case, extenders):
    (leader, standby), case = extenders, new_case()
    for name in ("web", "api"):
        case.spread(name)
    before = case.placed()
    for uid in before:  # so that the node is still hot, and the move open, when the leader changes
        pod = next(pod for pod in case.api.items(case.pods) if pod["metadata"]["uid"] == uid)
        annotations = {"sandbox.plimsoll.dev/stop-after": "3600"}
        path = f"{case.pods}/{pod['metadata']['name']}"
        case.api.patch(path, {"metadata": {"annotations": annotations, "finalizers": ["test/stay"]}})
    case.heat(HOT - 1.5)
    wait_for("an eviction", lambda: len(case.placed()) == 5, timeout_s=90)

    leader.process.stop()
    wait_for("a new leader", lambda: standby.metric(f"{PREFIX}leader"))
    witness = new_case(labelled=False)
    witness.heat(7.5)
    witness.told("No move")  # the new leader has now been round every hot node
    assert case.load() > 0.9
    assert [move["outcome"] for move in case.journal()] == ["open"]
    assert (len(case.placed()), standby.metric("plimsoll_rebalancing_evictions_total")) == (5, 0)


def test_report_mode_names_the_move_and_makes_none(sandbox, new_case, extenders):
    case = new_case(labelled=False)
    case.spread("web")
    before = case.placed()
    for extender in extenders:
        extender.process.stop()
    sandbox.start_extender("--usage-interval=0.3", "--rebalancing=report", name="reporter", port=free_port())
    case.heat(HOT)
    assert f"would move {case.namespace}/web-" in case.told("would move")
    assert (case.placed(), case.journal()) == (before, [])
