"""One cluster, in which every workload starts at once, so that they all learn in the same few seconds."""

import pytest

from e2e.sizing.helpers import (
    HPA,
    PADDED,
    SHORT,
    VPA,
    VPA_CRD,
    App,
    eventually,
    limit_range,
    on,
    policy,
    quota,
    template,
    watched,
)
from e2e.sizing.sizes.injector import INJECTED, injecting
from plimsoll_kube.objects.scaling import VPAS
from plimsoll_kube.sizing.pods import LABEL
from plimsoll_sandbox import manifests
from plimsoll_sandbox.sandbox import Sandbox

VALUES = {"sizing": {"enabled": True, "learnFor": "5s"}, "quota": {"enabled": False}}
READS_ITS_CPU = [{"name": "CORES", "valueFrom": {"resourceFieldRef": {"resource": "requests.cpu"}}}]
SIDECAR = {
    "name": "proxy",
    "image": "simulated",
    "restartPolicy": "Always",
    "resources": {"requests": PADDED},
}


APPS = {
    "padded": {"pods": template(limits={"cpu": "4", "memory": "2Gi"}), "replicas": 3},
    "short": {"pods": template(SHORT, uses={"cpu": "1"})},
    "sidecar": {"pods": template(spec={"initContainers": [SIDECAR]})},
    "unlabelled": {"labelled": False},
    "guaranteed": {"pods": template(limits=PADDED)},
    "disabled": {"pods": template(labels={LABEL: "disabled"})},
    "pod-level": {"pods": template(spec={"resources": {"requests": PADDED}})},
    "vpa": {"beside": [VPA]},
    "hpa": {"beside": [HPA]},
    "late-hpa": {},
    "downward": {"pods": template(env=READS_ITS_CPU)},
    "restarting": {
        "pods": template(resizePolicy=[{"resourceName": "memory", "restartPolicy": "RestartContainer"}])
    },
    "best-effort": {"pods": template({})},
    "at-its-limits": {"pods": template(SHORT, limits={"cpu": "200m", "memory": "200Mi"})},
    "container-range": {
        "pods": template(limits={"cpu": "2200m"}),
        "beside": [limit_range("Container", min={"memory": "600Mi"}, maxLimitRequestRatio={"cpu": "2.2"})],
    },
    "pod-range": {"beside": [limit_range("Pod", min={"cpu": "1500m"})]},
    "tight-quota": {"pods": template(SHORT, uses={"cpu": "1"}), "beside": [quota(cpu="1500m")]},
    "ample-quota": {"pods": template(SHORT, uses={"cpu": "1"}), "beside": [quota(cpu="100")]},
    "small-node": {"pods": template(SHORT, uses={"cpu": "1900m"}, spec=on("small"))},
    "no-room": {"pods": template({}, spec=on("full"))},
    "oom": {},
    "evicted": {},
    "zero-limit": {"pods": template({"memory": "1Gi"}, limits={"cpu": "0"})},
    "at-limit": {"pods": template(limits={"memory": "1Gi"})},
    "kueue": {"pods": template(labels={"kueue.x-k8s.io/managed": "true"})},
    "said-false": {"pods": template(labels={LABEL: "false"})},
    "infeasible": {"pods": template(uses={"resize": "Infeasible"})},
    "floor": {
        "replicas": 2,
        "beside": [policy(containers=[{"name": "app", "resources": ["cpu"], "min": {"cpu": "1100m"}}])],
    },
    "bad-policy": {
        "beside": [policy(containers=[{"name": "app", "min": {"cpu": "2"}, "max": {"cpu": "1"}}])]
    },
    "meshed": {"labels": {INJECTED: "after"}},
    **{
        f"guaranteed-{when}": {
            "pods": template(limits=PADDED),
            "labels": {INJECTED: when},
            "beside": [limit_range("Container", default=SHORT, defaultRequest=SHORT)],
        }
        for when in ("before", "after")
    },
    "ruled-first": {"labelled": False},
    "ruled-later": {"replicas": 2},
    "ruled-for-controllers": {"replicas": 2},
    "fought-over": {},
    "deleted": {},
}


@pytest.fixture(scope="package")
def sandbox(tmp_path_factory, kubernetes_version):
    with Sandbox(tmp_path_factory.mktemp("sizing"), version=kubernetes_version, values=VALUES) as sandbox:
        sandbox.api.create(manifests.node("large", cpu="128", memory="512Gi"))
        for name, cpu in (("small", "2"), ("full", "2")):
            apart = {"spec": {"taints": [{"key": "apart", "effect": "NoSchedule"}]}}
            sandbox.api.create(manifests.node(name, cpu=cpu) | apart)
        yield sandbox


@pytest.fixture(scope="package")
def cluster(sandbox):
    with watched(sandbox) as cluster, injecting(sandbox):
        yield cluster


@pytest.fixture(scope="package")
def services(sandbox):
    services = {
        "extender": sandbox.start_extender("--usage-interval=1", wait=False),
        "operator": sandbox.start_operator(),
    }
    services["extender"].wait_until_ready()
    sandbox.send_webhooks_to(services["operator"])
    return services


@pytest.fixture(scope="package")
def apps(sandbox, cluster, services):
    sandbox.api.create(VPA_CRD)  # after Plimsoll, which must notice
    eventually(lambda: sandbox.api.find(VPAS), bool)
    return {name: App(cluster, name, **options) for name, options in APPS.items()}


@pytest.fixture(scope="package")
def in_place(sandbox):
    if tuple(map(int, sandbox.plane.version.split(".")[:2])) < (1, 33):
        pytest.skip("Kubernetes resizes pods in place from 1.33")
