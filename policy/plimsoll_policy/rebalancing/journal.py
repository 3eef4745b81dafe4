"""Recent moves, how each one ended, and the caps and brakes that follow from them."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from plimsoll_policy.load import Pod
from plimsoll_policy.load.history import HOUR
from plimsoll_policy.rebalancing.rules import Rules, WhyNot

Outcome = Literal["open", "helped", "futile", "unready", "refused"]


@dataclass(kw_only=True)
class Move:
    pod: Pod
    source: str
    target: str
    at: float
    newest_start: float  # among its workload's pods: one that starts later is the replacement
    helps_below: float  # the source's strain
    outcome: Outcome = "open"


class Journal:
    """All that one leader must hand to the next."""

    def __init__(self, rules: Rules) -> None:
        self.moves: list[Move] = []
        self._rules = rules

    def forget_old(self, now: float) -> None:
        rules = self._rules
        kept = {"refused": rules.retry_refused_seconds, "open": float("inf")}
        self.moves = [m for m in self.moves if now - m.at < kept.get(m.outcome, rules.remember_seconds)]

    def open(self) -> list[Move]:
        return [move for move in self.moves if move.outcome == "open"]

    def brake(self, now: float) -> WhyNot | None:
        """A pause for the whole cluster. It lifts as the failures grow an hour old."""
        return _cluster_brake(self._last_hour(now))

    def room(self, node: str, now: float, *, nodes: int) -> tuple[int, WhyNot | None]:
        """How many moves may start from a node, and why if it is none."""
        rules, recent = self._rules, self._last_hour(now)
        own = Counter(move.outcome for move in recent if move.source == node)
        if own["open"]:
            return 0, WhyNot.UNDER_WAY
        if brake := _cluster_brake(recent) or (own["futile"] >= 3 and WhyNot.NOT_HELPING):
            return 0, brake
        if own.total() >= rules.node_cap:
            return 0, WhyNot.NODE_CAP
        least, most = rules.cluster_cap_bounds
        hourly = min(max(nodes, least), most)
        left = min(hourly - len(recent), hourly // 3 - len(self.open()))
        return (min(left, rules.node_cap - own.total()), None) if left > 0 else (0, WhyNot.CLUSTER_CAP)

    def why_wait(self, workload: str, now: float) -> str | None:
        own = [move for move in self.moves if move.pod.workload == workload]
        outcomes = {move.outcome for move in own}
        namespace = _namespace(workload)
        brakes = _brakes([m for m in self._last_hour(now) if _namespace(m.pod.workload) == namespace])
        reasons = {
            "of a workload that is being moved": "open" in outcomes,
            "of a workload whose last move was called off": "refused" in outcomes,
            "of a workload whose last replacement did not become ready": "unready" in outcomes,
            "of a workload that has had its moves for this hour": (
                sum(now - move.at < HOUR for move in own) >= self._rules.workload_cap
            ),
            "in a namespace whose last replacements did not become ready": "unready" in brakes,
            "in a namespace whose last moves did not help": "futile" in brakes,
        }
        return next((reason for reason, applies in reasons.items() if applies), None)

    def barred(self, workload: str) -> set[str]:
        """Nodes that the workload has left, and those that are still to receive a pod."""
        left = {m.source for m in self.moves if m.pod.workload == workload and m.outcome != "refused"}
        return left | {move.target for move in self.open()}

    def _last_hour(self, now: float) -> list[Move]:
        return [move for move in self.moves if now - move.at < HOUR and move.outcome != "refused"]


def _cluster_brake(recent: list[Move]) -> WhyNot | None:
    """One namespace's failures pause only its own moves."""
    for outcome, why in _brakes(recent).items():
        if len({_namespace(move.pod.workload) for move in recent if move.outcome == outcome}) > 1:
            return why
    return None


def _brakes(recent: list[Move]) -> dict[Outcome, WhyNot]:
    """The failures that there are too many of among these moves."""
    ended = Counter([move.outcome for move in recent])
    brakes: dict[Outcome, WhyNot] = {}
    if ended["unready"] >= max(2, ended["helped"] / 2):
        brakes["unready"] = WhyNot.NOT_READY
    if ended["futile"] >= max(4, ended["helped"] + 1):
        brakes["futile"] = WhyNot.NOT_HELPING
    return brakes


def _namespace(workload: str) -> str:
    return workload.partition("/")[0]
