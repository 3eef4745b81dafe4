"""The step that would free what each cause holds back. Each reason's own message says what the cause is."""

from plimsoll_policy.sizing.reasons import ORDER, Reason

TURN_ON = {
    Reason.SIZING_OFF: "Set the chart's value sizing.enabled to true, and label the namespace.",
    Reason.NOT_LABELLED: "Label the namespace plimsoll.dev/sizing=enabled.",
}
UNDER_WAY = "Plimsoll lowers these requests by itself, once a cut is worth a resize."

_BY_HAND = "Write smaller requests in its manifest."
_NEXT_ROLLOUT = "Restart the workload, or wait for its next rollout."
_STEPS = TURN_ON | {
    Reason.STATIC_POD: "Write smaller requests in the manifest on its node.",
    Reason.SYSTEM_NAMESPACE: _BY_HAND,
    Reason.POD_LEVEL_RESOURCES: _BY_HAND,
    Reason.KUEUE: _BY_HAND,
    Reason.VPA: "Set its VerticalPodAutoscaler's updateMode to Off.",
    Reason.DISABLED: "Remove plimsoll.dev/sizing from the workload, and set a floor with a SizingPolicy.",
    Reason.EXCLUSIVE_CORES: "Write fewer whole cores in its manifest, as both request and limit.",
    Reason.DAEMON_SET: "Add DaemonSet to the include list of a SizingPolicy.",
    Reason.CUSTOM_OWNER: "If its owner accepts changed pods, include CustomOwner in a SizingPolicy.",
    Reason.GUARANTEED: "Add Guaranteed to the include list of a SizingPolicy, and MemoryAtLimit for memory.",
    Reason.BAD_POLICY: "Mend the problem that `kubectl get sizingpolicies` shows.",
    Reason.HPA: "Give its HPA the AverageValue target that `plimsoll sizes` prints.",
    Reason.DOWNWARD_API: "Have the pod read its limit or a plain variable, in place of its request.",
    Reason.MEMORY_AT_LIMIT: "Add MemoryAtLimit to the include list of a SizingPolicy.",
    Reason.POLICY: "Ask its team whether the SizingPolicy's bounds and headroom are still needed.",
    Reason.INIT_CONTAINER: "Write a smaller request for its init container.",
    Reason.LIMIT_RANGE: "Lower the LimitRange's minimum, or raise its maxLimitRequestRatio.",
    Reason.PAUSED: "Run `plimsoll resume` once the incident is over.",
    Reason.AS_WRITTEN: "Wait for the end of its SizingPolicy's asWritten period.",
    Reason.REFUSED: "Change the admission rule that its profile names, or write smaller requests.",
    Reason.REPLACED: "Stop what replaces its sized pods, or write smaller requests.",
    Reason.LEARNING: "Wait until it has been watched for sizing.learnFor.",
    Reason.STALE: "Run `plimsoll status` to see why no usage arrives.",
    Reason.CHANGED: "Wait for sizing.learnFor, while its new usage is learned.",
    Reason.SUFFERED: "Wait, or give it a floor with a SizingPolicy if this keeps happening.",
    Reason.RESTART_ON_RESIZE: _NEXT_ROLLOUT,
    Reason.BEST_EFFORT: _NEXT_ROLLOUT,
    Reason.INFEASIBLE: _NEXT_ROLLOUT,
    Reason.NEW_PODS_ONLY: _NEXT_ROLLOUT,
    Reason.NOT_READY: "Wait until its pods are Ready.",
    Reason.NO_WAY_BACK: "Run two or more replicas that may be evicted.",
    Reason.FIRST_WEEK: "Wait until it has been watched for a week.",
}

# Reasons that keep pods from their planned size for now, even in a labelled namespace.
DELAYS = frozenset(
    reason for reason in Reason if reason.is_obstacle and ORDER[reason] >= ORDER[Reason.PAUSED]
)


def step_for(cause: Reason) -> str:
    """Empty for a reason that holds nothing back, such as the forecast itself."""
    return _STEPS.get(cause, "")
