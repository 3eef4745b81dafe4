"""The tests share their workloads, and those that change the whole cluster come last."""

import pytest
import yaml
from typer.testing import CliRunner

from e2e.quota.helpers import kubectl
from e2e.sizing.helpers import (
    AS_WRITTEN,
    HPA,
    PADDED,
    SHORT,
    eventually,
    holds_its_requests,
    on,
    requests_of,
    template,
    written_of,
)
from plimsoll_cli.main import app as cli
from plimsoll_kube.sizing.pods import INFEASIBLE, pair
from plimsoll_kube.sizing.profiles import profiles_in
from plimsoll_sandbox import manifests
from plimsoll_sandbox.api import Api, ApiError
from plimsoll_sandbox.chart import NAMESPACE

GIB = 2**30


def lowered(pod):
    return requests_of(pod)[0] <= 1 and requests_of(pod)[1] < 0.7 * GIB


def admitted(app, check):
    return eventually(app.new_pod, check)


def test_a_new_pod_is_lowered_and_keeps_its_limits_and_what_was_written(apps):
    pod = admitted(apps["padded"], lowered)
    assert requests_of(pod) >= (0.2, 200 * 2**20)
    assert pod["spec"]["containers"][0]["resources"]["limits"] == {"cpu": "4", "memory": "2Gi"}
    assert written_of(pod) == {"app": PADDED}
    assert apps["padded"].api.get(apps["padded"].path)["spec"] == apps["padded"].created["spec"]


def test_running_pods_get_the_size_of_a_new_one_without_a_restart(apps, services, in_place):
    """If they differed, an autoscaler would remove nodes that the replacements then need."""
    app = apps["padded"]
    pods = app.until(
        lambda pod: (
            lowered(pod)
            and pair(pod["status"]["containerStatuses"][0]["resources"]["requests"]) == requests_of(pod)
        )
    )
    for pod in pods:
        assert requests_of(pod)[0] == pytest.approx(requests_of(app.new_pod())[0], rel=0.3)
        assert (written_of(pod), pod["status"]["containerStatuses"][0]["restartCount"]) == (
            {"app": PADDED},
            0,
        )
    eventually(lambda: services["operator"].metric("plimsoll_sizing_saved_cores"), lambda cores: cores > 3)
    assert services["operator"].metric("plimsoll_sizing_resizes_total", result="lowered") >= 3


def test_a_short_request_is_raised_and_a_sidecar_is_sized(apps, in_place):
    apps["short"].until(lambda pod: requests_of(pod)[0] >= 1 and requests_of(pod)[1] >= 200 * 2**20)
    apps["sidecar"].until(lambda pod: pair(pod["spec"]["initContainers"][0]["resources"]["requests"])[0] <= 1)


def test_kubectl_shows_what_is_written_used_and_advised(apps, sandbox):
    apps["unlabelled"].profile()
    header, row = kubectl(sandbox.plane, "get", "workloadprofiles", "-n", "unlabelled").splitlines()
    shown = {name: row[header.index(name) :].split(" ")[0] for name in header.split()}
    assert (shown["WRITTEN"], shown["USED"], shown["WHY-NOT-SIZED"]) == ("2/1Gi", "200m/200Mi", "NotLabelled")
    assert 0.2 < pair({"cpu": shown["ADVISED"].split("/")[0]})[0] < 1


def test_the_command_writes_patches_that_kustomize_applies(apps, sandbox, tmp_path):
    app = apps["sidecar"]
    app.profile()
    arguments = ["sizes", f"--kubeconfig={sandbox.plane.kubeconfig}"]
    assert "Guaranteed" in CliRunner().invoke(cli, arguments).stdout
    (tmp_path / "sizes").mkdir()
    patches = CliRunner().invoke(cli, [*arguments, "-n", "sidecar", "--output=kustomize"]).stdout
    (tmp_path / "sizes/kustomization.yaml").write_text(patches)
    (tmp_path / "web.yaml").write_text(yaml.safe_dump(app.created | {"metadata": {"name": "web"}}))
    (tmp_path / "kustomization.yaml").write_text("resources: [web.yaml]\ncomponents: [sizes]\n")

    spec = yaml.safe_load(kubectl(sandbox.plane, "kustomize", tmp_path))["spec"]["template"]["spec"]

    for (container,) in spec["containers"], spec["initContainers"]:
        assert container["image"] == "simulated" and pair(container["resources"]["requests"])[0] < 1


