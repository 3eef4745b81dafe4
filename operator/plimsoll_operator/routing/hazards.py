"""Measures what can go wrong with a second scheduler, for the chart's alerts."""

import asyncio
import contextlib
import re
import time
from datetime import datetime

import msgspec
from prometheus_client import CollectorRegistry, Counter, Gauge

from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import KubeError
from plimsoll_kube.api.watching import Watch
from plimsoll_kube.evictions import SCHEDULER

WAITING_PODS = f"spec.nodeName=,spec.schedulerName={SCHEDULER},status.phase=Pending"  # a field selector
_VERSION_SECONDS = 300.0


class _Metadata(msgspec.Struct, rename="camel"):
    creation_timestamp: datetime


class _Condition(msgspec.Struct):
    type: str


class _Status(msgspec.Struct):
    reason: str = ""
    conditions: list[_Condition] = []


class _Pod(msgspec.Struct):
    metadata: _Metadata
    status: _Status


def minor_version(text: str) -> int | None:
    found = re.match(r"v?1\.(\d+)", text)
    return int(found[1]) if found else None


class Hazards:
    def __init__(self, client: Client, *, scheduler_version: str, registry: CollectorRegistry) -> None:
        self._client = client
        self._scheduler_minor = minor_version(scheduler_version)
        self._untried: dict[str, float] = {}  # when each was created
        self._rejected: set[str] = set()
        Gauge(
            "plimsoll_scheduler_untried_pods",
            "Pods that name Plimsoll's scheduler and that it has not tried to place.",
            registry=registry,
        ).set_function(lambda: len(self._untried))
        Gauge(
            "plimsoll_scheduler_untried_age_seconds", "The age of the oldest untried pod.", registry=registry
        ).set_function(self._oldest_untried_seconds)
        self._rejections = Counter(
            "plimsoll_kubelet_rejections",
            "Pods of any scheduler that a kubelet failed with OutOfcpu, OutOfmemory or the like.",
            registry=registry,
        )
        self._skew = Gauge(
            "plimsoll_scheduler_version_skew",
            "The API server's minor version less that of Plimsoll's scheduler.",
            registry=registry,
        )
        self._waiting = Watch(
            client,
            "/api/v1/pods",
            _Pod,
            changed=self._pod_waits,
            gone=lambda key: self._untried.pop(key, None),
            params={"fieldSelector": WAITING_PODS},
        )
        self._failed = Watch(
            client,
            "/api/v1/pods",
            _Pod,
            changed=self._pod_failed,
            gone=self._rejected.discard,
            params={"fieldSelector": "status.phase=Failed"},
        )

    async def run(self) -> None:
        await asyncio.gather(self._waiting.run(), self._failed.run(), self._follow_version())

    def _pod_waits(self, key: str, pod: _Pod) -> None:
        # A pod that fits nowhere, or has a scheduling gate, carries this condition.
        if any(condition.type == "PodScheduled" for condition in pod.status.conditions):
            self._untried.pop(key, None)
        else:
            self._untried[key] = pod.metadata.creation_timestamp.timestamp()

    def _oldest_untried_seconds(self) -> float:
        now = time.time()
        return max(0.0, now - min(self._untried.values(), default=now))

    def _pod_failed(self, key: str, pod: _Pod) -> None:
        if pod.status.reason.startswith("OutOf") and key not in self._rejected:
            self._rejected.add(key)
            if self._failed.synced.is_set():  # those of the first list are from before this process
                self._rejections.inc()

    async def _follow_version(self) -> None:
        while self._scheduler_minor is not None:
            with contextlib.suppress(KubeError):  # the watches log an unreachable server
                cluster_minor = minor_version((await self._client.get("/version"))["gitVersion"])
                self._skew.set((cluster_minor or self._scheduler_minor) - self._scheduler_minor)
            await asyncio.sleep(_VERSION_SECONDS)
