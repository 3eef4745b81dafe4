"""The serial decider of one pool."""

import asyncio
import logging
import time
from dataclasses import dataclass, replace

from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import ApiError, ConflictError, KubeError, NotFoundError
from plimsoll_kube.api.leases import Election
from plimsoll_operator.quota import pool_statuses, wording
from plimsoll_operator.quota.brakes import Brakes
from plimsoll_operator.quota.cluster import State
from plimsoll_operator.quota.keys import Problem
from plimsoll_operator.quota.ledger import Ledger
from plimsoll_operator.quota.metrics import Metrics
from plimsoll_operator.quota.models import ReloadingModel
from plimsoll_operator.quota.nudging import Nudger
from plimsoll_operator.quota.pacing import BATCH, for_each
from plimsoll_operator.quota.planning import plan_round
from plimsoll_operator.quota.pools import Pool
from plimsoll_operator.quota.remembering import Remembered
from plimsoll_operator.quota.reporting import Reporter
from plimsoll_operator.quota.sheets import Write
from plimsoll_operator.quota.statuses import Notice

logger = logging.getLogger(__name__)

_UNSETTLED = Problem(
    "WriteFailed", "The last write to the ResourceQuota got no answer. It will be tried again."
)


@dataclass(frozen=True, kw_only=True)
class Tools:
    """What all deciders share."""

    client: Client
    state: State
    election: Election
    model: ReloadingModel
    metrics: Metrics
    reporter: Reporter
    namespace: str
    nudge: bool


class Decider:
    def __init__(self, pool: Pool, tools: Tools) -> None:
        self._name, self._uid = pool.name, pool.uid
        self._tools = tools
        self._state = tools.state
        election = tools.election
        self._ledger = Ledger(
            tools.client, tools.state, identity=election.identity, leading=lambda: election.leading
        )
        self._brakes = Brakes()
        self._nudger = Nudger(tools.client, tools.state)
        self.remembered = Remembered(tools.client, tools.namespace, pool)

    async def run_round(self) -> bool:
        """Returns whether another should follow at once."""
        try:
            return await self._round()
        except (ConflictError, NotFoundError):  # the pool has changed since the round read it
            await self._state.pools.refresh(self._tools.client)
            return True

    async def _round(self) -> bool:
        # 1. Make sure that nothing can land behind our back.
        await self._ledger.settle()
        pool = self._state.pools.get(self._name)
        if pool is None or pool.uid != self._uid:
            return False
        if not self._ledger.is_ours(pool):
            await self.remembered.load()
            await self._ledger.take_over(pool)
            return True
        now = time.time()
        if pool.problems:
            return await self._report_invalid(pool, now)

        # 2. Decide, with no pause between reading the pool and the rest of the state.
        paused = self._brakes.paused(now)
        for reservation in self._ledger.unsettled:
            paused[reservation["namespace"]].setdefault(reservation["quotaName"], _UNSETTLED)
        began = time.thread_time()
        plan = plan_round(
            pool, self._state, self.remembered.memory, model=self._tools.model.current, paused=paused, now=now
        )
        planning_seconds = time.thread_time() - began
        status = pool_statuses.pool_status(pool, self._state.layout.shares[pool.name], plan, now)
        contested = {(w.namespace, w.name): why for w in plan.writes if (why := self._brakes.contest(w, now))}
        wanted = {(w.namespace, w.name): w for w in plan.writes if (w.namespace, w.name) not in contested}
        # Room is counted as free only once it is, so any of these can be written without the others.
        writes = sorted(wanted.values(), key=self._urgency)[:BATCH]

        # 3. Reserve, then write.
        released = pool.ledger.get("reservations", []) != self._ledger.unsettled
        changed = bool(writes) or released or pool_statuses.is_worth_writing(pool.status, status)
        if changed:
            await self._record(pool, status, writes)
        self.remembered.memory = plan.memory

        async def write(one: Write) -> None:
            if await self._write(one):
                del wanted[one.namespace, one.name]

        await for_each(writes, write)

        # 4. Tell the teams whose quotas are now as decided.
        answers = [
            replace(answer, unenforced=contested[key]) if key in contested and answer.granted else answer
            for answer in plan.answers
            if (key := (answer.request.namespace, answer.request.quota_name)) not in wanted
        ]
        more = await self._tools.reporter.answer(answers)
        if self._tools.nudge and pool.enforces:
            await self._nudger.nudge((tenant.name for tenant in plan.tenants if tenant.blocked), now)
        await self.remembered.save_if_due(changed=changed)
        self._tools.metrics.round_ended(pool.name, plan, now)
        await asyncio.sleep(2 * planning_seconds)  # a large pool must leave the loop to webhooks and watches
        return more or bool(writes) or released

    def _urgency(self, write: Write) -> tuple[bool, float]:
        requests = self._state.requests.within(write.namespace).values()
        return not write.restores, min((request.seen_at for request in requests), default=0.0)

    async def _record(self, pool: Pool, status: dict[str, object], writes: list[Write]) -> None:
        await self._ledger.record(pool, status, writes)
        for notice in pool_statuses.pool_notices(pool.status, status):
            self._tools.reporter.notify("QuotaPool", pool, notice)

    async def _write(self, write: Write) -> bool:
        try:
            await self._ledger.write(write)
        except KubeError as error:
            logger.warning("Cannot write ResourceQuota %s/%s: %s", write.namespace, write.name, error)
            self._tools.metrics.write_failures.labels(self._name).inc()
            if isinstance(error, ApiError):
                self._brakes.failed(write, error, time.time())
                await self._state.quotas.refresh_one(self._tools.client, write.name, write.namespace)
            return False
        self._brakes.landed(write, time.time())
        for request in self._state.requests.within(write.namespace).values():
            if write.restores and request.quota_name == write.name:
                restored = f"ResourceQuota {write.name} had been deleted or had lost keys, and was restored."
                self._tools.reporter.notify("QuotaRequest", request, Notice("Warning", "Restored", restored))
        return True

    async def _report_invalid(self, pool: Pool, now: float) -> bool:
        namespaces = self._state.layout.shares[pool.name].namespaces
        if (status := pool_statuses.invalid_pool_status(pool, now)) != pool.status:
            await self._record(pool, status, [])
        problem = Problem(
            "PoolInvalid", f"Pool {pool.name} has an error in its spec. Ask the platform team to mend it."
        )
        return await self._tools.reporter.answer(
            wording.rejection(request, problem, pool.name, phase="Waiting")
            for request in self._state.requests
            if request.namespace in namespaces and not request.answered
        )
