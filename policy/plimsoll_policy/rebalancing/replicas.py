"""A workload's pods, as the ledger has them."""

import math
from typing import NamedTuple

from plimsoll_policy.load import Ledger

HOLD = "(held for) "  # before a moved pod's UID, it names the room that is held for its replacement


class Replica(NamedTuple):
    uid: str
    node: str
    revision: str
    started_at: float  # both are infinite until then
    ready_at: float


def replicas(ledger: Ledger, workload: str, *, started_after: float = -math.inf) -> list[Replica]:
    """Also those that have been scored, and not yet bound."""
    pods, found = ledger.pods, []
    profile = pods.profiles.row.get(workload, -1)
    (rows,) = (pods.profile[: pods.end] == profile).nonzero()
    for row in rows[pods.live[rows] & (pods.started_at[rows] > started_after)].tolist():
        if not (uid := pods.key[row]).startswith(HOLD):
            node, revision = ledger.nodes.key[pods.node[row]], pods.declared[row][1]
            found.append(Replica(uid, node, revision, pods.started_at.item(row), pods.ready_at.item(row)))
    return found
