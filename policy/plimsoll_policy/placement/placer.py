"""Ranks a pod's candidates: the actor proposes, and the guard may give the decision to the expert."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, get_args

import numpy as np

from plimsoll_policy.load import Ledger, WhatIf
from plimsoll_policy.load.nodes import SLI_EXCESS, ZONE_SLI_EXCESS
from plimsoll_policy.load.records import HOT, Floats, Pod
from plimsoll_policy.placement import features
from plimsoll_policy.placement.expert import Expert
from plimsoll_policy.placement.model import Model

logger = logging.getLogger(__name__)

Policy = Literal["irl", "lpv"]
GuardReason = Literal["slo", "out_of_range", "non_finite", "error"]
GUARD_REASONS: tuple[GuardReason, ...] = get_args(GuardReason)
_CPU, _MEMORY = features.INDEX["cpu_now"], features.INDEX["memory_now"]
_ZONE_SLI_LOGITS = 100.0
_HOT_CPU, _HOT_MEMORY = HOT.tolist()


class Scorer(Protocol):
    """The IRL actor, or the LPV expert."""

    def scores(self, ledger: Ledger, rows: list[int], described: Floats, now: float) -> Floats:
        """One for each of the ledger's nodes `rows`, from their features. Higher is better."""


@dataclass(frozen=True, slots=True)
class Ranking:
    scores: Floats  # one for each candidate, finite, higher is better; only their order has meaning
    policy: Policy  # who decided
    guard: GuardReason | None  # why the expert decided in the actor's place
    features: Floats  # (features, candidates), named by features.NAMES; NaN for a node that is not known

    @property
    def best(self) -> int:
        return int(self.scores.argmax())

    @property
    def expected_load(self) -> Floats:
        """Each candidate's CPU and memory with the pod on it, over allocatable: (2, candidates)."""
        return self.features[features.NOW]


class Placer:
    """Holds no state of its own, so a new model is just a new Placer on the same ledger."""

    def __init__(self, ledger: Ledger, model: Model, policy: Policy = "irl") -> None:
        self.ledger, self.model, self.policy = ledger, model, policy
        self._expert = Expert(model.controller, model.weights)
        self._failure_logged = False

    def rank(self, pod: Pod, candidates: Sequence[str], now: float) -> Ranking:
        """Reserves nothing: follow it with `ledger.pod_scored`. The pod's earlier reservation is dropped."""
        self.ledger.withdraw(pod.uid)
        return self._rank_named(pod, candidates, now)

    def preview(self, pod: Pod, candidates: Sequence[str], now: float) -> Ranking:
        """The ranking as if this pod had no node yet. Changes nothing, and may be called in a WhatIf."""
        with WhatIf(self.ledger, now) as trial:
            trial.take_away(pod.uid)
            return self._rank_named(pod, candidates, now)

    def _rank_named(self, pod: Pod, candidates: Sequence[str], now: float) -> Ranking:
        rows: list[Any] = list(map(self.ledger.nodes.known_row.get, candidates))
        if rows and None not in rows:
            return self._rank(pod, rows, now)
        # A node that the watch has not shown yet ranks in the middle: neither shunned nor swamped.
        known = np.array([row is not None for row in rows], bool)
        scores, described = np.zeros(len(rows)), np.full((len(features.NAMES), len(rows)), np.nan)
        if not known.any():
            return Ranking(scores, self.policy, None, described)
        ranking = self._rank(pod, [row for row in rows if row is not None], now)
        scores[:] = np.nextafter(np.median(ranking.scores.astype(float)), -np.inf)
        scores[known], described[:, known] = ranking.scores, ranking.features
        return Ranking(scores, ranking.policy, ranking.guard, described)

    def _rank(self, pod: Pod, rows: list[int], now: float) -> Ranking:
        described = features.describe(self.ledger, pod, rows, now)
        if self.policy == "lpv":
            return self._expert_ranking(rows, described, now, None)
        try:
            logits = self.model.actor.scores(self.ledger, rows, described, now)
        except Exception:  # whatever is wrong with the actor, the pod still needs a node
            if not self._failure_logged:
                logger.exception("The actor failed, so the LPV expert decides")
                self._failure_logged = True
            return self._expert_ranking(rows, described, now, "error")
        if not math.isfinite(logits @ logits):
            return self._expert_ranking(rows, described, now, "non_finite")
        slis_broken = self.ledger.summary(now).slis_broken  # the actor has no feature for the optional SLIs
        if slis_broken:
            logits = logits - _ZONE_SLI_LOGITS * self.ledger.nodes.table[rows, ZONE_SLI_EXCESS] ** 2
        best = int(logits.argmax())
        chosen = described[:, best].tolist()
        if not self.model.actor.knows(chosen):
            return self._expert_ranking(rows, described, now, "out_of_range")
        if (strain := self._strain(rows[best], chosen)) > 1:
            expert = self._expert_ranking(rows, described, now, "slo")
            if self._strain(rows[expert.best], described[:, expert.best].tolist()) < strain:
                return expert
        elif slis_broken:
            logits = logits - (np.ptp(logits) + 1) * (self.ledger.nodes.table[rows, SLI_EXCESS] > 0)
        return Ranking(logits, "irl", None, described)

    def _expert_ranking(
        self, rows: list[int], described: Floats, now: float, reason: GuardReason | None
    ) -> Ranking:
        scores = self._expert.scores(self.ledger, rows, described, now)
        if not math.isfinite(scores.sum()):
            scores = np.nan_to_num(scores, nan=-1e30, posinf=-1e30, neginf=-1e30)
        return Ranking(scores, "lpv", reason, described)

    def _strain(self, row: int, candidate: list[float]) -> float:
        """The node's worst indicator with the pod on it, over its objective: above 1 breaks an SLO."""
        excess = self.ledger.nodes.table.item(row, SLI_EXCESS)
        return max(candidate[_CPU] / _HOT_CPU, candidate[_MEMORY] / _HOT_MEMORY, excess and 1 + excess)
