"""Whether a pod may be evicted so that its replacement runs elsewhere, told from the pod alone."""

import msgspec

from plimsoll_kube.objects.constraints import ConstrainedPod, ConstrainedSpec
from plimsoll_kube.objects.reading import runs_as
from plimsoll_kube.objects.workloads import controller_of

LABEL = "plimsoll.dev/rebalancing"

_CRITICAL_PRIORITY = 2_000_000_000  # of system-cluster-critical
_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_SAFE_VOLUMES = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
# By the name of a mesh's proxy, the emptyDirs on disk that come with it. They hold sockets, locks and keys.
_MESH_VOLUMES = {
    "istio-proxy": ("istio-data", "istio-envoy", "workload-socket", "credential-socket", "workload-certs"),
    "linkerd-proxy": ("linkerd-proxy-init-xtables-lock", "linkerd-identity-end-entity"),
}
# Each annotation keeps a pod in place unless it has this value. Karpenter's may be a duration.
MARKS = {
    "karpenter.sh/do-not-disrupt": "false",
    "karpenter.sh/do-not-evict": "false",
    _SAFE_TO_EVICT: "true",
    "descheduler.alpha.kubernetes.io/prefer-no-eviction": None,
    "descheduler.alpha.kubernetes.io/evict": "true",
}


class _Source(msgspec.Struct, rename="camel", gc=False):
    claim_name: str = ""
    medium: str = ""


class Volume(msgspec.Struct, rename="camel", gc=False):
    name: str = ""
    empty_dir: _Source | None = None
    host_path: _Source | None = None
    ephemeral: _Source | None = None
    persistent_volume_claim: _Source | None = None


class _Spec(ConstrainedSpec):
    volumes: list[Volume] | None = None


class MovablePod(ConstrainedPod):
    spec: _Spec = msgspec.field(default_factory=_Spec)


def why_unmovable(pod: MovablePod, *, by_autoscaler: bool = False) -> str | None:
    """Only reasons that last as long as the pod. Each follows the word "is".

    The reasons that stop Plimsoll alone come last, so that they hide none that stops a node autoscaler.
    `by_autoscaler` judges local storage as Cluster Autoscaler does.
    """
    annotations, labels = pod.metadata.annotations or {}, pod.metadata.labels or {}
    owner = next((owner.kind for owner in pod.metadata.owner_references or () if owner.controller), None)
    reasons = {
        "a static pod": owner == "Node" or "kubernetes.io/config.mirror" in annotations,
        "a DaemonSet's": owner == "DaemonSet",
        "a job": runs_as(controller_of(pod.metadata).kind, pod.spec.restart_policy) == "job",
        "a bare pod": owner is None,
        "marked not to be evicted": any(
            annotations[mark].lower() != allows for mark, allows in MARKS.items() if mark in annotations
        ),
        "using local storage": _has_local_data(pod, by_autoscaler=by_autoscaler),
        "system-critical": (pod.spec.priority or 0) >= _CRITICAL_PRIORITY,
        "opted out": "disabled" in (labels.get(LABEL), annotations.get(LABEL)),
    }
    return next((reason for reason, applies in reasons.items() if applies), None)


def _has_local_data(pod: MovablePod, *, by_autoscaler: bool) -> bool:
    """Whether an eviction would lose data that its team might miss.

    Cluster Autoscaler makes no exception for a mesh, and does not look at ephemeral volumes.
    """
    annotations = pod.metadata.annotations or {}
    local = [each for each in pod.spec.volumes or () if each.host_path or each.ephemeral or each.empty_dir]
    if not local or annotations.get(_SAFE_TO_EVICT, "").lower() == "true":
        return False
    spared = {name.strip() for name in annotations.get(_SAFE_VOLUMES, "").split(",")} - {""}
    containers = () if by_autoscaler else (*(pod.spec.containers or ()), *(pod.spec.init_containers or ()))
    of_mesh = {name for container in containers for name in _MESH_VOLUMES.get(container.name, ())}
    return any(
        volume.host_path
        or (volume.ephemeral and not by_autoscaler)
        or (volume.empty_dir and volume.empty_dir.medium != "Memory" and volume.name not in of_mesh)
        for volume in local
        if volume.name not in spared
    )
