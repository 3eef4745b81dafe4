"""Answers kube-scheduler's two questions from memory alone."""

import logging
import math

import numpy as np

from plimsoll_extender.feed.cluster import Choice, Cluster, pod_record
from plimsoll_extender.metrics import Metrics
from plimsoll_extender.settings import Settings
from plimsoll_kube.objects.constraints import ConstrainedPod, tolerates
from plimsoll_policy.load.records import Indices
from plimsoll_policy.models.reloading import ReloadingModel
from plimsoll_policy.placement import Model, Placer, Ranking
from plimsoll_policy.rebalancing import Rebalancer, Rules

logger = logging.getLogger(__name__)

# Scores by rank. A short reply saves the scheduler time, so it usually has only the best ten.
_BEST_TEN = range(10, 0, -1)
# A pod's preferences may rule those ten out, so then the ten scores cover more nodes in widening bands.
_BANDS = np.repeat(_BEST_TEN, (1, 1, 2, 3, 5, 8, 11, 15, 19, 23)).tolist()
# kube-scheduler does not bound an extender's scores. With the chart's weights, 5,625 points match all of a
# pod's preferences together, so this many overrule them.
OVERRULING = 10_000


class Scorer:
    def __init__(self, cluster: Cluster, model: Model, settings: Settings, metrics: Metrics) -> None:
        self.cluster = cluster
        self.rebalancer = Rebalancer(cluster.ledger, Rules(hot_for_seconds=settings.hot_for_seconds))
        self._settings = settings
        self._metrics = metrics
        self.use(model)

    def use(self, model: Model) -> None:
        self.placer = Placer(self.cluster.ledger, model, self._settings.policy, self._settings.goal)
        self._metrics.model_loads.inc()
        self._metrics.model_refused.set(0)

    async def follow(self, model: ReloadingModel[Model]) -> None:
        refused = self._metrics.model_refused
        await model.run(loaded=lambda: self.use(model.current), refused=lambda: refused.set(1))

    def prioritize(self, pod: ConstrainedPod, names: list[str]) -> list[tuple[str, int]]:
        """Nodes with their scores. Those left out score 0, so an empty answer steers nothing."""
        if not self.cluster.synced:
            return self._abstain("not_ready")
        try:
            return self._prioritize(pod, names) if names else []
        except Exception:  # kube-scheduler would hide an error, so we log and count it
            logger.exception("Could not score %s/%s", pod.metadata.namespace, pod.metadata.name)
            return self._abstain("error")

    def overloaded(self, pod: ConstrainedPod, names: list[str]) -> set[str]:
        """The nodes to rule out, which are never all of them."""
        if self._settings.shadow or not (self._settings.load_filter and self.cluster.synced and names):
            return set()
        try:
            load = self.rebalancer.rank(
                self.placer, pod_record(pod), names, self.cluster.clock()
            ).expected_load
        except Exception:
            logger.exception("Could not filter for %s/%s", pod.metadata.namespace, pod.metadata.name)
            self._abstain("error")
            return set()
        hot = (load > self.cluster.ledger.hot[:, None]).any(0)
        return set() if hot.all() else {names[index] for index in np.flatnonzero(hot).tolist()}

    def order(self, pod: ConstrainedPod, names: list[str], ranking: Ranking) -> Indices:
        """The candidates, best first."""
        taints = self.cluster.soft_taints
        if not taints:
            return (-ranking.scores).argsort(kind="stable")
        # The scheduler will shun these nodes, so our few scores and the reservation must go elsewhere.
        shunned = [
            sum(not tolerates(pod.spec.tolerations, t) for t in taints[name]) if name in taints else 0
            for name in names
        ]
        return np.lexsort((-ranking.scores, np.array(shunned), ranking.overloaded))

    def _prioritize(self, pod: ConstrainedPod, names: list[str]) -> list[tuple[str, int]]:
        record, now = pod_record(pod), self.cluster.clock()
        ranking = self.rebalancer.rank(self.placer, record, names, now)
        has_preferences = pod.spec.affinity or pod.spec.topology_spread_constraints
        scores = _BANDS if has_preferences else _BEST_TEN
        order = self.order(pod, names, ranking)[: len(scores)].tolist()
        first = names[order[0]]
        cpu, memory = ranking.expected_load[:, order[0]].tolist()
        if math.isnan(cpu) and np.isnan(ranking.expected_load).all():
            return self._abstain("unknown_nodes")

        self._metrics.decisions[ranking.policy].inc()
        if ranking.guard:
            self._metrics.fallbacks[ranking.guard].inc()
        hot_cpu, hot_memory = self._settings.hot
        self.cluster.remember(record.uid, Choice(first, ranking.policy, cpu > hot_cpu or memory > hot_memory))
        if self._settings.shadow:
            return []
        self.cluster.ledger.pod_scored(record, first, now)
        points = dict(zip(order, scores, strict=False))
        if has_preferences or self.cluster.soft_taints or self.cluster.seen_pod_affinity:
            for index in np.flatnonzero(ranking.overloaded).tolist():
                points[index] = points.get(index, 0) - OVERRULING
            if (move := self.rebalancer.steering.move_of(record)) and move.target == first:
                points[order[0]] += OVERRULING
        return [(names[index], score) for index, score in points.items()]

    def _abstain(self, reason: str) -> list[tuple[str, int]]:
        self._metrics.abstentions[reason].inc()
        return []
