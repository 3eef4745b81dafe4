"""WorkloadProfiles and what they are planned from, on a real API server with the chart's rights."""

import json
from pathlib import Path

import pytest
import yaml

from e2e.quota.helpers import eventually
from plimsoll_kube.api.client import connect
from plimsoll_kube.sizing.facts import facts_of
from plimsoll_kube.sizing.pods import LABEL, SizablePod
from plimsoll_kube.sizing.profiles import profiles_in
from plimsoll_kube.sizing.workloads import Surroundings
from plimsoll_sandbox import manifests

FIXTURES = sorted((Path(__file__).parents[2] / "tests/extender").glob("profile-*.json"))


@pytest.fixture
def web(sandbox, namespace):
    """The path of a Deployment with one pod, on a node of its own."""
    api, node = sandbox.api, manifests.node(f"{namespace}-node")
    api.create(node)
    pods = manifests.pod_template(
        requests={"cpu": "2", "memory": "1Gi"}, simulate={"cpu": "200m"}, nodeName=f"{namespace}-node"
    )
    deployment = manifests.deployment(namespace, "web", 1, pods)
    api.create(deployment)
    yield api.path_of(deployment)
    api.delete(api.path_of(deployment))
    eventually(lambda: api.items(f"/api/v1/namespaces/{namespace}/pods"), lambda pods: not pods)
    api.delete(api.path_of(node))


def test_the_crd_keeps_every_field_of_each_stored_version(sandbox, namespace):
    assert len(FIXTURES) >= 2
    for path in FIXTURES:
        stored = json.loads(path.read_text())
        stored["metadata"]["namespace"] = namespace
        assert (
            sandbox.api.create(stored, dryRun="All", fieldValidation="Strict")["status"] == stored["status"]
        )


def test_an_opt_out_on_the_deployment_shows_and_the_operators_part_stays(sandbox, extender, namespace, web):
    def status(check):
        path = f"{profiles_in(namespace)}/deployment-web"
        return eventually(lambda: sandbox.api.find(path), lambda found: found and check(found["status"]))[
            "status"
        ]

    assert status(lambda found: "used" in found["containers"][0])["reasons"] == ["SizingOff", "Learning"]
    change = {"time": "2027-01-01T00:00:00Z", "container": "app", "from": {"cpu": "2"}, "to": {"cpu": "1"}}
    sandbox.api.patch(
        f"{profiles_in(namespace)}/deployment-web", {"status": {"sizing": {"changes": [change]}}}
    )
    sandbox.api.patch(web, {"metadata": {"annotations": {LABEL: "false"}}})
    assert status(lambda found: found["reason"] == "Disabled")["sizing"] == {"changes": [change]}


async def test_the_surroundings_are_read_with_the_view_role_of_one_namespace(
    sandbox, namespace, web, tmp_path
):
    api, named = sandbox.api, {"namespace": namespace, "name": "viewer"}
    api.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": named})
    binding = {
        "roleRef": {"kind": "ClusterRole", "name": "view"},
        "subjects": [{"kind": "ServiceAccount", **named}],
    }
    api.create(
        {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": named, **binding}
    )
    limits = {"limits": [{"type": "Container", "min": {"cpu": "500m"}}]}
    api.create({"apiVersion": "v1", "kind": "LimitRange", "metadata": named, "spec": limits})
    api.patch(f"/api/v1/namespaces/{namespace}", {"metadata": {"labels": {LABEL: "enabled"}}})
    api.patch(web, {"metadata": {"labels": {LABEL: "off"}}})
    eventually(lambda: api.items(f"/api/v1/namespaces/{namespace}/pods"), bool)
    config = yaml.safe_load(sandbox.plane.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": sandbox.plane.token_for(namespace, "viewer")}
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    async with connect(tmp_path / "kubeconfig") as client:
        around = Surroundings(client, own_namespace="plimsoll-system")
        await around.list_once(namespace)
        pods = await client.list_as(f"/api/v1/namespaces/{namespace}/pods", SizablePod)
    workload, _, constraints = around.situation(map(facts_of, pods), 0.0, needs=None)
    assert (workload.exemption, constraints.off, constraints.container_range.least.cpu) == (
        "Disabled",
        None,
        0.5,
    )
    assert sorted(around.unread) == ["configmaps", "nodes"]  # the first is the cluster's pause
