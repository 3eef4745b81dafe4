"""What Kubernetes knows of a hot node's pods and the ledger does not: which may move, and where to."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec

from plimsoll_extender.settings import Settings
from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import NotFoundError
from plimsoll_kube.objects.constraints import ConstrainedSpec, selects, tolerates, why_barred
from plimsoll_kube.objects.core import Node
from plimsoll_kube.objects.moving import LABEL, MovablePod, why_unmovable
from plimsoll_kube.objects.requests import pod_requests

SCHEDULER = "plimsoll"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_HOSTNAME = "kubernetes.io/hostname"
_NAME = re.compile(r"[a-z0-9][-.a-z0-9]{0,252}")
_DISOWNED = "without its owner or one of its volumes"
# The controllers that are known to replace a pod, and whose template a scheduler may read.
_OWNERS = {
    "ReplicaSet": "/apis/apps/v1/namespaces/{}/replicasets/{}",
    "StatefulSet": "/apis/apps/v1/namespaces/{}/statefulsets/{}",
    "ReplicationController": "/api/v1/namespaces/{}/replicationcontrollers/{}",
}


@dataclass(kw_only=True)
class Candidate:
    pod: MovablePod
    exemption: str | None = None  # follows the word "is"
    owner: Json = field(default_factory=dict)  # a reference to what its team edits, such as a Deployment
    volumes: list[ConstrainedSpec] = field(default_factory=list)  # where each of its disks can be attached
    domains: set[str] = field(default_factory=set)  # node labels by which its replicas must be spread

    @property
    def key(self) -> str:
        return f"{self.pod.metadata.namespace}/{self.pod.metadata.name}"

    def may_go(self, target: Node, *, source: Node, has_replica: bool) -> bool:
        """A hard rule on spreading still holds if the pod keeps to its domain, and to a node of its own."""
        spec, there, here = self.pod.spec, target.metadata.labels or {}, source.metadata.labels or {}
        bare = Node(metadata=target.metadata)
        return not (
            why_barred(spec, target)
            or not all(tolerates(spec.tolerations, taint) for taint in target.spec.taints or ())
            or any(why_barred(volume, bare) for volume in self.volumes)
            or any(
                has_replica if key == _HOSTNAME else there.get(key) != here.get(key) for key in self.domains
            )
        )


class Inspection:
    """One look at a node's pods. It reads each other object once."""

    def __init__(self, client: Client, settings: Settings) -> None:
        self._client, self._settings = client, settings
        self._read: dict[str, Json] = {}

    @property
    def reads(self) -> int:
        return 1 + len(self._read)

    async def candidates(self, node: str) -> dict[str, Candidate]:
        """By UID."""
        found = {}
        # From the API server's cache, which is indexed by node. etcd would read every pod in the cluster.
        query = {"fieldSelector": f"spec.nodeName={node}", "resourceVersion": "0"}
        for body in await self._client.list("/api/v1/pods", query):
            candidate = Candidate(pod=msgspec.convert(body, MovablePod))
            try:
                candidate.exemption = (
                    why_unmovable(candidate.pod)
                    or _why_not_now(candidate.pod)
                    or _why_tied(candidate, body["spec"])
                    or await self._why_not_replaced(candidate, body["metadata"])
                    or await self._why_disks_stay(candidate)
                )
            except NotFoundError:
                candidate.exemption = _DISOWNED
            found[candidate.pod.metadata.uid] = candidate
        return found

    async def _why_not_replaced(self, candidate: Candidate, metadata: Json) -> str | None:
        name, reference = metadata["namespace"], _controller(metadata) or {}
        labels = (await self._get(f"/api/v1/namespaces/{name}"))["metadata"].get("labels") or {}
        if self._settings.rebalancing == "evict" and labels.get(LABEL) != "enabled":
            return f"in a namespace without the label {LABEL}=enabled"
        if reference["kind"] not in _OWNERS or reference["apiVersion"] not in ("v1", "apps/v1"):
            return f"owned by a {reference['kind']}, which may not replace it"
        if not _NAME.fullmatch(reference["name"]):  # the API server takes any text, and it goes into a path
            return _DISOWNED
        owner = await self._get(_OWNERS[reference["kind"]].format(name, reference["name"]))
        if owner["metadata"]["uid"] != reference["uid"] or owner["metadata"].get("deletionTimestamp"):
            return _DISOWNED
        wanted, status = owner["spec"].get("replicas", 1), owner.get("status") or {}
        above = _controller(owner["metadata"]) or reference
        candidate.owner = {key: above[key] for key in ("apiVersion", "kind", "name", "uid")}
        if wanted < 2:
            return "a lone replica"
        if status.get("readyReplicas", 0) < wanted or status.get("currentRevision") != status.get(
            "updateRevision"
        ):
            return "of a workload that is rolling out or not all ready"
        if not self._comes_to_us(candidate.pod, owner["spec"]["template"], labels):
            return "one whose replacement would go to another scheduler"
        return None

    def _comes_to_us(self, pod: MovablePod, template: Json, namespace_labels: Mapping[str, str]) -> bool:
        """The pod's own scheduler says little: its namespace may have been labelled since, or unlabelled."""
        scheduler, routed = template["spec"].get("schedulerName"), self._settings.routed_namespaces
        if scheduler != "default-scheduler" or template["spec"].get("nodeName"):
            return scheduler == SCHEDULER and not template["spec"].get("nodeName")
        if routed is None or not selects(routed, namespace_labels):
            return False
        if self._settings.node_pool:  # only the webhook knows which pods belong in it
            return pod.spec.scheduler_name == SCHEDULER
        return (template["metadata"].get("labels") or {}).get("plimsoll.dev/placement") != "disabled"

    async def _why_disks_stay(self, candidate: Candidate) -> str | None:
        claims = f"/api/v1/namespaces/{candidate.pod.metadata.namespace}/persistentvolumeclaims"
        for volume in candidate.pod.spec.volumes or ():
            if volume.persistent_volume_claim:
                if not _NAME.fullmatch(volume.persistent_volume_claim.claim_name):
                    return _DISOWNED
                claim = (await self._get(f"{claims}/{volume.persistent_volume_claim.claim_name}"))["spec"]
                if not claim.get("volumeName"):
                    return "still starting"
                disk = (await self._get(f"/api/v1/persistentvolumes/{claim['volumeName']}"))["spec"]
                if "local" in disk or "hostPath" in disk:
                    return "using local storage"
                if required := (disk.get("nodeAffinity") or {}).get("required"):
                    reach = {"affinity": {"nodeAffinity": {_REQUIRED: required}}}
                    candidate.volumes.append(msgspec.convert(reach, ConstrainedSpec))
        return None

    async def _get(self, path: str) -> Json:
        if path not in self._read:
            self._read[path] = await self._client.get(path)
        return self._read[path]