@pytest.mark.parametrize("role", ["view", "edit", "admin"])
def test_a_tenant_reads_profiles_and_cannot_write_them(apps, sandbox, role):
    kubectl(
        sandbox.plane, "create", "rolebinding", role, "-n=padded", f"--clusterrole={role}", f"--user={role}"
    )

    def may(verb):
        asked = {"namespace": "padded", "verb": verb, "group": "plimsoll.dev", "resource": "workloadprofiles"}
        review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "metadata": {}}
        return sandbox.api.create(review | {"spec": {"user": role, "resourceAttributes": asked}})["status"][
            "allowed"
        ]

    eventually(lambda: may("list"), bool)
    assert not any(map(may, ("create", "update", "patch", "delete")))


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("unlabelled", "NotLabelled"),
        ("guaranteed", "Guaranteed"),
        ("disabled", "Disabled"),
        ("pod-level", "PodLevelResources"),
        ("vpa", "VPA"),
        ("kueue", "Kueue"),
        ("said-false", "Disabled"),
        ("bad-policy", "BadPolicy"),
    ],
)
def test_an_exempt_workload_has_advice_and_stays_as_written(apps, name, reason):
    app = apps[name]
    if name == "pod-level" and "resources" not in app.created["spec"]["template"]["spec"]:
        pytest.skip("this Kubernetes has no pod-level resources")
    status = app.profile()["status"]
    assert status["reason"] == reason and pair(status["containers"][0]["advised"])[0] < 1
    admitted(apps["padded"], lowered)
    for pod in (*app.pods(), app.new_pod()):
        assert (requests_of(pod), written_of(pod)) == (AS_WRITTEN, None)


@pytest.mark.parametrize(
    ("name", "kept", "reason"),
    [("hpa", 0, "HPA"), ("downward", 0, "DownwardAPI"), ("at-limit", 1, "MemoryAtLimit")],
)
def test_a_request_that_something_relies_on_stays_while_the_other_is_sized(
    apps, name, kept, reason, in_place
):
    (pod,) = apps[name].until(lambda pod: requests_of(pod)[1 - kept] < AS_WRITTEN[1 - kept])
    assert requests_of(pod)[kept] == requests_of(apps[name].new_pod())[kept] == AS_WRITTEN[kept]
    apps[name].profile(lambda status: status.get("reason") == reason)


def test_an_hpa_that_comes_later_gets_the_written_request_back(apps, in_place):
    apps["late-hpa"].until(lowered)
    apps["late-hpa"].add(HPA)
    apps["late-hpa"].until(lambda pod: requests_of(pod)[0] == 2 and requests_of(pod)[1] < GIB)


def test_a_limit_of_zero_gets_no_request_and_the_pod_runs(apps):
    assert requests_of(admitted(apps["zero-limit"], written_of))[0] == 0


def test_an_injected_sidecar_is_sized_and_no_guaranteed_pod_is_made_burstable(apps):
    pod = admitted(apps["meshed"], lambda pod: lowered(pod) and all(requests_of(pod, 1)))
    assert written_of(pod) == {"app": PADDED, "proxy": {}}
    for when in ("before", "after"):
        apps[f"guaranteed-{when}"].profile()
        pod = apps[f"guaranteed-{when}"].new_pod()
        assert (len(pod["spec"]["containers"]), pod["status"]["qosClass"], written_of(pod)) == (
            2,
            "Guaranteed",
            None,
        )


def test_a_policy_of_cpu_alone_with_a_floor_gives_exactly_that_and_tells_the_team_once(apps, in_place):
    app = apps["floor"]
    app.until(lambda pod: requests_of(pod) == (1.1, GIB))
    assert requests_of(app.new_pod()) == (1.1, GIB)
    (event,) = eventually(lambda: app.events("Sized"))
    assert event["involvedObject"]["uid"] == app.created["metadata"]["uid"]
    assert "cpu from 2 to 1100m (Policy)" in event["message"]
    (change,) = app.profile(lambda status: "changes" in status.get("sizing", {}))["status"]["sizing"][
        "changes"
    ]
    assert (change["from"], change["to"], change["reason"]) == ({"cpu": "2"}, {"cpu": "1100m"}, "Policy")


@pytest.mark.parametrize(("name", "valid"), [("floor", "True"), ("bad-policy", "False")])
def test_a_policys_status_names_its_workloads_and_its_faults(apps, sandbox, name, valid):
    path = f"/apis/plimsoll.dev/v1alpha1/namespaces/{name}/sizingpolicies/web"
    status = eventually(lambda: sandbox.api.get(path).get("status"), lambda status: status["matched"])
    assert (status["workloads"], status["conditions"][0]["status"]) == (["Deployment/web"], valid)
    assert bool(status["problems"]) == (valid == "False")


def test_an_infeasible_resize_is_withdrawn_explained_and_not_repeated(apps, in_place):
    app = apps["infeasible"]
    (pod,) = app.until(
        lambda pod: pod["metadata"]["annotations"].get(INFEASIBLE) == "cpu,memory" and holds_its_requests(pod)
    )
    app.profile(lambda status: "Infeasible" in status.get("reasons", ()))
    admitted(app, lowered)
    assert requests_of(pod) == AS_WRITTEN and app.pods()[0]["metadata"]["generation"] <= 5


def test_a_resource_whose_resize_restarts_is_sized_only_at_admission(apps, in_place):
    (pod,) = apps["restarting"].until(lambda pod: requests_of(pod)[0] <= 1)
    assert (requests_of(pod)[1], pod["status"]["containerStatuses"][0]["restartCount"]) == (GIB, 0)
    admitted(apps["restarting"], lowered)


