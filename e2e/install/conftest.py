"""The cluster, and the stages of one release on it."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from e2e.clusters.cluster import LOGS, SetupError
from e2e.clusters.kind import kind_cluster
from e2e.clusters.sandbox import sandbox_cluster
from e2e.install.helpers import (
    ADMISSION,
    CERTIFICATE,
    OWN_PODS,
    POOL_SELECTOR,
    POOL_TOLERATION,
    ROUTED,
    ask,
    encoded,
    own_pods,
    pod,
    steady_arrivals,
    wait_for_routing,
    workload,
)
from plimsoll_policy.models.files import shipped_path
from plimsoll_sandbox.chart import NAMESPACE, chart_folder
from plimsoll_sandbox.errors import SandboxError
from plimsoll_sandbox.processes import wait_for


@pytest.fixture(scope="module")
def millicores():
    """What each kind node may allocate. By default, the whole machine."""
    return ()


@pytest.fixture(scope="module")
def cluster(request, tmp_path_factory, kubernetes_version, millicores):
    where, folder = request.config.getoption("--cluster"), tmp_path_factory.mktemp("cluster")
    if where == "sandbox":
        with sandbox_cluster(folder, kubernetes_version) as running:
            yield running
        return
    failures = request.session.testsfailed
    try:
        with kind_cluster(
            folder,
            kubernetes_version,
            packaged=where == "node",
            millicores=millicores,
            keep_logs=lambda: request.session.testsfailed > failures,
        ) as running:
            yield running
    except SetupError as error:  # or every test would repeat it
        pytest.exit(str(error), returncode=1)
    except SandboxError as error:
        pytest.exit(f"The cluster did not start, and the logs are in {LOGS}: {error}", returncode=1)


@pytest.fixture(scope="module")
def api(cluster):
    """A cluster with Plimsoll installed, in a namespace that admits only restricted pods."""
    api = cluster.api
    api.create_namespace(NAMESPACE, {"pod-security.kubernetes.io/enforce": "restricted", **ROUTED})
    cluster.helm("install", "plimsoll", chart_folder(), "--wait", values={})
    api.create_namespace("routed", ROUTED)
    api.create_namespace("plain")
    api.create_namespace("team", {"plimsoll.dev/pool": "general"})
    spec = {
        "namespaceSelector": {"matchLabels": {"plimsoll.dev/pool": "general"}},
        "capacity": {"requests.cpu": "20"},
    }
    api.create(
        {
            "apiVersion": "plimsoll.dev/v1alpha1",
            "kind": "QuotaPool",
            "metadata": {"name": "general"},
            "spec": spec,
        }
    )
    wait_for_routing(api, "routed", "plimsoll")
    return api


def next_chart(folder):
    """A later release, whose CRD has one more field."""
    chart = shutil.copytree(chart_folder(), folder / "plimsoll")
    about = yaml.safe_load((chart / "Chart.yaml").read_text())
    (chart / "Chart.yaml").write_text(yaml.safe_dump(about | {"version": "99.0.0"}))
    crd = yaml.safe_load((chart / "crds/quotapools.yaml").read_text())
    fields = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
    fields["novelty"] = {"type": "string"}
    (chart / "crds/quotapools.yaml").write_text(yaml.safe_dump(crd))
    return chart


@pytest.fixture(scope="module")
def upgrade(cluster, api, tmp_path_factory):
    """Upgrades, while pods keep arriving, to a release that routes all to a node pool, with our models."""
    for node in cluster.nodes[1:]:
        api.patch(f"/api/v1/nodes/{node}", {"metadata": {"labels": POOL_SELECTOR}})
    routing = {
        "allNamespaces": True,
        "nodePool": {"nodeSelector": POOL_SELECTOR, "tolerations": [POOL_TOLERATION]},
    }
    before = {
        "pods": {item["metadata"]["uid"] for item in own_pods(api, "scheduler") + own_pods(api, "operator")},
        "quota": ask(api, "team", "2"),
        "certificate": api.get(CERTIFICATE)["data"],
    }
    files = {f"{job}.safetensors": encoded(shipped_path(job).read_bytes()) for job in ("placement", "quota")}
    metadata = {"namespace": NAMESPACE, "name": "models"}
    api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": files})
    chart, model = next_chart(tmp_path_factory.mktemp("next")), {"configMap": "models"}
    values = {
        "placement": {"routing": routing, "model": model, "uninstallWaitSeconds": 5},
        "quota": {"model": model},
        "networkPolicy": {"enabled": True},
    }
    with steady_arrivals(api, "routed") as placed:
        cluster.helm("upgrade", "plimsoll", chart, "--wait", values=values)
        wait_for(
            "the old pods to go",
            lambda: before["pods"].isdisjoint(item["metadata"]["uid"] for item in api.items(OWN_PODS)),
        )
    return before | {"placed": placed}


@pytest.fixture(scope="module")
def uninstall(cluster, api, upgrade):
    """Uninstalls with two pods waiting: one can bind once routing has ended, and one never can."""
    api.create(workload("Deployment", "plain", "pinned", spec={"replicas": 0}, schedulerName="plimsoll"))
    api.create(workload("Deployment", "routed", "merely-routed", spec={"replicas": 0}))
    late = api.create(pod("routed", schedulingGates=[{"name": "example.com/later"}]))
    hopeless = api.create(pod("routed", resources={"requests": {"cpu": "1000"}}))
    assert late["spec"]["schedulerName"] == hopeless["spec"]["schedulerName"] == "plimsoll"
    with ThreadPoolExecutor() as background:
        helm = background.submit(cluster.helm, "uninstall", "plimsoll", "--wait")
        routing = f"{ADMISSION}/mutatingwebhookconfigurations/plimsoll-routing"
        wait_for("routing to end", lambda: not api.find(routing))
        api.patch(api.path_of(late), {"spec": {"schedulingGates": None}})
        return {"said": helm.result().stdout, "late": late, "hopeless": hopeless}
