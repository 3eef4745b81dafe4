import json

import pytest
import yaml
from typer.testing import CliRunner

from e2e.placement.helpers import HOSTNAME, loads
from plimsoll_cli.main import app
from plimsoll_sandbox import manifests
from plimsoll_sandbox.chart import NAMESPACE
from plimsoll_sandbox.processes import wait_for


@pytest.fixture
def explain(sandbox):
    def run(*arguments, code=0, stdin=None):
        result = CliRunner().invoke(
            app, ["explain", f"--kubeconfig={sandbox.plane.kubeconfig}", *arguments], input=stdin
        )
        assert result.exit_code == code, result.output
        return result.stderr if code else result.stdout

    return run


def test_a_live_pod_is_explained_from_the_cluster_and_by_the_running_extender(case, explain):
    hot, cool, warm = case.add_nodes(7.5, 0, 6)
    assert case.place("web", cpu="2", uses="400m") == cool
    wait_for("its real use to show", lambda: loads(case.extender, [cool])[cool] == pytest.approx(0.05))
    name = f"{case.namespace}/{case.api.items(case.pods)[0]['metadata']['name']}"

    text = explain(name)
    assert f"{case.namespace}/Deployment/web" in text
    assert "0.40 cores" in text
    *best, last = (line.split()[1] for line in text.splitlines() if line[:1].isdigit())
    assert (set(best), last) == ({cool, warm}, hot)

    asked = json.loads(explain(name, "--json", f"--extender=http://127.0.0.1:{case.extender.port}"))
    own = next(node for node in asked["nodes"] if node["name"] == cool)
    columns = ("requested", "measured", "expected", "expected_with_pod")
    assert [own[column]["cpu"] for column in columns] == pytest.approx([0, 0.05, 0, 0.05], abs=0.002)
    assert asked["when_scheduled"]["first_choice"] == asked["bound_to"] == cool
    assert asked["policy"] in ("irl", "lpv")


def test_a_manifest_is_ranked_on_the_nodes_that_could_take_it(case, explain):
    free, full = case.add_nodes(0, 0)
    (tainted,) = case.add_nodes(0, taints=[{"key": "gpu", "effect": "NoSchedule"}])
    case.deploy("large", 1, cpu="7", nodeName=full)
    manifest = yaml.safe_dump(manifests.deployment(case.namespace, "new", 3, case.template("2")))
    explanation = json.loads(explain("-f", "-", "--json", "--policy=lpv", stdin=manifest))
    assert [node["name"] for node in explanation["nodes"]] == [free]
    assert (explanation["ruled_out"][tainted], explanation["ruled_out"][full]) == (
        "tainted",
        "no room for its requests",
    )
    assert (explanation["policy"], explanation["profile"]["observed_seconds"]) == ("lpv", 0)
    assert len(case.api.items(case.pods)) == 1


def test_the_goal_is_the_clusters_own_unless_one_is_given(case, explain):
    case.add_nodes(0)
    manifest = yaml.safe_dump(manifests.deployment(case.namespace, "new", 1, case.template("1")))
    settings = f"/api/v1/namespaces/{NAMESPACE}/configmaps/plimsoll-settings"
    case.api.patch(settings, {"data": {"goal": "pack"}})
    try:
        answers = [explain("-f", "-", "--json", *given, stdin=manifest) for given in ([], ["--goal=spread"])]
    finally:
        case.api.patch(settings, {"data": {"goal": "spread"}})
    assert [json.loads(answer)["goal"] for answer in answers] == ["pack", "spread"]


def test_a_pod_that_is_not_there_is_one_line_of_error(explain):
    assert explain("absent", code=1) == 'error: pods "absent" not found in namespace default\n'


def test_a_workload_is_explained_by_its_newest_pod_or_else_by_its_template(case, explain):
    (node,) = case.add_nodes(0)
    case.place("web")
    case.api.create(manifests.deployment(case.namespace, "none", 0, case.template()))

    running = json.loads(explain("deploy/web", "-n", case.namespace, "--json"))
    assert (running["bound_to"], running["placed_by"], running["why"]) == (node, "plimsoll", None)
    planned = json.loads(explain(f"{case.namespace}/deployment/none", "--json"))
    assert (planned["pod"], planned["nodes"][0]["name"]) == (None, node)
    assert explain("deploy/absent", "-n", "shopp", code=1).endswith('"absent" not found in namespace shopp\n')


def test_it_says_who_placed_a_pod_that_plimsoll_did_not_and_why(case, explain):
    (plain,) = case.add_nodes(0)
    gpu = {"nvidia.com/gpu": "1"}
    case.api.create(manifests.node(f"{plain}-gpu", labels={"case": case.namespace}, extra=gpu))
    template = manifests.pod_template(requests=gpu, limits=gpu, nodeSelector={"case": case.namespace})
    case.api.create(manifests.pod(case.namespace, "trainer", template))
    wait_for("it to be bound", lambda: case.api.get(f"{case.pods}/trainer")["spec"].get("nodeName"))

    text = explain(f"{case.namespace}/trainer")
    assert "Placed by  default-scheduler\nWhy        it asks for nvidia.com/gpu" in text
    assert "Decided by" not in text
    assert [line.split()[1] for line in text.splitlines() if line[:1].isdigit()] == [f"{plain}-gpu"]

    case.place("pinned", nodeName=plain)
    assert "Placed by  no scheduler" in explain(f"{case.namespace}/deploy/pinned")


def test_it_names_the_preference_that_took_a_pod_elsewhere(case, explain):
    cool, warm = case.add_nodes(0, 6)
    liked = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [warm]}]}
    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": liked}]}
    assert case.place("web", affinity={"nodeAffinity": preferred}) == warm

    for flags in [], [f"--extender=http://127.0.0.1:{case.extender.port}"]:
        why = json.loads(explain(f"{case.namespace}/deploy/web", "--json", *flags))["why"]
        assert why == f"Plimsoll ranks {cool} first, but the pod's preferred node affinity outranked that"
