"""Resizes running pods in place, a few at a time, and gives back the written requests when sizing ends."""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime

import msgspec
from prometheus_client import Counter

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import ConflictError, KubeError, NotFoundError
from plimsoll_kube.sizing.pods import RESOURCES, SIZED_AT, WRITTEN, SizablePod, quantities, written_annotation
from plimsoll_operator.sizing.cache import CachedPod, SizingCache
from plimsoll_operator.sizing.targets import Target
from plimsoll_policy.sizing import resize_due

logger = logging.getLogger(__name__)

RESULTS = ("lowered", "raised", "restored", "failed")
BURST = 50
PODS_FOR_A_RESIZE_A_SECOND = 6000  # so 1% of the pods in a minute, and never under one a second
_VISITS_A_TICK = 1000  # pods
_WORKLOAD_SHARE, _WORKLOAD_REST_SECONDS = 0.25, 3.0
_BYTES_WORTH_A_CORE = 4 * 2**30  # to name a resize that raises one resource and lowers the other
_PATIENCE_SECONDS = 600.0  # with a refused resize, and with a raised pod that finds no node


class Resizer:
    def __init__(
        self,
        client: Client,
        cache: SizingCache,
        resizes: Counter,
        *,
        learn_for_seconds: float,
        may_act: Callable[[], bool],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._client, self._cache, self._resizes = client, cache, resizes
        self._learn_for, self._may_act, self._clock = learn_for_seconds, may_act, clock
        self._patience = min(_PATIENCE_SECONDS, learn_for_seconds)
        self._unvisited: deque[str] = deque()
        self._unfinished: dict[str, bool] = {}  # by profile: whether its memory rose
        self._resting: dict[str, float] = {}  # until when, by profile or by pod UID
        self._allowance, self._topped_up_at = float(BURST), clock()

    async def tick(self) -> None:
        """Visits the workloads that are short of memory, then those begun, then the others in turn."""
        cache, now = self._cache, self._clock()
        rate = max(1.0, len(cache.pods) / PODS_FOR_A_RESIZE_A_SECOND)
        self._allowance = min(self._allowance + rate * (now - self._topped_up_at), BURST)
        self._topped_up_at = now
        if not self._unvisited:
            self._unvisited.extend(cache.members)
            self._resting = {key: until for key, until in self._resting.items() if until > now}
        self._unfinished |= dict.fromkeys(cache.memory_rose, True)
        cache.memory_rose.clear()
        visits = 0
        for profile in sorted(self._unfinished, key=self._unfinished.__getitem__, reverse=True):
            if visits < _VISITS_A_TICK / 2 and self._allowance >= 1:
                visits += await self._visit(profile)
        while self._unvisited and visits < _VISITS_A_TICK and self._allowance >= 1:
            visits += await self._visit(self._unvisited.popleft())

    async def _visit(self, profile: str) -> int:
        """Resizes a share of a workload's pods at most, and returns how many it looked at."""
        cache, namespace = self._cache, profile.partition("/")[0]
        if self._resting.get(profile, 0.0) > self._clock():
            return 0
        urgent = self._unfinished.pop(profile, False)
        if not cache.around.opted_in(namespace) and namespace not in cache.saved:
            return 1
        keys = list(cache.members.get(profile, ()))
        left = math.ceil(_WORKLOAD_SHARE * len(keys))
        for key in keys:
            await asyncio.sleep(0)  # admission comes first
            if not left or self._allowance < 1 or not self._may_act():
                self._unfinished[profile] = urgent
                break
            pod = cache.pods.get(key)
            if not pod or pod.ending or self._resting.get(pod.uid, 0.0) > self._clock():
                continue
            if await self._tend(key, pod):
                left, self._allowance = left - 1, self._allowance - 1
                self._resting[profile] = self._clock() + _WORKLOAD_REST_SECONDS
        return len(keys)

    async def _tend(self, key: str, pod: CachedPod) -> bool:
        """Whether it wrote to the pod, or tried to."""
        namespace, around = key.partition("/")[0], self._cache.around
        if pod.shape.exemption not in ("", "Disabled") or around.under_vpa(namespace, pod.shape):
            return False
        target = Target(self._cache, namespace, pod.shape, exists=True)
        if around.opted_in(namespace) and not pod.shape.exemption:
            if not self._is_due(namespace, pod, target):
                return False
            net_cores = target.rise(0) + target.rise(1) / _BYTES_WORTH_A_CORE
            await self._apply(key, pod, target, "raised" if net_cores > 0 else "lowered")
            return True
        if pod.saved is None or namespace in around.system_namespaces:
            return False
        if all(each.current == each.written for each in pod.shape.containers):
            await self._apply(key, pod, None, "")
            return True
        target.restore()
        for index in range(len(RESOURCES)):
            if target.rise(index) > self._cache.room_on(pod.node, index) + 1e-9:
                target.limit_rise(index, 0.0)
        if not target.changes:
            return False
        await self._apply(key, pod, target, "restored")
        return True

    def _is_due(self, namespace: str, pod: CachedPod, target: Target) -> bool:
        cache, waited = self._cache, self._clock() - pod.sized_at
        if not pod.node:  # an autoscaler has had its time to add a node
            target.drop_raises()
            return waited > self._patience and bool(target.changes)
        if not target.advise(pod.profile, pod.rules, may_lower=pod.ready):
            if pod.saved is None:
                return False
            target.restore_pinned()
        for index in range(len(RESOURCES)):
            target.limit_rise(index, cache.room_on(pod.node, index))
            more, saved = target.rise(index), cache.saved_in(namespace, index)
            if more > 0 and not cache.bounds.may_add(namespace, pod.uid, index, more=more, saved=saved):
                target.limit_rise(index, 0.0)
        return bool(target.changes) and resize_due(
            target.containers, target.sizes, seconds_since_sized=waited, learn_for=self._learn_for
        )

    async def _apply(self, key: str, pod: CachedPod, target: Target | None, result: str) -> None:
        """With no target, it only takes Plimsoll's annotations off."""
        namespace, _, name = key.partition("/")
        path = f"/api/v1/namespaces/{namespace}/pods/{name}"
        notes: dict[str, str | None] = dict.fromkeys((WRITTEN, SIZED_AT))
        if target:
            now = datetime.fromtimestamp(self._clock(), UTC).isoformat(timespec="seconds")
            notes = {WRITTEN: written_annotation(pod.shape), SIZED_AT: now}
        try:
            # The annotations go first, so that the written requests are never lost. A resize cannot set them.
            metadata = {"uid": pod.uid, "resourceVersion": str(pod.version), "annotations": notes}
            reply = await self._client.patch(path, {"metadata": metadata})
            if target:
                reply = await self._client.patch(f"{path}/resize", _resize(reply, target), kind="json")
                self._cache.bounds.charge(
                    namespace, pod.uid, (max(target.rise(0), 0), max(target.rise(1), 0))
                )
                self._resizes.labels(result).inc()
                changes = {container: quantities(size) for container, size in target.changes.items()}
                logger.info("%s %s: %s", result.capitalize(), key, changes)
        except (ConflictError, NotFoundError):
            return  # it has changed or gone meanwhile
        except KubeError as error:
            self._resting[pod.uid] = self._clock() + self._patience
            self._resizes.labels("failed").inc()
            logger.warning("Cannot resize %s, and will try again later: %s", key, error)
            return
        if self._cache.pods.get(key, pod).uid == pod.uid and key in self._cache.pods:
            self._cache.pod_changed(key, msgspec.convert(reply, SizablePod))


def _resize(body: Json, target: Target) -> list[Json]:
    patch: list[Json] = [{"op": "test", "path": "/metadata/uid", "value": body["metadata"]["uid"]}]
    changes = target.changes
    for field in ("containers", "initContainers"):
        for number, container in enumerate(body["spec"].get(field) or ()):
            if change := changes.get(container["name"]):
                requests = (container["resources"].get("requests") or {}) | quantities(change)
                patch.append(
                    {"op": "add", "path": f"/spec/{field}/{number}/resources/requests", "value": requests}
                )
    return patch
