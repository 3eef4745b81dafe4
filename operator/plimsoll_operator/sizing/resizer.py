"""Resizes running pods in place. A pod's written requests are stored on it before any request changes."""

import logging
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import ConflictError, KubeError, NotFoundError
from plimsoll_kube.sizing.facts import PodFacts, written_annotation
from plimsoll_kube.sizing.namespaces import namespace_of
from plimsoll_kube.sizing.pods import INFEASIBLE, RESOURCES, SIZED_AT, WRITTEN, SizablePod, quantities
from plimsoll_operator.sizing import trials
from plimsoll_operator.sizing.cache import SizingCache
from plimsoll_operator.sizing.metrics import Metrics
from plimsoll_operator.sizing.patches import requests_patch
from plimsoll_operator.sizing.pods import CachedPod
from plimsoll_operator.sizing.quotas import fits
from plimsoll_operator.sizing.setbacks import moment, set_back
from plimsoll_policy.sizing.reasons import Wait
from plimsoll_policy.sizing.shapes import UNSET, Size, Sizes

logger = logging.getLogger(__name__)

_DEFERRED_SECONDS = 10.0  # with no pod leaving the node, before a deferred resize is withdrawn
_REFUSED_SECONDS = 600.0  # before a resize that was refused, or deferred for no visible cause, is tried again
_QUOTA_SECONDS = 60.0  # the same for a quota, unless it shows room sooner
_RETRY_SECONDS = 3.0
_TRIAL_SECONDS = 600.0  # for which a trial of some sizes is believed
_BYTES_WORTH_A_CORE = 4 * 2**30  # to name a resize that raises one resource and lowers the other


class Delay(NamedTuple):
    wait: Wait
    detail: str = ""  # a sentence


@dataclass(frozen=True, slots=True, kw_only=True)
class _Obstacle:
    workload: str
    delay: Delay
    since: float
    until: float
    resources: frozenset[str] = frozenset()  # that cannot be resized. With none, the pod just rests.
    lacking_quota: Size = UNSET


