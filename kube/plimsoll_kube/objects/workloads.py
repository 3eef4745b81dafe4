"""Which workload a pod belongs to, told from the pod alone."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from plimsoll_kube.objects.core import Metadata
from plimsoll_kube.objects.tools import NAMERS, TOOLS, may_be_named

# A CronJob names each Job for its scheduled time, in minutes since 1970.
_CRON_RUN = re.compile(r"(.+)-\d{8}")
TEMPLATE_HASHES = {"pod-template-hash": "Deployment", "rollouts-pod-template-hash": "Rollout"}
BOUND_TO_A_NODE = ("DaemonSet", "Node")  # a static pod's owner is its Node
RUN_KINDS = ("Job", "Workflow")  # often made anew, under a generated name, for each run
RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"  # a character of a generated name
_GENERATED_RUN = re.compile(rf"(.+)-(?:{RANDOM}{{5}}|\d{{10}})")  # by generateName, or with a Unix time
_LASTING = ("Deployment", "Rollout", "ReplicaSet", "StatefulSet", "AutoscalingListener")
_MAX_KEY_LENGTH = 512  # the API server does not bound an owner's name


class Workload(NamedTuple):
    """`kind` and `name` last across rollouts and runs. Pods that share `revision` too are replicas."""

    kind: str
    name: str
    revision: str


def workload_of(pod: Metadata, controller: Workload | None = None) -> Workload:
    """The pods that share a profile. It may name no object: `controller_of` does."""
    kind, name, revision = controller = controller or controller_of(pod)
    if kind in BOUND_TO_A_NODE:
        return controller
    if may_be_named(pod):
        for tool in NAMERS if kind in _LASTING else NAMERS + TOOLS:
            if named := tool.name_of(pod):
                return Workload(tool.kind, named, f"{name}/{revision}")
    if kind in RUN_KINDS:
        stem = run[1] if (run := _GENERATED_RUN.fullmatch(name)) else name
        # Argo Workflows names a pod for its workflow, its step's template, and a hash.
        step = re.fullmatch(r"-(.+)-\d+", pod.name.removeprefix(name)) if kind == "Workflow" else None
        return Workload(kind, f"{stem}/{step[1]}" if step else stem, revision)
    return controller


def controller_of(pod: Metadata) -> Workload:
    """The object that an autoscaler or a manifest would name."""
    labels = pod.labels or {}
    owner = next((owner for owner in pod.owner_references or () if owner.controller), None)
    if owner is None:
        return Workload("Pod", pod.generate_name.rstrip("-") or pod.name, "")
    if owner.kind == "Node":  # a static pod
        return Workload("Node", pod.name.removesuffix(f"-{owner.name}"), "")
    if owner.kind == "ReplicaSet":
        for label, kind in TEMPLATE_HASHES.items():
            if (revision := labels.get(label)) and owner.name.endswith(f"-{revision}"):
                return Workload(kind, owner.name.removesuffix(f"-{revision}"), revision)
    if owner.kind == "Job" and (run := _CRON_RUN.fullmatch(owner.name)):
        return Workload("CronJob", run[1], owner.name)
    return Workload(owner.kind, owner.name, "")


def in_pod_group(spec: Mapping[str, object]) -> bool:
    """Whether a pod belongs to a native PodGroup. Kubernetes 1.35 names the field `workloadRef`."""
    return bool(spec.get("schedulingGroup") or spec.get("workloadRef"))


def workload_key(namespace: str, workload: Workload) -> str:
    """What a workload's history is kept under: namespace/kind/name."""
    return _shared(f"{namespace}/{workload.kind}/{workload.name}"[:_MAX_KEY_LENGTH])


@lru_cache(maxsize=256)
def _shared(key: str) -> str:
    """So that all who keep a pod's workload keep one copy of its key."""
    return key
