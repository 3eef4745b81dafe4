"""Every reason that sizing gives, with the sentence that a team reads."""

from enum import StrEnum


class Reason(StrEnum):
    """In the order in which they are reported: the longest lasting first."""

    # Why a pod stays as written, for as long as it is what it is.
    STATIC_POD = "StaticPod"
    SYSTEM_NAMESPACE = "SystemNamespace"
    POD_LEVEL_RESOURCES = "PodLevelResources"
    KUEUE = "Kueue"
    VPA = "VPA"
    DISABLED = "Disabled"
    EXCLUSIVE_CORES = "ExclusiveCores"
    DAEMON_SET = "DaemonSet"
    CUSTOM_OWNER = "CustomOwner"
    GUARANTEED = "Guaranteed"
    BAD_POLICY = "BadPolicy"
    # Why one request stays as written, or is not what the forecast alone would give.
    HPA = "HPA"
    DOWNWARD_API = "DownwardAPI"
    MEMORY_AT_LIMIT = "MemoryAtLimit"
    POLICY = "Policy"
    INIT_CONTAINER = "InitContainer"
    LIMIT_RANGE = "LimitRange"
    # Why a pod stays as written for now.
    SIZING_OFF = "SizingOff"
    NOT_LABELLED = "NotLabelled"
    PAUSED = "Paused"
    AS_WRITTEN = "AsWritten"
    REFUSED = "Refused"
    REPLACED = "Replaced"
    LEARNING = "Learning"
    STALE = "Stale"
    CHANGED = "Changed"
    SUFFERED = "Suffered"
    # Why a running pod keeps a request that a new one would not get.
    RESTART_ON_RESIZE = "RestartOnResize"
    BEST_EFFORT = "BestEffort"
    INFEASIBLE = "Infeasible"
    NEW_PODS_ONLY = "NewPodsOnly"
    # What else set a size. These are the usual course of things, and no obstacles.
    NOT_READY = "NotReady"
    RUNNING_JOB = "RunningJob"
    LIMIT = "Limit"
    QUOTA = "Quota"
    NODE_SIZE = "NodeSize"
    NO_WAY_BACK = "NoWayBack"
    FIRST_WEEK = "FirstWeek"
    STEP = "Step"
    KILLED = "Killed"
    HPA_TARGET = "HPATarget"
    OWN_USE = "OwnUse"
    FORECAST = "Forecast"
    PEAK = "Peak"

    @property
    def message(self) -> str:
        return _MESSAGES[self]

    @property
    def is_obstacle(self) -> bool:
        return ORDER[self] < ORDER[Reason.NOT_READY]


ORDER = {reason: rank for rank, reason in enumerate(Reason)}

