"""Winds placement down before an uninstall, since a pod's schedulerName cannot be changed afterwards."""

import asyncio
import contextlib
import time
from collections.abc import Callable

import msgspec

from plimsoll_kube.api.client import Client, Json, decode
from plimsoll_kube.api.errors import NotFoundError
from plimsoll_kube.evictions import SCHEDULER
from plimsoll_kube.objects.core import Metadata, Pod
from plimsoll_operator.routing.hazards import WAITING_PODS

_ROUTING = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/plimsoll-routing"
_ADMISSION_SECONDS = 3.0  # for every API server to drop the webhook, and for the calls under way to end
_WORKLOADS = {
    "Deployment": "/apis/apps/v1/deployments",
    "StatefulSet": "/apis/apps/v1/statefulsets",
    "DaemonSet": "/apis/apps/v1/daemonsets",
    "ReplicaSet": "/apis/apps/v1/replicasets",
    "CronJob": "/apis/batch/v1/cronjobs",
    "Job": "/apis/batch/v1/jobs",
}


class _Workload(msgspec.Struct):
    metadata: Metadata
    spec: Json
    status: Json = {}


async def wind_down(client: Client, *, wait_seconds: float, say: Callable[[str], None]) -> None:
    if not await client.list(_WORKLOADS["Deployment"], {"fieldSelector": "metadata.name=plimsoll-scheduler"}):
        say("Placement is off, so there is nothing to wind down.")
        return
    with contextlib.suppress(NotFoundError):
        await client.delete(_ROUTING)
        await asyncio.sleep(_ADMISSION_SECONDS)
    say("Routing has ended: new pods go to the default scheduler.")

    if stranded := await _wait_for_bindings(client, wait_seconds, say):
        say("These pods found no node, and will stay Pending. Delete them, so that they are made again:")
        for pod in stranded:
            say(f"  kubectl delete pod --namespace {pod.metadata.namespace} {pod.metadata.name}")
    else:
        say("No pod is waiting for Plimsoll's scheduler.")

    if workloads := await _workloads_naming_plimsoll(client):
        say(
            f"These workloads name `schedulerName: {SCHEDULER}`. Remove it, or their new pods will not start:"
        )
        for workload in workloads:
            say(f"  {workload}")
    else:
        say("No workload names Plimsoll's scheduler.")


async def _wait_for_bindings(client: Client, seconds: float, say: Callable[[str], None]) -> list[Pod]:
    deadline, reported = time.monotonic() + seconds, 0
    while True:
        waiting = await client.list_as("/api/v1/pods", Pod, {"fieldSelector": WAITING_PODS})
        if not waiting or time.monotonic() >= deadline:
            return waiting
        if len(waiting) != reported:
            reported = len(waiting)
            say(f"Pods still waiting for a node: {reported}")
        await asyncio.sleep(2)


async def _workloads_naming_plimsoll(client: Client) -> list[str]:
    found = []
    for kind, path in _WORKLOADS.items():
        async for batch in client.batches(path):
            for item in batch.items:
                workload = decode(item, _Workload)
                if _names_plimsoll(workload):
                    found.append(f"{kind} {workload.metadata.namespace}/{workload.metadata.name}")
    return found


def _names_plimsoll(workload: _Workload) -> bool:
    spec = workload.spec["jobTemplate"]["spec"] if "jobTemplate" in workload.spec else workload.spec
    listed_as_its_owner = any(owner.kind in _WORKLOADS for owner in workload.metadata.owner_references or ())
    finished = any(
        condition["type"] in ("Complete", "Failed") and condition["status"] == "True"
        for condition in workload.status.get("conditions") or ()
    )
    return spec["template"]["spec"].get("schedulerName") == SCHEDULER and not (
        listed_as_its_owner or finished
    )
