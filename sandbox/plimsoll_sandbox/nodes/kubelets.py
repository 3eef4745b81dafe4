"""The kubelets of simulated nodes: they start, resize, finish and remove the pods bound to them."""

import asyncio
import copy
import math
import threading
import time
from collections.abc import Container
from dataclasses import dataclass, field

import msgspec

from plimsoll_kube.api.errors import ApiError, KubeError
from plimsoll_kube.objects.core import Pod
from plimsoll_kube.objects.quantities import amount
from plimsoll_kube.objects.requests import Amounts, pod_requests
from plimsoll_sandbox.api import Api, Json
from plimsoll_sandbox.mirror import Mirror
from plimsoll_sandbox.nodes import statuses
from plimsoll_sandbox.nodes.script import number, setting, written_requests
from plimsoll_sandbox.nodes.statuses import RESIZE_IN_PROGRESS, RESIZE_PENDING, set_condition

_RETRY_SECONDS = 0.5
_LEFT_OVER_SECONDS = 5.0
_BACK_OFF_SECONDS = 10  # between two kills of one pod's containers


@dataclass
class Resident:
    """What a kubelet remembers of one of its pods."""

    pod: Json
    written: dict[str, Json]  # by container, so that usage does not follow a resize
    allocated: Amounts
    since: dict[str, float] = field(default_factory=dict)  # when each scripted wait began
    waiting: bool = False  # whether to look again soon, though the pod does not change
    worker: asyncio.Task[None] | None = None
    evicted_for: str | None = None
    over_limit: set[str] = field(default_factory=set)  # the containers to kill
    killed_at: float = -math.inf

    def waited(self, key: str) -> bool:
        """Whether the seconds in that annotation have passed since this was first asked."""
        began = self.since.setdefault(key, time.monotonic())
        done = time.monotonic() - began >= (number(self.pod, key) or 0)
        self.waiting |= not done
        return done


