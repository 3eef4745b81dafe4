"""On real kubelets: an upgrade from the last release, and then each job, on usage that is really measured.

The control plane's node runs Plimsoll and has room. The worker is tiny, so that little CPU makes it hot.
"""

import itertools
import json
import time
from types import SimpleNamespace

import pytest

from e2e.clusters import last_release
from e2e.clusters.kind import build_image
from e2e.clusters.usage import usage_source
from e2e.install.helpers import (
    CERTIFICATE,
    OWN_PODS,
    ROUTED,
    admitted,
    ask,
    bound,
    metric,
    own_pods,
    pod,
    wait_for_routing,
    workload,
)
from plimsoll_kube.objects.quantities import amount
from plimsoll_policy.quota import Memory
from plimsoll_sandbox.chart import NAMESPACE, chart_folder
from plimsoll_sandbox.processes import wait_for

pytestmark = [
    pytest.mark.timeout(1500),  # the first test waits for the cluster too
    pytest.mark.skipif(
        "config.getoption('--cluster') == 'sandbox'", reason="run `make e2e-kind` or `e2e-node`"
    ),
]

PLIMSOLL = "/apis/plimsoll.dev/v1alpha1"
REQUEST = f"{PLIMSOLL}/namespaces/team/quotarequests/compute"
QUOTA = "/api/v1/namespaces/team/resourcequotas/compute"
PADDED = {"cpu": "350m", "memory": "1Gi"}  # more than the worker has
# Two of these make the worker hot, and one does not.
BURNING = {
    "command": ["sh", "-c", "while :; do :; done"],
    "resources": {"requests": {"cpu": "10m"}, "limits": {"cpu": "160m"}},
}


def eventually(what, check):
    """Prometheus averages over three minutes, so a change in usage can take that long to show."""
    return wait_for(what, check, timeout_s=600, every_s=1)


def running_pods(api, namespace):
    found = api.items(f"/api/v1/namespaces/{namespace}/pods", fieldSelector="status.phase=Running")
    return [item for item in found if not item["metadata"].get("deletionTimestamp")]


def start(api, deployment):
    namespace, replicas = (
        api.create(deployment)["metadata"]["namespace"],
        deployment["spec"].get("replicas", 1),
    )
    eventually(f"the pods of {namespace}", lambda: len(running_pods(api, namespace)) == replicas)
    return running_pods(api, namespace)


def create_pool(api, name, namespace, **spec):
    api.create_namespace(namespace, {"plimsoll.dev/pool": name})
    spec["namespaceSelector"] = {"matchLabels": {"plimsoll.dev/pool": name}}
    return api.create(
        {"apiVersion": "plimsoll.dev/v1alpha1", "kind": "QuotaPool", "metadata": {"name": name}, "spec": spec}
    )


def label(api, namespace, job):
    api.patch(f"/api/v1/namespaces/{namespace}", {"metadata": {"labels": {f"plimsoll.dev/{job}": "enabled"}}})


def uids(pods):
    return {item["metadata"]["uid"] for item in pods}


@pytest.fixture(scope="module")
def millicores():
    return 2000, 300


@pytest.fixture(scope="module")
def prometheus(cluster, tmp_path_factory, kubernetes_version):
    with usage_source(cluster, tmp_path_factory.mktemp("usage"), kubernetes_version) as url:
        yield url


@pytest.fixture(scope="module")
def workloads(cluster, prometheus):
    """They start before Plimsoll does, so that their usage is in by the time it is needed."""
    api, roomy = cluster.api, f"/api/v1/nodes/{cluster.nodes[0]}"
    api.create_namespace("padded")
    (padded,) = start(api, workload("Deployment", "padded", "idle", resources={"requests": PADDED}))
    api.create_namespace("busy", ROUTED)
    api.patch(roomy, {"spec": {"unschedulable": True}})
    busy = start(api, workload("Deployment", "busy", "burner", spec={"replicas": 2}, **BURNING))
    api.patch(roomy, {"spec": {"unschedulable": False}})
    return SimpleNamespace(padded=padded, busy=busy)


