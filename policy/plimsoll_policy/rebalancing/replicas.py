"""A workload's pods, as the ledger has them."""

from typing import NamedTuple

import numpy as np

from plimsoll_policy.load import Ledger

HOLD = "(held for) "  # before a moved pod's UID, it names the room that is held for its replacement


class Replica(NamedTuple):
    uid: str
    node: str
    revision: str
    started_at: float  # both are infinite until then
    ready_at: float


def replicas(ledger: Ledger, workload: str) -> list[Replica]:
    """Also those that have been scored, and not yet bound."""
    pods, found = ledger.pods, []
    profile = pods.profiles.row.get(workload, -1)
    for row in np.flatnonzero((pods.profile[: pods.end] == profile) & pods.live[: pods.end]).tolist():
        pod = pods.record(row)
        if not pod.uid.startswith(HOLD):
            times = float(pods.started_at[row]), float(pods.ready_at[row])
            found.append(Replica(pod.uid, pods.placed[pod.uid][0], pod.revision, *times))
    return found
