"""Why a pod may not be evicted now. Moves and sizing both ask here, so their exemptions are the same."""

import re
from dataclasses import dataclass, field

import msgspec

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import NotFoundError
from plimsoll_kube.objects.constraints import ConstrainedSpec, selects, tolerates, why_barred
from plimsoll_kube.objects.core import Metadata, Node
from plimsoll_kube.objects.moving import MovablePod, why_unmovable
from plimsoll_kube.objects.quantities import amount
from plimsoll_kube.objects.requests import pod_requests

SCHEDULER = "plimsoll"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_HOSTNAME = "kubernetes.io/hostname"
_NAME = re.compile(r"[a-z0-9][-.a-z0-9]{0,252}")
_POD_QUOTA = re.compile(r"(count/)?pods|((requests|limits)\.)?(cpu|memory|ephemeral-storage)")
_DISOWNED = "without its owner or one of its volumes"
_ENDING, _STARTING, _LONE = "ending", "still starting", "a lone replica"
_UNREADY = "of a workload that is rolling out or not all ready"
_OVERDRAWN = "in a namespace above its quota of"
_PASSING = (_DISOWNED, _ENDING, _STARTING, _LONE, _UNREADY, _OVERDRAWN)
# The controllers that are known to replace a pod.
_OWNERS = {
    "ReplicaSet": "/apis/apps/v1/namespaces/{}/replicasets/{}",
    "StatefulSet": "/apis/apps/v1/namespaces/{}/statefulsets/{}",
    "ReplicationController": "/api/v1/namespaces/{}/replicationcontrollers/{}",
}


