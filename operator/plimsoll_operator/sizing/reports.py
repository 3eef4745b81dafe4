"""Tells each team what sizing did and what its pods wait for, in Events and in their profiles."""

import asyncio
import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import KubeError, NotFoundError
from plimsoll_kube.sizing.namespaces import in_turn, namespace_of
from plimsoll_kube.sizing.pods import quantities
from plimsoll_kube.sizing.profiles import (
    MAX_MESSAGE_LENGTH,
    MAX_WAITING_LISTED,
    Change,
    SizingStatus,
    WaitingPod,
    profile_path,
)
from plimsoll_operator.sizing.cache import SizingCache
from plimsoll_operator.sizing.changes import ChangeLog, describe
from plimsoll_operator.sizing.events import tell_owner
from plimsoll_operator.sizing.pods import CachedPod, Owner
from plimsoll_operator.sizing.preflight import Departure
from plimsoll_operator.sizing.resizer import Delay
from plimsoll_operator.sizing.setbacks import moment
from plimsoll_policy.load.records import CPU, MEMORY
from plimsoll_policy.sizing.plan import Plan, PodPlan
from plimsoll_policy.sizing.reasons import Wait
from plimsoll_policy.sizing.shapes import Sizes

logger = logging.getLogger(__name__)

_WRITES_IN_A_ROUND = 30
_WRITE_EVERY_SECONDS = 2.0  # to one profile, at most
_PODS_NAMED = 5


class _Wait(NamedTuple):
    since: float
    delay: Delay
    planned: PodPlan


class _Event(NamedTuple):
    owner: Owner | None
    reason: str
    message: str
    warning: bool = False


