"""What a WorkloadProfile says to people and to the operator."""

import math

from plimsoll_extender.feed.workloads import Workload
from plimsoll_extender.settings import Settings
from plimsoll_kube.sizing.pods import LABEL, Pair, pair, quantities
from plimsoll_kube.sizing.profiles import ContainerProfile, ProfileStatus, State
from plimsoll_kube.sizing.surroundings import Surroundings
from plimsoll_policy.sizing import Advice

_MIB = 2**20
_STATES: dict[str, State] = {"learning": "Learning", "stale": "Stale", "ready": "Ready"}
MESSAGES = {
    "DaemonSet": "A DaemonSet's pods are never sized.",
    "StaticPod": "Static pods are never sized.",
    "PodLevelResources": "Pods with pod-level resources are never sized.",
    "Guaranteed": "Its requests equal its limits, and such pods are never sized.",
    "Disabled": f"Its pods are labelled {LABEL}=disabled.",
    "VPA": "A VerticalPodAutoscaler sets its requests.",
    "SystemNamespace": "Pods in kube-system and in Plimsoll's own namespace are never sized.",
    "SizingOff": "The chart's value sizing.enabled is false.",
    "NotLabelled": f"Its namespace is not labelled {LABEL}=enabled.",
    "Learning": "Its Ready pods have not yet reported each container's usage for sizing.learnFor.",
    "Stale": "Its usage is not being reported, so nothing is lowered.",
    "Changed": "Its written requests were raised, so nothing is lowered until sizing.learnFor has passed.",
    "HPA": "An HPA scales on the utilisation of a request, so that request stays as written.",
    "DownwardAPI": "A request that the pod reads through the downward API stays as written.",
    "RestartOnResize": "A resize would restart a container, so only its new pods are fully sized.",
    "BestEffort": "A running pod without requests cannot be given any, so only its new pods are sized.",
}


def describe(
    workload: Workload, advice: Advice | None, around: Surroundings, settings: Settings, now: float
) -> ProfileStatus:
    namespace, shape = workload.key.partition("/")[0], workload.shape
    state = _STATES[advice.state] if advice else "Learning"
    if state == "Ready" and now < workload.raised_at + settings.learn_for_seconds:
        state = "Changed"
    pins = around.pins(namespace, shape)
    obstacles = {
        shape.exemption: bool(shape.exemption),
        "VPA": around.under_vpa(namespace, shape),
        "SystemNamespace": namespace in around.system_namespaces,
        "SizingOff": not settings.sizing,
        "NotLabelled": namespace not in around.labelled,
        state: state != "Ready",
        **{reason: True for pinned in pins for reason in pinned.values()},
        "RestartOnResize": any(each.restarting for each in shape.containers),
        "BestEffort": not any(any(each.current) for each in shape.containers),
    }
    reasons = [reason for reason, applies in obstacles.items() if applies]
    sizes, used = (advice.sizes, advice.used) if advice else ({}, {})
    return ProfileStatus(
        state=state,
        reason=reasons[0] if reasons else "",
        message=" ".join(MESSAGES.get(reason, reason) for reason in reasons),
        pods=workload.pods,
        containers=[
            ContainerProfile(
                name=each.name,
                sidecar=each.sidecar,
                written=quantities(each.written),
                limit=quantities(each.limit),
                used=quantities(_rounded(used.get(each.name, (0.0, 0.0)))),
                advised=quantities(sizes.get(each.name, (0.0, 0.0))),
                kept=sorted(pinned),
            )
            for each, pinned in zip(shape.containers, pins, strict=True)
        ],
    )


def summary(status: ProfileStatus) -> dict[str, str]:
    """The columns of `kubectl get`: CPU and memory, summed over the containers."""
    columns = {}
    for column in ("written", "used", "advised"):
        sizes = [pair(getattr(each, column)) for each in status.containers]
        total = quantities((sum(size[0] for size in sizes), sum(size[1] for size in sizes)))
        columns[column] = f"{total.get('cpu', '-')}/{total.get('memory', '-')}"
    return columns


def gist(status: ProfileStatus) -> int:
    """Changes when the profile should be written without waiting for its turn."""
    containers = [
        (each.name, *map(pair, (each.written, each.limit, each.advised)), *each.kept)
        for each in status.containers
    ]
    return hash((status.state, status.message, *containers))


def _rounded(size: Pair) -> Pair:
    return round(size[0], 3), math.ceil(size[1] / _MIB) * _MIB
