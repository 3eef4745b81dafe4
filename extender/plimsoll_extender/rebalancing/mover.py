"""The cycle: read the journal, find the nodes that stay hot, say so, and evict."""

import asyncio
import logging
import math
from collections.abc import Callable, Mapping
from functools import cache

from prometheus_client import CollectorRegistry

from plimsoll_extender.rebalancing import events
from plimsoll_extender.rebalancing.candidates import candidates_on
from plimsoll_extender.rebalancing.gauges import MoveMetrics
from plimsoll_extender.rebalancing.store import JournalStore
from plimsoll_extender.scoring import Scorer
from plimsoll_extender.settings import Settings
from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import ApiError, KubeError
from plimsoll_kube.api.leases import SCHEDULER_LEASE, WEBHOOKS_LEASE, holder_is_alive
from plimsoll_kube.evictions import Candidate, evict
from plimsoll_kube.sizing.pauses import Pauses
from plimsoll_policy.load import Pod
from plimsoll_policy.load.forecast import PODS
from plimsoll_policy.rebalancing import Finding, Move
from plimsoll_policy.rebalancing.replicas import replicas
from plimsoll_policy.rebalancing.rules import WhyNot

logger = logging.getLogger(__name__)

CYCLE_SECONDS = 1.0
NOTICE_SECONDS = 3 * CYCLE_SECONDS  # from writing a move down to evicting, for every replica to read it
_REVIEW_SECONDS = 60.0  # between two looks at one node, at most
_READS_A_SECOND = 10  # of the API server, on average
_REPEAT_SECONDS = 600.0  # between two Events that say the same
_FAILURES = {
    "futile": "did not help: the node is no cooler, or the replacement came back to it",
    "unready": "failed: the replacement did not become ready, so this workload is left alone for some hours",
}


