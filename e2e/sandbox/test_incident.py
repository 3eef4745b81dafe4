"""`plimsoll status`, `pause` and `resume` and the restore hook. No service runs: the tests play them."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from typer.testing import CliRunner

from plimsoll_cli.main import app
from plimsoll_kube.sizing.pauses import list_pauses, pause_path
from plimsoll_kube.sizing.pods import WRITTEN
from plimsoll_operator.hooks.errors import HookError
from plimsoll_operator.hooks.restore import restore_first
from plimsoll_operator.hooks.uninstall import wind_down
from plimsoll_sandbox import manifests
from plimsoll_sandbox.api import Api, ApiError, run
from plimsoll_sandbox.binaries import program
from plimsoll_sandbox.chart import NAMESPACE, chart_folder, named
from plimsoll_sandbox.processes import wait_for
from plimsoll_sandbox.sandbox import Sandbox


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory, kubernetes_version):
    folder = tmp_path_factory.mktemp("sandbox")
    with Sandbox(folder, version=kubernetes_version, settings=["sizing.enabled=true"]) as sandbox:
        sandbox.api.create(manifests.node("node"))
        yield sandbox


def plimsoll(kubeconfig, *arguments, exit_code=0):
    result = CliRunner().invoke(app, [*arguments, f"--kubeconfig={kubeconfig}"], catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return " ".join(result.output.split())


def user(sandbox, name, role, namespace=None):
    binding = {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "RoleBinding" if namespace else "ClusterRoleBinding",
        "metadata": {"name": name, "namespace": namespace},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "User", "name": name}],
    }
    sandbox.api.create(binding)
    await_right_to_list_profiles(sandbox, name, namespace)
    return sandbox.plane.kubeconfig_for_user(name)


def await_right_to_list_profiles(sandbox, name, namespace):
    asked = {"verb": "list", "group": "plimsoll.dev", "resource": "workloadprofiles", "namespace": namespace}
    review = {"spec": {"user": name, "resourceAttributes": asked}}
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    wait_for("the rights", lambda: sandbox.api.request("POST", path, review)["status"]["allowed"])


def hook_account(sandbox):
    """With the rights that the chart gives the hook, and no others."""
    command = [
        program("helm"),
        "template",
        chart_folder(),
        f"--namespace={NAMESPACE}",
        "--kube-version=1.34.0",
    ]
    command += ["--set=image.repository=unused", "--show-only=templates/hooks/restore.yaml"]
    for manifest in yaml.safe_load_all(subprocess.run(command, capture_output=True, check=True).stdout):
        if manifest["kind"] != "Job":
            sandbox.api.create(manifest)
    await_right_to_list_profiles(sandbox, f"system:serviceaccount:{NAMESPACE}:plimsoll-restore", None)
    return Api(sandbox.plane.kubeconfig_for_account(NAMESPACE, "plimsoll-restore"))


def lowered_pod(sandbox, namespace):
    template = manifests.pod_template(requests={"cpu": "500m"}, nodeName="node")
    template["metadata"]["annotations"][WRITTEN] = json.dumps({"app": {"cpu": "2"}})
    path = sandbox.api.path_of(sandbox.api.create(manifests.pod(namespace, "web", template)))
    wait_for("the pod to run", lambda: sandbox.api.get(path)["status"]["phase"] == "Running")
    return path


def test_a_team_pauses_and_resumes_its_own_namespace_and_no_other(sandbox, name):
    ana = user(sandbox, "ana", "edit", name)
    plimsoll(ana, "pause", "-n", name, "--for=1h", "--reason=checkout is slow")
    as_operator = Api(sandbox.plane.kubeconfig_for_account(NAMESPACE, "plimsoll-operator"))
    (pause,) = run(list_pauses(as_operator.client, own_namespace=NAMESPACE))
    assert (pause.namespace, pause.by, pause.whole_cluster) == (name, "ana", False)
    assert pause.until == pause.since + 3600
    with pytest.raises(ApiError, match="forbidden"):
        as_operator.get("/api/v1/configmaps")

    said = plimsoll(ana, "status", "-n", name)
    assert f"namespace {name} is paused by ana until" in said
    assert "Your rights do not show Plimsoll's settings" in said
    assert "--namespace" in plimsoll(ana, "pause", "--reason=all of it", exit_code=1)
    assert "forbidden" in plimsoll(ana, "pause", "-n", "default", "--reason=theirs", exit_code=1)

    plimsoll(ana, "pause", "-n", name, "--reason=still slow")
    assert "until" not in sandbox.api.get(pause_path(name))["data"]
    assert "Resumed" in plimsoll(ana, "resume", "-n", name)
    assert "There was no pause" in plimsoll(ana, "resume", "-n", name)


def test_resuming_one_scope_names_the_pauses_that_remain(sandbox, name):
    admin = sandbox.plane.kubeconfig
    plimsoll(admin, "pause", "--reason=an outage")
    assert "Still, the cluster is paused by admin: an outage" in plimsoll(admin, "resume", "-n", name)
    plimsoll(admin, "pause", "-n", name, "--reason=a sale")
    assert f"`plimsoll resume -n {name}` ends that" in plimsoll(admin, "resume")
    plimsoll(admin, "resume", "-n", name)


def test_a_viewer_sees_on_one_screen_that_the_services_are_down(sandbox, name):
    viewer = user(sandbox, "vic", "view")
    pod = lowered_pod(sandbox, name)
    screen = CliRunner().invoke(app, ["status", f"--kubeconfig={viewer}"]).output
    assert len(screen.splitlines()) <= 24
    assert "Pods lowered: 1, by 1.5 cores" in screen
    assert "The operator is not sizing" in screen
    status = json.loads(plimsoll(viewer, "status", "--json"))
    assert (status["unseen"], status["settings"]["sizing"], len(status["problems"])) == ([], "on", 1)
    sandbox.api.delete(pod)


def test_a_restore_lists_what_is_left_until_the_kubelet_has_made_the_raise(sandbox, name, kubernetes_version):
    if kubernetes_version < "1.33":
        pytest.skip("in-place resizes came with Kubernetes 1.33")
    api, admin, pod = sandbox.api, sandbox.plane.kubeconfig, lowered_pod(sandbox, name)
    restore = ("pause", "-n", name, "--restore", "--reason=slow")
    api.patch(pod, manifests.script({"resize": "Deferred"}))
    change = {"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "2"}}}]}}
    api.request("PATCH", f"{pod}/resize", change, "application/strategic-merge-patch+json")
    wait_for("the refusal", lambda: "PodResizePending" in str(api.get(pod)["status"]))
    assert f"{name}/web: Its node has no room" in plimsoll(admin, *restore, "--wait=0s", exit_code=1)
    assert (
        f"Pods wait for their room. Its node has no room for the resize (Deferred). ({name}/web)"
        in plimsoll(admin, "status", "-n", name)
    )
    api.patch(pod, manifests.script({"resize": None}))
    assert "Every pod has its written requests." in plimsoll(admin, *restore)
    plimsoll(admin, "resume", "-n", name)


def test_a_copied_annotation_outside_sizing_holds_up_no_restore(sandbox, name):
    api, admin, pod = sandbox.api, sandbox.plane.kubeconfig, lowered_pod(sandbox, name)
    reference = {"kind": "Pod", "name": "web"}
    profile = {
        "apiVersion": "plimsoll.dev/v1alpha1",
        "kind": "WorkloadProfile",
        "metadata": {"namespace": name, "name": "pod-web"},
        "spec": {"workload": reference, "controller": reference},
        "status": {"state": "Ready", "pods": 1, "updatedAt": "2027-01-05T10:00:00Z"},
    }
    path = api.path_of(api.create(profile))
    restore = ("pause", "-n", name, "--restore", "--reason=slow", "--wait=0s")
    assert f"such as {name}/web. They are left" in plimsoll(admin, *restore)
    assert "No pod is lowered" in plimsoll(admin, "status", "-n", name)

    waiting = [{"pod": "web", "reason": "Eviction", "message": "A budget.", "since": "2027-01-05T10:00:00Z"}]
    api.patch(path, {"status": {"sizing": {"sized": True, "waiting": waiting}}})
    assert f"{name}/web: A budget." in plimsoll(admin, *restore, exit_code=1)
    api.delete(pod)
    plimsoll(admin, "resume", "-n", name)


def test_the_hook_holds_sizing_in_place_until_all_is_restored_and_its_pause_goes_with_sizing(sandbox, name):
    api, said, as_hook = sandbox.api, [], hook_account(sandbox)

    def hook(wait_seconds):
        run(restore_first(as_hook.client, namespace=NAMESPACE, wait_seconds=wait_seconds, say=said.append))

    hook(0)
    assert said == ["Sizing is off, so there is nothing to restore."]
    webhook = api.create(named(sandbox.manifests, "MutatingWebhookConfiguration", "plimsoll-sizing"))
    api.patch(api.path_of(webhook), {"webhooks": []})
    reads_pauses = named(sandbox.manifests, "ClusterRole", "plimsoll-pauses")
    api.delete(api.path_of(reads_pauses))
    with pytest.raises(HookError, match="too old"):
        hook(0)
    assert not api.find(pause_path(NAMESPACE))
    api.create(reads_pauses)
    pod = lowered_pod(sandbox, name)
    with pytest.raises(HookError, match=f"{name}/web"):
        hook(0)
    with ThreadPoolExecutor() as background:
        again = background.submit(hook, 60)
        wait_for("progress", lambda: any("Pods still lowered: 1" in line for line in said))
        api.delete(pod)
        again.result()
    (pause,) = run(list_pauses(api.client, own_namespace=NAMESPACE))
    assert pause.whole_cluster and pause.restore and pause.holds_at(time.time() + 86400)

    api.delete(api.path_of(webhook))
    api.delete("/apis/rbac.authorization.k8s.io/v1/clusterroles/plimsoll-sizing")
    wait_for("the pause to go", lambda: not api.find(pause_path(NAMESPACE)))


@pytest.mark.parametrize(
    ("option", "error"),
    [
        ("--for=soon", "not a duration"),
        ("--for=0s", "a second or more"),
        ("--for=9999999999999999d", "--for"),
        ("--reason= ", "from 1 to 500"),
        ("--namespace=../x", "lower-case letters"),
        ("--namespace=missing", "not found"),
    ],
)
def test_bad_input_is_named(sandbox, option, error):
    assert error in plimsoll(sandbox.plane.kubeconfig, "pause", "--reason=x", option, exit_code=1)


def test_an_upgrade_without_placement_winds_nothing_down(sandbox):
    said = []
    run(wind_down(sandbox.api.client, wait_seconds=600, say=said.append))
    assert said == ["Placement is off, so there is nothing to wind down."]
