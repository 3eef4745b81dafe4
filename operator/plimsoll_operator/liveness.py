"""Tells from a Lease whether its holder is alive."""

import asyncio
import logging
import math
import time
from datetime import datetime

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import KubeError, NotFoundError

logger = logging.getLogger(__name__)

_READ_SECONDS = 1.0
_TAKEOVER_SECONDS = 6.0  # a standby tries for the Lease every 2 to 4.4 s, and we read it within one more


class Liveness:
    """A renewal counts from when it was seen, so a difference between the nodes' clocks does no harm."""

    def __init__(self) -> None:
        self._renewal: str | None = None
        self._alive_until = -math.inf

    def alive(self, now: float) -> bool:
        return now < self._alive_until

    def observe(self, lease: Json, *, now: float, wall_time: float) -> None:
        spec = lease.get("spec", {})
        renewal = spec.get("renewTime")
        if not renewal or renewal == self._renewal:
            return
        if not spec.get("holderIdentity"):  # a leader that stops cleanly gives its Lease up
            self._renewal, self._alive_until = renewal, min(self._alive_until, now + _TAKEOVER_SECONDS)
            return
        # On first sight only the clock can tell a live Lease from one left behind.
        age = 0.0 if self._renewal else max(0.0, wall_time - datetime.fromisoformat(renewal).timestamp())
        self._renewal = renewal
        self._alive_until = now + spec.get("leaseDurationSeconds", 0) - age


async def follow_lease(
    client: Client, liveness: Liveness, *, namespace: str, name: str, read: asyncio.Event
) -> None:
    """Sets `read` after the first attempt. A Lease that cannot be read goes stale like any other."""
    path = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}"
    was_alive, last_problem = None, ""
    while True:
        try:
            liveness.observe(await client.get(path), now=time.monotonic(), wall_time=time.time())
            last_problem = ""
        except NotFoundError:
            pass
        except KubeError as error:
            if str(error) != last_problem:
                logger.warning("Cannot read the Lease %s: %s", name, error)
            last_problem = str(error)
        read.set()
        if (alive := liveness.alive(time.monotonic())) != was_alive:
            logger.info("The Lease %s is %s", name, "live" if alive else "stale")
            was_alive = alive
        await asyncio.sleep(_READ_SECONDS)
