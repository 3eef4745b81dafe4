"""Keeps a pool's credit scores and history in a ConfigMap in the operator's namespace."""

import hashlib
import json
import logging
import time
from dataclasses import replace

from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import ConflictError, KubeError, NotFoundError
from plimsoll_operator.quota.api import names
from plimsoll_operator.quota.api.pools import QuotaPool
from plimsoll_policy.quota import Memory, MemoryFormatError

logger = logging.getLogger(__name__)

_KEY = "memory.json"
_AFTER_A_CHANGE_SECONDS = 10.0
_WHEN_IDLE_SECONDS = 900.0


class HistoryKeeper:
    """No invariant rests on this, so it is saved lazily, and a failure holds nothing up."""

    def __init__(self, client: Client, namespace: str, pool: QuotaPool) -> None:
        self.memory = Memory()
        self._client = client
        self._owner = pool.reference()
        short = pool.name if len(pool.name) <= 200 else hashlib.sha256(pool.name.encode()).hexdigest()
        self._name = f"plimsoll-pool-{short}"
        self._collection = f"{names.NAMESPACES}/{namespace}/configmaps"
        self._version: str | None = None
        self._saved_at = float("-inf")

    async def load(self) -> None:
        try:
            stored = await self._client.get(f"{self._collection}/{self._name}")
        except NotFoundError:
            self._version = None
            return
        self._version = stored["metadata"]["resourceVersion"]
        if any(owner["uid"] != self._owner["uid"] for owner in stored["metadata"].get("ownerReferences", ())):
            return  # that of an earlier pool of this name
        try:
            memory = Memory.from_json(json.loads(stored.get("data", {}).get(_KEY, "")))
        except (MemoryFormatError, RecursionError, ValueError) as error:
            logger.warning("Pool %s starts its history afresh: %s", self._owner["name"], error)
            return
        if (memory.time or 0) >= (self.memory.time or 0):
            self.memory = replace(memory, time=time.time())  # nobody watched the gap, so it was not idle

    async def save_if_due(self, *, changed: bool) -> None:
        if time.monotonic() - self._saved_at >= (_AFTER_A_CHANGE_SECONDS if changed else _WHEN_IDLE_SECONDS):
            await self.save()

    async def save(self) -> None:
        self._saved_at = time.monotonic()
        metadata = {"name": self._name, "ownerReferences": [self._owner], "resourceVersion": self._version}
        body = {"metadata": metadata, "data": {_KEY: json.dumps(self.memory.to_json())}}
        try:
            try:
                if self._version:
                    reply = await self._client.replace(f"{self._collection}/{self._name}", body)
                else:
                    reply = await self._client.create(self._collection, body)
                self._version = reply["metadata"]["resourceVersion"]
            except (ConflictError, NotFoundError):
                await self.load()
        except KubeError as error:
            logger.warning("Cannot save the history of pool %s: %s", self._owner["name"], error)
