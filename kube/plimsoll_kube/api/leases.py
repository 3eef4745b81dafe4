"""Leader election on a Lease. It does not fence: a leader must still make its writes conditional.

The one in `kubernetes` 37 takes three times the CPU, and goes on leading when the API server stalls or drops.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import ConflictError, KubeError, NotFoundError

logger = logging.getLogger(__name__)

SCHEDULER_LEASE = "plimsoll-scheduler"
WEBHOOKS_LEASE = "plimsoll-webhooks"  # held by one of the operators whose webhooks are ready

_RELEASE_SECONDS = 2.0
_RENEWAL_SECONDS = 8.0  # the holders of those two renew every 2 s
_POLL_SECONDS = 0.5


async def holder_is_alive(client: Client, *, namespace: str, name: str) -> bool:
    """Waits to see the Lease renewed, since one that has not yet expired may have lost its holder."""
    path = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}"
    with suppress(NotFoundError, TimeoutError):
        async with asyncio.timeout(_RENEWAL_SECONDS):
            first = spec = (await client.get(path))["spec"]
            while spec.get("renewTime") == first.get("renewTime") or not spec.get("holderIdentity"):
                await asyncio.sleep(_POLL_SECONDS)
                spec = (await client.get(path))["spec"]
            return True
    return False


class Election:
    """Judges expiry by how long the Lease has stayed unchanged, so the replicas' clocks need not agree."""

    def __init__(
        self,
        client: Client,
        *,
        namespace: str,
        name: str,
        identity: str,
        duration_seconds: int,
        elected: Callable[[], object] = lambda: None,
    ) -> None:
        self.identity = identity
        self.problem: str | None = "the Lease has not been read yet"
        self._client = client
        self._name = name
        self._collection = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self._path = f"{self._collection}/{name}"
        self._duration_seconds = duration_seconds
        self._elected = elected
        self._leads_until = 0.0
        self._seen: Json = {}
        self._seen_at = time.monotonic()

    @property
    def leading(self) -> bool:
        return time.monotonic() < self._leads_until

    async def run(self) -> None:
        """Campaigns until it is cancelled."""
        while True:
            try:
                async with asyncio.timeout(self._duration_seconds):
                    await self._campaign()
                self.problem = None
            except ConflictError:
                pass  # another replica was quicker
            except (KubeError, TimeoutError) as error:
                problem = f"cannot keep the Lease {self._path}: {str(error) or 'it timed out'}"
                if problem != self.problem:
                    logger.warning("%s", problem)
                self.problem = problem
            await asyncio.sleep(self._duration_seconds / (5 if self.leading else 10))

    async def release(self) -> None:
        """Lets a standby take over at once. Call it after `run` has been cancelled."""
        self._leads_until = 0.0
        with suppress(KubeError, TimeoutError):
            async with asyncio.timeout(_RELEASE_SECONDS):
                lease = await self._client.get(self._path)
                if lease["spec"].get("holderIdentity") == self.identity:
                    lease["spec"] |= {"holderIdentity": "", "leaseDurationSeconds": 1}
                    await self._client.replace(self._path, lease)
                    logger.info("Released the Lease")

    async def _campaign(self) -> None:
        began = time.monotonic()
        try:
            lease = await self._client.get(self._path)
        except NotFoundError:
            await self._client.create(
                self._collection, {"metadata": {"name": self._name}, "spec": self._held({})}
            )
        else:
            spec = lease.get("spec") or {}
            if self._is_anothers(spec):
                self._leads_until = 0.0
                return
            await self._client.replace(self._path, lease | {"spec": self._held(spec)})
        was_leading = self.leading
        self._leads_until = began + self._duration_seconds
        if self.leading and not was_leading:
            logger.info("Leading as %s", self.identity)
            self._elected()

    def _is_anothers(self, spec: Json) -> bool:
        if spec != self._seen:
            self._seen, self._seen_at = spec, time.monotonic()
        if spec.get("holderIdentity") in (None, "", self.identity):
            return False
        return time.monotonic() - self._seen_at < float(
            spec.get("leaseDurationSeconds", self._duration_seconds)
        )

    def _held(self, spec: Json) -> Json:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        held = spec | {"holderIdentity": self.identity, "leaseDurationSeconds": self._duration_seconds}
        if spec.get("holderIdentity") != self.identity:
            held |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        return held | {"renewTime": now}
