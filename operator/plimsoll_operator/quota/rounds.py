"""The serial decider of one pool."""

import asyncio
import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import ApiError, ConflictError, KubeError, NotFoundError
from plimsoll_kube.api.leases import Election
from plimsoll_operator.quota.api import names
from plimsoll_operator.quota.api.keys import Problem
from plimsoll_operator.quota.api.pools import QuotaPool
from plimsoll_operator.quota.api.records import condition
from plimsoll_operator.quota.apply.brakes import Brakes
from plimsoll_operator.quota.apply.history import HistoryKeeper
from plimsoll_operator.quota.apply.nudges import Nudger
from plimsoll_operator.quota.apply.reservations import NotLeadingError, QuotaWriter, within_budget
from plimsoll_operator.quota.cache.cluster import ClusterCache
from plimsoll_operator.quota.pacing import BATCH, UNAWAITED_BATCH, for_each
from plimsoll_operator.quota.plan import answers
from plimsoll_operator.quota.plan.drafts import Write
from plimsoll_operator.quota.plan.planner import Plan, plan_round
from plimsoll_operator.quota.plan.reading import Reading, read_pool
from plimsoll_operator.quota.status import pools as pool_statuses
from plimsoll_operator.quota.status.metrics import Metrics
from plimsoll_operator.quota.status.refusals import RefusalNotes
from plimsoll_operator.quota.status.reporter import Reporter
from plimsoll_operator.quota.status.requests import Notice
from plimsoll_policy.models.reloading import ReloadingModel
from plimsoll_policy.quota import Model

logger = logging.getLogger(__name__)

_POLL_SECONDS = 4.0
_FAILURES_TOLD = 3  # fewer in a row may be a restart of the API server
_UNSETTLED = Problem(
    "WriteFailed", "The last write to the ResourceQuota got no answer. It will be tried again."
)


@dataclass(frozen=True, kw_only=True)
class Tools:
    """What all deciders share."""

    client: Client
    cache: ClusterCache
    election: Election
    model: ReloadingModel[Model]
    metrics: Metrics
    reporter: Reporter
    refusals: RefusalNotes
    namespace: str
    nudge: bool


