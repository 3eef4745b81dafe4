"""When Karpenter and Cluster Autoscaler add and remove nodes. The simulator and the sandbox share this.

Both judge by requests alone. Amounts have three rows: cores, bytes and pods.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from plimsoll_traces.base import Flags, Floats, Ints

_MOST_TRIED = 100  # nodes in one round, as both autoscalers bound their search


@dataclass(frozen=True, kw_only=True)
class Autoscaler:
    name: str
    boot_seconds: float
    drain_under: float = math.inf  # the share of a node that its requests must stay under
    unneeded_seconds: float = 0  # how long a node must have been removable
    pause_seconds: float = 0  # nothing is removed for this long after a node was added
    share_at_once: float = 1  # of the nodes, rounded up
    most_at_once: int = _MOST_TRIED
    evicts: tuple[str, ...] = (
        "",
        "opted out",
        "system-critical",
    )  # of the reasons that `why_unmovable` gives


KARPENTER = Autoscaler(
    name="karpenter", boot_seconds=60, share_at_once=0.1, evicts=(*Autoscaler.evicts, "using local storage")
)
CLUSTER_AUTOSCALER = Autoscaler(
    name="cluster-autoscaler",
    boot_seconds=120,
    drain_under=0.5,
    unneeded_seconds=600,
    pause_seconds=600,
    most_at_once=10,
)
AUTOSCALERS = {autoscaler.name: autoscaler for autoscaler in (KARPENTER, CLUSTER_AUTOSCALER)}


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """Some nodes, and the pods that might need another one: so, no DaemonSet's."""

    names: Sequence[Hashable]
    capacity: Floats  # (3, nodes)
    room: Floats  # (3, nodes): what the requests leave
    needs: Floats  # (pods, 3)
    host: Ints  # (pods,): -1 if it is waiting
    group: Ints  # (pods,): its row of `allowed`
    allowed: Flags  # (groups, nodes)

    def first_fit(self, pod: int, room: Floats, nodes: Ints) -> int:
        """Takes the pod's needs from the first of `nodes` that fits, whose room is given. -1 if none does."""
        cpu, memory, _ = self.needs[pod].tolist()
        fits = (room[0] >= cpu) & (room[1] >= memory) & (room[2] >= 1) & self.allowed[self.group[pod], nodes]
        if not len(fits) or not fits[first := int(fits.argmax())]:
            return -1
        room[:, first] -= self.needs[pod]
        return int(nodes[first])

    def largest_first(self, pods: Ints) -> list[int]:
        shares = self.needs[pods, :2] / self.capacity[:2].max(axis=1)
        return list(pods[np.argsort(-shares.max(axis=1), kind="stable")].tolist())


class Planner:
    """One autoscaler's decisions, and what it remembers between them."""

    def __init__(self, autoscaler: Autoscaler) -> None:
        self.autoscaler = autoscaler
        self.unneeded_since: dict[Hashable, float] = {}  # by name
        self._added_at = -math.inf

    def nodes_to_add(self, snapshot: Snapshot, *, present: Ints, spare: Ints, now: float) -> list[int]:
        """The first `spare` nodes that hold the waiting pods for which the `present` ones have no room."""
        nodes = np.concatenate((present, spare))
        room, waiting = snapshot.room[:, nodes], np.flatnonzero(snapshot.host < 0)
        taken = {snapshot.first_fit(pod, room, nodes) for pod in snapshot.largest_first(waiting)}
        if added := [node for node in spare.tolist() if node in taken]:
            self._added_at = now
        return added

    def nodes_to_drain(self, snapshot: Snapshot, *, ready: Flags, pinned: Flags, now: float) -> list[int]:
        """Of the `ready` nodes, but for those `pinned` by a pod that may not be evicted."""
        rules, names = self.autoscaler, snapshot.names
        budget = min(math.ceil(rules.share_at_once * ready.sum()), rules.most_at_once)
        requested = (1 - snapshot.room[:2] / snapshot.capacity[:2]).max(axis=0)
        candidates = np.flatnonzero(ready & ~pinned & (requested < rules.drain_under))
        # Those that are already waiting to go keep their turn, and then the fewest evictions come first.
        since = np.array([self.unneeded_since.get(names[node], now) for node in candidates.tolist()])
        pods = np.bincount(snapshot.host[snapshot.host >= 0], minlength=len(names))
        candidates = candidates[np.lexsort((requested[candidates], pods[candidates], since))]
        targets = np.flatnonzero(ready)
        targets = targets[np.argsort(-requested[targets], kind="stable")]
        unneeded = _removable(
            snapshot, candidates, targets, _MOST_TRIED if rules.unneeded_seconds else budget
        )
        self.unneeded_since = {names[node]: self.unneeded_since.get(names[node], now) for node in unneeded}
        if now - self._added_at < rules.pause_seconds:
            return []
        due = [node for node in unneeded if now - self.unneeded_since[names[node]] >= rules.unneeded_seconds]
        for node in due[:budget]:
            del self.unneeded_since[names[node]]
        return due[:budget]


def _removable(snapshot: Snapshot, candidates: Ints, targets: Ints, most: int) -> list[int]:
    """Candidates that can go together, since all their pods fit on the other targets."""
    room = snapshot.room[:, targets]
    hopeful = _may_fit_elsewhere(snapshot, room)
    removable: list[int] = []
    needed: set[int] = set()
    for node in candidates[hopeful[candidates]][:_MOST_TRIED].tolist():
        if len(removable) == most:
            break
        if node in needed:
            continue
        trial, homes = np.where(targets == node, 0, room), set()
        for pod in snapshot.largest_first(np.flatnonzero(snapshot.host == node)):
            homes.add(snapshot.first_fit(pod, trial, targets))
            if -1 in homes:
                break
        else:
            room, needed = trial, needed | homes
            removable.append(node)
    return removable


def _may_fit_elsewhere(snapshot: Snapshot, room: Floats) -> Flags:
    """A quick test that rules out most nodes of a full cluster: is there a gap for each of their pods?"""
    order = np.argsort(-room[0])
    most_memory = np.concatenate(([-1.0], np.maximum.accumulate(room[1, order])))
    gaps = np.searchsorted(-room[0, order], -snapshot.needs[:, 0], side="right")
    stuck = snapshot.host[(most_memory[gaps] < snapshot.needs[:, 1]) & (snapshot.host >= 0)]
    return np.asarray(np.bincount(stuck, minlength=len(snapshot.names)) == 0)
