"""What the ledger believes, for gauges and explanations. Pairs are (cores, bytes of memory)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plimsoll_policy.load.forecast import PODS, PRESENT, REQUEST, STEPS, VARIANCE
from plimsoll_policy.load.ledger import Ledger
from plimsoll_policy.load.nodes import CAPACITY
from plimsoll_policy.load.records import UNITS, Floats, Indices, Pod

_SOON = slice(VARIANCE.start, VARIANCE.stop, STEPS)


@dataclass(frozen=True, kw_only=True)
class NodeLoads:
    names: list[str]
    capacity: Floats  # (nodes, 2)
    requested: Floats
    measured: Floats  # NaN without a fresh sample
    expected: Floats  # with the pods that no sample shows yet
    spread: Floats  # one standard deviation
    pods: Indices  # (nodes,)
    sampled_at: Floats  # 0 if it never was


@dataclass(frozen=True, kw_only=True)
class PodEstimate:
    expected: Floats  # (2,)
    spread: Floats
    observed_seconds: float  # of its workload; at 0 the estimate comes from its requests


def node_loads(ledger: Ledger, names: Sequence[str] | None = None) -> NodeLoads:
    """Every known node, or those of `names` that are known."""
    nodes = ledger.nodes
    wanted = list(nodes.row if names is None else names)
    rows = nodes.find_known(wanted)
    known = np.flatnonzero(rows >= 0)
    rows = rows[known]
    return NodeLoads(
        names=[wanted[index] for index in known.tolist()],
        capacity=nodes.table[rows, CAPACITY] * UNITS,
        requested=np.maximum(nodes.table[rows, REQUEST], 0) * UNITS,
        measured=np.where(nodes.measured[rows, None], nodes.sample[rows] * UNITS, np.nan),
        expected=np.maximum(nodes.table[rows, PRESENT], 0) * UNITS,
        spread=np.sqrt(np.maximum(nodes.table[rows, _SOON], 0)) * UNITS,
        pods=nodes.table[rows, PODS].round().astype(np.intp),
        sampled_at=nodes.sampled_at[rows],
    )


def pod_estimate(ledger: Ledger, pod: Pod, now: float) -> PodEstimate:
    footprint, profiles = ledger.pods.newcomers.expect(pod, now).staying, ledger.pods.profiles
    return PodEstimate(
        expected=footprint[PRESENT] * UNITS,
        spread=np.sqrt(footprint[_SOON]) * UNITS,
        observed_seconds=float(profiles.observed[profiles.claim(pod.workload)]),
    )


def counts(ledger: Ledger) -> dict[str, int]:
    return {
        "nodes": int(ledger.nodes.known.sum()),
        "measured_nodes": int(ledger.nodes.measured.sum()),
        "pods": len(ledger.pods.row) - len(ledger.reserved),
        "reservations": len(ledger.reserved),
        "profiles": len(ledger.pods.profiles.row),
    }
