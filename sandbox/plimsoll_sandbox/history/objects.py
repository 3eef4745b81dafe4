"""The estate as Kubernetes objects, and as the script that its simulated pods follow."""

import time

from plimsoll_kube.sizing.pods import quantities
from plimsoll_sandbox import manifests
from plimsoll_sandbox.api import Json
from plimsoll_sandbox.history.estate import (
    GUARANTEED_CORES,
    JOB_HOUR,
    JOB_SECONDS,
    POOL_CORES,
    SERVICES,
    Service,
    Team,
)

_PLIMSOLL = "plimsoll.dev/v1alpha1"
_CPU = "requests.cpu"
_BY_LABELS = {(service.team, service.name): service for service in SERVICES}


def present_script(pod: Json) -> dict[str, str]:
    service = _BY_LABELS.get((pod["metadata"]["namespace"], pod["metadata"].get("labels", {}).get("app")))
    if service is None:
        return {}
    (_, first), *others = ((each.name, service.usage(each, time.time())) for each in service.containers)
    script = {"cpu": f"{first.cpu:.3f}", "memory": f"{first.memory:.0f}"}
    if service.hpa_percent:
        script["shared-cpu"] = f"{first.cpu * service.replicas:.3f}"
    for name, used in others:
        script |= {f"cpu.{name}": f"{used.cpu:.3f}", f"memory.{name}": f"{used.memory:.0f}"}
    return script


def labels_of(team: Team) -> dict[str, str]:
    labels = {"department": team.department, "plimsoll.dev/placement": "enabled"}
    return labels | ({"plimsoll.dev/sizing": "enabled"} if team.sized else {})


def pool() -> Json:
    groups = [
        {
            "name": name,
            "namespaceSelector": {"matchLabels": {"department": name}},
            "guaranteed": {_CPU: str(cores)},
        }
        for name, cores in GUARANTEED_CORES.items()
    ]
    spec = {
        "namespaceSelector": {"matchExpressions": [{"key": "department", "operator": "Exists"}]},
        "capacity": {_CPU: str(POOL_CORES)},
        "policy": "MaxMin",
        "groups": groups,
    }
    return {"apiVersion": _PLIMSOLL, "kind": "QuotaPool", "metadata": {"name": "general"}, "spec": spec}


def quota_request(team: Team) -> Json:
    metadata, spec = {"namespace": team.name, "name": "compute"}, {"hard": {_CPU: str(team.asks)}}
    return {"apiVersion": _PLIMSOLL, "kind": "QuotaRequest", "metadata": metadata, "spec": spec}


def template_of(service: Service) -> Json:
    containers = [
        {
            "name": each.name,
            "image": "simulated",
            "resources": {"requests": quantities(each.written), "limits": quantities(each.limit)},
        }
        for each in service.containers
    ]
    labels = {"app": service.name}
    if service.kind != "CronJob":
        return manifests.pod_template(labels=labels, containers=containers)
    script = {"run-for": str(JOB_SECONDS)}
    return manifests.pod_template(
        labels=labels, simulate=script, containers=containers, restartPolicy="Never"
    )


def workload(service: Service, replicas: int) -> Json:
    template = template_of(service)
    manifest = manifests.deployment(service.team, service.name, replicas, template)
    if service.kind == "StatefulSet":
        spec = manifest["spec"] | {"serviceName": service.name, "podManagementPolicy": "Parallel"}
        return manifest | {"kind": "StatefulSet", "spec": spec}
    if service.kind == "CronJob":
        spec = {
            "schedule": f"0 {JOB_HOUR} * * *",
            "timeZone": "UTC",
            "jobTemplate": {"spec": {"template": template}},
        }
        return manifest | {"apiVersion": "batch/v1", "kind": "CronJob", "spec": spec}
    return manifest


def companions(service: Service) -> list[Json]:
    """Its disruption budget, and its HPA."""
    found = [] if service.kind == "CronJob" else [manifests.disruption_budget(service.team, service.name, 1)]
    if service.hpa_percent:
        least, percent = service.replicas, service.hpa_percent
        found.append(manifests.hpa(service.team, service.name, least=least, most=3 * least, percent=percent))
    return found