@dataclass(kw_only=True)
class Candidate:
    """With an exemption, the fields after it may be empty."""

    pod: MovablePod
    exemption: str | None = None  # follows the word "is"
    owner: Json = field(default_factory=dict)  # a reference to what its team edits, such as a Deployment
    template: Json = field(default_factory=dict)  # from which its replacement is made
    replicas: int = 0  # that its controller wants
    volumes: list[ConstrainedSpec] = field(default_factory=list)  # where each of its disks can be attached
    domains: set[str] = field(default_factory=set)  # node labels by which its replicas must be spread

    @property
    def key(self) -> str:
        return f"{self.pod.metadata.namespace}/{self.pod.metadata.name}"

    @property
    def is_pinned(self) -> bool:
        """Whether its exemption lasts as long as its template does."""
        return self.exemption is not None and not self.exemption.startswith(_PASSING)

    @property
    def names_plimsoll(self) -> bool:
        """Whether its replacement would stay Pending while Plimsoll's scheduler is down."""
        return bool(self.template["spec"].get("schedulerName") == SCHEDULER)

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
    """One look at some pods. It reads each other object once, so make a new one for each round.

    Without `readiness`, the caller judges for itself whether enough replicas are ready.
    """

    def __init__(self, client: Client, *, readiness: bool = True, quotas: bool = True) -> None:
        self._quotas = quotas  # False for a caller that evicts nothing, and so may not read them
        self._client, self._readiness = client, readiness
        self._read: dict[str, Json] = {}

    @property
    def reads(self) -> int:
        return len(self._read)

    async def examine(self, body: Json) -> Candidate:
        """`body` is a whole pod, as the API server gives it."""
        candidate = Candidate(pod=msgspec.convert(body, MovablePod))
        try:
            candidate.exemption = (
                why_unmovable(candidate.pod)
                or _why_not_now(candidate.pod, readiness=self._readiness)
                or _why_tied(candidate, body["spec"])
                or await self._why_not_replaced(candidate, body["metadata"])
                or await self._why_disks_stay(candidate)
                or (await self._why_not_admitted(candidate) if self._quotas else None)
            )
        except NotFoundError:
            candidate.exemption = _DISOWNED
        return candidate

    async def get(self, path: str) -> Json:
        if path not in self._read:
            self._read[path] = await self._client.get(path)
        return self._read[path]

    async def _why_not_replaced(self, candidate: Candidate, metadata: Json) -> str | None:
        reference = _controller(metadata) or {}
        if reference["kind"] not in _OWNERS or reference["apiVersion"] not in ("v1", "apps/v1"):
            return f"owned by a {reference['kind']}, which may not replace it"
        if not _NAME.fullmatch(reference["name"]):  # the API server takes any text, and it goes into a path
            return _DISOWNED
        owner = await self.get(_OWNERS[reference["kind"]].format(metadata["namespace"], reference["name"]))
        if owner["metadata"]["uid"] != reference["uid"] or owner["metadata"].get("deletionTimestamp"):
            return _DISOWNED
        wanted, status = owner["spec"].get("replicas", 1), owner.get("status") or {}
        above = _controller(owner["metadata"]) or reference
        candidate.owner = {key: above[key] for key in ("apiVersion", "kind", "name", "uid")}
        candidate.template, candidate.replicas = owner["spec"]["template"], wanted
        if wanted < 2:
            return _LONE
        too_few_ready = self._readiness and status.get("readyReplicas", 0) < wanted
        if too_few_ready or status.get("currentRevision") != status.get("updateRevision"):
            return _UNREADY
        return "bound to its node by name" if candidate.template["spec"].get("nodeName") else None

    async def _why_disks_stay(self, candidate: Candidate) -> str | None:
        claims = f"/api/v1/namespaces/{candidate.pod.metadata.namespace}/persistentvolumeclaims"
        for volume in candidate.pod.spec.volumes or ():
            if volume.persistent_volume_claim:
                if not _NAME.fullmatch(volume.persistent_volume_claim.claim_name):
                    return _DISOWNED
                claim = (await self.get(f"{claims}/{volume.persistent_volume_claim.claim_name}"))["spec"]
                if not claim.get("volumeName"):
                    return _STARTING
                disk = (await self.get(f"/api/v1/persistentvolumes/{claim['volumeName']}"))["spec"]
                if "local" in disk or "hostPath" in disk:
                    return "using local storage"
                if required := (disk.get("nodeAffinity") or {}).get("required"):
                    nodes = {"affinity": {"nodeAffinity": {_REQUIRED: required}}}
                    candidate.volumes.append(msgspec.convert(nodes, ConstrainedSpec))
        return None

    async def _why_not_admitted(self, candidate: Candidate) -> str | None:
        """A quota that was lowered below what runs would refuse even a replacement of the same size."""
        quotas = await self.get(f"/api/v1/namespaces/{candidate.pod.metadata.namespace}/resourcequotas")
        for quota in quotas.get("items") or ():
            used = (quota.get("status") or {}).get("used") or {}
            for key, hard in (quota["spec"].get("hard") or {}).items():
                if _POD_QUOTA.fullmatch(key) and amount(used.get(key, 0)) > amount(hard):
                    return f"{_OVERDRAWN} {key}, which would refuse its replacement"
        return None


async def evict(client: Client, pod: Metadata, *, dry_run: bool = False) -> None:
    """Raises an ApiError with the status 429 if a disruption budget refuses. A dry run spends no budget."""
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        # A StatefulSet's next pod has the same name.
        "deleteOptions": {"preconditions": {"uid": pod.uid}, "dryRun": ["All"] if dry_run else []},
    }
    path = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/eviction"
    await client.create(path, eviction, {"dryRun": "All"} if dry_run else None)


def _controller(metadata: Json) -> Json | None:
    return next((owner for owner in metadata.get("ownerReferences") or () if owner.get("controller")), None)


def _why_not_now(pod: MovablePod, *, readiness: bool) -> str | None:
    if pod.metadata.deletion_timestamp:
        return _ENDING
    ready = pod.condition("Ready")
    return None if not readiness or (ready and ready.status == "True") else _STARTING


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
