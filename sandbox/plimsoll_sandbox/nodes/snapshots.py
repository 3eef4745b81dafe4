"""Turns the API server's nodes, pods and DaemonSets into what an autoscaler's rules judge."""

from collections import defaultdict

import msgspec
import numpy as np

from plimsoll_kube.objects.constraints import why_barred
from plimsoll_kube.objects.core import Node, NodeSpec, as_node
from plimsoll_kube.objects.moving import MovablePod, why_unmovable
from plimsoll_kube.objects.requests import pod_requests
from plimsoll_sandbox.api import Json
from plimsoll_simulation.placement.autoscaling.rules import Snapshot

_NODE_BOUND = ("a DaemonSet's", "a static pod")


class Tenant:
    """A pod that has not finished."""

    def __init__(self, body: Json) -> None:
        self.pod = pod = msgspec.convert(body, MovablePod)
        self.node, self.requests = pod.spec.node_name, pod_requests(pod)
        self.needs = np.array([self.requests.get("cpu", 0), self.requests.get("memory", 0), 1])
        self.path = f"/api/v1/namespaces/{pod.metadata.namespace}/pods/{pod.metadata.name}"
        self.unmovable = why_unmovable(pod, by_autoscaler=True) or ""
        self.goes_with_node = self.unmovable in _NODE_BOUND
        self.terminating = pod.metadata.deletion_timestamp is not None
        scheduled = pod.condition("PodScheduled")
        self.unschedulable = bool(scheduled and scheduled.reason == "Unschedulable")
        # A required anti-affinity is taken to keep a controller's pods on different nodes, as most do.
        apart = body["spec"].get("affinity", {}).get("podAntiAffinity", {})
        owners = body["metadata"].get("ownerReferences", ())
        self.apart = (
            owners[0]["uid"] if owners and "requiredDuringSchedulingIgnoredDuringExecution" in apart else ""
        )

    def may_run_on(self, node: Node) -> bool:
        return (
            not why_barred(self.pod.spec, node)
            and self.requests.keys() <= (node.status.allocatable or {}).keys()
        )


def snapshot(
    nodes: list[Json], tenants: list[Tenant], daemonsets: list[Json], *, coming: set[str]
) -> Snapshot:
    """The nodes that are `coming` count as open, with their DaemonSets' pods on them."""
    names = [node["metadata"]["name"] for node in nodes]
    row, parsed = {name: index for index, name in enumerate(names)}, list(map(as_node, nodes))
    capacity = np.array(
        [[node.allocatable.get(key, 0) for node in parsed] for key in ("cpu", "memory", "pods")]
    )
    room, siblings = capacity + 1e-6, defaultdict(set)
    daemons = [Tenant(daemonset["spec"]["template"]) for daemonset in daemonsets]
    for name in coming & row.keys():
        parsed[row[name]].spec = NodeSpec()
        room[:, row[name]] -= sum(each.needs for each in daemons if each.may_run_on(parsed[row[name]]))
    for tenant in tenants:
        if tenant.node in row and not (tenant.node in coming and tenant.goes_with_node):
            room[:, row[tenant.node]] -= tenant.needs
            siblings[tenant.apart].add(tenant.node)
    homeless = [
        t for t in tenants if not t.goes_with_node and not t.terminating and (t.node in row or not t.node)
    ]
    allowed = [
        [t.may_run_on(node) and not (t.apart and node.metadata.name in siblings[t.apart]) for node in parsed]
        for t in homeless
    ]
    return Snapshot(
        names=names,
        capacity=np.maximum(capacity, 1e-6),
        room=room,
        needs=np.array([tenant.needs for tenant in homeless]).reshape(-1, 3),
        host=np.array([row.get(tenant.node, -1) for tenant in homeless], np.int64),
        group=np.arange(len(homeless)),
        allowed=np.array(allowed, bool).reshape(len(homeless), len(nodes)),
    )
