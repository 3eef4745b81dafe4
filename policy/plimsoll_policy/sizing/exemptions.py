"""May this pod's requests be lowered? Every answer but yes is a reason."""

from plimsoll_policy.sizing import terms
from plimsoll_policy.sizing.reasons import ORDER, Reason
from plimsoll_policy.sizing.workload import Constraints, Pod, Workload

UNTOUCHABLE = frozenset(
    (Reason.STATIC_POD, Reason.SYSTEM_NAMESPACE, Reason.POD_LEVEL_RESOURCES, Reason.KUEUE, Reason.VPA)
)


def is_untouchable(exemption: Reason | None, pod: Pod) -> bool:
    """Not even a restore is safe: somebody else owns its requests, or would delete it for a change."""
    return exemption in UNTOUCHABLE and (exemption, pod.phase) != (Reason.KUEUE, "new")


def lasting_exemption(workload: Workload, pod: Pod) -> Reason | None:
    """Why it stays as written, whatever the time and whatever it uses."""
    policies, shape = workload.terms, pod.shape
    found = [reason for reason in (workload.exemption, pod.exemption) if reason]
    if shape.is_guaranteed(shape.written):
        if not terms.includes(policies, "Guaranteed"):
            found.append(Reason.GUARANTEED)
        elif any(each.written.cpu % 1 == 0 for each in shape.containers):
            found.append(Reason.EXCLUSIVE_CORES)
    if workload.kind == "daemon" and not terms.includes(policies, "DaemonSet"):
        found.append(Reason.DAEMON_SET)
    if workload.custom_owner and not terms.includes(policies, "CustomOwner"):
        found.append(Reason.CUSTOM_OWNER)
    if any(each.problem for each in policies):
        found.append(Reason.BAD_POLICY)
    return min(found, key=ORDER.__getitem__, default=None)


def reasons_to_restore(workload: Workload, constraints: Constraints, now: float) -> list[Reason]:
    """Why all of its pods should have their written requests at present."""
    windows = terms.as_written_times(workload.terms)
    found = (
        constraints.off,
        Reason.PAUSED if constraints.pause == "restore" else None,
        Reason.AS_WRITTEN if any(start <= now < end for start, end in windows) else None,
        workload.setback,
    )
    return [reason for reason in found if reason]


def reasons_not_to_cut(workload: Workload, constraints: Constraints, now: float) -> list[Reason]:
    """Why its pods should keep at least what they have, and new ones what was written."""
    state = workload.needs.state if workload.needs else "learning"
    found = (
        Reason.PAUSED if constraints.pause else None,
        Reason.LEARNING if state == "learning" else None,
        Reason.STALE if state == "stale" or (state == "ready" and not constraints.usage_fresh) else None,
        Reason.CHANGED if now < workload.raised_at + constraints.learn_for else None,
    )
    return [reason for reason in found if reason]
