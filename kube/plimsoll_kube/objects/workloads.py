"""Which workload a pod belongs to, told from the pod alone."""

import re
from typing import NamedTuple

from plimsoll_kube.objects.core import Metadata

# A CronJob names each Job for its scheduled time, in minutes since 1970.
_CRON_RUN = re.compile(r"(.+)-\d{8}")
TEMPLATE_HASHES = {"pod-template-hash": "Deployment", "rollouts-pod-template-hash": "Rollout"}


class Workload(NamedTuple):
    """`kind` and `name` last across rollouts and runs. Pods that share `revision` too are replicas."""

    kind: str
    name: str
    revision: str


def workload_of(pod: Metadata) -> Workload:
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
