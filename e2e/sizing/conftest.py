"""One cluster, in which every workload starts at once, so that they all learn in the same few seconds."""

import pytest

from e2e.quota.helpers import eventually
from e2e.sizing.helpers import HPA, PADDED, SHORT, VPA, VPA_CRD, App, limit_range, quota, template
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


def on(node):
    return {"nodeSelector": {"kubernetes.io/hostname": node}, "tolerations": [{"operator": "Exists"}]}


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
    "leaving": {"pods": template(spec=on("tight")), "replicas": 2},
    "deleted": {},
}


@pytest.fixture(scope="package")
def sandbox(tmp_path_factory, kubernetes_version):
    with Sandbox(tmp_path_factory.mktemp("sizing"), version=kubernetes_version, values=VALUES) as sandbox:
        sandbox.api.create(manifests.node("large", cpu="128", memory="512Gi"))
        for name, cpu in (("small", "2"), ("tight", "4"), ("full", "2")):
            apart = {"spec": {"taints": [{"key": "apart", "effect": "NoSchedule"}]}}
            sandbox.api.create(manifests.node(name, cpu=cpu) | apart)
        yield sandbox


@pytest.fixture(scope="package")
def services(sandbox):
    services = {
        "extender": sandbox.start_extender("--usage-interval=0.5", wait=False),
        "operator": sandbox.start_operator(),
    }
    services["extender"].wait_until_ready()
    sandbox.send_webhooks_to(services["operator"])
    yield services
    for service in services.values():
        assert "Traceback" not in service.process.log.read_text()


@pytest.fixture(scope="package")
def apps(sandbox, services):
    sandbox.api.create(VPA_CRD)  # after Plimsoll, which must notice
    eventually(lambda: sandbox.api.find(VPAS), bool)
    return {name: App(sandbox.api, name, **options) for name, options in APPS.items()}


@pytest.fixture(scope="package")
def in_place(sandbox):
    if tuple(map(int, sandbox.plane.version.split(".")[:2])) < (1, 33):
        pytest.skip("Kubernetes resizes pods in place from 1.33")
