"""The owners, such as Deployments, on which a team has opted out of sizing."""

from collections.abc import Callable

import msgspec

from plimsoll_kube.objects.core import Metadata, Part
from plimsoll_kube.objects.workloads import TEMPLATE_HASHES
from plimsoll_kube.sizing.pods import opts_out

COLLECTIONS = {
    "Deployment": "/apis/apps/v1/deployments",
    "StatefulSet": "/apis/apps/v1/statefulsets",
    "DaemonSet": "/apis/apps/v1/daemonsets",
    "ReplicaSet": "/apis/apps/v1/replicasets",
    "ReplicationController": "/api/v1/replicationcontrollers",
    "Job": "/apis/batch/v1/jobs",
    "CronJob": "/apis/batch/v1/cronjobs",
}
ROLLOUTS = "/apis/argoproj.io/v1alpha1/rollouts"  # only where Argo Rollouts is installed
# Nearly all ReplicaSets are revisions of a Deployment, which speaks for them.
PARAMS = {"ReplicaSet": {"labelSelector": ",".join(f"!{label}" for label in TEMPLATE_HASHES)}}


class Owner(Part):
    metadata: Metadata = msgspec.field(default_factory=Metadata)


class OptedOut:
    """Of one kind of owner."""

    def __init__(self, on_change: Callable[[str], object]) -> None:
        self.keys: set[str] = set()  # namespace/name
        self._on_change = on_change

    def changed(self, key: str, owner: Owner) -> None:
        if not opts_out(owner.metadata):
            self.gone(key)
        elif key not in self.keys:
            self.keys.add(key)
            self._on_change(key.partition("/")[0])

    def clear(self) -> None:
        for key in list(self.keys):
            self.gone(key)

    def gone(self, key: str) -> None:
        if key in self.keys:
            self.keys.remove(key)
            self._on_change(key.partition("/")[0])
