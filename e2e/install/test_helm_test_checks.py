"""Each check of `helm test` fails, with its cause, on a cluster where that part of Plimsoll is missing."""

import pytest
import yaml

from e2e.install.helpers import template
from plimsoll_kube.api.client import connect
from plimsoll_operator.hooks import checks
from plimsoll_operator.hooks.errors import HookError
from plimsoll_sandbox import manifests
from plimsoll_sandbox.chart import chart_folder
from plimsoll_sandbox.control_plane import ControlPlane


@pytest.fixture(scope="module")
def plane(tmp_path_factory, kubernetes_version):
    """Has a scheduler named plimsoll, but no extender and no operator."""
    with ControlPlane(tmp_path_factory.mktemp("plane"), version=kubernetes_version) as plane:
        plane.start_scheduler(config={"profiles": [{"schedulerName": "plimsoll"}]})
        for name in ("one", "two"):
            plane.api.create(manifests.node(name))
        plane.api.create(yaml.safe_load((chart_folder() / "crds/quotarequests.yaml").read_text()))
        yield plane


@pytest.fixture
async def client(plane):
    async with connect(plane.kubeconfig) as connected:
        yield connected


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(checks, "_PATIENCE_SECONDS", 0)


async def place(client, **spec):
    return await checks.check_placement(
        client, namespace="default", test_namespace="default", spec=template(**spec)["spec"]
    )


async def test_a_pod_that_is_not_routed_fails(client, impatient):
    with pytest.raises(HookError, match="not routed"):
        await place(client)


async def test_a_pod_that_is_not_bound_fails_and_is_removed(plane, client, impatient):
    with pytest.raises(HookError, match="not bound"):
        await place(client, schedulerName="plimsoll", nodeSelector={"no": "such"})
    assert not plane.api.items("/api/v1/namespaces/default/pods")


async def test_a_pod_that_is_bound_but_not_scored_fails(client, monkeypatch):
    monkeypatch.setattr(checks, "_PROBES", 1)
    with pytest.raises(HookError, match="did not score"):
        await place(client, schedulerName="plimsoll")


async def test_where_one_node_fits_it_says_that_scoring_was_not_tested(client):
    said = await place(client, schedulerName="plimsoll", nodeSelector={"kubernetes.io/hostname": "one"})
    assert "NOT tested: scoring" in said


async def test_a_request_that_is_not_answered_fails(plane, client, impatient):
    request = {"apiVersion": "plimsoll.dev/v1alpha1", "kind": "QuotaRequest", "metadata": {"name": "ask"}}
    plane.api.create(request | {"spec": {"hard": {"requests.cpu": "1"}}})
    with pytest.raises(HookError, match="did not answer"):
        await checks.check_quota(client, test_namespace="default", name="ask")