def test_no_running_pod_changes_its_qos_class(apps, in_place):
    admitted(apps["best-effort"], lambda pod: all(requests_of(pod)))
    (raised,) = apps["at-its-limits"].until(lambda pod: requests_of(pod)[0] > 0.19)
    assert (
        raised["status"]["qosClass"] == apps["at-its-limits"].new_pod()["status"]["qosClass"] == "Burstable"
    )
    (pod,) = apps["best-effort"].pods()
    assert (requests_of(pod), written_of(pod)) == ((0, 0), None)


def test_limit_ranges_bound_a_size_and_refuse_no_pod(apps, in_place):
    for name, check in {
        "container-range": lambda pod: (
            requests_of(pod)[0] == 1.001 and 600 <= requests_of(pod)[1] / 2**20 < 700
        ),
        "pod-range": lambda pod: requests_of(pod)[0] == 1.5 and requests_of(pod)[1] < GIB,
    }.items():
        admitted(apps[name], check)
        apps[name].until(check)


def test_raises_leave_half_of_a_quota_for_pods_as_written(apps):
    admitted(apps["ample-quota"], lambda pod: requests_of(pod)[0] >= 1)
    app = apps["tight-quota"]
    admitted(app, lambda pod: requests_of(pod)[1] > pair(SHORT)[1])
    app.scale(8)
    assert sum(requests_of(pod)[0] for pod in app.until(holds_its_requests)) <= 0.75 + 7 * 0.1 + 1e-9


def test_a_raise_fits_the_nodes_that_the_pod_may_use(apps):
    assert requests_of(admitted(apps["small-node"], written_of))[0] == 1


@pytest.mark.parametrize(
    ("name", "fault"), [("oom", {"oom_kills": "1"}), ("evicted", {"evicted_for": "memory"})]
)
def test_memory_rises_after_it_ran_out(apps, services, name, fault, in_place):
    (pod,) = apps[name].until(lowered)
    kills = services["extender"].metric("plimsoll_sizing_memory_kills_total", sized="true")
    apps[name].annotate(pod, **fault)
    apps[name].until(lambda now: requests_of(now)[1] >= 1.2 * requests_of(pod)[1])
    assert services["extender"].metric("plimsoll_sizing_memory_kills_total", sized="true") == kills + 1


def test_a_raised_pod_that_finds_no_room_is_not_left_pending(apps, in_place):
    app, api = apps["no-room"], apps["no-room"].api
    admitted(app, lambda pod: requests_of(pod)[0] > 0.1)
    api.create(manifests.pod("default", "most", template({"cpu": "1950m"}, spec={"nodeName": "full"})))
    app.scale(2)
    pods = eventually(app.pods, lambda pods: [pod["status"]["phase"] for pod in pods] == ["Running"] * 2)
    assert [pod["status"]["qosClass"] for pod in pods if written_of(pod)] == ["Burstable"]


def test_no_resize_was_refused(apps, services):
    assert "Cannot resize" not in services["operator"].process.log.read_text()


def test_the_operator_can_make_and_delete_no_pod_but_a_placeholder(apps, sandbox):
    operator = Api(sandbox.plane.kubeconfig_for_account(NAMESPACE, "plimsoll-operator"))
    running = apps["padded"].path_of(apps["padded"].pods()[0])
    own = sandbox.api.create(manifests.pod(NAMESPACE, "own", template(spec=on("nowhere"))))
    for act in (
        lambda: operator.create(manifests.pod("padded", "real", template())),
        lambda: operator.create(
            manifests.pod(NAMESPACE, "real", template(spec={"priorityClassName": "plimsoll-placeholder"}))
        ),
        lambda: operator.patch(running, {"metadata": {"labels": {"app": "another"}}}),
        lambda: operator.delete(running),
        lambda: operator.delete(operator.path_of(own)),
    ):
        with pytest.raises(ApiError, match=r"Plimsoll may|cannot delete"):
            act()


def test_a_restart_carries_on_from_the_profiles_and_resizes_nothing(apps, sandbox, services):
    app = apps["padded"]
    before = app.profile()["status"]
    sizes = [requests_of(pod) for pod in app.pods()]
    for service in services.values():
        service.process.stop(grace_s=30)
    assert requests_of(app.new_pod()) == AS_WRITTEN  # the webhook fails open
    sandbox.api.delete(apps["deleted"].path)
    saved = sandbox.api.get(app.profile_path)["status"]

    for service in services.values():
        service.process.start()
    for service in services.values():
        service.wait_until_ready()

    after = app.profile(lambda status: status["updatedAt"] > saved["updatedAt"])["status"]
    assert after["state"] == "Ready" and after["observedSeconds"] >= before["observedSeconds"]
    admitted(app, lowered)
    eventually(lambda: sandbox.api.items(profiles_in("deleted")), lambda left: not left)
    assert [requests_of(pod) for pod in app.pods()] == sizes
