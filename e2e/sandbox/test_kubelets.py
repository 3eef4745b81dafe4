import json

import pytest

from plimsoll_kube.objects.quantities import amount
from plimsoll_kube.sizing.pods import PLACEHOLDER
from plimsoll_sandbox import manifests
from plimsoll_sandbox.nodes.metrics_api import ROOT
from plimsoll_sandbox.nodes.readings import served_by_node, served_by_pod
from plimsoll_sandbox.processes import wait_for


class Node:
    """Of 8 cores, with a namespace for its pods."""

    def __init__(self, api, name):
        self.api, self.name = api, name
        api.create(manifests.node(name))

    def run(self, name, cpu, *, memory=None, annotations=None, simulate=None, **spec):
        requests = {"cpu": cpu} | ({"memory": memory} if memory else {})
        template = manifests.pod_template(requests=requests, simulate=simulate, nodeName=self.name, **spec)
        template["metadata"]["annotations"] |= annotations or {}
        self.api.create(manifests.pod(self.name, name, template))
        wait_for("the pod to run", lambda: self.status(name)["phase"] == "Running")

    def path(self, pod):
        return f"/api/v1/namespaces/{self.name}/pods/{pod}"

    def status(self, pod):
        return self.api.get(self.path(pod))["status"]

    def container(self, pod):
        return self.status(pod)["containerStatuses"][0]

    def condition(self, pod, kind):
        return next((c for c in self.status(pod)["conditions"] if c["type"] == kind), {})

    def script(self, pod, key, value):
        self.api.patch(self.path(pod), manifests.script({key: value}))

    def resize(self, pod, cpu):
        change = {"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": cpu}}}]}}
        self.api.request(
            "PATCH", f"{self.path(pod)}/resize", change, "application/strategic-merge-patch+json"
        )

    def await_size(self, pod, cpu):
        wait_for("the resize", lambda: self.container(pod)["resources"]["requests"]["cpu"] == cpu)

    def await_served(self, expected):
        """By pod: the cores that it demands, and those that it gets."""

        def served():
            pods = served_by_pod(self.api, self.name)
            return {name: (round(pod.demand, 6), round(pod.cpu, 6)) for name, pod in pods.items()}

        wait_for(f"the node to serve {expected}", lambda: served() == expected)

    def cores(self, pod):
        sample = self.api.find(f"{ROOT}/namespaces/{self.name}/pods/{pod}") or {"containers": []}
        return {c["name"]: round(amount(c["usage"]["cpu"]), 6) for c in sample["containers"]}


@pytest.fixture
def node(sandbox, name):
    return Node(sandbox.api, name)


@pytest.fixture
def resizing(kubernetes_version):
    if kubernetes_version < "1.33":
        pytest.skip("in-place resizes came with Kubernetes 1.33")


def test_a_resize_restarts_nothing_and_leaves_usage_as_it_was(node, resizing):
    node.run("web", "2", simulate={"resize-after": "3600"})
    node.resize("web", "500m")
    wait_for("the resize to begin", lambda: node.condition("web", "PodResizeInProgress"))
    assert node.container("web")["allocatedResources"] == {"cpu": "500m"}
    assert node.container("web")["resources"]["requests"] == {"cpu": "2"}

    node.script("web", "resize-after", "0")
    node.await_size("web", "500m")
    assert not node.condition("web", "PodResizeInProgress")
    assert node.container("web")["restartCount"] == 0
    assert node.cores("web") == {"app": 2}


def test_a_resize_waits_for_room_and_one_past_the_node_is_infeasible(node, resizing):
    node.run("small", "1")
    node.run("large", "6")
    for cpu, reason in (("9", "Infeasible"), ("4", "Deferred")):
        node.resize("small", cpu)
        wait_for(
            reason, lambda reason=reason: node.condition("small", "PodResizePending").get("reason") == reason
        )
        assert node.container("small")["allocatedResources"] == {"cpu": "1"}

    node.resize("large", "4")
    node.await_size("small", "4")
    assert not node.condition("small", "PodResizePending")


def test_a_resize_restarts_a_container_whose_policy_asks_for_it(node, resizing):
    container = manifests.pod_template(requests={"cpu": "2"})["spec"]["containers"][0]
    policy = [{"resourceName": "cpu", "restartPolicy": "RestartContainer"}]
    node.run("web", "2", containers=[container | {"resizePolicy": policy}])
    node.resize("web", "1")
    node.await_size("web", "1")
    assert node.container("web")["restartCount"] == 1


def test_each_container_uses_what_was_written_or_scripted(node):
    sidecar = {"name": "proxy", "image": "any", "restartPolicy": "Always"}
    written = {"plimsoll.dev/written-requests": json.dumps({"app": {"cpu": "2"}})}
    init = [{"name": "setup", "image": "any"}, sidecar]
    node.run("web", "300m", annotations=written, simulate={"cpu.proxy": "50m"}, initContainers=init)
    assert wait_for("a sample", lambda: node.cores("web")) == {"app": 2, "proxy": 0.05}


