"""The admission webhook that routes new pods. It never refuses one."""

import asyncio
import time

from fastapi import APIRouter
from prometheus_client import CollectorRegistry, Counter, Gauge

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.leases import SCHEDULER_LEASE
from plimsoll_operator.admission import endpoint, patching
from plimsoll_operator.liveness import Liveness, follow_lease
from plimsoll_operator.routing.rules import NodePool, Outcome, route

_STRANDED = "Plimsoll's scheduler is not running, so this pod will stay Pending until it is back."


class Routing:
    def __init__(
        self, client: Client, *, namespace: str, pool: NodePool, registry: CollectorRegistry
    ) -> None:
        self._client = client
        self._namespace = namespace
        self._pool = pool
        self._liveness = Liveness()
        self._lease_read = asyncio.Event()
        self._pods = Counter(
            "plimsoll_routing_pods", "New pods seen by the webhook.", ["outcome"], registry=registry
        )
        for outcome in Outcome:
            self._pods.labels(outcome)
        Gauge(
            "plimsoll_routing_active", "1 while the scheduler's Lease is live.", registry=registry
        ).set_function(self._scheduler_alive)
        self.router = APIRouter()
        self.router.add_api_route("/route", endpoint(self._answer), methods=["POST"])

    async def run(self) -> None:
        await follow_lease(
            self._client,
            self._liveness,
            namespace=self._namespace,
            name=SCHEDULER_LEASE,
            read=self._lease_read,
        )

    def unready(self) -> str | None:
        return None if self._lease_read.is_set() else "the scheduler's Lease has not been read yet"

    def _scheduler_alive(self) -> bool:
        return self._liveness.alive(time.monotonic())

    async def _answer(self, request: Json) -> Json:
        alive = self._scheduler_alive()
        system = request["namespace"] in ("kube-system", self._namespace)
        outcome, patch = route(request["object"], system=system, pool=self._pool, scheduler_alive=alive)
        self._pods.labels(outcome).inc()
        stranded = outcome is Outcome.NAMES_PLIMSOLL and not alive
        return patching(patch) | ({"warnings": [_STRANDED]} if stranded else {})
