"""The features that the goal `pack` adds. They look at requests, as an autoscaler does."""

import numpy as np

from plimsoll_policy.load import Ledger, Pod
from plimsoll_policy.load.nodes import SCALES
from plimsoll_policy.load.records import CPU, Floats
from plimsoll_policy.placement import features

OWN = (
    *features.both("margin"),  # from the load over the pod's life to the hot line
    "harm",  # over the pod's life, and not as a logarithm
    "fullness",  # the mean of the node's requested shares, with the pod
    "lopsided",  # the gap between them, which strands the resource that is less in demand
    "filling",  # what the pod adds to the risk that the node runs hot once others have filled it
    "crowding",  # the node's share of the revision's replicas so far, which would fail with it
)
NAMES = (*features.NAMES, *OWN)
_ROW = {name: row for row, name in enumerate(NAMES)}
_MARGIN = slice(_ROW["cpu_margin"], _ROW["memory_margin"] + 1)
# Arrays, because NumPy takes as long to convert a Python number as to do the sum.
_ZERO, _HALF, _ONE = (np.array(number, np.float32) for number in (0, 0.5, 1))
# Of the CPU load of a node's worth of pods yet to come, times its cores: a tenth of a node of 16, and more
# of a small one, where few pods have to average out.
_FILLERS_VARIANCE = np.array(16 * 0.1**2, np.float32)


def describe(ledger: Ledger, pod: Pod, rows: list[int], now: float, table: Floats | None = None) -> Floats:
    """As `features.describe`, with a row for each of NAMES."""
    table = features.node_columns(ledger, rows, now) if table is None else table
    out = np.zeros((len(NAMES), len(rows)), np.float32)
    out[: len(features.NAMES)] = features.describe(ledger, pod, rows, now, table)
    ratio = np.array(min(ledger.summary(now).use_per_request, 1), np.float32)
    cpu, memory = out[_ROW["cpu_requested"]], out[_ROW["memory_requested"]]
    most, least = np.maximum(cpu, memory), np.minimum(cpu, memory)
    np.multiply(most + least, _HALF, out=out[_ROW["fullness"]])
    np.subtract(most, least, out=out[_ROW["lopsided"]])
    np.exp(out[_ROW["harm_life"]], out=out[_ROW["harm"]])
    margin = np.subtract(ledger.hot_column, out[features.LIFE], out=out[_MARGIN])

    # The room that is left will go to average pods. One that uses less of its request cools the node.
    room = np.maximum(_ONE - most, _ZERO)
    spread = np.sqrt(np.square(out[_ROW["cpu_spread_life"]]) + _FILLERS_VARIANCE * room * table[SCALES][CPU])
    danger = (ratio * room - margin[CPU]) / spread
    excess = out[_ROW["cpu_pod"]] - ratio * out[_ROW["cpu_pod_request"]]
    excess += np.square(out[_ROW["cpu_pod_spread"]]) / spread
    np.divide((_ONE + np.tanh(features.SLOPE * danger)) * excess, spread, out=out[_ROW["filling"]])

    if siblings := ledger.pods.by_revision.get(pod.revision):
        out[_ROW["crowding"]] = features.counts(siblings, rows) / sum(siblings.values())
    return out
