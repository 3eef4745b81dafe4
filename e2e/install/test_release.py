"""The life of one release, in order: install, use, lose the scheduler, upgrade, uninstall."""

import contextlib
import json
import re
from datetime import UTC, datetime

import pytest
import yaml
from cryptography import x509

from e2e.install.helpers import (
    ADMISSION,
    CERTIFICATE,
    OWN_PODS,
    POOL_SELECTOR,
    POOL_TOLERATION,
    ROUTED,
    admitted,
    all_samples,
    ask,
    bound,
    encoded,
    metric,
    operator_metric,
    own_pods,
    pod,
    running,
    scale_scheduler,
    scraped_prometheus,
    wait_for_pod,
    wait_for_routing,
    workload,
)
from plimsoll_kube.objects.quantities import amount
from plimsoll_operator.certificates.issuing import RENEW_AFTER, renewed
from plimsoll_sandbox.api import ApiError
from plimsoll_sandbox.chart import NAMESPACE, chart_folder, named, render
from plimsoll_sandbox.processes import wait_for

pytestmark = pytest.mark.timeout(1200)  # the first test waits for the cluster too

QUOTA = "/api/v1/namespaces/team/resourcequotas/compute"


@pytest.mark.parametrize("component", ["scheduler", "operator"])
def test_two_replicas_run_on_different_nodes_without_a_restart(api, component):
    pods = own_pods(api, component)
    assert [item["status"]["phase"] for item in pods] == ["Running", "Running"]
    assert len({item["spec"]["nodeName"] for item in pods}) == 2
    assert not any(
        status["restartCount"] for item in pods for status in item["status"].get("containerStatuses", [])
    )


def test_helm_test_sees_a_pod_scored_and_a_request_granted(cluster, api):
    said = cluster.helm("test", "plimsoll", "--logs").stdout
    assert "The extender scored it" in said
    assert "The operator answered a QuotaRequest: Granted" in said
    assert not api.find("/apis/plimsoll.dev/v1alpha1/quotapools/plimsoll-helm-test")


def test_what_the_operator_fills_in_is_not_drift(cluster, api):
    """As a GitOps tool judges it: applying a fresh rendering would change nothing."""
    version = f"--kube-version={api.get('/version')['gitVersion']}"
    rendering = cluster.helm("template", "plimsoll", chart_folder(), version, "--no-hooks", values={}).stdout
    assert api.get(CERTIFICATE)["data"]
    for manifest in filter(None, yaml.safe_load_all(rendering)):
        path, how = api.path_of(manifest), {"fieldManager": "gitops", "force": "true", "dryRun": "All"}
        applied = api.request("PATCH", path, manifest, content_type="application/apply-patch+yaml", **how)
        ignored = {"metadata": None, "status": None}
        assert applied | ignored == api.get(path) | ignored


def test_a_labelled_namespace_has_its_pods_placed_by_plimsoll(api):
    assert running(api, api.create(pod("routed")))["spec"]["schedulerName"] == "plimsoll"
    wait_for(
        "the extender to see it", lambda: metric(api, "plimsoll-scheduler", "plimsoll_placement_pods") >= 5
    )


@pytest.mark.parametrize(
    ("namespace", "options", "scheduler"),
    [
        pytest.param("plain", {}, "default-scheduler", id="its namespace has no label"),
        pytest.param(NAMESPACE, None, "default-scheduler", id="it is in Plimsoll's namespace"),
        pytest.param("kube-system", {}, "default-scheduler", id="it is in kube-system"),
        pytest.param("routed", {"nodeName": "somewhere"}, "default-scheduler", id="it names a node"),
        pytest.param("routed", {"schedulerName": "volcano"}, "volcano", id="it names another scheduler"),
        pytest.param(
            "routed",
            {"labels": {"plimsoll.dev/placement": "disabled"}},
            "default-scheduler",
            id="it opts out",
        ),
        pytest.param(
            "routed",
            {"resources": {"limits": {"nvidia.com/gpu": "1"}}},
            "default-scheduler",
            id="it asks for a GPU",
        ),
    ],
)
def test_a_pod_is_left_alone_when(api, namespace, options, scheduler):
    api.patch("/api/v1/namespaces/kube-system", {"metadata": {"labels": ROUTED}})
    manifest = pod(namespace, **options or {})
    if options is None:  # it must pass the restricted profile
        manifest["spec"] = own_pods(api, "operator")[0]["spec"] | {"nodeName": ""}
    assert admitted(api, manifest)["schedulerName"] == scheduler


