"""Ranks a pod's candidates: the actor proposes, and the guard may give the decision to the expert."""

import logging
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, get_args

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.load import Ledger, WhatIf
from plimsoll_policy.load.nodes import SLI_EXCESS, ZONE_SLI_EXCESS
from plimsoll_policy.load.records import Floats, Pod
from plimsoll_policy.placement import features
from plimsoll_policy.placement.actor import Actor
from plimsoll_policy.placement.expert import Expert
from plimsoll_policy.placement.goals import DESCRIBE, Goal
from plimsoll_policy.placement.model import Model
from plimsoll_policy.placement.rules import apply_rules

logger = logging.getLogger(__name__)

Policy = Literal["irl", "lpv"]
GuardReason = Literal["slo", "out_of_range", "non_finite", "error"]
GUARD_REASONS: tuple[GuardReason, ...] = get_args(GuardReason)
_ZONE_SLI_LOGITS = 100.0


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
    overloaded: NDArray[np.bool_]  # would be hot with the pod, while some other would not: these rank last

    @property
    def best(self) -> int:
        return int(self.scores.argmax())

    @property
    def expected_load(self) -> Floats:
        """Each candidate's CPU and memory with the pod on it, over allocatable: (2, candidates)."""
        return self.features[features.NOW]


class Placer:
    """Holds no state of its own, so a new model is just a new Placer on the same ledger."""

    def __init__(self, ledger: Ledger, model: Model, policy: Policy = "irl", goal: Goal = "spread") -> None:
        if goal not in get_args(Goal):
            raise ValueError(f"the goal must be spread or pack, not {goal!r}")
        self.ledger, self.model, self.goal = ledger, model, goal
        self._describe, self._expert = DESCRIBE[goal], Expert(model.controller, model.weights_for(goal))
        self._actor = model.actor_for(goal) if policy == "irl" else None
        self.policy: Policy = "irl" if self._actor else "lpv"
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
        known = np.array([row is not None for row in rows], bool)
        scores, described = np.zeros(len(rows)), np.full((len(features.NAMES), len(rows)), np.nan)
        overloaded = np.zeros(len(rows), bool)
        if not known.any():
            return Ranking(scores, self.policy, None, described, overloaded)
        ranking = self._rank(pod, [row for row in rows if row is not None], now)
        # A node that the watch has not shown yet ranks amid the cool ones: neither shunned nor swamped.
        scores[:] = np.nextafter(np.median(ranking.scores[~ranking.overloaded].astype(float)), -np.inf)
        scores[known], described[:, known] = ranking.scores, ranking.features
        overloaded[known] = ranking.overloaded
        return Ranking(scores, ranking.policy, ranking.guard, described, overloaded)

    def _rank(self, pod: Pod, rows: list[int], now: float) -> Ranking:
        table = features.node_columns(self.ledger, rows, now)
        described = self._describe(self.ledger, pod, rows, now, table)
        scores, reason = self._guarded(self._actor, rows, described, now) if self._actor else (None, None)
        policy: Policy = "irl" if self._actor and not reason else "lpv"
        if scores is None:
            scores = self._expert_scores(rows, described, now)
        scores, overloaded = apply_rules(self.ledger, pod, self.goal, rows, table, described, scores, now)
        return Ranking(scores, policy, reason, described[: len(features.NAMES)], overloaded)

    def _guarded(
        self, actor: Actor, rows: list[int], described: Floats, now: float
    ) -> tuple[Floats | None, GuardReason | None]:
        """The actor's scores, or why the expert must decide."""
        try:
            logits = actor.scores(self.ledger, rows, described, now)
        except Exception:  # whatever is wrong with the actor, the pod still needs a node
            if not self._failure_logged:
                logger.exception("The actor failed, so the LPV expert decides")
                self._failure_logged = True
            return None, "error"
        if not math.isfinite(logits @ logits):
            return None, "non_finite"
        slis_broken = self.ledger.summary(now).slis_broken  # the actor has no feature for the optional SLIs
        if slis_broken:
            logits = logits - _ZONE_SLI_LOGITS * self.ledger.nodes.table[rows, ZONE_SLI_EXCESS] ** 2
        best = int(logits.argmax())
        if not actor.knows(described[:, best]):
            return None, "out_of_range"
        if (strain := self._strain(rows[best], described[:, best])) > 1:
            expert = self._expert_scores(rows, described, now)
            best = int(expert.argmax())
            if self._strain(rows[best], described[:, best]) < strain:
                return expert, "slo"
        return logits, None

    def _expert_scores(self, rows: list[int], described: Floats, now: float) -> Floats:
        scores = self._expert.scores(self.ledger, rows, described, now)
        return (
            scores
            if math.isfinite(scores.sum())
            else np.nan_to_num(scores, nan=-1e6, posinf=-1e6, neginf=-1e6)
        )

    def _strain(self, row: int, candidate: Floats) -> float:
        """The node's worst indicator with the pod on it, over its objective: above 1 breaks an SLO."""
        excess: float = self.ledger.nodes.table.item(row, SLI_EXCESS)
        loads: list[float] = list(
            map(operator.truediv, candidate[features.NOW].tolist(), self.ledger.hot.tolist())
        )
        return max(*loads, excess and 1 + excess)
