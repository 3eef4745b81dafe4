"""What `helm test` proves: that a pod is routed, scored and bound, and that a QuotaRequest is answered."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

import msgspec

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import KubeError, NotFoundError
from plimsoll_kube.evictions import SCHEDULER
from plimsoll_kube.objects.constraints import ConstrainedSpec, why_barred
from plimsoll_kube.objects.core import Node, Pod
from plimsoll_operator.hooks.errors import HookError

Found = TypeVar("Found")

_PATIENCE_SECONDS = 60.0
_PROBES = 3
_EXTENDERS = {
    "labelSelector": "app.kubernetes.io/name=plimsoll,app.kubernetes.io/component=scheduler",
    "fieldSelector": "status.phase=Running",
}


async def check_quota(client: Client, *, test_namespace: str, name: str) -> str:
    async def answer() -> Json:
        request = await client.get(
            f"/apis/plimsoll.dev/v1alpha1/namespaces/{test_namespace}/quotarequests/{name}"
        )
        status: Json = request.get("status", {})
        if not status.get("phase"):
            raise HookError("the operator did not answer a QuotaRequest: read its log")
        return status

    status = await _eventually(answer)
    return f"The operator answered a QuotaRequest: {status['phase']}. {status.get('message', '')}"


async def check_placement(client: Client, *, namespace: str, test_namespace: str, spec: Json) -> str:
    pods = f"/api/v1/namespaces/{test_namespace}/pods"
    probe = {"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "probe-"}, "spec": spec}
    for _ in range(_PROBES):  # a leader that has just started may not score yet
        bound = await _place(client, pods, probe)
        placed = f"Plimsoll's scheduler bound a pod to {bound['spec']['nodeName']}"
        if policy := await _eventually(partial(_scored_by, client, namespace, bound["metadata"]["uid"])):
            return f"{placed}. The extender scored it, with the {policy} policy."
        constraints = msgspec.convert(bound["spec"], ConstrainedSpec)
        if sum(not why_barred(constraints, node) for node in await client.list_as("/api/v1/nodes", Node)) < 2:
            return f"{placed}. NOT tested: scoring, which kube-scheduler skips when only one node fits."
        await asyncio.sleep(2)
    raise HookError(
        "pods are bound, but the extender did not score them: read the logs of plimsoll-scheduler"
    )


async def _place(client: Client, pods: str, probe: Json) -> Json:
    """Returns the probe as it was when bound, and deletes it."""

    async def created() -> Json:
        if (await client.create(pods, probe, {"dryRun": "All"}))["spec"]["schedulerName"] != SCHEDULER:
            raise HookError(
                "a pod in a labelled namespace was not routed to Plimsoll: either its scheduler is down, "
                "or the API server cannot reach port 9443 of the operator's pods"
            )
        return await client.create(pods, probe)

    async def bound() -> Json:
        pod = await client.get(path)
        if not pod["spec"].get("nodeName"):
            reasons = [condition.get("message", "") for condition in pod["status"].get("conditions", [])]
            raise HookError(f"a pod was not bound: {' '.join(reasons) or 'no scheduler has tried it'}")
        return pod

    path = f"{pods}/{(await _eventually(created))['metadata']['name']}"
    try:
        return await _eventually(bound)
    finally:
        await client.delete(path)


async def _scored_by(client: Client, namespace: str, uid: str) -> str | None:
    """The policy with which any replica scored the pod."""
    pods = f"/api/v1/namespaces/{namespace}/pods"
    failure = None
    for pod in await client.list_as(pods, Pod, _EXTENDERS):
        try:
            return str((await client.get(f"{pods}/{pod.metadata.name}:9090/proxy/scored/{uid}"))["policy"])
        except NotFoundError:
            pass
        except KubeError as error:
            failure = HookError(f"cannot reach the extender in {pod.metadata.name}: {error}")
    if failure:
        raise failure
    return None


async def _eventually(attempt: Callable[[], Awaitable[Found]]) -> Found:
    """Tries until it succeeds, and raises the last failure when patience ends."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            return await attempt()
        except (HookError, KubeError):
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(0.25)