@pytest.fixture(scope="module")
def released(cluster, prometheus, workloads):
    """The last release, with a pool and a request."""
    api, roomy, source = cluster.api, cluster.nodes[0], last_release.source()
    image = "{repository}:{tag}".format(**last_release.IMAGE)
    build_image(image, source, packaged=cluster.packaged)
    cluster.load(image, [roomy])
    values = {
        "image": last_release.IMAGE,
        "nodeSelector": {"kubernetes.io/hostname": roomy},
        "placement": {"replicas": 1, "prometheus": {"url": prometheus}},
        "operator": {"replicas": 1},
    }
    chart = source / "charts/plimsoll"
    cluster.helm("install", "plimsoll", chart, "--create-namespace", "--wait", values=values)
    pool = create_pool(api, "general", "team", capacity={"requests.cpu": "20"})
    ask(api, "team", "3")
    quota = ask(api, "team", "2")  # only the pool's history remembers that the team gave a core back

    def answered():
        request = api.get(REQUEST)
        return request["status"]["granted"] == {"requests.cpu": "2"} and request

    request, certificate = wait_for("the answer", answered), api.get(CERTIFICATE)["data"]
    return SimpleNamespace(pool=pool, quota=quota, request=request, certificate=certificate)


@pytest.fixture(scope="module")
def api(cluster, released):
    """The same cluster, upgraded by the manual's command, with every job on."""
    api = cluster.api
    old = uids(own_pods(api, "scheduler") + own_pods(api, "operator"))
    values = {
        "placement": {"extender": {"extraArgs": ["--usage-interval=5"]}},
        "sizing": {"enabled": True, "learnFor": "20s"},
        "rebalancing": {"mode": "evict", "hotFor": "5s"},
    }
    cluster.helm("upgrade", "plimsoll", chart_folder(), "--reset-then-reuse-values", "--wait", values=values)
    eventually("the last release's pods to go", lambda: old.isdisjoint(uids(api.items(OWN_PODS))))
    return api


def test_the_upgrade_keeps_pools_requests_quotas_and_the_certificate(api, released):
    for before, path in (
        (released.pool, f"{PLIMSOLL}/quotapools/general"),
        (released.request, REQUEST),
        (released.quota, QUOTA),
    ):
        after = api.get(path)
        assert after["metadata"]["uid"] == before["metadata"]["uid"]
        assert {key: after["spec"][key] for key in before["spec"]} == before["spec"]
    assert api.get(REQUEST)["status"]["decisions"] == released.request["status"]["decisions"]
    assert api.get(CERTIFICATE)["data"] == released.certificate


def test_the_upgrade_touches_no_workload(api, workloads):
    assert uids(running_pods(api, "busy")) == uids(workloads.busy)
    assert [item["spec"] for item in running_pods(api, "padded")] == [workloads.padded["spec"]]


def test_the_new_operator_goes_on_from_the_pools_history(api):
    since, asks = time.time(), itertools.count(2001)

    def saved_by_the_new_operator():
        ask(api, "team", f"{next(asks)}m")  # it saves with a decision, but not with each
        stored = api.get(f"/api/v1/namespaces/{NAMESPACE}/configmaps/plimsoll-pool-general")
        memory = Memory.from_json(json.loads(stored["data"]["memory.json"]))
        return memory.time > since and memory

    memory = eventually("the history to be saved", saved_by_the_new_operator)
    assert memory.tenants == ("team",)
    assert memory.of_tenants.gave_back.max() > 0.5


