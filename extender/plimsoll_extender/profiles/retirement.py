"""When a workload that has no pods is over, and its profile should go."""

from urllib.parse import quote

from plimsoll_extender.feed.workloads import Workload
from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import NotFoundError

KEEP_IDLE_SECONDS = 8 * 86400.0  # a weekly job keeps its profile
_GROUPS = dict.fromkeys(("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"), "apps")
_GROUPS |= dict.fromkeys(("Job", "CronJob"), "batch")


async def is_over(client: Client, workload: Workload, *, idle_seconds: float, learn_for: float) -> bool:
    namespace, kind, name = workload.key.split("/", 2)
    if kind == "Pod":  # nothing will make it again, unless its author does so soon
        return idle_seconds > min(learn_for, 3600)
    if idle_seconds > KEEP_IDLE_SECONDS:
        return True
    if kind in _GROUPS and (kind, name) == workload.newest.origin.controller:
        try:
            await client.get(
                f"/apis/{_GROUPS[kind]}/v1/namespaces/{namespace}/{kind.lower()}s/{quote(name, safe='')}"
            )
        except NotFoundError:
            return True
    return False
