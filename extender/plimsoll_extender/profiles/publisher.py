"""Keeps the WorkloadProfiles in step with the advisor. The leader writes, and the others adopt."""

import asyncio
import itertools
import logging
from collections import Counter, deque
from collections.abc import Callable
from datetime import UTC, datetime
from enum import IntEnum
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Gauge
from prometheus_client import Counter as CounterMetric

from plimsoll_extender.feed.cluster import Cluster
from plimsoll_extender.feed.workloads import Workload
from plimsoll_extender.profiles import storing
from plimsoll_extender.profiles.describing import describe, gist
from plimsoll_extender.profiles.retiring import is_over
from plimsoll_extender.settings import Settings
from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import KubeError, NotFoundError
from plimsoll_kube.api.watching import Watch
from plimsoll_kube.sizing.pods import pair
from plimsoll_kube.sizing.profiles import PROFILES, USAGE_LEASE, ProfileStatus, profile_name, profiles_in
from plimsoll_kube.sizing.surroundings import Surroundings

logger = logging.getLogger(__name__)

WRITES_A_SECOND = 8
REVIEWS_A_SECOND = 300
_SAVES_A_SECOND = 3  # of unchanged profiles, in a large cluster
_REVIEW_BATCH = 20  # between two chances to score
_SAVE_SECONDS = (10.0, 1800.0)  # a restart loses little: a young profile is saved sooner than an old one
_SETTLE_SECONDS = 10.0
_RETRY_SECONDS = 30.0
_APPLY = {"fieldManager": "plimsoll-extender", "force": "true"}


class _Need(IntEnum):
    """Why a profile is written. The first goes first."""

    MEMORY = 0  # its advice has risen
    SIZED = 1  # it has changed, and pods are sized by it
    CHANGED = 2
    SAVE = 3


