"""`plimsoll trace record` against a real control plane, as a user who may only list."""

import signal
import subprocess
import sys

import pytest
import yaml
from typer.testing import CliRunner

from plimsoll_cli.main import app
from plimsoll_sandbox import manifests
from plimsoll_sandbox.processes import wait_for
from plimsoll_sandbox.sandbox import Sandbox
from plimsoll_traces import FOREVER, read_placement, read_quota
from plimsoll_traces.recording import running

READS = [
    {"apiGroups": [""], "resources": ["nodes", "pods", "resourcequotas"], "verbs": ["list"]},
    {"apiGroups": ["metrics.k8s.io"], "resources": ["pods"], "verbs": ["list"]},
    {"apiGroups": ["plimsoll.dev"], "resources": ["quotarequests"], "verbs": ["list"]},
    {"apiGroups": ["autoscaling"], "resources": ["horizontalpodautoscalers"], "verbs": ["list"]},
]
NOT_BATCH = {"key": "pool", "operator": "NotIn", "values": ["batch"]}
PODS = 5
QUOTA = "/api/v1/namespaces/shop/resourcequotas/compute"
METRICS = "/apis/metrics.k8s.io/v1beta1/pods"


def template(**spec):
    return manifests.pod_template(
        requests={"cpu": "500m"}, simulate={"cpu": "1200m", "memory": "1Gi"}, **spec
    )


def create(api, version, kind, name, namespace=None, **body):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    api.create({"apiVersion": version, "kind": kind, "metadata": metadata, **body})


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory, kubernetes_version):
    with Sandbox(tmp_path_factory.mktemp("sandbox"), version=kubernetes_version) as sandbox:
        api = sandbox.api
        api.create(manifests.node("general"))
        api.create(manifests.node("batch", labels={"pool": "batch"}))
        api.create(
            manifests.node("reserved") | {"spec": {"taints": [{"key": "own", "effect": "NoSchedule"}]}}
        )
        api.create_namespace("shop")
        create(
            api, "v1", "ResourceQuota", "compute", "shop", spec={"hard": {"requests.cpu": "6", "pods": "50"}}
        )
        # Before the pods, because the controller may miss one that is created together with the quota.
        wait_for("the quota to be in force", lambda: api.get(QUOTA)["status"].get("used"))
        required = {"nodeSelectorTerms": [{"matchExpressions": [NOT_BATCH]}]}
        affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
        api.create(manifests.deployment("shop", "web", 2, template(affinity=affinity)))
        api.create(manifests.pod("shop", "anywhere", template(tolerations=[{"operator": "Exists"}])))
        logs = manifests.deployment("shop", "logs", 0, template()) | {"kind": "DaemonSet"}
        del logs["spec"]["replicas"]
        api.create(logs)
        create(api, "plimsoll.dev/v1alpha1", "QuotaRequest", "compute", "shop", spec={"hard": {"cpu": "9"}})
        scoped = {"hard": {"requests.memory": "1Gi"}, "scopes": ["Terminating"]}
        create(api, "v1", "ResourceQuota", "batch", "shop", spec=scoped)
        web = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
        scaling = {
            "scaleTargetRef": web,
            "minReplicas": 2,
            "maxReplicas": 2,
            "targetCPUUtilizationPercentage": 60,
        }
        create(api, "autoscaling/v1", "HorizontalPodAutoscaler", "front", "shop", spec=scaling)
        rbac = "rbac.authorization.k8s.io/v1"
        create(api, rbac, "ClusterRole", "recorder", rules=READS)
        role, user = {"kind": "ClusterRole", "name": "recorder"}, {"kind": "User", "name": "reader"}
        create(api, rbac, "ClusterRoleBinding", "recorder", roleRef=role, subjects=[user])
        wait_for("the pods to be counted", lambda: api.get(QUOTA)["status"]["used"]["pods"] == str(PODS))
        wait_for("the pods to be measured", lambda: len((api.find(METRICS) or {}).get("items", ())) == PODS)
        yield sandbox


@pytest.fixture(scope="module")
def reader(sandbox):
    return sandbox.plane.kubeconfig_for_user("reader")


