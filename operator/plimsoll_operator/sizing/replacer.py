"""Replaces pods through the Eviction API. No pod is evicted before there is room for its replacement.

Every step is read back from the cluster, so a crash between any two loses nothing and repeats nothing.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import ApiError, KubeError, NotFoundError
from plimsoll_kube.api.leases import SCHEDULER_LEASE, holder_is_alive
from plimsoll_kube.evictions import SCHEDULER, Inspection, evict
from plimsoll_kube.sizing.namespaces import in_turn
from plimsoll_operator.sizing.cache import SizingCache
from plimsoll_operator.sizing.metrics import Metrics
from plimsoll_operator.sizing.placeholders import Placeholder, Placeholders
from plimsoll_operator.sizing.preflight import (
    Clearance,
    Departure,
    NotEvictableError,
    clear,
    is_vouched_for,
    metadata_of,
)
from plimsoll_operator.sizing.quotas import fits
from plimsoll_operator.sizing.resizer import Delay, Resizer
from plimsoll_policy.sizing.reasons import Wait
from plimsoll_policy.sizing.shapes import Size
from plimsoll_policy.sizing.steps import AWAY_AT_ONCE

logger = logging.getLogger(__name__)

_CLEARANCE_SECONDS = 30.0  # for ordering room. An eviction needs one from its own round.
_RECHECK_SECONDS, _MOST_RECHECKED = 10.0, 8  # the second is for one round
_SPENT_SECONDS = 600.0  # for a replacement to appear
_DOUBT_SECONDS = 15.0  # for the watch to show whether an eviction that got no answer was made
_SCHEDULER_SECONDS = 3.0  # for which a look at the scheduler's Lease is believed
# How long a node may take to come, or a budget to allow the next eviction. It shrinks with `learnFor`.
_PATIENCE_SECONDS, _LEAST_PATIENCE_SECONDS = 300.0, 30.0


@dataclass(slots=True, kw_only=True)
class _Block:
    """Why a workload's pods cannot be evicted. While it holds, neighbours make room for them."""

    going: Departure
    detail: str
    checked_at: float
    asked_at: float


@dataclass(slots=True)
class Outcome:
    evicted: list[Departure]
    delays: dict[str, Delay]  # by the name of the pod that needs the room