class Reports:
    def __init__(self, client: Client, cache: SizingCache) -> None:
        self._client, self._cache = client, cache
        # All by workload.
        self._logs: dict[str, ChangeLog] = {}
        self._waits: dict[str, dict[str, _Wait]] = {}  # then by pod
        self._events: dict[str, list[_Event]] = {}
        self._unwritten: dict[str, None] = {}
        self._written_at: dict[str, float] = {}

    def waits_for_room(self) -> Iterator[tuple[str, str, float]]:
        """The namespace, the reason and the start of each wait."""
        for workload, waits in self._waits.items():
            for each in waits.values():
                yield namespace_of(workload), each.delay.wait.value, each.since

    def planned(self, workload: str) -> None:
        if workload not in self._unwritten and self._status(workload) != self._stored(workload):
            self._unwritten[workload] = None
        if not self._cache.profiles.get(workload) and not self._cache.pods.of(workload):
            self._logs.pop(workload, None)

    def resized(self, pod: CachedPod, planned: PodPlan, sizes: Sizes, now: float) -> None:
        log = self._log(pod.workload)
        self._changed(pod, log.resized(planned.pod.shape.current, sizes, planned.reasons, now))

    def admitted(self, pod: CachedPod, plan: Plan, planned: PodPlan, now: float) -> None:
        """Where replicas differ, a new pod's size is only a start."""
        shape = planned.pod.shape
        if not (plan.workload.needs and plan.workload.needs.replicas):
            reasons = (
                planned.reasons
                if planned.sizes == shape.current == shape.written
                else planned.advised_reasons
            )
            self._changed(pod, self._log(pod.workload).admitted(shape.written, shape.current, reasons, now))

    def evicted(self, departures: Sequence[Departure]) -> None:
        """Of one workload. Its team is not told whose pod needed the room."""
        for for_itself in (True, False):
            if pods := [each.pod for each in departures if each.for_itself == for_itself]:
                names = ", ".join(pod.name.partition("/")[2] for pod in pods[:_PODS_NAMED])
                more = f" and {len(pods) - _PODS_NAMED} more" if len(pods) > _PODS_NAMED else ""
                why = "a larger pod takes its place" if for_itself else "a pod beside it gets its room back"
                message = f"Evicted {names}{more}, so that {why}. Room for each replacement was held first."
                self._post(pods[0], _Event(pods[0].owner, "EvictedForRoom", message))

    def waiting(self, workload: str, delays: Mapping[str, tuple[PodPlan, Delay]], now: float) -> None:
        """All of the workload's pods that wait. A wait goes on through a change of leader.

        Only a lowered pod is owed room. Any other is no worse off than without Plimsoll.
        """
        delays = {
            name: (planned, delay)
            for name, (planned, delay) in delays.items()
            if any(map(planned.pod.shape.is_lowered, (CPU, MEMORY)))
        }
        before, stored = self._waits.pop(workload, {}), self._cache.known(workload).sizing.waiting
        if not delays and not before:
            return
        began = {
            f"{namespace_of(workload)}/{each.pod}": each.since.timestamp() for each in stored if not before
        }
        began |= {name: each.since for name, each in before.items()}
        if delays:
            self._waits[workload] = {
                name: _Wait(began.get(name, now), delay, planned) for name, (planned, delay) in delays.items()
            }
        self._unwritten[workload] = None
        too_small = Wait.CLUSTER_TOO_SMALL
        said = too_small in [
            *(each.delay.wait for each in before.values()),
            *(each.reason for each in stored),
        ]
        name = next((name for name, (_, delay) in delays.items() if delay.wait == too_small), "")
        if not said and (pod := self._cache.pods.by_name.get(name)):
            message = f"Pod {name.partition('/')[2]} needs more room, and is not evicted. {too_small.message}"
            self._post(pod, _Event(pod.owner, "ClusterTooSmall", message, warning=True))

    async def flush(self, now: float) -> None:
        self._written_at = {
            key: at for key, at in self._written_at.items() if now - at < _WRITE_EVERY_SECONDS
        }
        due = (key for key in self._unwritten if key not in self._written_at or key in self._events)
        await asyncio.gather(*(self._write(key, now) for key in in_turn(due, _WRITES_IN_A_ROUND)))

    def _log(self, workload: str) -> ChangeLog:
        if workload not in self._logs:
            self._logs[workload] = ChangeLog(self._cache.known(workload).sizing.changes)
        return self._logs[workload]

    def _changed(self, pod: CachedPod, changes: list[Change]) -> None:
        if changes:
            self._post(pod, _Event(pod.owner, "Sized", describe(changes)))

    def _post(self, pod: CachedPod, event: _Event) -> None:
        self._events.setdefault(pod.workload, []).append(event)
        self._unwritten[pod.workload] = None

    def _stored(self, workload: str) -> SizingStatus:
        return msgspec.structs.replace(self._cache.known(workload).sizing, as_written=None)

    def _status(self, workload: str) -> SizingStatus:
        cache, stored = self._cache, self._cache.known(workload).sizing
        waits = sorted(self._waits.get(workload, {}).items(), key=lambda item: (item[1].since, item[0]))
        ours = stored.sized or cache.around.opted_in(namespace_of(workload))
        return SizingStatus(
            sized=ours and any(pod.facts.pod.sized for pod in cache.pods.of(workload)),
            pinned=cache.why_pinned(workload)[:MAX_MESSAGE_LENGTH],
            waiting_pods=len(waits),
            waiting=[_waiting_pod(name, wait) for name, wait in waits[:MAX_WAITING_LISTED]],
            changes=self._logs[workload].changes if workload in self._logs else stored.changes,
        )

    async def _write(self, workload: str, now: float) -> None:
        """The profile comes first, since the next leader reads in it which changes have been told."""
        del self._unwritten[workload]
        status = self._status(workload)
        if self._cache.profiles.get(workload) and status != self._stored(workload):
            self._written_at[workload] = now
            fields = dict.fromkeys(
                ("sized", "pinned", "waitingPods", "waiting", "changes")
            ) | msgspec.to_builtins(status)
            try:
                await self._client.patch(profile_path(workload), {"status": {"sizing": fields}})
            except NotFoundError:
                pass
            except KubeError as error:
                logger.warning("Cannot write the profile of %s: %s", workload, error)
                self._unwritten[workload] = None
        for owner, reason, message, warning in self._events.pop(workload, ()):
            await tell_owner(self._client, workload, owner, reason, message, warning=warning)


def _waiting_pod(name: str, wait: _Wait) -> WaitingPod:
    shape = wait.planned.pod.shape
    return WaitingPod(
        pod=name.partition("/")[2],
        reason=wait.delay.wait.value,
        message=f"{wait.delay.wait.message} {wait.delay.detail}".strip()[:MAX_MESSAGE_LENGTH],
        since=moment(wait.since),
        current=quantities(shape.effective(shape.current)),
        wanted=quantities(shape.effective(wait.planned.sizes)),
    )
