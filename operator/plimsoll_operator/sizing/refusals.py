"""Notices that a pod which the webhook sized was then refused, by anyone and by any rule.

The sign is that the pod never appears. A controller's Events would not do, since it soon stops writing them.
"""

import asyncio
import logging
import secrets
from dataclasses import dataclass
from datetime import datetime

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import KubeError
from plimsoll_kube.sizing.namespaces import ByNamespace, in_turn, namespace_of
from plimsoll_operator.sizing import trials
from plimsoll_operator.sizing.cache import SizingCache
from plimsoll_operator.sizing.events import owner_path
from plimsoll_operator.sizing.pods import CachedPod, Owner
from plimsoll_operator.sizing.setbacks import set_back
from plimsoll_policy.sizing.shapes import Shape, Sizes

logger = logging.getLogger(__name__)

_NUDGED = "plimsoll.dev/nudged"
_APPEARS_WITHIN_SECONDS = 2.0
_NOTICE_SECONDS = 1.0  # for the other replicas to read the profile, before the controller is woken
_MOST_AWAITED = 32  # workloads in one namespace. A controller whose pod is left out tries again.
_MOST_AT_ONCE = 8


@dataclass(frozen=True, slots=True, kw_only=True)
class SizedPod:
    workload: str
    body: Json  # as it reached the webhook
    owner: Owner | None
    shape: Shape
    sizes: Sizes
    at: float


class Refusals:
    """Runs on every replica, since each sees only the pods that it has sized."""

    def __init__(self, client: Client, cache: SizingCache) -> None:
        self._client, self._cache = client, cache
        self._awaited: ByNamespace[SizedPod] = ByNamespace()
        cache.pods.on_arrival.append(self._arrived)

    def expect(self, pod: SizedPod) -> None:
        full = len(self._awaited.within(namespace_of(pod.workload))) >= _MOST_AWAITED
        if not full and not self._awaited.get(pod.workload):
            self._awaited.changed(pod.workload, pod)

    def _arrived(self, pod: CachedPod) -> None:
        awaited = self._awaited.get(pod.workload)
        if awaited and awaited.owner == pod.owner:
            self._awaited.gone(pod.workload)

    async def look(self, now: float) -> None:
        missing = {
            pod.workload: pod
            for namespace in self._awaited.namespaces()
            for pod in self._awaited.within(namespace)
            if now - pod.at > _APPEARS_WITHIN_SECONDS
        }
        await asyncio.gather(*(self._look_into(missing[key], now) for key in in_turn(missing, _MOST_AT_ONCE)))

    async def _look_into(self, pod: SizedPod, now: float) -> None:
        self._awaited.gone(pod.workload)
        namespace = namespace_of(pod.workload)
        try:
            refusal = await trials.why_sizes_are_refused(
                self._client, namespace, pod.body, pod.shape, pod.sizes
            )
            refusal = refusal or await self._told_to_controller(pod)
            if not refusal:
                return
            await set_back(
                self._client, self._cache, pod, reason="Refused", detail=f"It said: {refusal}", now=now
            )
            # Left alone, a controller may wait 1,000 s to try again.
            if path := pod.owner and owner_path(namespace, pod.owner):
                await asyncio.sleep(_NOTICE_SECONDS)
                await self._client.patch(path, {"metadata": {"annotations": {_NUDGED: secrets.token_hex(6)}}})
        except KubeError as error:
            logger.warning("Cannot look into a missing pod of %s: %s", pod.workload, error)

    async def _told_to_controller(self, pod: SizedPod) -> str:
        """A rule may apply to controllers alone, or skip dry runs. In doubt, the sizes are to blame."""
        if not pod.owner:
            return ""
        namespace = namespace_of(pod.workload)
        query = {"fieldSelector": f"reason=FailedCreate,involvedObject.uid={pod.owner.uid}"}
        recent = [
            (event["lastTimestamp"], event.get("message", ""))
            for event in await self._client.list(f"/api/v1/namespaces/{namespace}/events", query)
            if event.get("lastTimestamp")
            and datetime.fromisoformat(event["lastTimestamp"]).timestamp() > pod.at - _APPEARS_WITHIN_SECONDS
        ]
        if not recent:
            return ""
        refusal: str = max(recent)[1]
        written = await trials.try_sizes(self._client, namespace, pod.body, pod.shape, pod.shape.written)
        return refusal if trials.is_due_to_sizes(refusal, written, pod.shape, pod.sizes) else ""
