"""Which real pods are exempt, read with the chart's RBAC."""

import asyncio

import pytest

from e2e.placement.helpers import HOSTNAME
from plimsoll_extender.rebalancing.candidates import candidates_on
from plimsoll_extender.settings import Settings
from plimsoll_kube.api.client import connect
from plimsoll_kube.objects.core import as_node
from plimsoll_sandbox import manifests
from plimsoll_sandbox.chart import NAMESPACE
from plimsoll_sandbox.processes import wait_for

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
IN_ZONE_A = {"matchExpressions": [{"key": manifests.ZONE, "operator": "In", "values": ["a"]}]}


def claim(name):
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}


def rule(kind, app, key=HOSTNAME):
    return {
        "affinity": {kind: {REQUIRED: [{"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key}]}}
    }


def spreading(app, key):
    selector = {"matchLabels": {"app": app}}
    constraint = {
        "maxSkew": 2,
        "topologyKey": key,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": selector,
    }
    return {"topologySpreadConstraints": [constraint]}


WORKLOADS = {
    "plain": ({}, None),
    "zonal-disk": (claim("zonal"), None),
    "by-zone": (spreading("by-zone", manifests.ZONE), None),
    "by-host": (spreading("by-host", HOSTNAME), None),
    "local-disk": (claim("local"), "using local storage"),
    "scratch": ({"volumes": [{"name": "tmp", "emptyDir": {}}]}, "using local storage"),
    "meshed": ({"volumes": [{"name": "identity", "emptyDir": {"medium": "Memory"}}]}, None),
    "unrouted": ({"schedulerName": "default-scheduler"}, "another scheduler"),
    "near": (rule("podAffinity", "plain"), "near other pods"),
    "far": (rule("podAntiAffinity", "absent"), "away from them"),
    "lone": ({}, "a lone replica"),
    "unready": ({}, "still starting"),
}


@pytest.fixture(scope="module")
def inspect(sandbox, new_case):
    case = new_case()
    node, api = case.nodes[0], sandbox.api
    disks = {"local": {"local": {"path": "/data"}}, "zonal": {"nfs": {"server": "none.invalid", "path": "/"}}}
    for name, source in disks.items():
        modes, size = {"accessModes": ["ReadWriteMany"]}, {"storage": "1Gi"}
        spec = (
            modes
            | source
            | {"capacity": size, "nodeAffinity": {"required": {"nodeSelectorTerms": [IN_ZONE_A]}}}
        )
        api.create({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec})
        metadata = {
            "namespace": case.namespace,
            "name": name,
            "annotations": {"pv.kubernetes.io/bind-completed": "yes"},
        }
        spec = modes | {"volumeName": name, "resources": {"requests": size}}
        api.create({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec})
    for name, (spec, _) in WORKLOADS.items():
        template = case.template(**spec | {"nodeSelector": {HOSTNAME: node}})
        template["metadata"]["annotations"][f"{manifests.PREFIX}ready"] = str(name != "unready").lower()
        api.create(manifests.deployment(case.namespace, name, 1 if name == "lone" else 2, template))

    def all_but_one_ready():
        sets = api.items(f"/apis/apps/v1/namespaces/{case.namespace}/replicasets")
        ready = sum(each["status"].get("readyReplicas") == each["spec"]["replicas"] for each in sets)
        return ready == len(WORKLOADS) - 1 and all(case.placed().values())

    wait_for("the pods", all_but_one_ready, timeout_s=90)

    async def read(settings):
        async with connect(sandbox.plane.kubeconfig_for_account(NAMESPACE, "plimsoll-scheduler")) as client:
            found, _ = await candidates_on(client, node, Settings(rebalancing="evict", **settings))
        return {candidate.pod.metadata.labels["app"]: candidate for candidate in found.values()}

    return lambda **settings: asyncio.run(read(settings))


def test_each_kind_of_pod_that_must_stay_does(inspect):
    found = inspect()
    for name, (_, reason) in WORKLOADS.items():
        assert reason in found[name].exemption if reason else found[name].exemption is None, name


def test_a_pod_of_the_default_scheduler_may_move_once_its_namespace_is_routed(inspect):
    assert inspect(routed_namespaces={})["unrouted"].exemption is None
    assert inspect(routed_namespaces={}, node_pool=True)["unrouted"].exemption
    assert inspect(routed_namespaces={"matchLabels": {"routed": "yes"}})["unrouted"].exemption


def test_a_target_must_suit_the_pod_s_disks_and_hard_rules(inspect):
    found = inspect()
    name = found["plain"].pod.spec.node_name

    def allowed(zone="a", has_replica=False, **spec):
        source, target = manifests.node(name, zone="a"), manifests.node(name, zone=zone) | {"spec": spec}
        nodes = {"target": as_node(target), "source": as_node(source)}
        apps = (app for app, (_, reason) in WORKLOADS.items() if not reason and app != "meshed")
        return {app for app in apps if found[app].may_go(**nodes, has_replica=has_replica)}

    assert allowed() == {"plain", "zonal-disk", "by-zone", "by-host"}
    assert allowed(zone="b") == {"plain", "by-host"}
    assert allowed(has_replica=True) == {"plain", "zonal-disk", "by-zone"}
    assert (
        allowed(unschedulable=True) == allowed(taints=[{"key": "a", "effect": "PreferNoSchedule"}]) == set()
    )
