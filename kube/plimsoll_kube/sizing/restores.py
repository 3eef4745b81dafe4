"""Follows a restore from outside. A pod is restored once its node has given it all that it wrote."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from plimsoll_kube.api.client import Client
from plimsoll_kube.api.paths import in_namespace
from plimsoll_kube.api.watching import Watch
from plimsoll_kube.objects.core import UNFINISHED_PODS
from plimsoll_kube.objects.quantities import amount
from plimsoll_kube.objects.workloads import controller_of, workload_key, workload_of
from plimsoll_kube.sizing.facts import exemption_of
from plimsoll_kube.sizing.pods import SizablePod
from plimsoll_kube.sizing.profiles import PROFILES, Profile, WaitingPod
from plimsoll_policy.sizing.exemptions import UNTOUCHABLE
from plimsoll_policy.sizing.reasons import Reason

_LOOK_SECONDS = 1.0
_QUIET_LOOKS = 3  # an evicted pod's replacement takes a moment to appear
_REPORT_SECONDS = 5.0  # between two lines of progress
_STALLED_SECONDS = 20.0  # without progress, and the report says why
_MOST_LISTED = 20


@dataclass(frozen=True, kw_only=True)
class Unrestored:
    namespace: str
    name: str
    why: str
    cores: float = 0.0  # that it lacks, as is `memory` in bytes
    memory: float = 0.0

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


def waiting_in(profiles: list[Profile]) -> dict[str, WaitingPod]:
    """By `namespace/name`: what the operator says that each waits for. A profile lists its oldest alone."""
    return {f"{p.metadata.namespace}/{each.pod}": each for p in profiles for each in p.status.sizing.waiting}


def unsized_workloads(profiles: list[Profile]) -> set[str]:
    """Those whose requests are not Plimsoll's doing, whatever their pods' annotations claim."""
    return {
        profile.workload_key
        for profile in profiles
        if not (profile.status.labelled or profile.status.sizing.sized)
        or not {Reason.VPA, Reason.SYSTEM_NAMESPACE}.isdisjoint(profile.status.reasons)
    }


def is_ours(pod: SizablePod, unsized: set[str]) -> bool:
    """Whether the operator would restore it. In doubt, as without a profile, it would."""
    workload = workload_key(pod.metadata.namespace, workload_of(pod.metadata))
    return workload not in unsized and exemption_of(pod) not in UNTOUCHABLE


def below_written(pod: SizablePod) -> tuple[float, float]:
    """Cores and bytes. A raise counts only when the kubelet has made it, and a cut as soon as it is asked."""
    specs = {c.name: c for c in (*(pod.spec.containers or ()), *(pod.spec.init_containers or ()))}
    statuses = (*(pod.status.container_statuses or ()), *(pod.status.init_container_statuses or ()))
    in_force = {status.name: status.resources for status in statuses}
    short = {"cpu": 0.0, "memory": 0.0}
    for container, written in pod.written.items():
        asked = specs[container].resources
        views = [(view and view.requests) or {} for view in (asked, in_force.get(container) or asked)]
        for resource, quantity in written.items():
            held = min(amount(requests.get(resource, 0)) for requests in views)
            short[resource] += max(amount(quantity) - held, 0)
    return short["cpu"], short["memory"]


def why_waiting(pod: SizablePod) -> str:
    """As far as the pod itself tells."""
    if pending := pod.condition("PodResizePending"):
        return f"Its node has no room for the resize ({pending.reason})."
    return "The operator has not raised it yet."


class _Progress:
    def __init__(self, unsized: set[str]) -> None:
        self.foreign: set[str] = set()  # pods that look lowered, and that the operator will not touch
        self._unsized = unsized
        self._lowered: dict[str, Unrestored] = {}
        self._unplaced: dict[str, tuple[tuple[str, ...], Unrestored]] = {}
        self._restoring: set[tuple[str, ...]] = set()  # the workloads that had a lowered pod

    def changed(self, key: str, pod: SizablePod) -> None:
        self.gone(key)
        namespace, name = pod.metadata.namespace, pod.metadata.name
        workload = (namespace, *controller_of(pod.metadata)[:2])
        cores, memory = below_written(pod)
        if (cores or memory) and not is_ours(pod, self._unsized):
            self.foreign.add(key)
        elif cores or memory:
            self._restoring.add(workload)
            why = "It is being replaced." if pod.metadata.deletion_timestamp else why_waiting(pod)
            self._lowered[key] = Unrestored(
                namespace=namespace, name=name, why=why, cores=cores, memory=memory
            )
        elif not pod.spec.node_name:
            refusal = pod.condition("PodScheduled")
            why = f"It has its written requests, and waits for a node. {refusal.message if refusal else ''}"
            self._unplaced[key] = workload, Unrestored(namespace=namespace, name=name, why=why.strip())

    def gone(self, key: str) -> None:
        self._lowered.pop(key, None)
        self._unplaced.pop(key, None)

    def left(self) -> list[Unrestored]:
        replacements = (pod for workload, pod in self._unplaced.values() if workload in self._restoring)
        return [*self._lowered.values(), *replacements]


async def follow_restore(
    client: Client, namespace: str | None, *, wait_seconds: float, say: Callable[[str], None]
) -> list[Unrestored]:
    """Reports progress until every pod is restored or the time is up. Returns those that are left."""
    profiles = await client.list_as(in_namespace(PROFILES, namespace), Profile)
    progress, params = _Progress(unsized_workloads(profiles)), {"fieldSelector": UNFINISHED_PODS}
    watch = Watch(
        client,
        in_namespace("/api/v1/pods", namespace),
        SizablePod,
        changed=progress.changed,
        gone=progress.gone,
        params=params,
    )
    await watch.relist()
    if foreign := sorted(progress.foreign):
        say(
            f"Pods that are below the written requests in their annotation, and that Plimsoll does not size: "
            f"{len(foreign)}, such as {', '.join(foreign[:3])}. They are left as they are."
        )
    following = asyncio.create_task(watch.run())
    deadline, said, quiet_looks = time.monotonic() + wait_seconds, "", 0
    said_at, explain_at = -math.inf, math.inf
    try:
        while True:
            left, now = progress.left(), time.monotonic()
            quiet_looks = 0 if left else quiet_looks + 1
            if quiet_looks >= _QUIET_LOOKS or now >= deadline:
                return await _explained(client, namespace, left)
            if left and _summary(left) != said and now - said_at >= _REPORT_SECONDS:
                said, said_at, explain_at = _summary(left), now, now + _STALLED_SECONDS
                say(said)
            elif left and now >= explain_at:
                explain_at = now + 3 * _STALLED_SECONDS
                say(listing(await _explained(client, namespace, left)))
            await asyncio.sleep(_LOOK_SECONDS)
    finally:
        following.cancel()


async def _explained(client: Client, namespace: str | None, left: list[Unrestored]) -> list[Unrestored]:
    waiting = waiting_in(await client.list_as(in_namespace(PROFILES, namespace), Profile) if left else [])
    return [replace(pod, why=waiting[pod.key].message) if pod.key in waiting else pod for pod in left]


def listing(left: list[Unrestored]) -> str:
    """The pods that lack the most come first."""
    first = sorted(left, key=lambda pod: (-pod.cores, -pod.memory, pod.namespace, pod.name))[:_MOST_LISTED]
    lines = ["These pods are not restored yet:", *(f"  {pod.key}: {pod.why}" for pod in first)]
    if len(left) > len(first):
        lines.append(f"  and {len(left) - len(first)} more")
    return "\n".join(lines)


def _summary(left: list[Unrestored]) -> str:
    lowered = [pod for pod in left if pod.cores or pod.memory]
    cores, gib = sum(pod.cores for pod in left), sum(pod.memory for pod in left) / 2**30
    return (
        f"Pods still lowered: {len(lowered)}, by {cores:.1f} cores and {gib:.1f} GiB. "
        f"Waiting for a node: {len(left) - len(lowered)}."
    )