class _Published(NamedTuple):
    name: str
    state: str
    gist: int
    memory: float
    pods: int
    at: float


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
        self.around = Surroundings(client, own_namespace=settings.namespace or "")
        self.watch = Watch(
            client, PROFILES, storing.StoredProfile, changed=self.profile_changed, gone=self.profile_gone
        )
        self._client, self._settings, self._leading = client, settings, leading
        self._workloads, self._clock = cluster.workloads, cluster.clock
        self._failures = cluster.failures(client)
        self._started_at = self._clock()
        self._published: dict[str, _Published] = {}  # by workload
        self._workload_keys: dict[str, str] = {}  # by the profile's namespace/name
        self._unreviewed: deque[str] = deque()
        self._queues: list[dict[str, None]] = [{} for _ in _Need]
        self._retry_at: dict[str, float] = {}
        self._renewed_at = 0.0
        self._problem = ""
        self._writes = CounterMetric(
            "plimsoll_profile_writes", "Writes of WorkloadProfiles.", ["result"], registry=registry
        )
        for result in ("done", "failed"):
            self._writes.labels(result)
        self._states = Gauge("plimsoll_profiles", "WorkloadProfiles.", ["state"], registry=registry)

    def profile_changed(self, name: str, profile: storing.StoredProfile) -> None:
        key, at = profile.workload_key, profile.status.updated_at.timestamp()
        if profile.metadata.name != profile_name(profile.spec.workload.kind, profile.spec.workload.name):
            return  # somebody's copy
        self._workload_keys[name] = key
        known = self._published.get(key)
        if known and self._leading() and at < known.at - 1:
            return  # an earlier write of our own
        self._published[key] = _published(profile.metadata.name, profile.status, at)
        # A standby takes the leader's advice, so that a takeover moves none.
        if not (known and self._leading()):
            try:
                storing.restore(self._workloads, profile)
            except ValueError as error:
                logger.warning("Learning %s afresh, as its WorkloadProfile cannot be read: %s", key, error)

    def profile_gone(self, name: str) -> None:
        key = self._workload_keys.pop(name, "")
        self._published.pop(key, None)
        if (workload := self._workloads.known.get(key)) and not workload.pods:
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
        known, killed = self._workloads.known, self._workloads.killed
        if not self._unreviewed:
            self._begin_cycle()
        due = [
            *killed,
            *(self._unreviewed.popleft() for _ in range(min(REVIEWS_A_SECOND, len(self._unreviewed)))),
        ]
        killed.clear()
        for start in range(0, len(due), _REVIEW_BATCH):
            batch = due[start : start + _REVIEW_BATCH]
            self._workloads.advisor.review(self._clock(), batch)
            for key in batch if self._leading() else ():
                if (need := self._need(key)) is not None:
                    self._queues[need][key] = None
            await asyncio.sleep(0)
        for key in list(itertools.islice(itertools.chain(*self._queues), WRITES_A_SECOND)):
            for queue in self._queues:
                queue.pop(key, None)
            if self._leading() and (key in known or key in self._published):
                await self._attempt(key)
        if self._leading() and self._settings.sizing:
            await self._vouch_for_usage()

    def _begin_cycle(self) -> None:
        known, now = self._workloads.known, self._clock()
        self._retry_at = {key: at for key, at in self._retry_at.items() if at > now}
        keys = known.keys() | self._published.keys()
        self._unreviewed.extend(keys)
        # Workloads can come and go faster than profiles are written.
        self._queues = [dict.fromkeys(filter(keys.__contains__, queue)) for queue in self._queues]
        counts = Counter(each.state for each in self._published.values())
        for state in ("Learning", "Ready", "Stale", "Changed"):
            self._states.labels(state).set(counts[state])

    def _need(self, key: str) -> _Need | None:
        workload, published, now = self._workloads.known.get(key), self._published.get(key), self._clock()
        if now < self._retry_at.get(key, 0.0):
            return None
        if workload is None:  # forgotten or unreadable, and without a pod to learn from
            return _Need.CHANGED if published and now - published.at > _SAVE_SECONDS[1] else None
        if not workload.pods:  # perhaps it is over
            return _Need.CHANGED if now > max(workload.seen_at + _SETTLE_SECONDS, workload.check_at) else None
        status = self._status(workload)
        if published is None:
            return _Need.CHANGED
        if status.state == "Stale" and now - self._started_at < self._workloads.advisor.ledger.max_sample_age:
            return None  # its first samples since the restart are still to come
        if gist(status) != published.gist:
            if not self.around.opted_in(key.partition("/")[0]):
                return _Need.CHANGED
            return _Need.MEMORY if _memory(status) > published.memory else _Need.SIZED
        advice = self._workloads.advisor.advice(key)
        soonest, latest = _SAVE_SECONDS
        latest = max(latest, len(self._published) / _SAVES_A_SECOND)
        young = advice.observed_seconds / 4 if advice else latest
        interval = soonest if status.pods != published.pods else min(max(young, soonest), latest)
        return _Need.SAVE if now - published.at >= interval else None

    def _status(self, workload: Workload) -> ProfileStatus:
        advice = self._workloads.advisor.advice(workload.key)
        return describe(workload, advice, self.around, self._settings, self._clock())

    async def _attempt(self, key: str) -> None:
        try:
            workload = self._workloads.known.get(key)
            if workload is None or (not workload.pods and await self._is_over(workload)):
                await self._remove(key)
            else:
                await self._write(workload)
        except KubeError as error:
            self._retry_at[key] = self._clock() + _RETRY_SECONDS
            self._writes.labels("failed").inc()
            self._complain(error)

    async def _write(self, workload: Workload) -> None:
        now, status = self._clock(), self._status(workload)
        before = self._published.get(workload.key)
        if not workload.pods and before and (before.gist, before.pods) == (gist(status), 0):
            return
        body = storing.manifest(self._workloads, workload, status, now)
        namespace, name = body["metadata"]["namespace"], body["metadata"]["name"]
        # Before the call, whose echo on the watch may outrun its reply.
        self._published[workload.key] = _published(name, status, now)
        try:
            await self._client.patch(f"{profiles_in(namespace)}/{name}", body, _APPLY, kind="apply")
        except KubeError:
            self._published.pop(workload.key, None)
            if before:
                self._published[workload.key] = before
            raise
        self._writes.labels("done").inc()

    async def _is_over(self, workload: Workload) -> bool:
        """For a workload without pods. One that still exists is looked at ever more rarely."""
        if workload.key not in self._published and not self._workloads.advisor.advice(workload.key):
            return True  # it was never sampled
        idle = self._clock() - workload.seen_at
        workload.check_at = self._clock() + min(idle, 3600)
        return await is_over(
            self._client, workload, idle_seconds=idle, learn_for=self._settings.learn_for_seconds
        )

    async def _remove(self, key: str) -> None:
        if published := self._published.get(key):
            try:
                await self._client.delete(f"{profiles_in(key.partition('/')[0])}/{published.name}")
                self._writes.labels("done").inc()
            except NotFoundError:
                pass
        self._published.pop(key, None)
        if not (workload := self._workloads.known.get(key)) or not workload.pods:
            self._workloads.forget(key)

    async def _vouch_for_usage(self) -> None:
        """One write tells the operator that no profile has gone stale with the extender or its source."""
        now = self._clock()
        if self._workloads.sampled_at <= self._renewed_at or now - self._renewed_at < _SETTLE_SECONDS:
            return
        spec = {
            "holderIdentity": "plimsoll-extender",
            "leaseDurationSeconds": round(self._workloads.advisor.ledger.max_sample_age),
            "renewTime": datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        }
        lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": USAGE_LEASE}}
        path = f"/apis/coordination.k8s.io/v1/namespaces/{self._settings.namespace}/leases/{USAGE_LEASE}"
        self._renewed_at = now
        try:
            await self._client.patch(path, lease | {"spec": spec}, _APPLY, kind="apply")
        except KubeError as error:
            self._complain(error)

    def _complain(self, error: KubeError) -> None:
        if str(error) != self._problem:
            logger.warning("Cannot publish WorkloadProfiles, and will retry: %s", error)
        self._problem = str(error)


def _published(name: str, status: ProfileStatus, at: float) -> _Published:
    return _Published(name, status.state, gist(status), _memory(status), status.pods, at)


def _memory(status: ProfileStatus) -> float:
    return sum(pair(each.advised)[1] for each in status.containers)