class Decider:
    def __init__(self, pool: QuotaPool, tools: Tools) -> None:
        self._name, self._uid = pool.name, pool.uid
        self._tools = tools
        self._cache = tools.cache
        election = tools.election
        self._writer = QuotaWriter(
            tools.client, tools.cache, identity=election.identity, leading=lambda: election.leading
        )
        self._brakes = Brakes()
        self._nudger = Nudger(tools.client, enabled=tools.nudge)
        self._plan: Plan | None = None
        self._planning_seconds = 0.0
        self._failures = 0  # in a row
        self._node_pools_read = (0, 0.0)  # for which generation of the pool, and when
        self.history = HistoryKeeper(tools.client, tools.namespace, pool)

    def planning_seconds(self) -> float:
        """The CPU time that the last plan took."""
        return self._planning_seconds

    async def run_round(self) -> bool:
        """Returns whether another should follow at once."""
        try:
            more = await self._round()
        except (ConflictError, NotFoundError):  # the pool has changed since the round read it
            await self._cache.pools.refresh(self._tools.client)
            return True
        except NotLeadingError:
            raise
        except Exception as error:
            await self._report_failure(error)
            raise
        self._failures = 0
        return more

    async def _round(self) -> bool:
        # 1. Make sure that nothing can land behind our back.
        await self._writer.settle()
        await self._read_node_pools()
        pool = self._cache.pools.get(self._name)
        if pool is None or pool.uid != self._uid:
            return False
        if not self._writer.is_ours(pool):
            await self.history.load()
            await self._writer.take_over(pool)
            return True
        now = time.time()
        if pool.problems:
            return await self._report_invalid(pool, now)

        # 2. Read the pool and the rest of the cache with no pause between them, and decide.
        paused = self._brakes.paused(now)
        for reservation in self._writer.unsettled:
            paused[reservation["namespace"]].setdefault(reservation["quotaName"], _UNSETTLED)
        reading = read_pool(pool, self._cache, paused=paused, now=now)
        for namespace in reading.share.namespaces:
            self._cache.peaks.pop(namespace, None)
        plan, status = await asyncio.to_thread(self._decide, reading)  # pods wait on this loop's webhook
        self._plan = plan
        contested = {(w.namespace, w.name): why for w in plan.writes if (why := self._brakes.contest(w, now))}
        wanted = {(w.namespace, w.name): w for w in plan.writes if (w.namespace, w.name) not in contested}
        # Room is counted as free only once it is, so any of these can be written without the others.
        writes = within_budget(next_writes(wanted.values(), plan), self._writer.unsettled)

        # 3. Reserve, then write.
        released = pool.journal.get("reservations", []) != self._writer.unsettled
        changed = bool(writes) or released or pool_statuses.is_worth_writing(pool.status, status)
        if changed:
            await self._record(pool, status, writes)
        self.history.memory = plan.memory

        async def write(one: Write) -> None:
            if await self._write(one):
                del wanted[one.namespace, one.name]

        await for_each(writes, write)

        # 4. Tell the teams whose quotas are now as decided.
        told = [
            replace(answer, unenforced=contested[key]) if key in contested and answer.granted else answer
            for answer in plan.answers
            if (key := (answer.request.namespace, answer.request.quota_name)) not in wanted
        ]
        more = await self._tools.reporter.answer(told)
        tenants = (outcome.tenant for outcome in plan.outcomes.values() if pool.enforces)
        for untaken in await self._nudger.nudge(tenants, now):
            self._tools.refusals.forget(*untaken)
        await self.history.save_if_due(changed=changed)
        self._tools.metrics.round_ended(pool.name, plan, now)
        await asyncio.sleep(self._planning_seconds)  # a large pool must leave time to webhooks and watches
        return more or bool(writes) or released

    def _decide(self, reading: Reading) -> tuple[Plan, Json]:
        began = time.thread_time()
        plan = plan_round(reading, self.history.memory, model=self._tools.model.current, last=self._plan)
        self._planning_seconds = time.thread_time() - began
        return plan, pool_statuses.pool_status(reading.pool, reading.share, plan, reading.now)

    async def _read_node_pools(self) -> None:
        """Polled, since Karpenter's API may be absent, or come later. On a failure, the last limits stand."""
        pool, (generation, at) = self._cache.pools.get(self._name), self._node_pools_read
        if (
            pool
            and pool.node_pools
            and (generation != pool.generation or time.monotonic() - at > _POLL_SECONDS)
        ):
            self._node_pools_read = pool.generation, time.monotonic()
            try:
                await self._cache.node_pools.refresh(self._tools.client)
            except KubeError as error:
                logger.warning("Cannot read Karpenter's NodePools for pool %s: %s", self._name, error)

    async def _report_failure(self, error: Exception) -> None:
        self._failures += 1
        self._tools.metrics.round_failures.labels(self._name).inc()
        pool = self._cache.pools.get(self._name)
        if (
            pool
            and self._failures >= _FAILURES_TOLD
            and condition(pool.status, "Ready").get("reason") != "RoundsFailing"
        ):
            # The reservations stay as they are stored: the failed round may have been taking them over.
            status = pool_statuses.failing_pool_status(pool, error, time.time())
            with suppress(KubeError):
                reply = await self._tools.client.replace(
                    f"{names.POOLS}/{pool.name}/status", pool.with_status(status)
                )
                self._cache.pools.put_reply(reply)

    async def _record(self, pool: QuotaPool, status: dict[str, object], writes: list[Write]) -> None:
        await self._writer.record(pool, status, writes)
        for notice in pool_statuses.pool_notices(pool.status, status):
            self._tools.reporter.notify(pool, notice)

    async def _write(self, write: Write) -> bool:
        try:
            await self._writer.write(write)
        except KubeError as error:
            logger.warning("Cannot write ResourceQuota %s/%s: %s", write.namespace, write.name, error)
            self._tools.metrics.write_failures.labels(self._name).inc()
            if isinstance(error, ApiError):
                self._brakes.failed(write, error, time.time())
                await self._cache.quotas.refresh_one(self._tools.client, write.name, write.namespace)
            return False
        self._brakes.landed(write, time.time())
        for request in self._cache.requests.within(write.namespace).values():
            if write.restores and request.quota_name == write.name:
                restored = f"ResourceQuota {write.name} had been deleted or had lost keys, and was restored."
                self._tools.reporter.notify(request, Notice("Warning", "Restored", restored))
        return True

    async def _report_invalid(self, pool: QuotaPool, now: float) -> bool:
        namespaces = self._cache.membership.shares[pool.name].namespaces
        if (status := pool_statuses.invalid_pool_status(pool, now)) != pool.status:
            await self._record(pool, status, [])
        problem = Problem(
            "PoolInvalid", f"Pool {pool.name} has an error in its spec. Ask the platform team to mend it."
        )
        return await self._tools.reporter.answer(
            answers.rejection(request, problem, pool.name, phase="Waiting")
            for request in self._cache.requests
            if request.namespace in namespaces and not request.answered
        )


def next_writes(wanted: Iterable[Write], plan: Plan) -> list[Write]:
    """Lost quotas, then what a request, a refused pod or an override waits for, then a few of the rest."""

    def urgency(write: Write) -> tuple[bool, float]:
        requests = plan.outcomes[write.namespace].tenant.facts.requests.values()
        return not write.restores, min((request.seen_at for request in requests), default=0.0)

    awaited, rest = list[Write](), list[Write]()
    for write in sorted(wanted, key=urgency):
        facts = plan.outcomes[write.namespace].tenant.facts
        asking = not all(request.answered for request in facts.requests.values())
        (awaited if write.restores or asking or facts.refusals or facts.overrides else rest).append(write)
    return awaited[:BATCH] + rest[:UNAWAITED_BATCH]