class Mover:
    """Runs on every replica, since each must steer and report metrics. Only the leader writes."""

    def __init__(
        self,
        client: Client,
        scorer: Scorer,
        settings: Settings,
        registry: CollectorRegistry,
        *,
        leading: Callable[[], bool],
    ) -> None:
        self._client, self._scorer, self._settings, self._leading = client, scorer, settings, leading
        self._cluster, self._rebalancer = scorer.cluster, scorer.rebalancer
        self._journal, self._clock = scorer.rebalancer.journal, scorer.cluster.clock
        self._evicting = settings.rebalancing == "evict"
        self._store = JournalStore(client, settings.namespace or "")
        self.pauses = Pauses(client, own_namespace=settings.namespace or "")
        self._metrics = MoveMetrics(self._rebalancer, self._clock, registry)
        self._rest_until = -math.inf
        self._reviewed_at: dict[str, float] = {}
        self._said: dict[str, tuple[object, float]] = {}  # by node, the gist of the last Event and its time

    async def run(self) -> None:
        await asyncio.gather(self._repeat(), *([self.pauses.watch.run()] if self._evicting else []))

    async def _repeat(self) -> None:
        last = None
        while True:
            await asyncio.sleep(CYCLE_SECONDS)
            try:
                await self.cycle()
                last = None
            except Exception as error:  # scheduling must outlive any trouble here
                self._metrics.errors.inc()
                if last != (last := repr(error)):
                    unforeseen = not isinstance(error, KubeError)
                    logger.warning("Cannot look after hot nodes: %s", error, exc_info=unforeseen)

    async def cycle(self) -> None:
        hot = self._rebalancer.find_hot()
        if self._evicting:
            self._journal.moves = await self._store.read()
            self._rebalancer.steering.hold_room(self._clock())
        if not self._leading():
            return
        await self._settle()
        now = self._clock()
        self._reviewed_at = {node: self._reviewed_at.get(node, -math.inf) for node in self._rebalancer.hot}
        self._said = {node: said for node, said in self._said.items() if now - said[1] < _REPEAT_SECONDS}
        pause = min(_REVIEW_SECONDS, self._rebalancer.rules.hot_for_seconds)
        # One node a cycle, the longest unseen, so that a cluster which is hot all over costs no more.
        node = min(hot, key=self._reviewed_at.__getitem__, default=None)
        if node and now >= self._rest_until and now - self._reviewed_at[node] >= pause:
            self._reviewed_at[node] = now
            await self._look_after(node)

    async def _settle(self) -> None:
        if ended := self._rebalancer.settle(self._clock()):
            await self._store.write(self._journal.moves)
        for move in ended:
            self._metrics.ended[move.outcome].inc()
            if failure := _FAILURES.get(move.outcome):
                message = f"Moving a pod of {move.pod.workload} to {move.target} {failure}."
                await events.post(self._client, events.node_reference(move.source), "MoveFailed", message)

    async def _look_after(self, node: str) -> None:
        candidates, reads = await candidates_on(self._client, node, self._settings)
        self._rest_until = self._clock() + reads / _READS_A_SECOND
        finding = self._review(node, candidates)
        while finding and self._evicting and await self._refused_on_trial(finding, candidates):
            finding = self._review(node, candidates)
        if finding is None or finding.why_not is WhyNot.UNDER_WAY:
            return
        if self._evicting and finding.moves and (down := await self._why_not_steered(finding, candidates)):
            finding.moves, finding.why_not = [], down
        moving = self._evicting and finding.moves
        if moving:
            await self._store.write(self._journal.moves + finding.moves)
            self._rebalancer.begin(finding.moves, self._clock())
        moved = {move.pod.workload for move in finding.moves}
        gist = finding.why_not, moved or set(finding.staying.values())
        if moving or gist != self._said.get(node, (None,))[0]:
            self._said[node] = gist, self._clock()
            message = events.describe(
                finding, candidates, hot=self._cluster.ledger.hot, evicting=self._evicting
            )
            await events.post(self._client, events.node_reference(node), "NodeHot", message)
        if moving:
            await asyncio.sleep(NOTICE_SECONDS)
            await self._carry_out(finding, down=await self._why_not_steered(finding, candidates))

    async def _why_not_steered(self, finding: Finding, candidates: Mapping[str, Candidate]) -> WhyNot | None:
        """Both webhooks fail open. Without them, a replacement has its written size and goes anywhere."""
        settings, needed = self._settings, {SCHEDULER_LEASE: WhyNot.SCHEDULER_DOWN}
        routed = not all(candidates[move.pod.uid].names_plimsoll for move in finding.moves)
        if routed or settings.sizing or settings.node_pool:
            needed[WEBHOOKS_LEASE] = WhyNot.OPERATOR_DOWN
        alive = await asyncio.gather(
            *(holder_is_alive(self._client, namespace=settings.namespace or "", name=name) for name in needed)
        )
        return next((why for why, seen in zip(needed.values(), alive, strict=True) if not seen), None)

    def _exemption(self, candidate: Candidate | None) -> str | None:
        if candidate is None:
            return "ending"
        pause = self._evicting and self.pauses.holding(candidate.pod.metadata.namespace, self._clock())
        return f"not moved while {pause.describe()}" if pause else candidate.exemption

    def _review(self, node: str, candidates: Mapping[str, Candidate]) -> Finding | None:
        """None if the node has cooled or gone while we were asking about it."""
        nodes, ledger = self._cluster.nodes, self._cluster.ledger
        if node not in self._rebalancer.find_hot():
            return None

        @cache
        def hosts(workload: str) -> set[str]:
            return {one.node for one in replicas(ledger, workload)}

        def exemption(pod: Pod) -> str | None:
            return self._exemption(candidates.get(pod.uid))

        def may_go(pod: Pod, name: str) -> bool:
            has_slot = ledger.nodes.table[ledger.nodes.row[name], PODS] < nodes[name].allocatable.get(
                "pods", 0
            )
            return bool(has_slot) and candidates[pod.uid].may_go(
                nodes[name], source=nodes[node], has_replica=name in hosts(pod.workload)
            )

        placer, now = self._scorer.placer, self._clock()
        return self._rebalancer.review(placer, node, now, exemption=exemption, may_go=may_go)

    async def _refused_on_trial(self, finding: Finding, candidates: Mapping[str, Candidate]) -> bool:
        """A dry run spends no budget. What refuses one replica would refuse the others too."""
        for move in finding.moves:
            try:
                await evict(self._client, candidates[move.pod.uid].pod.metadata, dry_run=True)
            except ApiError as error:
                for load in finding.pods:
                    if load.pod.workload == move.pod.workload and load.pod.uid in candidates:
                        candidates[load.pod.uid].exemption = _refusal(error)
                return True
        return False

    async def _carry_out(self, finding: Finding, *, down: WhyNot | None) -> None:
        """Checks once more, since the cluster has had some seconds to change."""
        candidates, _ = await candidates_on(self._client, finding.node, self._settings)
        valid = [move for move in finding.moves if self._rebalancer.still_needed(move)]
        for move in finding.moves:
            candidate = candidates.get(move.pod.uid)
            if down or not (
                self._leading() and move in valid and candidate and not self._exemption(candidate)
            ):
                await self._call_off(move, down or "things have changed since it was planned")
                continue
            try:
                await evict(self._client, candidate.pod.metadata)
            except ApiError as error:
                if error.status > 500:
                    raise  # the pod may yet go, so the move stays open
                await self._call_off(move, f"{candidate.key} is {_refusal(error)}")
                continue
            self._metrics.evictions.inc()
            message = (
                f"Evicted {candidate.key} from {move.source}, which stayed hot"
                f" at {events.heat(finding.load)}. Its replacement goes to {move.target}."
            )
            owner = candidate.owner | {"namespace": candidate.pod.metadata.namespace}
            await events.post(self._client, owner, "MovedOffHotNode", message, warning=False)

    async def _call_off(self, move: Move, why: str) -> None:
        move.outcome = "refused"
        await self._store.write(self._journal.moves)
        self._metrics.ended[move.outcome].inc()
        message = f"The move of a pod of {move.pod.workload} to {move.target} is off: {why}."
        await events.post(self._client, events.node_reference(move.source), "MoveFailed", message)


def _refusal(error: ApiError) -> str:
    if error.status in (404, 409):
        return "gone already"
    return f"not to be evicted now ({str(error).rstrip('.')[:200]})"
