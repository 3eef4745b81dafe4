"""The savings account of a cluster or a namespace, which is read from WorkloadProfiles alone."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec

from plimsoll_kube.api.client import Client, decode
from plimsoll_kube.api.errors import ForbiddenError
from plimsoll_kube.api.paths import in_namespace
from plimsoll_kube.objects.core import Part, Quantities
from plimsoll_kube.sizing.pods import pair
from plimsoll_kube.sizing.profiles import PROFILES, ContainerProfile, Profile
from plimsoll_policy.savings.account import summed, times
from plimsoll_policy.savings.causes import DELAYS
from plimsoll_policy.savings.outlook import ContainerOutlook, Outlook
from plimsoll_policy.savings.summary import Entry, entry_of
from plimsoll_policy.sizing.reasons import Reason
from plimsoll_policy.sizing.shapes import InitContainer, Size

_REASONS = {reason.value: reason for reason in Reason}  # a newer chart may know more


class Nodes(NamedTuple):
    number: int
    capacity: Size


class _NodeStatus(Part):
    capacity: Quantities | None = None
    allocatable: Quantities | None = None


class _Node(Part):
    status: _NodeStatus = msgspec.field(default_factory=_NodeStatus)


async def read_entries(
    client: Client, namespace: str | None = None, *, progress: Callable[[int], object] = lambda _: None
) -> list[Entry]:
    """`progress` is told how many workloads have been read."""
    entries: list[Entry] = []
    async for batch in client.batches(in_namespace(PROFILES, namespace)):
        profiles = (decode(item, Profile) for item in batch.items)
        entries += (entry_of(outlook_of(each)) for each in profiles if not each.is_copy)
        progress(len(entries))
    return entries


async def read_nodes(client: Client) -> Nodes | None:
    """What is paid for. None for a caller who may not list nodes."""
    try:
        nodes = await client.list_as("/api/v1/nodes", _Node)
    except ForbiddenError:
        return None
    return Nodes(len(nodes), summed(_size(each.status.capacity or each.status.allocatable) for each in nodes))


def outlook_of(profile: Profile) -> Outlook:
    spec, status = profile.spec, profile.status
    reasons = tuple(_REASONS[name] for name in status.reasons or [status.reason] if name in _REASONS)
    containers = tuple(_container(each, status.pods) for each in status.containers)
    seen_a_week = any(each.weekly for each in containers)
    totals, waiting = status.totals, status.sizing.waiting
    written, current, planned = _size(totals.written), _size(totals.current), _size(totals.planned)
    if not any((*written, *current, *planned)):  # it has no pods, or version 0.1 wrote it
        written = current = planned = summed(times(each.written, each.pods) for each in containers)
    return Outlook(
        namespace=profile.metadata.namespace,
        kind=spec.workload.kind,
        name=spec.workload.name,
        controller=(spec.controller.kind, spec.controller.name),
        pods=status.pods,
        containers=containers,
        init_containers=tuple(
            InitContainer(name=each.name, request=_size(each.written)) for each in status.init_containers
        ),
        written=written,
        current=current,
        planned=planned,
        reasons=reasons,
        delay=next((reason for reason in reasons if reason in DELAYS), None),
        waiting_pods=status.sizing.waiting_pods,
        waiting_for=(waiting[0].message or waiting[0].reason) if waiting else "",
        week_peak=_size(status.week.peak) if status.week.peak and seen_a_week else None,
        zones=status.zones,
    )


def _container(found: ContainerProfile, pods: int) -> ContainerOutlook:
    return ContainerOutlook(
        name=found.name,
        pods=min(found.pods or pods, pods),
        written=_size(found.written),
        current=_size(found.current or found.written),
        planned=_size(found.planned or found.written),
        needed=_size(found.advised),
        weekly=_size(found.weekly) if found.weekly else None,
        used=_size(found.used),
        limit=_size(found.limit),
        reasons=(_REASONS.get(found.reasons.get("cpu", "")), _REASONS.get(found.reasons.get("memory", ""))),
        sidecar=found.sidecar,
        kills=found.kills,
        throttled=found.throttled,
    )


def _size(amounts: Quantities | dict[str, str] | None) -> Size:
    return Size(*pair(amounts))
