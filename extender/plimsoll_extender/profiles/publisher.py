"""Keeps the WorkloadProfiles in step with the Advisor. The leader writes, and the others adopt."""

import asyncio
import logging
import time
from collections import Counter, deque
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple, get_args

from prometheus_client import CollectorRegistry, Gauge
from prometheus_client import Counter as CounterMetric

from plimsoll_extender.feed.cluster import Cluster
from plimsoll_extender.feed.workloads import Workload
from plimsoll_extender.profiles import storage
from plimsoll_extender.profiles.digest import Digest, digest_of
from plimsoll_extender.profiles.planner import Planner
from plimsoll_extender.profiles.retirement import is_over
from plimsoll_extender.profiles.turns import Turns
from plimsoll_extender.profiles.usage_lease import APPLY, renew_usage_lease
from plimsoll_extender.settings import Settings
from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import KubeError, NotFoundError
from plimsoll_kube.api.watching import Watch
from plimsoll_kube.sizing.learned import StoredProfile
from plimsoll_kube.sizing.profiles import PROFILES, ProfileStatus, SizingStatus, State, profile_path

logger = logging.getLogger(__name__)

WRITES_A_SECOND = 8
EXTRA_RAISES_A_SECOND = 24  # so that a surge reaches the operator in seconds
REVIEWS_A_SECOND = 300  # in turn, and up to as many again out of turn
_SAVES_A_SECOND = 3  # of unchanged profiles, in a large cluster
_REVIEW_BATCH = 10
_PLANNED_AT_ONCE = 30  # pods of a workload
_WORK_SECONDS = 0.0005  # between two chances to score
_SAVE_SECONDS = (10.0, 1800.0)  # a restart loses little: a young profile is saved sooner than an old one
_SETTLE_SECONDS = 10.0
_RETRY_SECONDS = 30.0


class _Rank(IntEnum):
    """Why a profile is written. The first goes first."""

    RAISE = 0  # its needs have risen or a pod suffers, and its pods are sized by it
    SIZED = 1  # it has changed, and its pods are sized by it
    CHANGED = 2
    SAVE = 3


class _Published(NamedTuple):
    digest: Digest
    at: float
    observed_seconds: float


