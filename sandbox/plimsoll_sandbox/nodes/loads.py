"""What the pods of each simulated node demand at this moment, and what they are served."""

import math
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from plimsoll_kube.objects.quantities import amount
from plimsoll_kube.sizing.pods import PLACEHOLDER
from plimsoll_sandbox.api import Api, Json
from plimsoll_sandbox.mirror import Mirror
from plimsoll_sandbox.nodes.kubelets import Kubelets, Resident
from plimsoll_sandbox.nodes.script import (
    Usage,
    container_usage,
    is_ready,
    layered,
    script_of,
    usage_outside_pods,
)
from plimsoll_sandbox.nodes.shares import ContainerLoad, PodLoad, serve_cpu
from plimsoll_sandbox.nodes.statuses import running_containers

# Says what a pod uses, where no annotation does: cores and bytes, or a script without the prefix.
PodUsage = Callable[[Json], Usage | dict[str, str] | None]
_Owner = tuple[str, str]  # its kind, and `namespace/name`


@dataclass
class NodeLoad:
    node: Json
    pods: list[tuple[Resident, PodLoad]] = field(default_factory=list)

    def allocatable(self, resource: str) -> float:
        return amount(self.node["status"].get("allocatable", {}).get(resource, 0))

    @property
    def containers(self) -> list[ContainerLoad]:
        return [container for _, pod in self.pods for container in pod.values()]

    @property
    def cpu_demand(self) -> float:
        """Without what a container's own limit holds back, which no node would serve."""
        return usage_outside_pods(self.node)[0] + sum(min(c.cpu_demand, c.cpu_limit) for c in self.containers)

    @property
    def cpu(self) -> float:
        return min(self.cpu_demand, self.allocatable("cpu"))

    @property
    def memory(self) -> float:
        return usage_outside_pods(self.node)[1] + sum(container.memory for container in self.containers)


class Loads:
    def __init__(
        self, api: Api, stopping: threading.Event, kubelets: Kubelets, pod_usage: PodUsage | None
    ) -> None:
        self._kubelets, self._pod_usage = kubelets, pod_usage
        self._workloads = {
            kind: Mirror(api, f"/apis/apps/v1/{kind.lower()}s", stopping)
            for kind in ("Deployment", "StatefulSet", "DaemonSet")
        }

    def now(self) -> list[NodeLoad]:
        nodes = {node["metadata"]["name"]: NodeLoad(node) for node in self._kubelets.nodes.objects()}
        running = [r for r in self._kubelets.residents.values() if r.pod["status"].get("phase") == "Running"]
        serving = Counter(_owner(resident.pod) for resident in running if _serves(resident.pod))
        for resident in running:
            if node := nodes.get(resident.pod["spec"]["nodeName"]):
                share = 1 / serving[_owner(resident.pod)] if _serves(resident.pod) else 0
                node.pods.append((resident, self._demand(resident, share)))
        for node in nodes.values():
            cores = node.allocatable("cpu") - usage_outside_pods(node.node)[0]
            serve_cpu(cores, [load for _, load in node.pods])
        return list(nodes.values())

    def _demand(self, resident: Resident, share: float) -> PodLoad:
        pod = resident.pod
        kind, key = _owner(pod)
        workload = self._workloads[kind].get(key) if kind in self._workloads else None
        given = (self._pod_usage and self._pod_usage(pod)) or {}
        if isinstance(given, tuple):
            given = {"cpu": str(given[0]), "memory": str(given[1])}
        if PLACEHOLDER in pod["metadata"].get("labels", {}):  # it holds room, and only sleeps
            given = {"cpu": "0", "memory": "0"}
        # The workload's annotations come last, so that load can change without a rollout.
        script = layered(given, script_of(pod), script_of(workload) if workload else {})
        demand = container_usage(pod, resident.written, script, share=share)
        # Before Kubernetes 1.33, a status does not say which resources are in force.
        in_force = {container["name"]: container for container in pod["spec"]["containers"]}
        for spec, status in running_containers(pod):
            in_force[spec["name"]] = status if "resources" in status else spec
        return {name: _load(usage, in_force.get(name, {})) for name, usage in demand.items()}


def _load(demand: Usage, container: Json) -> ContainerLoad:
    requests, limits = (container.get("resources", {}).get(side, {}) for side in ("requests", "limits"))
    return ContainerLoad(
        cpu_demand=demand[0],
        memory_demand=demand[1],
        cpu_request=amount(requests.get("cpu", 0)),
        memory_request=amount(requests.get("memory", 0)),
        cpu_limit=amount(limits.get("cpu", 0)) or math.inf,
        memory_limit=amount(limits.get("memory", 0)) or math.inf,
    )


def _serves(pod: Json) -> bool:
    """Whether a Service would send it traffic."""
    return is_ready(pod) and not pod["metadata"].get("deletionTimestamp")


def _owner(pod: Json) -> _Owner:
    metadata = pod["metadata"]
    owner = metadata.get("ownerReferences", [{"kind": "Pod", "name": metadata["name"]}])[0]
    kind, name = owner["kind"], owner["name"]
    if kind == "ReplicaSet" and (revision := metadata.get("labels", {}).get("pod-template-hash")):
        kind, name = "Deployment", name.removesuffix(f"-{revision}")
    return kind, f"{metadata['namespace']}/{name}"