def test_the_pods_of_a_daemon_set_are_left_alone(api):
    daemons = api.create(workload("DaemonSet", "routed", "agent"))
    pods = wait_for(
        "its pods", lambda: api.items("/api/v1/namespaces/routed/pods", labelSelector="app=agent")
    )
    assert {item["spec"]["schedulerName"] for item in pods} == {"default-scheduler"}
    api.delete(api.path_of(daemons))


def test_the_quota_webhooks_are_reached_and_a_grant_is_enforced(api):
    ask(api, "team", "2")
    request = api.get("/apis/plimsoll.dev/v1alpha1/namespaces/team/quotarequests/compute")
    assert request["metadata"]["annotations"]["plimsoll.dev/requested-by"]
    with pytest.raises(ApiError, match="exceeded quota"):
        admitted(api, pod("team", resources={"requests": {"cpu": "3"}}))


def test_a_pod_that_a_kubelet_turns_away_is_counted(cluster, api):
    before = operator_metric(api, "plimsoll_kubelet_rejections_total")
    too_big = api.create(pod("plain", nodeName=cluster.nodes[0], resources={"requests": {"cpu": "1000"}}))
    if cluster.simulated:
        running(api, too_big)
        api.patch(f"{api.path_of(too_big)}/status", {"status": {"phase": "Failed", "reason": "OutOfcpu"}})
    wait_for_pod(api, too_big, "fail", lambda found: found["status"].get("reason") == "OutOfcpu")
    wait_for("the count", lambda: operator_metric(api, "plimsoll_kubelet_rejections_total") == before + 1)


def test_the_scheduler_has_the_clusters_version(api):
    image = own_pods(api, "scheduler")[0]["spec"]["containers"][0]["image"]
    assert image == f"registry.k8s.io/kube-scheduler:{api.get('/version')['gitVersion']}"
    assert operator_metric(api, "plimsoll_scheduler_version_skew") == 0


def test_routing_stops_while_the_scheduler_is_down_and_resumes_after(api):
    scale_scheduler(api, 0)
    wait_for_routing(api, "routed", "default-scheduler")
    bound(api, api.create(pod("routed")))
    stranded = api.create(pod("plain", schedulerName="plimsoll"))
    wait_for("the alert's gauge", lambda: operator_metric(api, "plimsoll_scheduler_untried_pods") == 1)

    scale_scheduler(api, 2)
    bound(api, stranded)
    wait_for_routing(api, "routed", "plimsoll")
    wait_for("the gauge to fall", lambda: operator_metric(api, "plimsoll_scheduler_untried_pods") == 0)


def test_each_container_uses_less_memory_than_it_requests(cluster, api):
    if cluster.simulated:
        pytest.skip("it takes a kubelet to measure a container")
    pods = own_pods(api, "scheduler") + own_pods(api, "operator")
    requested = {
        c["name"]: amount(c["resources"]["requests"]["memory"]) for p in pods for c in p["spec"]["containers"]
    }

    def measured():
        summaries = [api.get(f"/api/v1/nodes/{node}/proxy/stats/summary") for node in cluster.nodes]
        ours = [p for summary in summaries for p in summary["pods"] if p["podRef"]["namespace"] == NAMESPACE]
        used = sorted(
            (c.get("memory", {}).get("workingSetBytes", 0), c["name"]) for p in ours for c in p["containers"]
        )
        largest = {name: size for size, name in used if size and name in requested}
        return largest.keys() == requested.keys() and largest

    for name, size in wait_for("the kubelets' statistics", measured, every_s=1).items():
        print(f"{name}: {size / 2**20:.0f} MiB")
        assert size < requested[name]