class Publisher:
    def __init__(
        self,
        client: Client,
        cluster: Cluster,
        settings: Settings,
        registry: CollectorRegistry,
        *,
        leading: Callable[[], bool],
    ) -> None:
        self._planner = Planner(client, cluster, settings)
        self.around = self._planner.around
        self.watch = Watch(
            client, PROFILES, StoredProfile, changed=self.profile_changed, gone=self.profile_gone
        )
        self._client, self._settings, self._leading = client, settings, leading
        self._workloads, self._clock, self._calls = cluster.workloads, cluster.clock, cluster.calls
        self._failures = cluster.failures(client)
        self._started_at = self._clock()
        self._published: dict[str, _Published] = {}  # by workload
        self._workload_keys: dict[str, str] = {}  # by the profile's namespace/name
        self._unreviewed: deque[str] = deque()
        self._urgent = Turns(1)
        self._unwritten = Turns(len(_Rank))
        self._retry_at: dict[str, float] = {}
        self._renewed_at = self._pause_at = 0.0
        self._problem = ""
        self._writes = CounterMetric(
            "plimsoll_profile_writes", "Writes of WorkloadProfiles.", ["result"], registry=registry
        )
        for result in ("done", "failed"):
            self._writes.labels(result)
        self._states = Gauge("plimsoll_profiles", "WorkloadProfiles.", ["state"], registry=registry)

    def profile_changed(self, name: str, profile: StoredProfile) -> None:
        if profile.is_copy:
            return
        key, status = self._workloads.shared(profile.workload_key), profile.status
        self._workload_keys[name] = key
        self._planner.operator_said(key, status.sizing)
        known, at = self._published.get(key), status.updated_at.timestamp() if status.updated_at else 0.0
        if known and self._leading():
            return  # our own write, or the operator's
        published = profile.published()
        digest = digest_of(status, published.needs, raised_at=published.raised_at)
        if known and (known.at, known.digest) == (at, digest):
            return
        self._published[key] = _Published(digest, at, status.observed_seconds)
        self._planner.outdate(key)
        try:
            storage.restore(self._workloads, profile)  # a standby does too, so that a takeover moves no size
        except ValueError as error:
            logger.warning("Learning %s afresh, as its WorkloadProfile cannot be read: %s", key, error)

    def profile_gone(self, name: str) -> None:
        key = self._workload_keys.pop(name, "")
        self._published.pop(key, None)
        self._planner.operator_said(key, SizingStatus())
        if (workload := self._workloads.known.get(key)) and not workload.members:
            self._workloads.forget(key)

    async def run(self) -> None:
        """Call it once the pods have been listed."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.around.run())
            tasks.create_task(self.watch.run())
            await self.watch.synced.wait()
            tasks.create_task(self._failures.run())  # now that the kills already counted are known
            while True:
                try:
                    if all(watch.synced.is_set() for watch in self.around.watches):
                        await self.tick()
                except Exception:  # placement must go on
                    logger.exception("Cannot review the WorkloadProfiles")
                await asyncio.sleep(1)

    async def tick(self) -> None:
        """A second's work."""
        if not self._unreviewed:
            await self._calls.make_way()
            self._begin_cycle()
        while self._workloads.urgent:
            self._urgent.put(self._workloads.urgent.pop(), 0)
        in_turn = [self._unreviewed.popleft() for _ in range(min(REVIEWS_A_SECOND, len(self._unreviewed)))]
        due = list(dict.fromkeys((*self._urgent.take(REVIEWS_A_SECOND), *in_turn)))
        for start in range(0, len(due), _REVIEW_BATCH):
            await self._review(due[start : start + _REVIEW_BATCH])
        writes = self._unwritten.take(WRITES_A_SECOND)
        for key in writes + self._unwritten.take(EXTRA_RAISES_A_SECOND, up_to_rank=_Rank.RAISE):
            if self._leading():
                await self._attempt(key)
            else:
                self._planner.outdate(key)
        if self._leading() and self._settings.sizing:
            await self._vouch_for_usage()

    def _begin_cycle(self) -> None:
        known, now = self._workloads.known, self._clock()
        self._retry_at = {key: at for key, at in self._retry_at.items() if at > now}
        keys = known.keys() | self._published.keys()
        self._unreviewed.extend(keys)
        # Workloads can come and go faster than profiles are written.
        for kept in (self._urgent, self._unwritten, self._planner):
            kept.keep_only(keys)
        counts = Counter(each.digest.state for each in self._published.values())
        for state in get_args(State):
            self._states.labels(state).set(counts[state])

    async def _review(self, keys: list[str]) -> None:
        for key in await self._calls.between(self._workloads.advisor.review_in_slices(self._clock(), keys)):
            self._planner.outdate(key)
        for key in keys:
            # Each pause lets a slice of other work in, so one for each workload would hold up the writes.
            if time.perf_counter() > self._pause_at:
                await self._calls.make_way()
                self._pause_at = time.perf_counter() + _WORK_SECONDS
            try:
                if self._leading() and (rank := await self._rank(key)) is not None:
                    self._unwritten.put(key, rank)
            except Exception:  # one odd workload must not hold up the others
                self._failed(key)

    async def _rank(self, key: str) -> _Rank | None:
        """None if its profile can stay as it is."""
        workload, published, now = self._workloads.known.get(key), self._published.get(key), self._clock()
        if now < self._retry_at.get(key, 0.0):
            return None
        if workload is None:  # forgotten or unreadable, and without a pod to learn from
            return _Rank.CHANGED if published and now - published.at > _SAVE_SECONDS[1] else None
        if published is None and workload.members:
            return _Rank.RAISE if workload.killed_at and self._is_sized(workload) else _Rank.CHANGED
        if published and not self._planner.is_current(workload, now):
            _, digest = await self._status(workload, now)
            if digest.gist != published.digest.gist:
                return self._rank_of_change(workload, digest, published.digest)
        if published is None or not workload.members:  # perhaps it is over
            return _Rank.CHANGED if now > max(workload.seen_at + _SETTLE_SECONDS, workload.check_at) else None
        soonest, latest = _SAVE_SECONDS
        latest = max(latest, len(self._published) / _SAVES_A_SECOND)
        young = published.observed_seconds / 4 or latest
        interval = (
            min(max(young, soonest), latest) if len(workload.members) == published.digest.pods else soonest
        )
        return _Rank.SAVE if now - published.at >= interval else None

    async def _status(self, workload: Workload, now: float) -> tuple[ProfileStatus, Digest]:
        if len(workload.members) <= _PLANNED_AT_ONCE:
            return self._planner.status(workload, now)
        return await self._calls.between(self._planner.status_in_slices(workload, now))

    def _rank_of_change(self, workload: Workload, digest: Digest, before: Digest) -> _Rank | None:
        if self._is_sized(workload) and digest.rises_above(before):
            return _Rank.RAISE
        if digest.state == "Stale" and self._awaits_first_samples():
            self._planner.outdate(workload.key)
            return None
        return _Rank.SIZED if self._is_sized(workload) else _Rank.CHANGED

    def _awaits_first_samples(self) -> bool:
        """After a restart, every workload looks stale until its samples have come."""
        return self._clock() - self._started_at < self._workloads.advisor.ledger.max_sample_age

    def _is_sized(self, workload: Workload) -> bool:
        return self.around.opted_in(workload.namespace) or any(each.common.sized for each in workload.members)

    async def _attempt(self, key: str) -> None:
        await self._calls.make_way()
        try:
            workload = self._workloads.known.get(key)
            if workload is None or (not workload.members and await self._is_over(workload)):
                await self._remove(key)
            else:
                await self._write(workload)
        except KubeError as error:
            self._retry_later(key)
            self._complain(error)
        except Exception:
            self._failed(key)

    async def _write(self, workload: Workload) -> None:
        now, before = self._clock(), self._published.get(workload.key)
        status, digest = await self._status(workload, now)
        if not workload.members and before and before.digest == digest:
            return
        body = await self._calls.between(storage.manifest_in_slices(self._workloads, workload, status, now))
        if self._workloads.known.get(workload.key) is not workload or not self._leading():
            self._planner.outdate(workload.key)
            return
        # Before the call, whose echo on the watch may outrun its reply.
        self._published[workload.key] = _Published(digest, now, status.observed_seconds)
        try:
            await self._client.patch(profile_path(workload.key), body, APPLY, kind="apply")
        except KubeError:
            self._published.pop(workload.key, None)
            if before:
                self._published[workload.key] = before
            raise
        self._writes.labels("done").inc()

    async def _is_over(self, workload: Workload) -> bool:
        """For a workload without pods. One that still exists is looked at ever more rarely."""
        idle = self._clock() - workload.seen_at
        if idle <= _SETTLE_SECONDS or self._clock() <= workload.check_at:
            return False
        if workload.key not in self._published and not self._workloads.advisor.needs(workload.key):
            return True  # it was never sampled
        workload.check_at = self._clock() + min(idle, 3600)
        learn_for = self._settings.learn_for_seconds
        return await is_over(self._client, workload, idle_seconds=idle, learn_for=learn_for)

    async def _remove(self, key: str) -> None:
        if key in self._published:
            try:
                await self._client.delete(profile_path(key))
                self._writes.labels("done").inc()
            except NotFoundError:
                pass
        self._published.pop(key, None)
        if not (workload := self._workloads.known.get(key)) or not workload.members:
            self._workloads.forget(key)

    async def _vouch_for_usage(self) -> None:
        now = self._clock()
        if self._workloads.sampled_at <= self._renewed_at or now - self._renewed_at < _SETTLE_SECONDS:
            return
        self._renewed_at, seconds = now, self._workloads.advisor.ledger.max_sample_age
        try:
            await renew_usage_lease(
                self._client, namespace=self._settings.namespace or "", seconds=seconds, now=now
            )
        except KubeError as error:
            self._complain(error)

    def _retry_later(self, key: str) -> None:
        self._retry_at[key] = self._clock() + _RETRY_SECONDS
        self._planner.outdate(key)
        self._writes.labels("failed").inc()

    def _failed(self, key: str) -> None:
        logger.exception("Cannot make the WorkloadProfile of %s, and will retry", key)
        self._retry_later(key)

    def _complain(self, error: KubeError) -> None:
        if str(error) != self._problem:
            logger.warning("Cannot publish WorkloadProfiles, and will retry: %s", error)
        self._problem = str(error)
