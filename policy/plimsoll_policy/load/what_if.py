"""Tentative changes to the ledger, which are undone exactly."""

from contextlib import ExitStack

from plimsoll_policy.load.forecast import FOOTPRINT, VARIANCE
from plimsoll_policy.load.ledger import Ledger
from plimsoll_policy.load.nodes import STARTING
from plimsoll_policy.load.pods import as_carried
from plimsoll_policy.load.records import Pod


class WhatIf(ExitStack):
    """Inside `with WhatIf(ledger, now) as trial`, views and `Placer.preview` see the trial's changes.

    Trials may nest. The ledger must get no event meanwhile, so never await inside one.
    """

    def __init__(self, ledger: Ledger, now: float) -> None:
        super().__init__()
        self._ledger, self._now = ledger, now
        ledger.summary(now)  # or it might be taken during the trial, and outlive it

    def take_away(self, uid: str) -> None:
        """Does nothing if the pod is not there."""
        pods = self._ledger.pods
        row = pods.row.get(uid)
        if row is not None and pods.live[row]:
            pods.live[row] = False
            self.callback(pods.live.__setitem__, row, True)
            self._count(pods.record(row), int(pods.node[row]), -1)
            self._ledger.unload(row)

    def add(self, pod: Pod, node: str) -> None:
        """A new pod like this one starts on a known node."""
        pods, row = self._ledger.pods, self._ledger.nodes.known_row[node]
        newcomer = pods.newcomers.expect(pod, self._now)
        footprint = newcomer.faded.copy()
        footprint[VARIANCE] *= 2 * self._count(pod, row, +1) - 1
        self._ledger.nodes.table[row, FOOTPRINT] += as_carried(footprint)
        self._ledger.nodes.table[row, STARTING] += newcomer.startup

    def _count(self, pod: Pod, node: int, change: int) -> int:
        nodes, count = self._ledger.nodes, self._ledger.pods.count
        for column in nodes.table, nodes.background, nodes.doubt, nodes.remaining:
            self.callback(column.__setitem__, node, column[node].copy())
        self.callback(count, pod.workload, pod.revision, node, -change)
        return count(pod.workload, pod.revision, node, change)
