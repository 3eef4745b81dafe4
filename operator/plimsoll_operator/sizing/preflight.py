"""The checks before an eviction: the pod may go, and a replacement of the size that it needs would come."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import NotFoundError
from plimsoll_kube.evictions import Inspection
from plimsoll_kube.objects.core import Metadata, as_pod
from plimsoll_kube.objects.requests import pod_requests
from plimsoll_kube.sizing.facts import shape_of
from plimsoll_kube.sizing.pods import SizablePod, pair
from plimsoll_operator.sizing import trials
from plimsoll_operator.sizing.cache import SizingCache
from plimsoll_operator.sizing.events import owner_path
from plimsoll_operator.sizing.placeholders import Order, order_for
from plimsoll_operator.sizing.pods import CachedPod
from plimsoll_operator.sizing.quotas import fits
from plimsoll_policy.sizing.shapes import UNSET, Size, Sizes

_MOST_UNVOUCHED = Size(0.5, 2.0**29)  # for injected sidecars, which are in no template


class NotEvictableError(Exception):
    """The message is a sentence for the pod's team."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Departure:
    pod: CachedPod
    size: Size  # that its replacement should reserve
    helped: CachedPod  # whose room this is for: the pod itself, or a neighbour
    helped_sizes: Sizes  # what that one should then hold
    due: bool  # False while it is only in line

    @property
    def for_itself(self) -> bool:
        return self.pod is self.helped

    @property
    def likeness(self) -> Hashable:
        """The same for departures that one clearance covers. Stateful replicas have their own disks."""
        pod = self.pod
        own = pod.uid if pod.facts.origin.kind == "stateful" else ""
        return pod.workload, pod.owner, pod.node, own, self.size, self.for_itself

    @property
    def rise(self) -> Size:
        """What the helped pod's namespace will be charged."""
        wanted = self.helped.facts.pod.shape.effective(self.helped_sizes)
        return Size(*(max(new - old, 0.0) for new, old in zip(wanted, self.helped.held, strict=True)))


@dataclass(frozen=True, slots=True, kw_only=True)
class Clearance:
    order: Order
    replicas: int  # that its controller wants
    at: float


def metadata_of(pod: CachedPod) -> Metadata:
    namespace, name = pod.name.split("/")
    return Metadata(namespace=namespace, name=name, uid=pod.uid)


async def clear(
    client: Client, cache: SizingCache, inspection: Inspection, going: Departure, now: float
) -> Clearance:
    pod = going.pod
    body = await client.get(pod.path)
    if body["metadata"]["uid"] != pod.uid:
        raise NotEvictableError("It has been replaced already.")
    candidate = await inspection.examine(body)
    if candidate.exemption:
        raise NotEvictableError(f"It is {candidate.exemption}.")
    stateful = pod.facts.origin.kind == "stateful"
    replacement, refusal = await trials.try_replacement(client, body, candidate.template, stateful=stateful)
    if replacement:
        size = Size(*pair(pod_requests(as_pod(replacement))))
    elif trials.is_about_quota(refusal) and _fits_quota_in_its_place(cache, going):
        replacement, size = body, going.size  # quota is checked last, and the trial came on top of the pod
    else:
        raise NotEvictableError(f"Its replacement would be refused: {refusal}")
    if going.for_itself and not _is_gain(going, size):
        raise NotEvictableError("Its replacement would be no larger.")
    node = cache.around.nodes.by_name.get(pod.node)
    order = order_for(pod.workload, candidate, replacement, size, (node and node.metadata.labels) or {})
    return Clearance(order=order, replicas=candidate.replicas, at=now)


async def is_vouched_for(cache: SizingCache, inspection: Inspection, pod: CachedPod) -> bool:
    """Whether its controller's template bears out what its annotation says was written.

    A tenant can write any annotation, so no other team's pod leaves on that word alone.
    """
    namespace, asked = pod.facts.origin.namespace, {}
    if pod.owner and (path := owner_path(namespace, pod.owner)):
        with suppress(NotFoundError):
            owner = await inspection.get(path)
            if owner["metadata"]["uid"] == pod.owner.uid:
                template = msgspec.convert({"spec": owner["spec"]["template"]["spec"]}, SizablePod)
                asked = shape_of(template, defaults=cache.around.ranges.allowed(namespace).defaults).written
    written = pod.facts.pod.shape.written
    return all(
        sum(max(size[index] - asked.get(name, UNSET)[index], 0.0) for name, size in written.items()) <= most
        for index, most in enumerate(_MOST_UNVOUCHED)
    )


def _fits_quota_in_its_place(cache: SizingCache, going: Departure) -> bool:
    size, held = going.size, going.pod.held
    more = Size(size.cpu - held.cpu, size.memory - held.memory)
    return fits(more, cache.quotas.free(going.pod.facts.origin.namespace))


def _is_gain(going: Departure, size: Size) -> bool:
    """It is none where an annotation claims more than the template asks for."""
    return any(
        wanted > held and new > held
        for wanted, new, held in zip(going.size, size, going.pod.held, strict=True)
    )