def _controller(metadata: Json) -> Json | None:
    return next((owner for owner in metadata.get("ownerReferences") or () if owner.get("controller")), None)


def _why_not_now(pod: MovablePod) -> str | None:
    if pod.metadata.deletion_timestamp:
        return "ending"
    ready = pod.condition("Ready")
    return None if ready and ready.status == "True" else "still starting"


def _why_tied(candidate: Candidate, spec: Json) -> str | None:
    """Notes the hard rules that a target can be checked against. With any other, the pod stays."""
    if (
        spec.get("resourceClaims")
        or pod_requests(candidate.pod).keys() - {"cpu", "memory", "ephemeral-storage"}
        or any(port.get("hostPort") for part in spec["containers"] for port in part.get("ports") or ())
    ):
        return "using a device, huge pages or a host port"
    affinity, labels = spec.get("affinity") or {}, candidate.pod.metadata.labels or {}
    apart = (affinity.get("podAntiAffinity") or {}).get(_REQUIRED) or []
    if (affinity.get("podAffinity") or {}).get(_REQUIRED) or not all(
        selects(term.get("labelSelector") or {}, labels) for term in apart
    ):
        return "required to be near other pods, or away from them"
    spread = spec.get("topologySpreadConstraints") or ()
    hard = [rule for rule in spread if rule["whenUnsatisfiable"] == "DoNotSchedule"]
    candidate.domains = {rule["topologyKey"] for rule in (*apart, *hard)}
    return None