def test_the_dashboard_and_the_alerts_read_metrics_that_exist(cluster, api, tmp_path):
    api.create_namespace("charted", {"plimsoll.dev/pool": "general"})
    metadata, hard = (
        {"namespace": "charted", "name": "compute"},
        {"requests.cpu": "1", "requests.memory": "1Gi"},
    )
    request = {"apiVersion": "plimsoll.dev/v1alpha1", "kind": "QuotaRequest", "metadata": metadata}
    api.create(request | {"spec": {"hard": hard}})
    # No node is hot here, so test_jobs.py looks for that series. Only simulated nodes serve usage here.
    absent = ["plimsoll_rebalancing_hot_node_load"] + ["plimsoll_quota_namespace_used"] * (
        not cluster.simulated
    )
    awaited = {"plimsoll_quota_namespace_firm", "plimsoll_quota_namespace_used"}.difference(absent)
    wait_for(
        "the team's series",
        lambda: awaited <= {s.name for _, s in all_samples(api) if s.labels.get("namespace") == "charted"},
        every_s=1,
    )
    manifests = render("1.34.3", {"monitoring": {"alerts": True, "dashboard": True}})
    panels = json.loads(named(manifests, "ConfigMap", "plimsoll-dashboard")["data"]["plimsoll.json"])[
        "panels"
    ]
    groups = named(manifests, "PrometheusRule", "plimsoll")["spec"]["groups"]
    queries = [
        target["expr"].replace("$__rate_interval", "5m") for panel in panels for target in panel["targets"]
    ]
    queries += re.findall(r"plimsoll_\w+(?:{.*?})?", " ".join(r["expr"] for g in groups for r in g["rules"]))
    with scraped_prometheus(api, tmp_path) as query:
        empty = [text for text in queries if not query(text.replace(" > 0)", ")"))]  # nothing is on loan
    assert [text for text in empty if not any(name in text for name in absent)] == []


def test_an_upgrade_stops_no_scheduling(upgrade):
    """Every pod was bound. On a slow machine, one whose webhook call timed out was bound by the default."""
    schedulers = [item["spec"]["schedulerName"] for item in upgrade["placed"]]
    assert schedulers.count("plimsoll") > max(3, 0.75 * len(schedulers))


def test_an_upgrade_brings_the_crds_up_to_date(api, upgrade):
    pool = api.patch(
        "/apis/plimsoll.dev/v1alpha1/quotapools/general", {"spec": {"novelty": "kept"}}, dryRun="All"
    )
    assert pool["spec"]["novelty"] == "kept"


def test_an_upgrade_keeps_the_quotas_and_the_certificate(api, upgrade):
    quota = api.get(QUOTA)
    assert (quota["metadata"]["uid"], quota["spec"]) == (
        upgrade["quota"]["metadata"]["uid"],
        upgrade["quota"]["spec"],
    )
    assert api.get(CERTIFICATE)["data"] == upgrade["certificate"]
    ask(api, "team", "3")


def test_both_services_notice_a_change_to_their_models_config_map(cluster, api, upgrade):
    if cluster.simulated:
        pytest.skip("it takes a kubelet to update a mounted ConfigMap")
    junk = {f"{job}.safetensors": encoded(b"junk") for job in ("placement", "quota")}
    api.patch(f"/api/v1/namespaces/{NAMESPACE}/configmaps/models", {"binaryData": junk})
    for item in own_pods(api, "scheduler") + own_pods(api, "operator"):  # or the kubelet takes a minute
        api.patch(f"{OWN_PODS}/{item['metadata']['name']}", {"metadata": {"annotations": {"resync": "now"}}})

    def refused_by_both():
        found = [sample for _, sample in all_samples(api) if sample.value]
        return any(sample.name == "plimsoll_placement_model_refused" for sample in found) and any(
            sample.name == "plimsoll_quota_model_reloads_total" and sample.labels["result"] == "refused"
            for sample in found
        )

    wait_for("both to refuse the junk", refused_by_both, timeout_s=180, every_s=1)