class Resizer:
    def __init__(self, client: Client, cache: SizingCache, metrics: Metrics) -> None:
        self._client, self._cache, self._metrics = client, cache, metrics
        self._obstacles: dict[str, _Obstacle] = {}  # by UID, as is the next
        self._deferred_since: dict[str, float] = {}
        self._tried: dict[str, tuple[Sizes, float]] = {}  # by workload

    def forget_old(self, now: float) -> None:
        for uid, each in list(self._obstacles.items()):
            free = self._cache.quotas.free(namespace_of(each.workload))
            has_quota = any(each.lacking_quota) and fits(each.lacking_quota, free)
            if now > each.until or (has_quota and now > each.since + _RETRY_SECONDS):
                del self._obstacles[uid]
                self._cache.touch(each.workload)
        held_up = {pod.uid for pod in self._cache.pods.held_up.values()}
        self._deferred_since = {uid: at for uid, at in self._deferred_since.items() if uid in held_up}
        self._tried = {key: each for key, each in self._tried.items() if now - each[1] < _TRIAL_SECONDS}

    def facts(self, pod: CachedPod) -> PodFacts:
        """With what its resizes have shown."""
        obstacle = self._obstacles.get(pod.uid)
        if not obstacle or not obstacle.resources:
            return pod.facts
        return pod.facts._replace(
            pod=replace(pod.facts.pod, infeasible=pod.facts.pod.infeasible | obstacle.resources)
        )

    def is_resting(self, pod: CachedPod) -> bool:
        """Whether it must get no step for now."""
        obstacle = self._obstacles.get(pod.uid)
        return bool(pod.held_up or (obstacle and not obstacle.resources))

    def delay(self, pod: CachedPod) -> Delay | None:
        if pod.held_up:
            return _kubelet_said(pod)
        return self._obstacles[pod.uid].delay if pod.uid in self._obstacles else None

    async def may_lower(self, pod: CachedPod, sizes: Sizes, now: float) -> bool:
        """A rule on new pods does not see a resize, so it would strike only at the next rollout."""
        if self._tried.get(pod.workload, (None,))[0] == sizes:
            return True
        try:
            body = await self._client.get(pod.path)
            refusal = await trials.why_sizes_are_refused(
                self._client, pod.facts.origin.namespace, body, pod.facts.pod.shape, sizes
            )
        except KubeError as error:
            logger.info("Cannot try the sizes of %s: %s", pod.name, error)
            return False
        if refusal:
            detail = f"It said: {refusal}"
            await set_back(self._client, self._cache, pod, reason="Refused", detail=detail, now=now)
            return False
        self._tried[pod.workload] = sizes, now
        return True

    async def resize(self, pod: CachedPod, sizes: Sizes, now: float) -> bool:
        """False if the pod has changed meanwhile, or if the resize was refused."""
        shape = pod.facts.pod.shape
        pairs = zip(shape.effective(sizes), shape.effective(shape.current), strict=True)
        change = Size(*(new - old for new, old in pairs))
        rise = Size(max(change.cpu, 0.0), max(change.memory, 0.0))
        try:
            await self._write(
                pod, {WRITTEN: written_annotation(shape), SIZED_AT: moment(now).isoformat()}, sizes
            )
        except (ConflictError, NotFoundError):
            return False
        except KubeError as error:
            self._note_failure(pod, error, rise, now)
            return False
        self._cache.quotas.charge(pod.facts.origin.namespace, pod.uid, rise)
        grew = change.cpu + change.memory / _BYTES_WORTH_A_CORE > 0
        result = "restored" if sizes == shape.written else "raised" if grew else "lowered"
        self._metrics.resizes.labels(result).inc()
        logger.info("%s %s: %s", result.capitalize(), pod.name, {k: quantities(v) for k, v in sizes.items()})
        return True

    async def release(self, pod: CachedPod, now: float) -> None:
        try:
            await self._write(pod, dict.fromkeys((WRITTEN, SIZED_AT, INFEASIBLE)), None)
        except (ConflictError, NotFoundError):
            return
        except KubeError as error:
            logger.warning("Cannot take Plimsoll's annotations off %s: %s", pod.name, error)
            seconds = _REFUSED_SECONDS if trials.is_verdict(error) else _RETRY_SECONDS
            self._hold(pod, Delay(Wait.TURN), now, seconds)

    async def withdraw(self, pod: CachedPod, now: float) -> None:
        """Takes back a resize that the kubelet holds up whole, so that the other resource can go alone."""
        assert pod.held_up and pod.facts.asked
        infeasible, shape = pod.held_up.reason == "Infeasible", pod.facts.pod.shape
        if any(each.facts.pod.phase == "ending" for each in self._cache.pods.on(pod.node)):
            self._deferred_since[pod.uid] = now
        if not infeasible and now - self._deferred_since.setdefault(pod.uid, now) < _DEFERRED_SECONDS:
            return
        # On a node that is plainly overbooked, the next plan sees the cause for itself.
        puzzling = min(self._cache.room(pod.node)) >= -1e-9
        notes: dict[str, str | None] = (
            {INFEASIBLE: ",".join(sorted(pod.facts.pod.infeasible))} if infeasible else {}
        )
        try:
            await self._write(pod, notes, shape.current)
        except KubeError as error:
            logger.info("Cannot withdraw the resize of %s: %s", pod.name, error)
            return
        logger.warning("Withdrew the resize of %s. %s", pod.name, _kubelet_said(pod).detail)
        if infeasible or puzzling:
            self._metrics.resizes.labels("failed").inc()
            resources = pod.facts.pod.infeasible if infeasible else _deferred_resources(pod, pod.facts.asked)
            self._hold(pod, _kubelet_said(pod), now, _REFUSED_SECONDS, resources=resources)

    def _note_failure(self, pod: CachedPod, error: KubeError, rise: Size, now: float) -> None:
        logger.warning("Cannot resize %s, and will try again later: %s", pod.name, error)
        if trials.is_about_quota(str(error)):  # the quota job has seen the refusal, and lends what it can
            self._hold(pod, Delay(Wait.QUOTA), now, _QUOTA_SECONDS, lacking_quota=rise)
        elif trials.is_verdict(error):
            self._metrics.resizes.labels("failed").inc()
            delay = Delay(Wait.NEXT_POD, f"Its resize was refused: {error}")
            self._hold(pod, delay, now, _REFUSED_SECONDS, resources=frozenset(RESOURCES))
        else:
            self._hold(pod, Delay(Wait.TURN), now, _RETRY_SECONDS)

    def _hold(
        self,
        pod: CachedPod,
        delay: Delay,
        now: float,
        seconds: float,
        *,
        resources: frozenset[str] = frozenset(),
        lacking_quota: Size = UNSET,
    ) -> None:
        self._obstacles[pod.uid] = _Obstacle(
            workload=pod.workload,
            delay=delay,
            since=now,
            until=now + seconds,
            resources=resources,
            lacking_quota=lacking_quota,
        )
        self._cache.touch(pod.workload)

    async def _write(self, pod: CachedPod, notes: dict[str, str | None], sizes: Sizes | None) -> None:
        """Only to the pod as it was planned. The annotations go first, since a resize cannot set them."""
        metadata = {"uid": pod.uid, "resourceVersion": str(pod.version), "annotations": notes}
        reply: Json = await self._client.patch(pod.path, {"metadata": metadata})
        if sizes and (patch := requests_patch(reply["spec"], sizes)):
            same_pod = {"op": "test", "path": "/metadata/uid", "value": pod.uid}
            reply = await self._client.patch(f"{pod.path}/resize", [same_pod, *patch], kind="json")
        if (known := self._cache.pods.by_name.get(pod.name)) and known.uid == pod.uid:
            self._cache.pods.changed(pod.name, msgspec.convert(reply, SizablePod))


def _kubelet_said(pod: CachedPod) -> Delay:
    assert pod.held_up
    return Delay(Wait.KUBELET, f"Its kubelet said {pod.held_up.reason}: {pod.held_up.message}")


def _deferred_resources(pod: CachedPod, asked: Sizes) -> frozenset[str]:
    """Those that were to rise, or the one among them that the kubelet names."""
    assert pod.held_up
    current = pod.facts.pod.shape.current
    rising = [
        name
        for index, name in enumerate(RESOURCES)
        if any(size[index] > current[container][index] for container, size in asked.items())
    ]
    return frozenset([name for name in rising if name in pod.held_up.message] or rising or RESOURCES)
