"""The features that the goal `pack` adds. They look at requests, as an autoscaler does."""

import numpy as np

from plimsoll_policy.load import Ledger, Pod
from plimsoll_policy.load.records import CPU, Floats
from plimsoll_policy.placement import features
from plimsoll_policy.placement.features import INDEX

OWN = (
    *features.both("margin"),  # from the load over the pod's life to the hot line
    "harm",  # over the pod's life, and not as a logarithm
    "fullness",  # the mean of the node's requested shares, with the pod
    "lopsided",  # the gap between them, which strands the resource that is less in demand
    "filling",  # what the pod adds to the risk that the node runs hot once others have filled it
    "crowding",  # the node's share of the revision's replicas so far, which would fail with it
)
NAMES = (*features.NAMES, *OWN)
_REQUESTED = features.pair("requested")
_FILLERS_VARIANCE = 0.1**2  # of the CPU load of a node's worth of pods that have yet to come


def describe(ledger: Ledger, pod: Pod, rows: list[int], now: float, table: Floats | None = None) -> Floats:
    """As `features.describe`, with a row for each of NAMES."""
    described = features.describe(ledger, pod, rows, now, table)
    requested, ratio = described[_REQUESTED], min(float(ledger.summary(now).use_per_request), 1)
    most, least = requested.max(0), requested.min(0)

    # The room that is left will go to average pods. One that uses less of its request cools the node.
    room = np.maximum(1 - most, 0)
    spread = np.sqrt(described[INDEX["cpu_spread_life"]] ** 2 + _FILLERS_VARIANCE * room)
    margin = ledger.hot_column - described[features.LIFE]
    danger = (ratio * room - margin[CPU]) / spread
    excess = described[INDEX["cpu_pod"]] - ratio * described[INDEX["cpu_pod_request"]]
    excess += described[INDEX["cpu_pod_spread"]] ** 2 / spread
    siblings = ledger.pods.by_revision.get(pod.revision, {})
    own = {
        "crowding": np.divide(features.counts(siblings, rows), sum(siblings.values()))
        if siblings
        else 0 * most,
        **dict(zip(features.both("margin"), margin, strict=True)),
        "harm": np.exp(described[INDEX["harm_life"]]),
        "fullness": (most + least) / 2,
        "lopsided": most - least,
        "filling": (1 + np.tanh(features.SLOPE * danger)) * excess / spread,
    }
    return np.concatenate((described, [own[name] for name in OWN]), dtype=np.float32)
