"""Watches for nodes that stay hot, and sees each move through. It is told the time, and does no I/O."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from plimsoll_policy.load import Ledger, Pod, node_loads, node_pods
from plimsoll_policy.load.forecast import HORIZONS
from plimsoll_policy.load.nodes import CAPACITY, LEAVING
from plimsoll_policy.load.records import Floats
from plimsoll_policy.load.views import NodeLoads, PodLoad
from plimsoll_policy.placement import Placer
from plimsoll_policy.rebalancing.heat import HotSpell
from plimsoll_policy.rebalancing.journal import Journal, Move, Outcome
from plimsoll_policy.rebalancing.planning import MayGo, Planner, Step
from plimsoll_policy.rebalancing.replicas import replicas
from plimsoll_policy.rebalancing.rules import Rules, WhyNot
from plimsoll_policy.rebalancing.steering import Steering

# Heat is taken to last unless the top of the forecast's range is under the line in a quarter of an hour.
# The mean alone would wait too long: it expects every surprise to fade, and a third or more do not.
_SOON, _DEVIATIONS = int(np.searchsorted(HORIZONS, 900)), 3.0

Exemption = Callable[[Pod], str | None]


@dataclass(kw_only=True)
class Finding:
    """What is to be done about one hot node."""

    node: str
    load: Floats  # (CPU, memory) over allocatable
    pods: list[PodLoad]
    moves: list[Move] = field(default_factory=list)  # that may start now; a cure may need later ones too
    why_not: WhyNot | None = None
    staying: dict[str, str] = field(default_factory=dict)  # by UID, why a pod cannot be moved


class Rebalancer:
    planner = Planner  # a benchmark swaps it

    def __init__(self, ledger: Ledger, rules: Rules) -> None:
        self.ledger, self.rules, self.journal = ledger, rules, Journal(rules)
        self.steering = Steering(ledger, self.journal)
        self.rank = self.steering.rank  # in place of `Placer.rank`, for every pod
        self.hot: list[str] = []  # hot for long enough, or fell silent while hot; the hottest first
        self._spells: dict[str, HotSpell] = {}
        self._silent: set[str] = set()  # these must be hot for long enough afresh
        self._stale = False  # most nodes have no fresh sample

    def step(self, placer: Placer, now: float, may_move: Callable[[Pod], bool] | None = None) -> list[Move]:
        """A whole cycle, for a caller whose evictions take place at once and never fail."""

        def exemption(pod: Pod) -> str | None:
            return "exempt" if may_move and not may_move(pod) else None

        self.settle(now)
        moves = []
        for node in self.find_hot():
            # Under great heat most nodes wait for a cap, and nobody here asks why.
            room, _ = self.journal.room(node, now, nodes=len(self.ledger.nodes.known_row))
            begun = self.review(placer, node, now, exemption=exemption).moves if room else []
            self.begin(begun, now)
            moves += begun
        return moves

    def find_hot(self) -> list[str]:
        """Renews `hot`. Returns those to look at now, which leaves out any whose latest sample is cool."""
        ledger, nodes = self.ledger, self.ledger.nodes
        fresh = np.flatnonzero(nodes.measured[: nodes.end])
        self._stale = 2 * len(fresh) < len(nodes.known_row)
        over = fresh[(nodes.sample[fresh] > nodes.table[fresh, CAPACITY] * ledger.hot).any(1)]
        names = {nodes.key[row] for row in over.tolist()} | self._spells.keys() | self._silent
        loads = node_loads(ledger, sorted(names))
        over_line, spells, silent = self._over_line(loads), {}, set()
        strain, self.hot, pressing = over_line.max(1), [], []
        for at in np.argsort(-strain, kind="stable").tolist():
            name = loads.names[at]
            if np.isnan(loads.measured[at, 0]):
                silent.add(name)
                self.hot.append(name)
                pressing.append(name)
            elif name in self._spells or strain[at] > 1:
                spell = self._spells.get(name) or HotSpell(
                    since=float(nodes.window_start[nodes.row[name]]),
                    window_seconds=self.rules.hot_for_seconds,
                )
                spell.add(over_line[at], float(loads.sampled_at[at]))
                if not spell.over:
                    spells[name] = spell
                if spell.lasting:
                    self.hot.append(name)
                if spell.lasting and strain[at] > 1:
                    pressing.append(name)
        self._spells, self._silent = spells, silent
        return pressing

    def review(
        self, placer: Placer, node: str, now: float, *, exemption: Exemption, may_go: MayGo = lambda *_: True
    ) -> Finding:
        """Changes nothing. `exemption` and `may_go` add what only Kubernetes knows of pods and nodes."""
        loads = node_loads(self.ledger, [node])
        pods = [load for load in node_pods(self.ledger, node) if load.pod.uid not in self.ledger.reserved]
        finding = Finding(node=node, load=(loads.expected / loads.capacity)[0], pods=pods)
        room, capped = self.journal.room(node, now, nodes=len(self.ledger.nodes.known_row))
        finding.why_not = self._why_leave_alone(loads) or capped
        if finding.why_not:
            return finding

        for load in pods:
            if why := exemption(load.pod) or self._why_stay(load, now):
                finding.staying[load.pod.uid] = why
        movable = [load for load in pods if load.pod.uid not in finding.staying]
        barred = {load.pod.workload: self.journal.barred(load.pod.workload) for load in movable}
        planner = self.planner(
            placer, node, lambda pod, to: to not in barred[pod.workload] and may_go(pod, to), now
        )
        steps = planner.cure(movable, most=self.rules.most_for_a_cure)
        finding.staying |= dict.fromkeys(planner.homeless, "without a node that has room and would stay cool")
        finding.why_not = None if steps else WhyNot.NO_CURE
        for step in steps:
            workloads = {move.pod.workload for move in finding.moves}
            if len(workloads) < room and step.load.pod.workload not in workloads:
                finding.moves.append(self._move(loads, step, now))
        return finding

    def begin(self, moves: list[Move], now: float) -> None:
        """Call it before evicting."""
        self.journal.moves += moves
        self.steering.hold_room(now)

    def still_needed(self, move: Move) -> bool:
        ends = node_loads(self.ledger, [move.source, move.target])
        if len(ends.names) < 2 or ends.leaving.any() or np.isnan(ends.measured).any():
            return False
        self.find_hot()
        return move.source in self.hot and bool(self._strain(ends)[1] <= 1)

    def brake(self, now: float) -> WhyNot | None:
        """Why no move may start anywhere."""
        return WhyNot.STALE if self._stale else self.journal.brake(now)

    def settle(self, now: float) -> list[Move]:
        """Gives each open move that has ended its outcome, and returns those."""
        ended = []
        for move in self.journal.open():
            move.outcome = self._outcome(move, now)
            if move.outcome != "open":
                ended.append(move)
        self.journal.forget_old(now)
        self.steering.hold_room(now)
        return ended

    def _move(self, source: NodeLoads, step: Step, now: float) -> Move:
        """It has helped if the node cools, or if it sheds at least a quarter of what left it."""
        pod, line = step.load.pod, source.capacity * self.ledger.hot
        return Move(
            pod=pod,
            source=source.names[0],
            target=step.target,
            at=now,
            newest_start=max(one.started_at for one in replicas(self.ledger, pod.workload)),
            helps_below=max(float(((source.expected - step.load.present / 4) / line).max()), 1),
        )

    def _outcome(self, move: Move, now: float) -> Outcome:
        pods = replicas(self.ledger, move.pod.workload)
        stayed = any(one.uid == move.pod.uid and one.started_at <= move.newest_start for one in pods)
        ready = [one for one in pods if one.started_at > move.newest_start and one.ready_at < math.inf]
        source, late = node_loads(self.ledger, [move.source]), now - move.at > self.rules.ready_within_seconds
        if not ready or stayed:
            return "open" if not late else "refused" if stayed or not pods else "unready"
        first = min(ready, key=lambda one: one.started_at)
        if not late and (source.sampled_at <= first.ready_at).any():
            return "open"
        failed = first.node == move.source or (self._strain(source) > move.helps_below).any()
        return "futile" if failed else "helped"

    def _strain(self, loads: NodeLoads) -> Floats:
        strain: Floats = self._over_line(loads).max(1)
        return strain

    def _over_line(self, loads: NodeLoads) -> Floats:
        """Above 1, a resource is hot both by its sample and without the pods that have ended since."""
        line = loads.capacity * self.ledger.hot
        return np.nan_to_num(np.minimum(loads.measured, loads.expected) / line)

    def _why_leave_alone(self, node: NodeLoads) -> WhyNot | None:
        if self._stale or np.isnan(node.measured).any():
            return WhyNot.STALE
        if node.leaving.any():
            return WhyNot.DRAINING
        highest = (node.forecast + _DEVIATIONS * np.sqrt(node.variance))[:, :, _SOON]
        passing = (highest <= node.capacity * self.ledger.hot).all()
        return WhyNot.PASSING if passing else None

    def _why_stay(self, load: PodLoad, now: float) -> str | None:
        pod = load.pod
        if pod.finite or not pod.revision:
            return "a job" if pod.finite else "not a replica"
        if not load.measured or now - load.ready_at < self.rules.hot_for_seconds:
            return "still starting"
        pods = replicas(self.ledger, pod.workload)
        if sum(one.revision == pod.revision for one in pods) < 2:
            return "a lone replica"
        if why := self.journal.why_wait(pod.workload, now):
            return why
        if any(one.ready_at == math.inf for one in pods):
            return "of a workload that has a pod starting"
        nodes = self.ledger.nodes
        if nodes.table[nodes.find_known([one.node for one in pods]), LEAVING].any():
            return "of a workload with a pod on a draining node"
        return None
