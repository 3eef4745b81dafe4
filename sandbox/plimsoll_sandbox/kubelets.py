"""What the kubelets of simulated nodes do: start, finish and remove the pods that are bound to them."""

import asyncio
import datetime
import math
import threading
from collections.abc import Container

from plimsoll_kube.api.errors import ApiError, KubeError
from plimsoll_sandbox.api import Api, Json, start
from plimsoll_sandbox.manifests import PREFIX
from plimsoll_sandbox.mirroring import Mirror


def timestamp() -> str:
    return datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


class Kubelets:
    def __init__(self, api: Api, stopping: threading.Event, leave_alone: Container[str]) -> None:
        self._client, self._stopping, self._leave_alone = api.client, stopping, leave_alone
        self.pods = Mirror(api, "/api/v1/pods", stopping, self._plan)

    def _plan(self, pod: Json) -> None:
        phase = pod["status"].get("phase")
        if not pod["spec"].get("nodeName") or pod["metadata"]["namespace"] in self._leave_alone:
            return
        if pod["metadata"].get("deletionTimestamp"):
            if pod["metadata"].get("deletionGracePeriodSeconds"):
                self._later(0, pod, "Deleted")
        elif phase == "Pending":
            self._later(_seconds(pod, "start-after") or 0, pod, "Running")
        elif phase == "Running" and (seconds := _seconds(pod, "run-for")) is not None:
            self._later(seconds, pod, "Succeeded")

    def _later(self, delay_s: float, pod: Json, phase: str) -> None:
        start(self._move(delay_s, pod, phase))

    async def _move(self, delay_s: float, pod: Json, phase: str) -> None:
        await asyncio.sleep(delay_s)
        if self._stopping.is_set():
            return
        metadata = pod["metadata"]
        path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
        same_pod = {"uid": metadata["uid"]}
        try:
            if phase == "Deleted":
                await self._client.delete(path, {"gracePeriodSeconds": 0, "preconditions": same_pod})
            else:
                await self._client.patch(
                    f"{path}/status", {"metadata": same_pod, "status": _status(pod, phase)}
                )
        except KubeError as error:
            if not isinstance(error, ApiError) or error.status >= 429:  # otherwise the pod has moved on
                self._later(0.5, pod, phase)


def _seconds(pod: Json, key: str) -> float | None:
    try:
        seconds = float(pod["metadata"]["annotations"][PREFIX + key])
    except (KeyError, ValueError):
        return None
    return seconds if math.isfinite(seconds) else None


def _status(pod: Json, phase: str) -> Json:
    now, running = timestamp(), phase == "Running"
    state = {"running": {"startedAt": now}} if running else {"terminated": {"exitCode": 0, "finishedAt": now}}
    conditions = {"PodScheduled": True, "Initialized": True, "ContainersReady": running, "Ready": running}
    return {
        "phase": phase,
        "startTime": pod["status"].get("startTime", now),
        "conditions": [
            {"type": name, "status": str(met), "lastTransitionTime": now} for name, met in conditions.items()
        ],
        "containerStatuses": [
            {"name": c["name"], "image": c["image"], "imageID": "", "restartCount": 0}
            | {"ready": running, "started": running, "state": state}
            for c in pod["spec"]["containers"]
        ],
    }