def test_a_refused_pod_starts_after_a_loan(api):
    """Another namespace holds most of the pool as firm quota, and uses none of it."""
    create_pool(
        api, "full", "idle", capacity={"requests.cpu": "2"}, nodeSelector={"no": "node"}, policy="MaxMin"
    )
    metadata, spec = {"namespace": "idle", "name": "compute"}, {"hard": {"requests.cpu": "1700m"}}
    api.create({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": spec})

    def charge():
        return api.get(f"{PLIMSOLL}/quotapools/full").get("status", {}).get("granted", {})

    wait_for("the pool to count it", lambda: charge().get("requests.cpu") == "1700m")
    api.create_namespace("borrower", {"plimsoll.dev/pool": "full"})
    ask(api, "borrower", "1", granted="300m")

    start(api, workload("Deployment", "borrower", "app", resources={"requests": {"cpu": "400m"}}))

    events = "/api/v1/namespaces/borrower/events"
    refusals = wait_for("the refusal's Event", lambda: api.items(events, fieldSelector="reason=FailedCreate"))
    assert "exceeded quota" in refusals[0]["message"]
    request = f"{PLIMSOLL}/namespaces/borrower/quotarequests/compute"
    status = eventually("the loan to show", lambda: "lent" in (found := api.get(request)["status"]) and found)
    assert status["granted"] == {"requests.cpu": "300m"}
    assert amount(status["lent"]["requests.cpu"]) >= amount("100m")


def test_new_pods_avoid_the_node_where_cpu_is_burned(cluster, api):
    roomy, worker = cluster.nodes
    eventually("a hot node", lambda: metric(api, "plimsoll-scheduler", "plimsoll_placement_hot_nodes") >= 1)
    api.create_namespace("routed", ROUTED)
    wait_for_routing(api, "routed", "plimsoll")

    def node_for(namespace):
        placed = bound(api, api.create(pod(namespace)))
        api.delete(api.path_of(placed))
        return placed["spec"]["nodeName"]

    assert node_for("default") == worker  # by requests, it is the emptier one
    assert [node_for("routed") for _ in range(3)] == [roomy] * 3


def test_a_replica_is_moved_off_the_hot_node(cluster, api, workloads):
    roomy, worker = cluster.nodes
    assert [item["spec"]["nodeName"] for item in running_pods(api, "busy")] == [worker] * 2
    load = "plimsoll_rebalancing_hot_node_load"  # the dashboard and an alert read it
    eventually("the node to be named", lambda: metric(api, "plimsoll-scheduler", load) > 0)
    label(api, "busy", "rebalancing")

    def replacements():
        return [
            item for item in running_pods(api, "busy") if item["metadata"]["uid"] not in uids(workloads.busy)
        ]

    assert eventually("a replacement to run", replacements)[0]["spec"]["nodeName"] == roomy
    api.delete("/apis/apps/v1/namespaces/busy/deployments/burner")


def shrunk(resources):
    return all(amount(resources["requests"][key]) < amount(written) / 2 for key, written in PADDED.items())


def test_a_padded_pod_is_resized_without_a_restart(api, workloads, kubernetes_version):
    if kubernetes_version < "1.33":
        pytest.skip("a running pod can be resized from Kubernetes 1.33")
    label(api, "padded", "sizing")

    def container():
        (found,) = running_pods(api, "padded")
        return found["status"]["containerStatuses"][0]

    eventually("the kubelet to resize it", lambda: shrunk(container()["resources"]))
    assert container()["containerID"] == workloads.padded["status"]["containerStatuses"][0]["containerID"]
    assert container()["restartCount"] == 0


def test_its_next_replica_is_sized_from_the_start(api, workloads):
    label(api, "padded", "sizing")
    replica = pod("padded", resources={"requests": PADDED})
    replica["metadata"] |= {key: workloads.padded["metadata"][key] for key in ("labels", "ownerReferences")}
    eventually("the webhook to size it", lambda: shrunk(admitted(api, replica)["containers"][0]["resources"]))


def cores_in_force(item):
    return amount(item["status"]["containerStatuses"][0]["resources"]["requests"]["cpu"])


def test_a_starved_pod_gets_its_cpu_back_in_place_or_by_replacement(cluster, api, kubernetes_version):
    """Two pods that wrote 200m share the worker's 300m once they are lowered. Then both need it all."""
    if kubernetes_version < "1.33":
        pytest.skip("a running pod can be resized from Kubernetes 1.33")
    roomy, worker = cluster.nodes
    starving = workload(
        "Deployment",
        "starved",
        "web",
        spec={"replicas": 2},
        command=["sh", "-c", "until grep -q surge /pod/annotations; do sleep 2; done; while :; do :; done"],
        resources={"requests": {"cpu": "200m", "memory": "32Mi"}, "limits": {"cpu": "200m"}},
        volumes=[
            {
                "name": "pod",
                "downwardAPI": {
                    "items": [{"path": "annotations", "fieldRef": {"fieldPath": "metadata.annotations"}}]
                },
            }
        ],
    )
    starving["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] = [
        {"name": "pod", "mountPath": "/pod"}
    ]
    api.create_namespace("starved", {"plimsoll.dev/sizing": "enabled"})
    api.patch(f"/api/v1/nodes/{roomy}", {"spec": {"unschedulable": True}})
    try:
        lowered = start(api, starving)  # the second runs only once both have been lowered
    finally:
        api.patch(f"/api/v1/nodes/{roomy}", {"spec": {"unschedulable": False}})
    assert [item["spec"]["nodeName"] for item in lowered] == [worker] * 2
    assert sum(map(cores_in_force, lowered)) <= 0.3

    for item in lowered:
        path = f"/api/v1/namespaces/starved/pods/{item['metadata']['name']}"
        api.patch(path, {"metadata": {"annotations": {"load": "surge"}}})

    def restored():
        found = running_pods(api, "starved")
        return list(map(cores_in_force, found)) == [amount("200m")] * 2 and found

    by_node = {item["spec"]["nodeName"]: item for item in eventually("both to have their CPU back", restored)}
    assert by_node[worker]["metadata"]["uid"] in uids(lowered)
    assert by_node[worker]["status"]["containerStatuses"][0]["restartCount"] == 0
    assert by_node[roomy]["metadata"]["uid"] not in uids(lowered)
    api.delete("/apis/apps/v1/namespaces/starved/deployments/web")