def test_every_namespace_can_be_routed_but_those_that_opt_out(api, upgrade):
    api.create_namespace("opted-out", {"plimsoll.dev/placement": "disabled"})
    wait_for_routing(api, "plain", "plimsoll")
    for namespace in ("opted-out", "kube-system"):
        assert admitted(api, pod(namespace))["schedulerName"] == "default-scheduler"


@pytest.mark.parametrize(
    ("namespace", "options"), [("routed", {}), ("opted-out", {"schedulerName": "plimsoll"})]
)
def test_a_tainted_node_pool_gets_all_of_plimsolls_pods(cluster, api, upgrade, namespace, options):
    taint = {key: POOL_TOLERATION[key] for key in ("key", "value", "effect")}
    for node in cluster.nodes[1:]:
        api.patch(f"/api/v1/nodes/{node}", {"spec": {"taints": [taint]}})
    wait_for(
        "the webhook", lambda: admitted(api, pod(namespace, **options)).get("nodeSelector") == POOL_SELECTOR
    )
    assert bound(api, api.create(pod(namespace, **options)))["spec"]["nodeName"] in cluster.nodes[1:]
    assert bound(api, api.create(pod("opted-out")))["spec"]["nodeName"] == cluster.nodes[0]


def test_routing_fails_open_on_a_bad_certificate_which_the_operator_then_renews(api, upgrade):
    path = f"{ADMISSION}/mutatingwebhookconfigurations/plimsoll-routing"
    due = renewed({}, host=f"plimsoll-operator.{NAMESPACE}.svc", now=datetime.now(UTC) - RENEW_AFTER)

    def unrouted_while_untrusted():
        hooks = api.get(path)["webhooks"]
        for hook in hooks:
            hook["clientConfig"]["caBundle"] = encoded(due["tls.crt"])
        api.patch(path, {"webhooks": hooks})
        return admitted(api, pod("routed"))["schedulerName"] == "default-scheduler"

    def renewed_everywhere():
        name = "plimsoll_webhook_certificate_expiry_timestamp_seconds"
        expiry = x509.load_pem_x509_certificate(due["next.crt"]).not_valid_after_utc.timestamp()
        return [sample.value for _, sample in all_samples(api) if sample.name == name] == [expiry] * 2

    wait_for("a pod to be admitted without the webhook", unrouted_while_untrusted)
    api.patch(CERTIFICATE, {"data": {name: encoded(content) for name, content in due.items()}})
    wait_for("both replicas to serve the next certificate", renewed_everywhere, every_s=0.5)
    wait_for_routing(api, "routed", "plimsoll")


def test_an_uninstall_ends_routing_first_and_lets_waiting_pods_bind(api, uninstall):
    assert api.get(api.path_of(uninstall["late"]))["spec"].get("nodeName")


def test_an_uninstall_lists_what_still_names_plimsoll(uninstall):
    said = uninstall["said"]
    assert "Deployment plain/pinned" in said
    assert f"kubectl delete pod --namespace routed {uninstall['hopeless']['metadata']['name']}" in said
    assert "merely-routed" not in said
    assert "ReplicaSet" not in said


def test_afterwards_pods_start_and_no_webhook_or_right_is_left(api, uninstall):
    assert running(api, api.create(pod("routed")))["spec"]["schedulerName"] == "default-scheduler"
    rbac = "/apis/rbac.authorization.k8s.io/v1"
    for path in (
        f"{ADMISSION}/mutatingwebhookconfigurations",
        f"{ADMISSION}/validatingwebhookconfigurations",
        f"{rbac}/clusterrolebindings",
        f"{rbac}/rolebindings",
    ):
        assert api.items(path, labelSelector="app.kubernetes.io/name=plimsoll") == []


def test_afterwards_quotas_stay_and_can_be_edited(api, uninstall):
    assert api.get(QUOTA)["spec"]["hard"]["requests.cpu"] in ("2", "3")

    def edited():
        with contextlib.suppress(ApiError):  # the API server takes a moment to drop the admission policy
            return api.patch(QUOTA, {"spec": {"hard": {"requests.cpu": "9"}}})

    assert wait_for("the edit to pass", edited)["spec"]["hard"] == {"requests.cpu": "9"}
