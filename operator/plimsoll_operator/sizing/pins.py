"""Finds the workloads whose pods could never be replaced, before they are lowered as if they could.

A pod's own marks show most such causes. The rest need reads: its owner, its disks, and a trial placeholder.
"""

import asyncio
import logging
import math

from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import KubeError
from plimsoll_kube.evictions import Inspection
from plimsoll_kube.sizing.namespaces import in_turn
from plimsoll_operator.sizing.cache import SizingCache
from plimsoll_operator.sizing.placeholders import Placeholders
from plimsoll_operator.sizing.pods import CachedPod, Owner

logger = logging.getLogger(__name__)

_EXAMINE_SECONDS = 3600.0
_PLACEHOLDER_SECONDS = 60.0
_MOST_IN_A_ROUND = 8


class Pins:
    def __init__(self, client: Client, cache: SizingCache, placeholders: Placeholders) -> None:
        self._client, self._cache, self._placeholders = client, cache, placeholders
        self._examined: dict[str, tuple[Owner | None, float]] = {}  # by workload, as is the next
        self._due: dict[str, None] = {}
        self._refusal, self._tried_at = "", -math.inf  # of a placeholder

    def planned(self, workload: str, now: float) -> None:
        if self._to_examine(workload, now):
            self._due[workload] = None
        elif not self._cache.pods.of(workload):
            self._examined.pop(workload, None)
            self._cache.pins.pop(workload, None)

    async def update(self, now: float) -> None:
        if now - self._tried_at > _PLACEHOLDER_SECONDS:
            refusal, self._tried_at = await self._placeholders.why_refused(now), now
            if bool(refusal) != bool(self._refusal):
                logger.warning("Placeholders are %s", f"refused: {refusal}" if refusal else "admitted again")
                self._examined.clear()
                self._cache.changed_namespaces.add("")
            self._refusal = refusal
        await asyncio.gather(*(self.is_settled(each, now) for each in in_turn(self._due, _MOST_IN_A_ROUND)))

    async def is_settled(self, workload: str, now: float) -> bool:
        """Examines it if that is due. False if its plan may rest on a way back that it does not have."""
        self._due.pop(workload, None)
        if not (pod := self._to_examine(workload, now)):
            return True
        try:
            candidate = await Inspection(self._client, readiness=False).examine(
                await self._client.get(pod.path)
            )
        except KubeError as error:
            logger.info("Cannot examine %s: %s", pod.name, error)
            return False
        self._examined[workload] = pod.owner, now
        cause = f"Its pods are {candidate.exemption}." if candidate.is_pinned else ""
        if self._refusal and not cause:
            cause = f"Plimsoll's placeholders are refused: {self._refusal}"
        if cause == self._cache.why_pinned(workload):
            return True
        self._cache.pins[workload] = cause
        self._cache.touch(workload)
        return False

    def _to_examine(self, workload: str, now: float) -> CachedPod | None:
        """Its newest running pod. A plan knows by itself that a lone or marked one must stay."""
        pods = self._cache.pods.of(workload)
        running = (each for each in pods if each.facts.pod.phase == "running" and not each.facts.pod.pinned)
        pod = max(running, key=lambda each: each.facts.created_at, default=None)
        owner, at = self._examined.get(workload, (None, -math.inf))
        due = pod and len(pods) > 1 and (owner != pod.owner or now - at > _EXAMINE_SECONDS)
        return pod if due else None
