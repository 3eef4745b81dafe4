"""Holds room for each move's replacement, and ranks its target first."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from plimsoll_policy.load import Ledger, Pod
from plimsoll_policy.placement import Placer, Ranking
from plimsoll_policy.rebalancing.journal import Journal, Move
from plimsoll_policy.rebalancing.replicas import HOLD, replicas


class Steering:
    def __init__(self, ledger: Ledger, journal: Journal) -> None:
        self._ledger, self._journal = ledger, journal
        self._awaited: dict[str, Move] = {}  # by workload, while the replacement has no node
        self._claimed: dict[str, str] = {}  # by workload, the UID of the first new pod to be ranked

    def hold_room(self, now: float) -> None:
        """Follows the journal. Call it more often than reservations lapse."""
        ledger = self._ledger
        for move in self._awaited.values():
            ledger.withdraw(HOLD + move.pod.uid)
        self._awaited, self._claimed = {}, {}
        for move in self._journal.open():
            workload = move.pod.workload
            newer = [one.uid for one in replicas(ledger, workload, started_after=move.newest_start)]
            if not newer:
                self._awaited[workload] = move
                ledger.pod_scored(replace(move.pod, uid=HOLD + move.pod.uid), move.target, now)
            elif all(uid in ledger.reserved for uid in newer):
                self._awaited[workload], self._claimed[workload] = move, newer[0]

    def move_of(self, pod: Pod) -> Move | None:
        """The move whose replacement this is. Only one pod is, or a scale-up would pile onto the target."""
        move = self._awaited.get(pod.workload)
        return move if move and self._claimed.setdefault(pod.workload, pod.uid) == pod.uid else None

    def rank(self, placer: Placer, pod: Pod, candidates: Sequence[str], now: float) -> Ranking:
        """As `placer.rank`, but a replacement has its target first, and the node that it left last."""
        move = self.move_of(pod)
        if move is None:
            return placer.rank(pod, candidates, now)
        self._ledger.withdraw(HOLD + move.pod.uid)
        ranking, names = placer.rank(pod, candidates, now), np.array(candidates)
        target, source = (names == move.target) & ~ranking.overloaded, names == move.source
        scores = ranking.scores + (1.0 * target - source) * (np.ptp(ranking.scores) + 1)
        return replace(ranking, scores=scores, overloaded=ranking.overloaded | source)
