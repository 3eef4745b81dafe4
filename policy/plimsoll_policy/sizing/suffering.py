"""Which lowered pods suffer, and for how long their workloads then keep what was written."""

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.load.records import CPU, MEMORY, Floats
from plimsoll_policy.sizing.needs import Cause, Suffering

SATURATED = 0.97  # of a node's CPU
# A full node shares CPU by requests, so a pod that starves shows about its request and looks calm.
AT_ITS_REQUEST = 0.9
_LEAST_HOLD = 900.0  # seconds: long enough for an autoscaler's new nodes to stay
_HOLD_SHARES = {"cpu": 1 / 8, "memory": 1.0}  # of the time for learning
_MOST_DOUBLINGS = 3


def squeezed(
    usage: Floats, requests: Floats, written: Floats, node_load: Floats, hot: Floats
) -> NDArray[np.bool_]:
    """For each container and resource, whether its lowered request leaves it short on a full node."""
    short = np.empty(usage.shape, bool)
    short[:, CPU] = (node_load[:, CPU] >= SATURATED) & (usage[:, CPU] >= AT_ITS_REQUEST * requests[:, CPU])
    short[:, MEMORY] = (node_load[:, MEMORY] > hot[MEMORY]) & (usage[:, MEMORY] > requests[:, MEMORY])
    return short & (requests < written)


def renewed(before: Suffering | None, resource: str, cause: Cause, now: float, learn_for: float) -> Suffering:
    """A workload that suffers again soon after a hold is held for twice as long, so that nothing flaps."""
    first = max(_HOLD_SHARES[resource] * learn_for, _LEAST_HOLD)
    if before is None or now > before.until + 2**_MOST_DOUBLINGS * first:
        return Suffering(resource=resource, cause=cause, until=now + first, seconds=first)
    if now >= before.until:
        seconds = min(2 * max(before.seconds, first), 2**_MOST_DOUBLINGS * first)
        return Suffering(resource=resource, cause=cause, until=now + seconds, seconds=seconds)
    if before.until - now > before.seconds / 2:
        return before
    return Suffering(resource=resource, cause=cause, until=now + before.seconds, seconds=before.seconds)
