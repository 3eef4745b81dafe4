"""Placeholders: pods that hold room for a replacement, so that no pod is evicted in vain.

One that is bound shows that the room is there. One that is pending makes an autoscaler add a node, while the
pod that it stands for still serves. One that stays pending shows that the cluster is too small.
"""

import hashlib
import logging
from dataclasses import dataclass

import msgspec

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import ApiError, KubeError, NotFoundError
from plimsoll_kube.api.watching import Watch
from plimsoll_kube.evictions import Candidate
from plimsoll_kube.objects.core import Pod, as_pod
from plimsoll_kube.objects.requests import pod_requests
from plimsoll_kube.sizing.namespaces import namespace_of
from plimsoll_kube.sizing.pods import PLACEHOLDER, quantities
from plimsoll_operator.sizing.pods import CachedPod
from plimsoll_operator.sizing.trials import is_verdict
from plimsoll_policy.sizing.shapes import SMALLEST, Size

logger = logging.getLogger(__name__)

WORKLOAD = "plimsoll.dev/holds-room-for"
PRIORITY_CLASS = "plimsoll-placeholder"
_CLASS_PATH = f"/apis/scheduling.k8s.io/v1/priorityclasses/{PRIORITY_CLASS}"
MOST, MOST_FOR_A_NAMESPACE = 400, 100
_HOSTNAME = "kubernetes.io/hostname"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_UNWANTED_SECONDS = 5.0  # a round may skip a workload
_LIFE_SECONDS = 1800  # so that it holds no node for long if the operator is gone


def is_placeholder(pod: CachedPod, own_namespace: str) -> bool:
    origin = pod.facts.origin
    return origin.namespace == own_namespace and any(key == PLACEHOLDER for key, _ in origin.labels)


@dataclass(frozen=True, slots=True, kw_only=True)
class Order:
    """The room that one replacement needs."""

    workload: str
    kind: str  # the value of its label, which placeholders share if they can stand in for each other
    size: Size
    disk: float = 0.0  # bytes of ephemeral storage
    spec: Json  # where it may run