class Replacer:
    def __init__(
        self,
        client: Client,
        cache: SizingCache,
        placeholders: Placeholders,
        resizer: Resizer,
        metrics: Metrics,
        *,
        may_act: Callable[[], bool],
    ) -> None:
        self._client, self._cache, self._metrics = client, cache, metrics
        self._placeholders, self._resizer, self._may_act = placeholders, resizer, may_act
        self._patience = min(max(cache.learn_for, _LEAST_PATIENCE_SECONDS), _PATIENCE_SECONDS)
        self._cleared: dict[Hashable, Clearance] = {}  # by likeness
        self._evicted: set[str] = set()  # UIDs, while the watch still shows them
        self._blocks: dict[str, _Block] = {}  # by workload, as is the next
        self._allowed_at: dict[str, float] = {}  # when an eviction last was, or would have been
        self.unvouched: dict[str, float] = {}  # by workload: since when it gets no neighbour's room
        self._scheduler = False, -math.inf  # whether it was alive, and when
        self._scheduler_lock = asyncio.Lock()
        self._inspection = Inspection(client, readiness=False)

    def may_evict(self, workload: str, now: float) -> bool:
        if block := self._blocks.get(workload):
            block.asked_at = now
        return block is None

    def why_blocked(self, workload: str) -> str:
        return self._blocks[workload].detail if workload in self._blocks else ""

    def could_place(self, workload: str, now: float) -> bool:
        """Of placeholders that have found no room, one stays, to show when there is some."""
        own = self._placeholders.of(workload)
        if not own or not all(self._is_stuck(each, now) for each in own):
            return True
        own[0].wanted_at = now
        return False

    def was_evicted(self, uid: str) -> bool:
        return uid in self._evicted

    async def begin_round(self, now: float) -> None:
        self._inspection = Inspection(self._client, readiness=False)
        self._cleared = {
            key: each for key, each in self._cleared.items() if now - each.at < _CLEARANCE_SECONDS
        }
        self._allowed_at = {key: at for key, at in self._allowed_at.items() if now - at < self._patience}
        if self._evicted:
            self._evicted &= {pod.uid for key in self._allowed_at for pod in self._cache.pods.of(key)}
        self.unvouched = {key: at for key, at in self.unvouched.items() if now - at < self._patience}
        old = (key for key, block in self._blocks.items() if now - block.checked_at > _RECHECK_SECONDS)
        blocks = [self._blocks.pop(key) for key in in_turn(old, _MOST_RECHECKED)]
        wanted = [each.going for each in blocks if each.asked_at > each.checked_at]
        await asyncio.gather(*(self._check(going, now) for going in wanted if self._fits_quota(going)))

    async def replace(self, workload: str, departures: Sequence[Departure], now: float) -> Outcome:
        """Those that are due come first."""
        outcome, free = Outcome([], {}), self._placeholders.of(workload)
        quota: dict[str, Size] = {}  # by namespace: what earlier departures have left free
        halt = None  # what stops one replica from leaving stops the others
        for going in departures:
            if not await self._is_owed(going, now):
                outcome.delays[going.helped.name] = Delay(Wait.NO_NEIGHBOUR)
                continue
            # 1. The quota must have room, and the workload must be one whose pods can leave.
            if not await self._has_quota(going, quota, now):
                outcome.delays[going.helped.name] = Delay(Wait.QUOTA)
                continue
            if going.due and not halt and workload not in self._allowed_at:
                halt = await self._check(going, now)
            if workload not in self._allowed_at:
                outcome.delays |= {going.helped.name: halt} if halt and going.due else {}
                continue
            # 2. A placeholder must have found room on a node.
            try:
                placeholder = await self._placeholder_for(going, free, now)
            except NotEvictableError as error:
                self._block(going, str(error), now)
                outcome.delays[going.helped.name] = Delay(Wait.EVICTION, str(error))
                break
            if not going.due:
                continue
            delay = halt if placeholder and placeholder.node else self._why_unplaced(placeholder, now)
            # 3. The pod leaves.
            if placeholder and not delay:
                delay = halt = await self._evict(going, placeholder, now)
            if delay:
                outcome.delays[going.helped.name] = delay
            else:
                outcome.evicted.append(going)
        return outcome

    async def _is_owed(self, going: Departure, now: float) -> bool:
        helped = going.helped
        same_team = helped.facts.origin.namespace == going.pod.facts.origin.namespace
        if same_team or await is_vouched_for(self._cache, self._inspection, helped):
            return True
        self.unvouched[helped.workload] = now
        return False

    def _fits_quota(self, going: Departure) -> bool:
        return fits(going.rise, self._cache.quotas.free(going.helped.facts.origin.namespace))

    async def _has_quota(self, going: Departure, quota: dict[str, Size], now: float) -> bool:
        namespace, rise = going.helped.facts.origin.namespace, going.rise
        left = quota.setdefault(namespace, self._cache.quotas.free(namespace))
        if fits(rise, left):
            quota[namespace] = Size(left.cpu - rise.cpu, left.memory - rise.memory)
            return True
        if going.due and self._cache.in_place and not self._fits_quota(going):
            # The quota refuses this, and a refusal is what asks for a loan.
            await self._resizer.resize(going.helped, going.helped_sizes, now)
        return False

    async def _placeholder_for(
        self, going: Departure, free: list[Placeholder], now: float
    ) -> Placeholder | None:
        """Takes one out of `free`, or orders one. None while there are too many."""
        cleared = self._cleared.get(going.likeness) or await self._clear(going, now)
        for each in free:
            if each.suits(cleared.order):
                each.wanted_at = now
                # One that has landed beside the helped pod stays, or the next would land there too.
                if going.for_itself or each.node != going.pod.node:
                    free.remove(each)
                    return each
        if not self._placeholders.may_order(going.pod.facts.origin.namespace):
            return None
        try:
            return await self._placeholders.order(cleared.order, now)
        except ApiError as error:
            raise NotEvictableError(
                f"Plimsoll's placeholder for its replacement was refused: {error}"
            ) from error

    def _is_stuck(self, placeholder: Placeholder, now: float) -> bool:
        return placeholder.unplaced_since is not None and now - placeholder.unplaced_since > self._patience

    def _why_unplaced(self, placeholder: Placeholder | None, now: float) -> Delay:
        if placeholder and self._is_stuck(placeholder, now):
            return Delay(Wait.CLUSTER_TOO_SMALL)
        return Delay(Wait.NODE if placeholder else Wait.TURN)

    async def _clear(self, going: Departure, now: float) -> Clearance:
        if (cleared := self._cleared.get(going.likeness)) and cleared.at == now:
            return cleared
        try:
            cleared = await clear(self._client, self._cache, self._inspection, going, now)
        except NotFoundError as error:
            raise NotEvictableError("It has gone already.") from error
        self._cleared[going.likeness] = cleared
        return cleared

    async def _check(self, going: Departure, now: float) -> Delay | None:
        """Whether it could be evicted this moment, room aside."""
        try:
            await evict(self._client, metadata_of(going.pod), dry_run=True)
            cleared = await self._clear(going, now)
            if cleared.order.spec["schedulerName"] == SCHEDULER and not await self._scheduler_is_alive():
                raise NotEvictableError(
                    "Plimsoll's scheduler is down, so its replacement would stay Pending."
                )
        except NotEvictableError as error:
            return self._block(going, str(error), now)
        except ApiError as error:
            return self._refused(going, error, now)
        self._allowed_at[going.pod.workload] = now
        return None

    def _refused(self, going: Departure, error: ApiError, now: float) -> Delay:
        if error.status in (404, 409):
            return Delay(Wait.TURN)
        if (
            error.status == 429 and going.pod.workload in self._allowed_at
        ):  # its budget waits for replacements
            return Delay(Wait.EVICTION, str(error))
        return self._block(going, str(error), now)

    def _block(self, going: Departure, detail: str, now: float) -> Delay:
        self._blocks[going.pod.workload] = _Block(going=going, detail=detail, checked_at=now, asked_at=now)
        self._allowed_at.pop(going.pod.workload, None)
        return Delay(Wait.EVICTION, detail)

    async def _evict(self, going: Departure, placeholder: Placeholder, now: float) -> Delay | None:
        pod = going.pod
        if not self._has_pod_to_spare(going) or self._is_room_spoken_for(going, now):
            return Delay(Wait.REPLACEMENTS)
        if delay := await self._check(going, now):
            return delay
        paused = self._cache.around.pause(pod.facts.origin.namespace, now)
        if (paused and not paused.restore) or not self._may_act():
            return Delay(Wait.TURN)
        if not placeholder.suits(self._cleared[going.likeness].order):
            return Delay(Wait.NODE)
        # A deferred resize books the room, or the neighbour's replacement might take it again.
        if not going.for_itself and not await self._resizer.resize(going.helped, going.helped_sizes, now):
            return self._resizer.delay(going.helped) or Delay(Wait.TURN)
        placeholder.spent_until = now + _SPENT_SECONDS
        try:
            await evict(self._client, metadata_of(pod))
        except KubeError as error:
            if not isinstance(error, ApiError) or error.status >= 500:
                # The pod may have gone all the same, so no other may count on this room.
                placeholder.spent_until = min(placeholder.spent_until, now + _DOUBT_SECONDS)
                raise
            placeholder.spent_until = None
            return self._refused(going, error, now)
        self._evicted.add(pod.uid)
        self._metrics.evictions.labels("own_room" if going.for_itself else "neighbour").inc()
        logger.info("Evicted %s, to give %s its room", pod.name, going.helped.name)
        return None

    def _has_pod_to_spare(self, going: Departure) -> bool:
        """A plan sees only the pods that exist. Replacements that were never made are away too."""
        replicas = self._cleared[going.likeness].replicas
        serving = sum(
            each.facts.pod.phase == "running" and (each.facts.pod.ready or not going.pod.facts.pod.ready)
            for each in self._cache.pods.of(going.pod.workload)
            if each.owner == going.pod.owner and each.uid not in self._evicted
        )
        return replicas - serving < max(math.floor(AWAY_AT_ONCE * replicas), 1)

    def _is_room_spoken_for(self, going: Departure, now: float) -> bool:
        """A replica that has no node yet, and no placeholder of its own, would take this one's room.

        That is so after a crash that came between an eviction and its replacement.
        """
        workload = going.pod.workload
        settled = sum(
            each.facts.pod.phase == "running"
            or (each.facts.pod.phase == "pending" and now - each.facts.created_at > self._patience)
            for each in self._cache.pods.of(workload)
            if each.owner == going.pod.owner and each.uid not in self._evicted
        )
        spent = sum(each.spent_until is not None for each in self._placeholders.of(workload))
        return self._cleared[going.likeness].replicas - settled > spent

    async def _scheduler_is_alive(self) -> bool:
        async with self._scheduler_lock:
            alive, at = self._scheduler
            if time.monotonic() - at > (_SCHEDULER_SECONDS if alive else _RECHECK_SECONDS):
                alive = await holder_is_alive(
                    self._client, namespace=self._cache.own_namespace, name=SCHEDULER_LEASE
                )
                self._scheduler = alive, time.monotonic()
            return alive