_MESSAGES = {
    Reason.STATIC_POD: "Static pods are never sized.",
    Reason.SYSTEM_NAMESPACE: "Pods in kube-system and in Plimsoll's own namespace are never sized.",
    Reason.POD_LEVEL_RESOURCES: "Pods with pod-level resources are never sized.",
    Reason.KUEUE: "Kueue manages its pods and would delete a resized one, so it gets advice alone.",
    Reason.VPA: "A VerticalPodAutoscaler sets its requests.",
    Reason.DISABLED: "Its team has opted out with plimsoll.dev/sizing.",
    Reason.EXCLUSIVE_CORES: "It is Guaranteed with whole cores, which it may hold exclusively.",
    Reason.DAEMON_SET: "A DaemonSet's pods are sized only if a SizingPolicy includes DaemonSet.",
    Reason.CUSTOM_OWNER: (
        "Its owner may recreate a pod that differs, so it gets advice alone unless a SizingPolicy includes"
        " CustomOwner."
    ),
    Reason.GUARANTEED: (
        "Its requests equal its limits, so it is sized only if a SizingPolicy includes Guaranteed."
    ),
    Reason.BAD_POLICY: "A SizingPolicy that matches it has a fault, which that policy's status names.",
    Reason.HPA: (
        "An HPA scales on the utilisation of this request, so CPU is lowered only at minReplicas, and only"
        " as far as leaves the HPA at rest."
    ),
    Reason.DOWNWARD_API: "A request that the pod reads through the downward API stays as written.",
    Reason.MEMORY_AT_LIMIT: (
        "Its memory request equals its limit, so it stays unless a SizingPolicy includes MemoryAtLimit."
    ),
    Reason.POLICY: "Its SizingPolicy bounds this request, or keeps it as written.",
    Reason.INIT_CONTAINER: "An init container holds the room, so a smaller request would free nothing.",
    Reason.LIMIT_RANGE: "A LimitRange in its namespace bounds this request.",
    Reason.SIZING_OFF: "The chart's value sizing.enabled is false.",
    Reason.NOT_LABELLED: "Its namespace is not labelled plimsoll.dev/sizing=enabled.",
    Reason.PAUSED: "Plimsoll is paused, so nothing is lowered.",
    Reason.AS_WRITTEN: "Its SizingPolicy asks for the written requests at this time.",
    Reason.REFUSED: "The cluster refused its sized pod, so its pods stay as written.",
    Reason.REPLACED: "Something kept replacing its sized pods, so they stay as written.",
    Reason.LEARNING: "Its Ready pods have not yet reported each container's usage for sizing.learnFor.",
    Reason.STALE: "Its usage is not being reported, so nothing is lowered.",
    Reason.CHANGED: "Its team raised a request, so nothing is lowered until sizing.learnFor has passed.",
    Reason.SUFFERED: "A lowered pod suffered, so it has its written request back for a while.",
    Reason.RESTART_ON_RESIZE: "A resize would restart a container, so only its new pods are fully sized.",
    Reason.BEST_EFFORT: "A running pod without requests cannot be given any, so only its new pods are sized.",
    Reason.INFEASIBLE: "Its node cannot resize it in place, so only its new pods are fully sized.",
    Reason.NEW_PODS_ONLY: "This request cannot be lowered in a running pod, so only its new pods are sized.",
    Reason.NOT_READY: "A pod that is not Ready, or has only just started, is not lowered.",
    Reason.RUNNING_JOB: "A job's pod is sized when it is created, and is not lowered while it runs.",
    Reason.LIMIT: "A request cannot pass its container's limit.",
    Reason.QUOTA: "Its namespace's quota has no room to spare for a request above the written one.",
    Reason.NODE_SIZE: "A larger request might find no node with room.",
    Reason.NO_WAY_BACK: "Its pods cannot be replaced to get room back, so they keep enough for their peak.",
    Reason.FIRST_WEEK: "A weekly peak may still be to come, so half of its spare memory stays for now.",
    Reason.STEP: "Memory above the written request rises in steps, each at most double the last.",
    Reason.KILLED: "It ran out of memory, so it gets more than it held then.",
    Reason.HPA_TARGET: "Its HPA adds replicas for a peak, so the request covers the HPA's target.",
    Reason.OWN_USE: "This replica differs from the others, so its size follows its own use.",
    Reason.FORECAST: "The request covers the CPU that is forecast for the coming hours.",
    Reason.PEAK: "The request covers the most memory that it used in the last eight days.",
}


class Wait(StrEnum):
    """What a pod waits for, when it should have more than it holds."""

    TURN = "Turn"
    ROOM = "Room"
    REPLACEMENTS = "Replacements"
    EVICTION = "Eviction"
    NEIGHBOUR = "Neighbour"
    NO_NEIGHBOUR = "NoNeighbour"
    CLUSTER_TOO_SMALL = "ClusterTooSmall"
    NEXT_POD = "NextPod"
    RESUME = "Resume"
    NODE = "Node"
    QUOTA = "Quota"
    KUBELET = "Kubelet"

    @property
    def message(self) -> str:
        return _WAITS[self]


_WAITS = {
    Wait.NODE: "It waits for a node with room for its replacement.",
    Wait.QUOTA: "It waits for room in its namespace's quota.",
    Wait.KUBELET: "It waits for its node's kubelet to carry out the resize.",
    Wait.TURN: "It waits for its turn to be resized.",
    Wait.ROOM: "It could use more, but is not short enough to be replaced.",
    Wait.REPLACEMENTS: "It waits for its workload's other pods to be Ready, before it is replaced.",
    Wait.EVICTION: "It must be replaced, and waits until an eviction is allowed.",
    Wait.NEIGHBOUR: "It waits for another pod to leave its node.",
    Wait.NO_NEIGHBOUR: "Its node is full, and neither it nor another pod there may be evicted.",
    Wait.CLUSTER_TOO_SMALL: "The cluster is too small: no node has room for it, and no autoscaler adds one.",
    Wait.NEXT_POD: "It can be neither resized nor evicted, so it waits for its next rollout.",
    Wait.RESUME: "Its node is full, and nothing is evicted while Plimsoll is paused without --restore.",
}
