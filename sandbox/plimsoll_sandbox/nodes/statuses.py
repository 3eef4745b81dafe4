"""The changes that a kubelet makes to a pod's status. Each edits `pod["status"]` in place."""

import datetime
from collections.abc import Container, Iterator

from plimsoll_sandbox.api import Json
from plimsoll_sandbox.nodes.script import lasting_containers, number, requests_of

RESIZE_PENDING, RESIZE_IN_PROGRESS = "PodResizePending", "PodResizeInProgress"


def timestamp() -> str:
    return datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def running_containers(pod: Json) -> Iterator[tuple[Json, Json]]:
    """The spec and the status of each container and sidecar."""
    status = pod["status"]
    named = {
        s["name"]: s for s in status.get("containerStatuses", []) + status.get("initContainerStatuses", [])
    }
    return ((spec, named[spec["name"]]) for spec in lasting_containers(pod) if spec["name"] in named)


def set_condition(pod: Json, kind: str, met: bool | None, **details: object) -> None:
    """None removes the condition."""
    conditions = {condition["type"]: condition for condition in pod["status"].get("conditions", [])}
    if met is None:
        conditions.pop(kind, None)
    elif conditions.get(kind, {}).get("status") == str(met):
        conditions[kind] |= details
    else:
        conditions[kind] = {"type": kind, "status": str(met), "lastTransitionTime": timestamp(), **details}
    pod["status"]["conditions"] = list(conditions.values())


def start(pod: Json) -> None:
    now, lasting = timestamp(), lasting_containers(pod)

    def started(container: Json) -> Json:
        runs = container in lasting
        state = {"running": {"startedAt": now}} if runs else _terminated(0, "Completed")
        status = {"name": container["name"], "image": container["image"], "imageID": "", "restartCount": 0}
        return status | {"ready": not runs, "started": runs, "state": state}

    pod["status"] |= {"phase": "Running", "startTime": now}
    for specs, statuses in (("containers", "containerStatuses"), ("initContainers", "initContainerStatuses")):
        if specs in pod["spec"]:
            pod["status"][statuses] = list(map(started, pod["spec"][specs]))
    for kind in ("PodScheduled", "Initialized"):
        set_condition(pod, kind, True)
    allocate(pod)
    actuate(pod)


def set_ready(pod: Json, ready: bool) -> None:
    for kind in ("ContainersReady", "Ready"):
        set_condition(pod, kind, ready)
    for _, status in running_containers(pod):
        status["ready"] = ready


def finish(pod: Json, *, evicted_for: str | None = None) -> None:
    """The pod succeeds, or is evicted because its node is short of a resource."""
    set_ready(pod, False)
    for _, status in running_containers(pod):
        status |= {
            "started": False,
            "state": _terminated(137, "Error") if evicted_for else _terminated(0, "Completed"),
        }
    pod["status"]["phase"] = "Failed" if evicted_for else "Succeeded"
    if evicted_for:
        message = f"The node was low on resource: {evicted_for}. "
        pod["status"] |= {"reason": "Evicted", "message": message}
        set_condition(pod, "DisruptionTarget", True, reason="TerminationByKubelet", message=message)


def kill_for_memory(pod: Json, over_limit: Container[str]) -> None:
    """Restarts those containers, and each that has had fewer restarts than its script has OOM kills."""
    for index, (spec, status) in enumerate(running_containers(pod)):
        kills = number(pod, f"oom-kills.{spec['name']}") or (index == 0 and number(pod, "oom-kills"))
        if spec["name"] in over_limit or status["restartCount"] < (kills or 0):
            _restart(
                status, _terminated(137, "OOMKilled"), times=max(int(kills or 0) - status["restartCount"], 1)
            )


def allocate(pod: Json) -> None:
    """The first half of a resize: the node sets the room aside."""
    for spec, status in running_containers(pod):
        status["allocatedResources"] = requests_of(spec)


def actuate(pod: Json) -> None:
    """The second half: the containers get their new sizes, with a restart only where their policy asks."""
    for spec, status in running_containers(pod):
        old, new = status.get("resources"), spec.get("resources", {})
        restarting = (
            p["resourceName"] for p in spec.get("resizePolicy", []) if p["restartPolicy"] != "NotRequired"
        )
        if old is not None and any(_sides(old, name) != _sides(new, name) for name in restarting):
            _restart(status, _terminated(0, "Completed"))
        status["resources"] = new


def wants_resize(pod: Json) -> bool:
    """Never before Kubernetes 1.33, whose API server drops the resources from a status."""
    return any(
        _sides(status["resources"], name) != _sides(spec.get("resources", {}), name)
        or status.get("allocatedResources", {}).get(name) != requests_of(spec).get(name)
        for spec, status in running_containers(pod)
        if "resources" in status
        for name in ("cpu", "memory")
    )


def _sides(resources: Json, name: str) -> list[str | None]:
    return [resources.get(side, {}).get(name) for side in ("requests", "limits")]


def _terminated(code: int, reason: str) -> Json:
    return {"terminated": {"exitCode": code, "reason": reason, "finishedAt": timestamp()}}


def _restart(status: Json, ending: Json, *, times: int = 1) -> None:
    status["restartCount"] += times
    status |= {"lastState": ending, "state": {"running": {"startedAt": timestamp()}}}
