"""Manifests of simulated nodes, and of pods that say what they use."""

from plimsoll_sandbox.api import Json

PREFIX = "sandbox.plimsoll.dev/"
SIMULATED = f"{PREFIX}simulated"
ZONE = "topology.kubernetes.io/zone"


def node(
    name: str,
    *,
    cpu: str = "8",
    memory: str = "32Gi",
    zone: str = "zone-a",
    labels: dict[str, str] | None = None,
    extra: dict[str, str] | None = None,
) -> Json:
    resources = {"cpu": cpu, "memory": memory, "pods": "110", "ephemeral-storage": "100Gi", **(extra or {})}
    standard = {SIMULATED: "true", ZONE: zone, "kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": standard | (labels or {})},
        "status": {
            "capacity": resources,
            "allocatable": resources,
            "conditions": [{"type": "Ready", "status": "True", "reason": "Simulated"}],
        },
    }


def numbered_node(prefix: str, number: int, labels: dict[str, str] | None = None) -> Json:
    """Three zones take turns."""
    return node(f"{prefix}-{number}", zone=f"zone-{'abc'[number % 3]}", labels=labels)


def pod_template(
    *,
    requests: dict[str, str] | None = None,
    limits: dict[str, str] | None = None,
    simulate: dict[str, str] | None = None,
    labels: dict[str, str] | None = None,
    **spec: object,
) -> Json:
    """`simulate` holds the sandbox's annotations without their prefix, and `spec` fields of a PodSpec."""
    container = {
        "name": "app",
        "image": "simulated",
        "resources": {"requests": requests or {}, "limits": limits or {}},
    }
    annotations = {PREFIX + key: value for key, value in (simulate or {}).items()}
    return {
        "metadata": {"labels": labels or {}, "annotations": annotations},
        "spec": {"containers": [container], "terminationGracePeriodSeconds": 0, **spec},
    }


def hpa(namespace: str, name: str, *, least: int, most: int, percent: int) -> Json:
    """For the Deployment of that name, by its CPU utilisation. It scales down after seconds, not minutes."""
    utilization = {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": percent}}
    return {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"namespace": namespace, "name": name},
        "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
            "minReplicas": least,
            "maxReplicas": most,
            "metrics": [{"type": "Resource", "resource": utilization}],
            "behavior": {"scaleDown": {"stabilizationWindowSeconds": 15}},
        },
    }


def disruption_budget(namespace: str, name: str, most_unavailable: int | str) -> Json:
    """For the Deployment of that name."""
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"namespace": namespace, "name": name},
        "spec": {"maxUnavailable": most_unavailable, "selector": {"matchLabels": {"app": name}}},
    }


def script(settings: dict[str, str | None]) -> Json:
    """A merge patch for a pod, a node or a workload. The keys lack the prefix, and None removes one."""
    return {"metadata": {"annotations": {PREFIX + key: value for key, value in settings.items()}}}


def pod(namespace: str, name: str, template: Json) -> Json:
    metadata = template["metadata"] | {"namespace": namespace, "name": name}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def deployment(namespace: str, name: str, replicas: int, template: Json, **spec: object) -> Json:
    labels = template["metadata"]["labels"] | {"app": name}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"namespace": namespace, "name": name},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": template | {"metadata": template["metadata"] | {"labels": labels}},
            **spec,
        },
    }
