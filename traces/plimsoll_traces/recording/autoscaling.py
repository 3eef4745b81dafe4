"""Tells from a recording what adds and removes the cluster's nodes."""

from collections.abc import Iterable

from plimsoll_kube.objects.core import LEAVING_TAINTS
from plimsoll_traces.base import Autoscaler
from plimsoll_traces.recording.rules import label_key
from plimsoll_traces.recording.stretches import Stretch

_LABELS = {label_key(key) for key in ("karpenter.sh/nodepool", "karpenter.sh/provisioner-name")}
_KNOWN: tuple[Autoscaler, ...] = ("karpenter", "cluster-autoscaler")  # beside the other, Karpenter does most
_SWING = 0.2  # of the most nodes


def autoscaler_signs(stretch: Stretch) -> set[str]:
    nodes, deployments = stretch.nodes.values(), [p for p in stretch.pods.values() if p.kind == "Deployment"]
    signs = set(stretch.autoscalers)
    signs |= {"karpenter" for node in nodes if _LABELS & node.labels.keys()}
    signs |= {
        LEAVING_TAINTS[taint.key] for node in nodes for taint in node.taints if taint.key in LEAVING_TAINTS
    }
    return signs | {name for pod in deployments for name in _KNOWN if pod.workload.endswith(name)}


def autoscaler_of(signs: set[str], node_counts: Iterable[int]) -> tuple[Autoscaler, list[str]]:
    """The autoscaler, and a note if it is a guess. A provider may run one out of sight."""
    for name in _KNOWN:
        if name in signs:
            return name, []
    counts = list(node_counts)
    if max(counts) - min(counts) >= max(_SWING * max(counts), 2):
        swing = f"The cluster had from {min(counts):,} to {max(counts):,} nodes"
        return "cluster-autoscaler", [f"{swing}, so it is taken to run Cluster Autoscaler."]
    return "none", []
