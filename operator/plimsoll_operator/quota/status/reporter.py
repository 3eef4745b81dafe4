"""Writes answers into requests, and leaves Events."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from weakref import WeakSet

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import ConflictError, KubeError, NotFoundError
from plimsoll_operator.quota.api import names
from plimsoll_operator.quota.api.records import Record, Request, condition
from plimsoll_operator.quota.api.times import rfc3339
from plimsoll_operator.quota.cache.cluster import ClusterCache
from plimsoll_operator.quota.pacing import BATCH, UNAWAITED_BATCH, for_each
from plimsoll_operator.quota.plan.answers import Answer
from plimsoll_operator.quota.status import requests as statuses
from plimsoll_operator.quota.status.metrics import Metrics
from plimsoll_operator.quota.status.requests import Notice

logger = logging.getLogger(__name__)

_QUEUED_EVENTS = 5000
_MAX_EVENT_LENGTH = 1024


class Reporter:
    def __init__(
        self, client: Client, cache: ClusterCache, metrics: Metrics, leading: Callable[[], bool]
    ) -> None:
        self._client = client
        self._cache = cache
        self._metrics = metrics
        self._leading = leading
        self._told: WeakSet[Answer] = WeakSet()  # a plan hands out the same answer while nothing has changed
        self._events: asyncio.Queue[Json] = asyncio.Queue(_QUEUED_EVENTS)

    async def answer(self, answers: Iterable[Answer]) -> bool:
        """Returns whether some had to be left for the next round."""
        now, cache = time.time(), self._cache
        changes = list[tuple[Request, Json]]()
        room, more = {True: BATCH, False: UNAWAITED_BATCH}, False  # by whether somebody waits
        news = (answer for answer in answers if answer not in self._told)
        for answer in sorted(news, key=lambda answer: (answer.request.answered, answer.request.seen_at)):
            request = answer.request
            awaited = not request.answered or condition(request.status, "Enforced").get("reason") == "Pending"
            if not room[awaited]:
                more = True
                continue
            quota = cache.quotas.get(request.quota_name, request.namespace)
            pools = cache.membership.pools_of.get(request.namespace, [])
            if status := statuses.request_status(answer, quota, pools, now):
                changes.append((request, status))
                room[awaited] -= 1
            else:
                self._told.add(answer)
        await for_each(changes, lambda change: self._write(*change))
        return more

    async def _write(self, request: Request, status: Json) -> None:
        if not self._leading():
            return
        path = f"{names.requests_in(request.namespace)}/{request.name}/status"
        try:
            reply = await self._client.replace(path, request.with_status(status))
        except ConflictError:
            return  # it has changed, and that brings another round
        except NotFoundError:
            self._cache.requests.remove(request.name, request.namespace, uid=request.uid)
            return
        except KubeError as error:
            logger.warning("Cannot answer %s/%s yet: %s", request.namespace, request.name, error)
            return
        self._cache.requests.put_reply(reply)
        if statuses.is_decision(request.status, status):
            self._metrics.decided(request, status)
            logger.info("%s/%s: %s", request.namespace, request.name, status["message"])
        for notice in statuses.notices(request.status, status):
            self.notify(request, notice)

    def notify(self, about: Record, notice: Notice) -> None:
        """Events are a courtesy: they never hold up a round, and are dropped if they pile up."""
        now = rfc3339(time.time())
        event = {
            "metadata": {
                "name": f"{about.name[:200].rstrip('.-')}.{time.time_ns():x}",
                "namespace": about.namespace or "default",
            },
            "involvedObject": about.reference() | {"namespace": about.namespace},
            "type": notice.kind,
            "reason": notice.reason,
            "message": notice.message[:_MAX_EVENT_LENGTH],
            "source": {"component": names.MANAGER},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        if not self._events.full():
            self._events.put_nowait(event)

    async def post_events(self) -> None:
        while True:
            event = await self._events.get()
            try:
                await self._client.create(
                    f"{names.NAMESPACES}/{event['metadata']['namespace']}/events", event
                )
            except KubeError as error:
                logger.warning("Dropped an Event about %s: %s", event["involvedObject"]["name"], error)
