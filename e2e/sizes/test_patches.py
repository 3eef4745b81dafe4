"""Patches go through the real kustomize, and what comes out goes to the real API server."""

import pytest
import yaml

from e2e.quota.helpers import eventually, kubectl
from e2e.sizes.conftest import SCALED_OBJECT_CRD, plimsoll, scaled_object
from plimsoll_kube.objects.scaling import SCALED_OBJECTS
from tests.savings.samples import NEEDED, WRITTEN, container, deployment, profile

SCALED = ("v1", "bare", "several", "keda", "old-keda")
INITS = [
    {"name": "wait", "image": "simulated"},
    {"name": "migrate", "image": "simulated", "resources": {"requests": {"cpu": "2"}}},
]
LIMITS = {"cpu": "3", "memory": "1Gi"}


def hpa(name, version="v2", **spec):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
    return {
        "apiVersion": f"autoscaling/{version}",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": name},
        "spec": {"scaleTargetRef": target, "minReplicas": 6, "maxReplicas": 9} | spec,
    }


def utilization(percent, **source):
    return source | {"target": {"type": "Utilization", "averageUtilization": percent}}


def base():
    several = [
        {"type": "ContainerResource", "containerResource": utilization(50, name="memory", container="app")},
        {"type": "Resource", "resource": utilization(70, name="cpu")},
    ]
    objects = [
        *map(deployment, ("web", *SCALED)),
        deployment("init", initContainers=INITS),
        deployment("killed", resources={"requests": WRITTEN, "limits": LIMITS}),
        hpa("v1", "v1", targetCPUUtilizationPercentage=60),
        hpa("bare"),
        hpa("several", metrics=several),
        scaled_object("keda", {"type": "cpu", "metricType": "Utilization", "metadata": {"value": "60"}}),
        scaled_object("old-keda", {"type": "cpu", "metadata": {"type": "Utilization", "value": "50"}}),
    ]
    return [each | {"metadata": {"name": each["metadata"]["name"]}} for each in objects]


def profiles(namespace, prefix):
    def of(name, *containers, **fields):
        return profile(*containers, name=prefix + name, namespace=namespace, pods=6, **fields)

    harmed = container(kept={"memory": "MemoryAtLimit"}, limit=LIMITS, used=LIMITS, kills=3, throttled=0.5)
    return [
        of("web", container(), container("injected")),
        *(of(name, container(kept={"cpu": "HPA", "memory": "HPA"})) for name in SCALED),
        of(
            "init",
            container(kept={"cpu": "InitContainer"}),
            initContainers=[{"name": "migrate", "written": {"cpu": "2"}}],
        ),
        of("killed", harmed),
    ]


@pytest.mark.parametrize("prefix", ["", "prod-"])
def test_every_patch_applies_and_is_accepted(sandbox, tmp_path, prefix):
    api, namespace = sandbox.api, f"{prefix}git"
    api.apply(SCALED_OBJECT_CRD)
    eventually(lambda: api.find(SCALED_OBJECTS), bool)
    api.create_namespace(namespace)
    objects = base()
    for each in objects:  # kustomize does not know that this names a Deployment
        if each["kind"] == "ScaledObject":
            each["spec"]["scaleTargetRef"]["name"] = prefix + each["metadata"]["name"]
    (tmp_path / "base.yaml").write_text(yaml.safe_dump_all(objects))

    def deploy(**more):
        overlay = {"resources": ["base.yaml"], "namespace": namespace, "namePrefix": prefix} | more
        (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(overlay))
        kubectl(sandbox.plane, "apply", "-k", tmp_path)

    def spec(group, plural, name):
        return api.get(f"/apis/{group}/namespaces/{namespace}/{plural}/{prefix}{name}")["spec"]

    deploy()
    for each in profiles(namespace, prefix):
        api.create(each)
    printed = plimsoll(sandbox.plane.kubeconfig, "sizes", "-n", namespace, "-o", "kustomize")
    assert printed.exit_code == 0 and "injected is left out" in printed.stderr, printed.output
    (tmp_path / "sizes").mkdir()
    (tmp_path / "sizes/kustomization.yaml").write_text(printed.stdout)
    deploy(components=["sizes"])

    pods = {
        name: spec("apps/v1", "deployments", name)["template"]["spec"]
        for name in ("web", "init", "killed", "v1")
    }
    assert [each["resources"] for each in pods["web"]["containers"]] == [{"requests": NEEDED}]
    assert pods["v1"]["containers"][0]["resources"] == {"requests": WRITTEN}
    assert pods["killed"]["containers"][0]["resources"]["limits"] == {"cpu": "6", "memory": "1536Mi"}
    assert [(each["name"], each["resources"]) for each in pods["init"]["initContainers"]] == [
        ("wait", {}),
        ("migrate", {"requests": {"cpu": "250m"}}),
    ]
    for name, values in {"v1": ["1200m"], "bare": ["1600m"], "several": ["512Mi", "1400m"]}.items():
        scaler = spec("autoscaling/v2", "horizontalpodautoscalers", name)
        targets = [
            (each.get("resource") or each["containerResource"])["target"] for each in scaler["metrics"]
        ]
        assert targets == [{"type": "AverageValue", "averageValue": value} for value in values]
        assert scaler["minReplicas"] == 2
    keda, old = (spec("keda.sh/v1alpha1", "scaledobjects", name) for name in ("keda", "old-keda"))
    assert keda["triggers"] == [{"type": "cpu", "metricType": "AverageValue", "metadata": {"value": "1200m"}}]
    assert old["triggers"] == [{"type": "cpu", "metadata": {"type": "AverageValue", "value": "1"}}]
    assert keda["minReplicaCount"] == 2
    for each in profiles(namespace, prefix):
        api.delete(api.path_of(each))