def order_for(
    workload: str, candidate: Candidate, replacement: Json, size: Size, here: dict[str, str]
) -> Order:
    """`here` are the labels of the node that the pod leaves."""
    own = replacement["spec"]
    affinity = own.get("affinity") or {}
    # A hard rule on spreading still holds if it keeps to its domain, and to a node of its own.
    domains = {key: here[key] for key in candidate.domains - {_HOSTNAME} if key in here}
    terms: list[Json] = [{}]
    of_disks = (msgspec.to_builtins(volume.required_terms) for volume in candidate.volumes)
    for choices in (
        ((affinity.get("nodeAffinity") or {}).get(_REQUIRED) or {}).get("nodeSelectorTerms"),
        *of_disks,
    ):
        terms = [_both(term, other) for term in terms for other in choices or [{}]]
    spec: Json = {
        "schedulerName": own.get("schedulerName") or "default-scheduler",
        "nodeSelector": (own.get("nodeSelector") or {}) | domains,
        "tolerations": own.get("tolerations") or [],
        "affinity": {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": terms}}} if any(terms) else {},
    }
    kind = hashlib.sha256(msgspec.json.encode((workload, spec), order="sorted")).hexdigest()[:16]
    spread = own.get("topologySpreadConstraints") or ()
    rules = [
        *((affinity.get("podAntiAffinity") or {}).get(_REQUIRED) or ()),
        *(rule for rule in spread if rule["whenUnsatisfiable"] == "DoNotSchedule"),
    ]
    apart = [
        {
            "topologyKey": _HOSTNAME,
            "labelSelector": rule.get("labelSelector"),
            "namespaces": [namespace_of(workload)],
        }
        for rule in rules
        if rule["topologyKey"] == _HOSTNAME
    ]
    if apart:
        apart.append({"topologyKey": _HOSTNAME, "labelSelector": {"matchLabels": {PLACEHOLDER: kind}}})
        spec["affinity"]["podAntiAffinity"] = {_REQUIRED: apart}
    disk = pod_requests(as_pod(replacement)).get("ephemeral-storage", 0.0)
    return Order(workload=workload, kind=kind, size=Size(*map(max, size, SMALLEST)), disk=disk, spec=spec)


def _both(one: Json, other: Json) -> Json:
    joined = {
        key: [*(one.get(key) or ()), *(other.get(key) or ())] for key in ("matchExpressions", "matchFields")
    }
    return {key: needs for key, needs in joined.items() if needs}


@dataclass(slots=True, kw_only=True)
class Placeholder:
    name: str
    workload: str
    kind: str
    size: Size
    wanted_at: float
    node: str = ""
    unplaced_since: float | None = None  # when a scheduler first found no room for it
    finished: bool = False
    spent_until: float | None = None  # for how long it awaits an evicted pod's replacement

    def suits(self, order: Order) -> bool:
        """A need that has shrunk a little is no reason to order again."""
        fits = all(need <= own * 1.001 <= 1.5 * need for need, own in zip(order.size, self.size, strict=True))
        return fits and self.kind == order.kind and not self.finished and self.spent_until is None


class Placeholders:
    def __init__(self, client: Client, *, namespace: str, image: str) -> None:
        self._client, self._image = client, image
        self._path = f"/api/v1/namespaces/{namespace}/pods"
        self._by_name: dict[str, Placeholder] = {}
        self._deleted: set[str] = set()  # until the watch says so too
        self._class_read = "", 0.0  # the UID of their PriorityClass, and when
        self.watch = Watch(
            client,
            self._path,
            Pod,
            changed=self.changed,
            gone=self.gone,
            params={"labelSelector": PLACEHOLDER},
        )

    def of(self, workload: str) -> list[Placeholder]:
        """Those that are bound come first."""
        own = (each for each in self._by_name.values() if each.workload == workload)
        return sorted(own, key=lambda each: not each.node)

    def workloads(self) -> set[str]:
        return {each.workload for each in self._by_name.values()}

    def may_order(self, namespace: str) -> bool:
        own = sum(namespace_of(each.workload) == namespace for each in self._by_name.values())
        return not own or (own < MOST_FOR_A_NAMESPACE and len(self._by_name) < MOST)

    async def order(self, order: Order, now: float) -> Placeholder:
        pod = as_pod(await self._create(order, now))
        if pod.metadata.name not in self._by_name:
            self.changed("", pod)
        self._by_name[pod.metadata.name].wanted_at = now
        return self._by_name[pod.metadata.name]

    async def why_refused(self, now: float) -> str:
        """Empty if a placeholder would be admitted."""
        try:
            await self._create(
                Order(workload="", kind="trial", size=SMALLEST, spec={}), now, {"dryRun": "All"}
            )
        except ApiError as error:
            if not is_verdict(error):
                raise
            return str(error)
        return ""

    async def _create(self, order: Order, now: float, params: dict[str, str] | None = None) -> Json:
        if self._class_read[1] != now:
            self._class_read = (await self._client.get(_CLASS_PATH))["metadata"]["uid"], now
        return await self._client.create(self._path, self._manifest(order, self._class_read[0]), params)

    def replacement_arrived(self, pod: CachedPod) -> None:
        """Only now may its placeholder go. Any sooner, and another pod could take the room."""
        for each in self._by_name.values():
            if each.workload == pod.workload and each.spent_until is not None and not each.finished:
                each.finished = True
                return

    async def give_way(self, node: str, room: Size) -> None:
        """Deletes those on the node that `room` cannot hold, since a raise in place comes first."""
        for each in sorted(self._by_name.values(), key=lambda each: each.spent_until is None):
            if each.node == node:
                if each.size.cpu <= room.cpu + 1e-9 and each.size.memory <= room.memory:
                    room = Size(room.cpu - each.size.cpu, room.memory - each.size.memory)
                else:
                    await self._delete(each)

    async def sweep(self, now: float) -> None:
        for each in list(self._by_name.values()):
            each.wanted_at = each.wanted_at or now  # an earlier leader ordered it
            until = each.spent_until or each.wanted_at + _UNWANTED_SECONDS
            if each.finished or now > until:
                await self._delete(each)

    async def _delete(self, placeholder: Placeholder) -> None:
        try:
            await self._client.delete(f"{self._path}/{placeholder.name}", {"gracePeriodSeconds": 0})
        except NotFoundError:
            pass
        except KubeError as error:
            logger.warning("Cannot delete the placeholder %s: %s", placeholder.name, error)
            return
        if self._by_name.pop(placeholder.name, None):
            self._deleted.add(placeholder.name)

    def changed(self, _: str, pod: Pod) -> None:
        metadata, requests = pod.metadata, pod_requests(pod)
        if metadata.name in self._deleted:
            return
        if metadata.name not in self._by_name:
            self._by_name[metadata.name] = Placeholder(
                name=metadata.name,
                workload=(metadata.annotations or {}).get(WORKLOAD, ""),
                kind=(metadata.labels or {})[PLACEHOLDER],
                size=Size(requests.get("cpu", 0.0), requests.get("memory", 0.0)),
                wanted_at=0.0,
            )
        kept, scheduled = self._by_name[metadata.name], pod.condition("PodScheduled")
        kept.node = pod.spec.node_name
        kept.finished |= pod.finished or bool(
            metadata.deletion_timestamp or pod.condition("DisruptionTarget")
        )
        since = scheduled.last_transition_time if scheduled and scheduled.status == "False" else None
        kept.unplaced_since = since.timestamp() if since else None

    def gone(self, key: str) -> None:
        name = key.partition("/")[2]
        self._by_name.pop(name, None)
        self._deleted.discard(name)

    def _manifest(self, order: Order, class_uid: str) -> Json:
        disk = {"ephemeral-storage": str(round(order.disk))} if order.disk else {}
        # Many clusters require limits. With equal ones it would be Guaranteed, and might get exclusive cores.
        limits = quantities((order.size.cpu + 0.001, order.size.memory))
        container = {
            "name": "placeholder",
            "image": self._image,
            "imagePullPolicy": "Never",  # to be bound is enough, and a pull would hold up the replacement's
            "command": ["sleep", str(_LIFE_SECONDS)],
            "resources": {"requests": quantities(order.size) | disk, "limits": limits | disk},
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            },
        }
        owner = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "name": PRIORITY_CLASS}
        metadata = {
            "generateName": "plimsoll-placeholder-",
            "labels": {PLACEHOLDER: order.kind},
            "annotations": {
                WORKLOAD: order.workload,
                "karpenter.sh/do-not-disrupt": "true",
                "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
            },
            "ownerReferences": [owner | {"uid": class_uid}],
        }
        spec = order.spec | {
            "containers": [container],
            "priorityClassName": PRIORITY_CLASS,
            "activeDeadlineSeconds": _LIFE_SECONDS,
            "terminationGracePeriodSeconds": 0,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": 65535,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
        }
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