@pytest.fixture(scope="module")
def folder(sandbox, reader, tmp_path_factory):
    out, samples = tmp_path_factory.mktemp("recorded"), []

    def after_a_sample(*_):
        samples.append(None)
        if len(samples) == 1:
            late = manifests.node("late") | {"spec": {"taints": [{"key": "own", "effect": "NoSchedule"}]}}
            sandbox.api.create(late)
        if len(samples) == 3:
            raise KeyboardInterrupt

    recording = running.record(
        running.Plan(folder=out, duration=600, step=1, kubeconfig=reader), after_a_sample
    )
    assert recording.cut_short_by == "interrupted"
    return out


def test_a_live_cluster_is_recorded_with_its_usage_rules_and_real_nodes(folder, sandbox):
    trace = read_placement(folder)
    nodes, pods = trace.nodes, trace.pods
    assert dict(zip(nodes.name, nodes.created > 0, strict=True)) == {
        "batch": False,
        "general": False,
        "late": True,
        "reserved": False,
    }
    assert (nodes.ended == FOREVER).all()
    real = {
        f"shop/{pod['metadata']['name']}": pod["spec"]["nodeName"]
        for pod in sandbox.api.items("/api/v1/pods")
    }
    assert dict(zip(pods.name, nodes.name[pods.node], strict=True)) == real
    assert trace.usage.demand.tolist() == [[1.2, 2**30]] * PODS * trace.steps
    assert pods.workload[trace.pinned].tolist() == ["logs", "logs"]
    allowed = {
        name: nodes.name[trace.allowed_nodes[group]].tolist()
        for name, group in zip(pods.workload, pods.allowed, strict=True)
    }
    assert (allowed["web"], allowed["anywhere"]) == (["general"], nodes.name.tolist())


def test_hpas_are_recorded_and_what_could_not_be_read_is_noted(folder):
    trace = read_placement(folder)
    assert dict(zip(trace.pods.workload, trace.pods.hpa_target[:, 0], strict=True)) == {
        "web": 0.6,
        "logs": 0,
        "anywhere": 0,
    }
    assert (trace.autoscaler, set(trace.pods.workload[trace.movable])) == ("none", {"web"})
    notes = " ".join(trace.provenance.notes)
    assert "may not list verticalpodautoscalers" in notes
    assert "Left out ResourceQuotas that have a scope: 1" in notes


def test_an_admin_who_impersonates_has_only_that_user_s_rights(sandbox, tmp_path):
    config = yaml.safe_load(sandbox.plane.kubeconfig.read_text())
    config["users"][0]["user"]["as"] = "nobody"
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    flags = [f"--kubeconfig={tmp_path}/config", f"--out={tmp_path}/out", "--step=1s", "--duration=2s"]
    assert 'User "nobody" cannot list' in CliRunner().invoke(app, ["trace", "record", *flags]).stderr


def test_a_teams_ask_is_its_request_and_its_demand_is_what_it_uses(folder):
    quota = read_quota(folder)
    assert (quota.tenants, quota.resources) == (("shop",), ("cpu",))
    assert (set(quota.asked.flat), set(quota.demand.flat)) == ({9}, {PODS * 0.5})
    assert quota.capacity[[0, -1], 0].tolist() == [24, 32]


def test_a_killed_recording_goes_on_and_a_stopped_one_is_written(reader, tmp_path):
    command = [
        sys.executable,
        "-m",
        "plimsoll_cli",
        "trace",
        "record",
        "--step=1s",
        f"--kubeconfig={reader}",
        f"--out={tmp_path}",
    ]

    def progress():
        return {path.stat().st_mtime_ns for path in tmp_path.glob(".recording/*.stretch")}

    for stop, status in ((signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 130)):
        before = progress()
        with subprocess.Popen(command) as process:
            try:
                wait_for("a sample", lambda before=before: progress() - before)
            finally:
                process.send_signal(stop)
        assert process.returncode == status
    assert read_placement(tmp_path).steps >= 2


def test_a_user_without_access_is_told_at_once(sandbox, tmp_path):
    stranger = sandbox.plane.kubeconfig_for_user("stranger")
    result = CliRunner().invoke(app, ["trace", "record", f"--kubeconfig={stranger}", f"--out={tmp_path}"])
    assert (result.exit_code, list(tmp_path.iterdir())) == (1, [])
    assert 'cannot list resource "nodes"' in result.stderr