class Kubelets:
    def __init__(self, api: Api, stopping: threading.Event, leave_alone: Container[str]) -> None:
        self._client, self._stopping, self._leave_alone = api.client, stopping, leave_alone
        self.residents: dict[str, Resident] = {}
        self.nodes = Mirror(api, "/api/v1/nodes", stopping)
        Mirror(api, "/api/v1/pods", stopping, self._notice, self._forget)

    def _notice(self, pod: Json) -> None:
        metadata = pod["metadata"]
        if not pod["spec"].get("nodeName"):
            return
        if metadata["uid"] not in self.residents:
            self.residents[metadata["uid"]] = Resident(pod, written_requests(pod), _wanted(pod))
        resident = self.residents[metadata["uid"]]
        resident.pod = pod
        self._wake(resident)

    def evict(self, resident: Resident, resource: str) -> None:
        resident.evicted_for = resource
        self._wake(resident)

    def kill_for_memory(self, resident: Resident, containers: set[str]) -> None:
        if time.monotonic() - resident.killed_at > _BACK_OFF_SECONDS:
            resident.over_limit, resident.killed_at = containers, time.monotonic()
            self._wake(resident)

    def _wake(self, resident: Resident) -> None:
        resident.waiting = True  # in case its worker is in the middle of a call
        if resident.pod["metadata"]["namespace"] not in self._leave_alone and not resident.worker:
            resident.worker = asyncio.create_task(self._tend(resident))

    def _forget(self, pod: Json) -> None:
        if (resident := self.residents.pop(pod["metadata"]["uid"], None)) and resident.worker:
            resident.worker.cancel()

    async def _tend(self, resident: Resident) -> None:
        while not self._stopping.is_set():
            pod, resident.waiting = resident.pod, False
            try:
                await self._sync(resident)
            except KubeError as error:  # after a refusal, the watch brings the pod as it is now
                resident.waiting = not isinstance(error, ApiError) or error.status >= 429
            if resident.pod is pod:
                if not resident.waiting:
                    break
                await asyncio.sleep(_RETRY_SECONDS)
        resident.worker = None

    async def _sync(self, resident: Resident) -> None:
        metadata = resident.pod["metadata"]
        path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
        if metadata.get("deletionTimestamp"):
            if not (graceful := metadata.get("deletionGracePeriodSeconds")):
                await asyncio.sleep(_LEFT_OVER_SECONDS)  # it goes at once, unless the API server died midway
            if not graceful or resident.waited("stop-after"):
                options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
                await self._client.delete(path, options)
            return
        pod = resident.pod | {"status": copy.deepcopy(resident.pod["status"])}
        if pod["status"].get("phase") == "Pending" and resident.waited("start-after"):
            statuses.start(pod)
        killed = resident.over_limit
        if pod["status"].get("phase") == "Running":
            self._run(resident, pod)
        if pod["status"] != resident.pod["status"]:
            await self._client.replace(f"{path}/status", pod)
        resident.over_limit = resident.over_limit - killed

    def _run(self, resident: Resident, pod: Json) -> None:
        pod["status"]["observedGeneration"] = pod["metadata"].get("generation")
        if not pod["status"]["observedGeneration"]:  # before Kubernetes 1.33
            del pod["status"]["observedGeneration"]
        evicted_for = resident.evicted_for or setting(pod, "evicted-for")
        if evicted_for or (number(pod, "run-for") is not None and resident.waited("run-for")):
            statuses.finish(pod, evicted_for=evicted_for)
            return
        statuses.set_ready(pod, resident.waited("ready-after") and setting(pod, "ready") != "false")
        statuses.kill_for_memory(pod, resident.over_limit)
        self._resize(resident, pod)

    def _resize(self, resident: Resident, pod: Json) -> None:
        generation = {"observedGeneration": pod["metadata"].get("generation", 0)}
        if statuses.wants_resize(pod):
            if refusal := self._refusal(resident):
                set_condition(pod, RESIZE_PENDING, True, **refusal, **generation)
                resident.waiting |= refusal["reason"] == "Deferred"
                return
            resident.allocated = _wanted(pod)
            statuses.allocate(pod)
            if not resident.waited("resize-after"):
                set_condition(pod, RESIZE_PENDING, None)
                set_condition(pod, RESIZE_IN_PROGRESS, True, **generation)
                return
            statuses.actuate(pod)
        else:
            resident.since.pop("resize-after", None)
        set_condition(pod, RESIZE_PENDING, None)
        set_condition(pod, RESIZE_IN_PROGRESS, None)

    def _refusal(self, resident: Resident) -> dict[str, str] | None:
        if (scripted := setting(resident.pod, "resize")) in ("Deferred", "Infeasible"):
            return {"reason": scripted, "message": "The pod's script refuses the resize"}
        name, wanted = resident.pod["spec"]["nodeName"], _wanted(resident.pod)
        allocatable = (self.nodes.get(name) or {}).get("status", {}).get("allocatable", {})
        others = [
            other.allocated
            for other in self.residents.values()
            if other is not resident
            and other.pod["spec"]["nodeName"] == name
            and other.pod["status"].get("phase") in ("Pending", "Running")
        ]
        grown = [key for key in ("memory", "cpu") if wanted.get(key, 0) > resident.allocated.get(key, 0)]
        for reason, lacks, neighbours in (("Infeasible", "capacity", []), ("Deferred", "resource", others)):
            for key in grown:
                if (
                    wanted[key] + sum(o.get(key, 0) for o in neighbours)
                    > amount(allocatable.get(key, 0)) + 1e-6
                ):
                    return {"reason": reason, "message": f"Node didn't have enough {lacks}: {key}"}
        return None


def _wanted(pod: Json) -> Amounts:
    return pod_requests(msgspec.json.decode(msgspec.json.encode({"spec": pod["spec"]}), type=Pod))
