"""Where the replacements of a draining node's replicas are meant to go.

An autoscaler drains a node because, by their requests, its pods fit on certain others. A replacement that
takes room meant for another leaves that one without, and a node is bought for it. Karpenter names its plan in
Events, but only a few a second. For every other pod, the plan is worked out as both autoscalers do it.
"""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from plimsoll_policy.load.forecast import PODS, REQUEST
from plimsoll_policy.load.newcomers import requests
from plimsoll_policy.load.nodes import CAPACITY, LEAVING, PER_SLOT, Nodes
from plimsoll_policy.load.pods import Pods
from plimsoll_policy.load.records import PAIR, Floats, Pod

AWAITED_SECONDS = 120.0  # after a pod has gone, for its replacement
LONGEST_DRAIN = 1800.0  # a node that keeps its pods for longer was only cordoned
MAX_DISPLACED = 256  # a plan for more would keep the scheduler waiting
_SLACK = 1e-5  # sums of requests leave a rounding error


@dataclass(slots=True, kw_only=True, eq=False)
class Displaced:
    uid: str
    workload: str
    source: str
    request: tuple[float, float]
    nominated: str = ""  # the node that Karpenter named
    target: str = ""  # and the one in the plan, if any has room
    gone: bool = False
    expires_at: float = np.inf


class Drains:
    def __init__(self, nodes: Nodes, pods: Pods) -> None:
        self._nodes, self._pods = nodes, pods
        self.by_workload: dict[str, list[Displaced]] = {}
        self._by_uid: dict[str, Displaced] = {}
        self._early: dict[str, str] = {}  # by UID, nominations of pods whose node is not known to drain
        self._just_gone: dict[str, list[Displaced]] = {}  # by workload, since the last `expire`
        self._planned = True

    def began(self, name: str) -> None:
        pods = self._pods
        hosted = (pods.node[: pods.end] == self._nodes.row[name]) & pods.live[: pods.end]
        for row in np.flatnonzero(hosted & (pods.started_at[: pods.end] < np.inf)):  # so, no reservation
            if displaced := self._described(pods.key[row]):
                self._add(displaced)

    def called_off(self, name: str) -> None:
        for displaced in list(self._by_uid.values()):
            if displaced.source == name and not displaced.gone:
                self._drop(displaced)

    def node_gone(self, name: str) -> None:
        """A node that goes right after its pods was drained, though no taint was seen."""
        self._planned = False
        for some in self._just_gone.values():
            for displaced in [each for each in some if each.source == name]:
                some.remove(displaced)
                self._add(displaced)

    def nominated(self, uid: str, node: str) -> None:
        """It may be heard of before the taint on the pod's node is."""
        if displaced := self._by_uid.get(uid):
            displaced.nominated, self._planned = node, False
        elif uid in self._pods.row:
            self._early[uid] = node
            if len(self._early) > MAX_DISPLACED:
                del self._early[next(iter(self._early))]

    def pod_gone(self, uid: str, now: float) -> None:
        if displaced := self._by_uid.get(uid) or self._described(uid):
            displaced.gone, displaced.expires_at = True, now + AWAITED_SECONDS
            if uid not in self._by_uid:
                self._just_gone.setdefault(displaced.workload, []).append(displaced)

    def replaced(self, pod: Pod, node: str) -> None:
        """A new pod was bound."""
        if waiting := self._replaced_by(pod):
            self._drop(min(waiting, key=lambda each: each.target != node))
        elif gone := self._just_gone.get(pod.workload):
            gone.pop()

    def expire(self, now: float) -> None:
        self._just_gone.clear()
        for displaced in list(self._by_uid.values()):
            displaced.expires_at = min(displaced.expires_at, now + LONGEST_DRAIN)
            if displaced.expires_at < now:
                self._drop(displaced)

    def node_came(self) -> None:
        self._planned = False

    def plan_for(self, pod: Pod, rows: list[int]) -> tuple[list[int], Floats] | None:
        """None, unless the new pod replaces a displaced one.

        Returns the nodes that Karpenter named for it, and the requests that `rows` owe to other pods.
        """
        if not (own := self._replaced_by(pod)):
            return None
        if not self._planned:
            self._plan()
        known, owed = self._nodes.known_row, np.zeros((self._nodes.end, PAIR))
        mine = {each.target: each for each in own}  # on each node, it may take the place of one of its own
        for displaced in self._by_uid.values():
            if displaced.target in known and mine.get(displaced.target) is not displaced:
                owed[known[displaced.target]] += displaced.request
        return [known[each.nominated] for each in own if each.nominated in known], owed[rows].T - _SLACK

    def _replaced_by(self, pod: Pod) -> list[Displaced]:
        """Of its workload's displaced pods, those nearest in size, since shards may differ."""
        if not (waiting := self.by_workload.get(pod.workload)):
            return []
        waiting = [each for each in waiting if each.gone] or waiting
        own, sizes = np.array(requests(pod)), np.array([each.request for each in waiting])
        apart = (abs(sizes - own) / (sizes + own + _SLACK)).sum(1)
        return list(compress(waiting, apart <= apart.min() + _SLACK))

    def _plan(self) -> None:
        """The largest pod first, on the oldest node that has room for it."""
        nodes, self._planned = self._nodes, True
        rows = np.fromiter(nodes.known_row.values(), np.intp)
        rows = rows[nodes.table[rows, LEAVING] == 0]
        slots = 1 / np.maximum(nodes.table[rows, PER_SLOT], 1e-9) - nodes.table[rows, PODS]
        room = (nodes.table[rows, CAPACITY] - nodes.table[rows, REQUEST]).T.copy() + _SLACK
        place = {nodes.key[row]: at for at, row in enumerate(rows.tolist())}
        for each in sorted(
            self._by_uid.values(), key=lambda each: (each.nominated in place, each.request), reverse=True
        ):
            fits = np.flatnonzero((room[0] >= each.request[0]) & (room[1] >= each.request[1]) & (slots > 0.5))
            at = place.get(each.nominated, int(fits[0]) if len(fits) else None)
            each.target = "" if at is None else nodes.key[rows[at]]
            if at is not None:
                room[:, at] -= each.request
                slots[at] -= 1

    def _described(self, uid: str) -> Displaced | None:
        """None for a pod that is no replica, since nothing is known to replace it."""
        row = self._pods.row[uid]
        node, (workload, revision, *_) = self._nodes.key[self._pods.node[row]], self._pods.declared[row]
        if not revision:
            return None
        cpu, memory = self._pods.request[row].tolist()
        nominated = self._early.pop(uid, "")
        return Displaced(uid=uid, workload=workload, source=node, request=(cpu, memory), nominated=nominated)

    def _add(self, displaced: Displaced) -> None:
        if displaced.uid not in self._by_uid and len(self._by_uid) < MAX_DISPLACED:
            self._by_uid[displaced.uid], self._planned = displaced, False
            self.by_workload.setdefault(displaced.workload, []).append(displaced)

    def _drop(self, displaced: Displaced) -> None:
        del self._by_uid[displaced.uid]
        self.by_workload[displaced.workload].remove(displaced)
        if not self.by_workload[displaced.workload]:
            del self.by_workload[displaced.workload]
