"""Which of a hot node's pods may move: those that may be evicted, and whose replacement can be steered."""

from collections.abc import Mapping

from plimsoll_extender.settings import Settings
from plimsoll_kube.api.client import Client
from plimsoll_kube.evictions import SCHEDULER, Candidate, Inspection
from plimsoll_kube.objects.constraints import selects
from plimsoll_kube.objects.moving import LABEL
from plimsoll_kube.objects.workloads import in_pod_group


async def candidates_on(client: Client, node: str, settings: Settings) -> tuple[dict[str, Candidate], int]:
    """The node's pods by UID, and how many reads of the API server that took."""
    inspection, found = Inspection(client, quotas=settings.rebalancing == "evict"), {}
    # From the API server's cache, which is indexed by node. etcd would read every pod in the cluster.
    query = {"fieldSelector": f"spec.nodeName={node}", "resourceVersion": "0"}
    for body in await client.list("/api/v1/pods", query):
        candidate = await inspection.examine(body)
        if not candidate.exemption:
            namespace = await inspection.get(f"/api/v1/namespaces/{candidate.pod.metadata.namespace}")
            candidate.exemption = _why_not_moved(
                candidate, namespace["metadata"].get("labels") or {}, settings
            )
        found[candidate.pod.metadata.uid] = candidate
    return found, 1 + inspection.reads


def _why_not_moved(
    candidate: Candidate, namespace_labels: Mapping[str, str], settings: Settings
) -> str | None:
    if settings.rebalancing == "evict" and namespace_labels.get(LABEL) != "enabled":
        return f"in a namespace without the label {LABEL}=enabled"
    if not (candidate.names_plimsoll or _is_routed(candidate, namespace_labels, settings)):
        return "one whose replacement would go to another scheduler"
    return None


def _is_routed(candidate: Candidate, namespace_labels: Mapping[str, str], settings: Settings) -> bool:
    """The pod's own scheduler says little: its namespace may have been labelled since, or unlabelled."""
    template, routed = candidate.template, settings.routed_namespaces
    if template["spec"].get("schedulerName") != "default-scheduler" or in_pod_group(template["spec"]):
        return False
    if routed is None or not selects(routed, namespace_labels):
        return False
    if settings.node_pool:  # only the webhook knows which pods belong in it
        return candidate.pod.spec.scheduler_name == SCHEDULER
    return (template["metadata"].get("labels") or {}).get("plimsoll.dev/placement") != "disabled"
