"""Each test has its own pool. All are set going before any is judged, so that their waits overlap."""

import pytest

from plimsoll_sandbox import manifests
from plimsoll_sandbox.nodes.autoscaler import POOL
from plimsoll_sandbox.processes import wait_for
from plimsoll_sandbox.sandbox import Sandbox

SIZING = {"plimsoll.dev/sizing": "enabled", "plimsoll.dev/placement": "enabled"}


class Pool:
    def __init__(self, sandbox, name, autoscaler, *, nodes=0, labels=None):
        self.api, self.name = sandbox.api, name
        self.api.create_namespace(name, labels)
        self.autoscaler = sandbox.autoscaler(autoscaler, pool=name)
        self.autoscaler.add_nodes(nodes)

    def template(self, cpu, **options):
        return manifests.pod_template(requests={"cpu": cpu}, nodeSelector={POOL: self.name}, **options)

    def deploy(self, name, replicas, cpu, **options):
        self.api.create(manifests.deployment(self.name, name, replicas, self.template(cpu, **options)))

    def nodes(self):
        return self.api.items("/api/v1/nodes", labelSelector=f"{POOL}={self.name}")

    def pods(self):
        return self.api.items(f"/api/v1/namespaces/{self.name}/pods")

    def all_run(self, count):
        return [pod["status"]["phase"] for pod in self.pods()] == ["Running"] * count

    def await_state(self, *, pods, nodes):
        wait_for(
            f"{pods} pods to run on {nodes} nodes",
            lambda: len(self.nodes()) in nodes and self.all_run(pods),
            timeout_s=240,
            every_s=0.5,
        )


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory, kubernetes_version):
    settings = ["sizing.enabled=true", "sizing.learnFor=20s", "placement.goal=pack"]
    with Sandbox(
        tmp_path_factory.mktemp("sandbox"), version=kubernetes_version, settings=settings
    ) as sandbox:
        sandbox.start_plimsoll("--usage-interval=2")
        yield sandbox


@pytest.fixture(scope="module")
def pools(sandbox):
    padded = Pool(sandbox, "padded", "karpenter", nodes=9, labels=SIZING)
    padded.deploy("web", 36, "2", simulate={"cpu": "200m"})

    growing = Pool(sandbox, "growing", "karpenter")
    daemons = manifests.deployment("growing", "logs", 0, growing.template("1")) | {"kind": "DaemonSet"}
    del daemons["spec"]["replicas"]
    sandbox.api.create(daemons)
    growing.deploy("web", 7, "2")

    guarded = Pool(sandbox, "guarded", "karpenter", nodes=2)
    guarded.deploy("web", 2, "1")
    budget = {"maxUnavailable": 0, "selector": {"matchLabels": {"app": "web"}}}
    metadata = {"namespace": "guarded", "name": "web"}
    sandbox.api.create(
        {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": budget}
    )

    idle = Pool(sandbox, "idle", "cluster-autoscaler", nodes=2)
    idle.deploy("web", 2, "1")

    for pool, pods in ((padded, 36), (guarded, 2), (idle, 2)):
        wait_for("the first pods", lambda pool=pool, pods=pods: pool.all_run(pods))
    for pool in (padded, growing, guarded, idle):
        pool.autoscaler.start()
    return {pool.name: pool for pool in (padded, growing, guarded, idle)}


def test_cluster_autoscaler_marks_an_unneeded_node_and_later_drains_it(pools):
    def taints():
        return [taint["key"] for node in pools["idle"].nodes() for taint in node["spec"].get("taints", ())]

    wait_for("the mark", lambda: taints() == ["DeletionCandidateOfClusterAutoscaler"])
    pools["idle"].await_state(pods=2, nodes=[1])


def test_nodes_are_added_for_waiting_pods_with_room_for_a_daemonset(pools):
    pools["growing"].await_state(pods=7 + 3, nodes=[3])


def test_a_disruption_budget_keeps_a_node_until_it_is_lifted(sandbox, pools):
    log, guarded = sandbox.plane.logs / "autoscaler.log", pools["guarded"]
    wait_for("the refusal", lambda: "Keeping guarded-" in log.read_text())
    assert len(guarded.nodes()) == 2
    sandbox.api.delete("/apis/policy/v1/namespaces/guarded/poddisruptionbudgets/web")
    guarded.await_state(pods=2, nodes=[1])


def test_36_padded_pods_end_on_half_the_nodes_or_fewer(pools, kubernetes_version):
    if kubernetes_version < "1.33":
        pytest.skip("running pods are resized from Kubernetes 1.33")
    pools["padded"].await_state(pods=36, nodes=range(1, 5))