def test_a_starting_pod_has_its_own_load_until_it_is_ready(node):
    node.run("web", "1", simulate={"ready": "false", "starting-cpu": "3", "cpu": "200m"})
    assert node.condition("web", "Ready")["status"] == "False"
    assert wait_for("a sample", lambda: node.cores("web")) == {"app": 3}
    node.script("web", "ready", None)
    wait_for("the steady load", lambda: node.cores("web") == {"app": 0.2})
    assert node.condition("web", "Ready")["status"] == "True"


def test_memory_trouble_can_be_feigned(node):
    node.run("web", "1")
    node.script("web", "oom-kills", "1")
    wait_for("the restart", lambda: node.container("web")["restartCount"] == 1)
    assert node.container("web")["lastState"]["terminated"]["reason"] == "OOMKilled"
    node.script("web", "evicted-for", "memory")
    wait_for("the eviction", lambda: node.status("web")["phase"] == "Failed")
    assert node.status("web")["reason"] == "Evicted"


def test_an_evicted_pod_goes(node):
    node.run("web", "1", terminationGracePeriodSeconds=600)
    node.api.request("POST", f"{node.path('web')}/eviction", {"metadata": {"name": "web"}})
    wait_for("the pod to go", lambda: not node.api.find(node.path("web")))


def test_an_hpa_scales_until_the_shared_load_meets_its_target(node):
    node.run("bystander", "1", simulate={"cpu": "5"})
    template = manifests.pod_template(
        requests={"cpu": "1"}, simulate={"shared-cpu": "1500m"}, nodeName=node.name
    )
    path = node.api.path_of(node.api.create(manifests.deployment(node.name, "web", 1, template)))
    hpa = manifests.hpa(node.name, "web", least=1, most=8, percent=50)
    node.api.create(hpa)

    def at_target():
        status = node.api.get(node.api.path_of(hpa))["status"]
        metric = (status.get("currentMetrics") or [{}])[0]
        return metric.get("resource", {}).get("current", {}).get("averageUtilization") == 50

    wait_for("the target", at_target)
    assert node.api.get(path)["spec"]["replicas"] == 3


def test_a_full_node_shares_its_cpu_by_requests_and_hides_the_rest(node):
    node.run("lowered", "1", simulate={"cpu": "6"})
    node.run("padded", "3", simulate={"cpu": "6"})
    node.run("limited", "1", limits={"cpu": "2"}, simulate={"cpu": "1"})
    node.await_served({"lowered": (6, 1.75), "padded": (6, 5.25), "limited": (1, 1)})
    whole = served_by_node(node.api)[node.name]
    assert (whole.demand, whole.cpu, whole.unserved) == (13, 8, 5)

    node.script("padded", "cpu", "0")
    node.script("lowered", "cpu", "1")
    node.script("limited", "cpu", "5")
    node.await_served({"lowered": (1, 1), "padded": (0, 0), "limited": (5, 2)})


def test_a_workloads_annotation_changes_its_load_without_a_rollout(node):
    template = manifests.pod_template(simulate={"cpu": "1"}, nodeName=node.name)
    path = node.api.path_of(node.api.create(manifests.deployment(node.name, "web", 2, template)))
    wait_for("both pods", lambda: len(served_by_pod(node.api, node.name)) == 2)
    pods = served_by_pod(node.api, node.name)
    node.api.patch(path, manifests.script({"shared-cpu": "5"}))
    node.await_served(dict.fromkeys(pods, (2.5, 2.5)))


def test_a_placeholder_uses_none_of_the_room_that_it_holds(node):
    node.run("placeholder", "6", labels={PLACEHOLDER: "true"})
    node.await_served({"placeholder": (0, 0)})


def test_a_container_is_killed_at_its_memory_limit(node):
    node.run("web", "1", limits={"memory": "1Gi"}, simulate={"memory": "2Gi"})
    wait_for("the kill", lambda: node.container("web")["restartCount"])
    assert node.container("web")["lastState"]["terminated"]["reason"] == "OOMKilled"
    assert served_by_pod(node.api, node.name)["web"].memory == 2**30


def test_a_node_out_of_memory_evicts_the_pod_that_is_over_its_request(node):
    node.run("honest", "1", memory="24Gi")
    node.run("lowered", "1", memory="2Gi", simulate={"memory": "10Gi"})
    wait_for("the eviction", lambda: node.status("lowered").get("reason") == "Evicted")
    taints = wait_for("the taint", lambda: node.api.get(f"/api/v1/nodes/{node.name}")["spec"].get("taints"))
    assert [taint["key"] for taint in taints] == ["node.kubernetes.io/memory-pressure"]
    assert node.status("honest")["phase"] == "Running"


def test_a_script_can_refuse_a_resize(node, resizing):
    node.run("web", "1", simulate={"resize": "Infeasible"})
    node.resize("web", "2")
    wait_for("the refusal", lambda: node.condition("web", "PodResizePending").get("reason") == "Infeasible")
    node.script("web", "resize", None)
    node.await_size("web", "2")
