"""Whether a pod may be evicted so that its replacement runs elsewhere, told from the pod alone."""

import msgspec

from plimsoll_kube.objects.constraints import ConstrainedPod, ConstrainedSpec
from plimsoll_kube.objects.reading import read_pod

LABEL = "plimsoll.dev/rebalancing"

_CRITICAL_PRIORITY = 2_000_000_000  # of system-cluster-critical
# Each annotation keeps a pod in place unless it has this value. Karpenter's may be a duration.
MARKS = {
    "karpenter.sh/do-not-disrupt": "false",
    "karpenter.sh/do-not-evict": "false",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "true",
    "descheduler.alpha.kubernetes.io/prefer-no-eviction": None,
    "descheduler.alpha.kubernetes.io/evict": "true",
}


class _Source(msgspec.Struct, rename="camel", gc=False):
    claim_name: str = ""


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


def why_unmovable(pod: MovablePod) -> str | None:
    """Only reasons that last as long as the pod. Each follows the word "is"."""
    annotations, labels = pod.metadata.annotations or {}, pod.metadata.labels or {}
    owner = next((owner.kind for owner in pod.metadata.owner_references or () if owner.controller), None)
    reasons = {
        "a static pod": owner == "Node" or "kubernetes.io/config.mirror" in annotations,
        "a DaemonSet's": owner == "DaemonSet",
        "a job": read_pod(pod).runs_as == "job",
        "a bare pod": owner is None,
        "system-critical": (pod.spec.priority or 0) >= _CRITICAL_PRIORITY,
        "opted out": "disabled" in (labels.get(LABEL), annotations.get(LABEL)),
        "marked not to be evicted": any(
            annotations[mark].lower() != allows for mark, allows in MARKS.items() if mark in annotations
        ),
        "using local storage": any(v.empty_dir or v.host_path or v.ephemeral for v in pod.spec.volumes or ()),
    }
    return next((reason for reason, applies in reasons.items() if applies), None)
