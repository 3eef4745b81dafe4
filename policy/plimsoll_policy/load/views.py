"""What the ledger believes, for gauges and explanations. Pairs are (cores, bytes of memory)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.load.forecast import (
    FOOTPRINT,
    MEAN,
    PODS,
    PRESENT,
    REQUEST,
    STEPS,
    whole_variance,
)
from plimsoll_policy.load.ledger import Ledger
from plimsoll_policy.load.nodes import CAPACITY, LEAVING
from plimsoll_policy.load.records import PAIR, UNITS, Floats, Indices, Pod


@dataclass(frozen=True, kw_only=True)
class NodeLoads:
    names: list[str]
    capacity: Floats  # (nodes, 2)
    requested: Floats
    measured: Floats  # NaN without a fresh sample
    expected: Floats  # with the pods that no sample shows yet
    leaving: NDArray[np.bool_]  # (nodes,)
    pods: Indices  # (nodes,)
    sampled_at: Floats  # 0 if it never was
    footprints: Floats  # (nodes, forecast.WIDTH). Most callers need none of what follows from them.

    @cached_property
    def _series(self) -> tuple[Floats, Floats]:
        return _series(np.maximum(self.footprints, 0))

    @property
    def forecast(self) -> Floats:
        """The mean at each of forecast.HORIZONS: (nodes, 2, horizons)."""
        return self._series[0]

    @property
    def variance(self) -> Floats:
        return self._series[1]

    @cached_property
    def spread(self) -> Floats:
        """One standard deviation: (nodes, 2)."""
        return np.sqrt(self.variance[:, :, 0])


@dataclass(frozen=True, kw_only=True)
class PodEstimate:
    expected: Floats  # (2,)
    spread: Floats
    observed_seconds: float  # of its workload; at 0 the estimate comes from its requests


@dataclass(frozen=True, kw_only=True)
class PodLoad:
    pod: Pod
    started_at: float  # infinite until it runs
    ready_at: float  # and until it is ready
    measured: bool  # it has had a sample of its own
    present: Floats  # (2,)
    forecast: Floats  # (2, horizons)
    variance: Floats


def node_loads(ledger: Ledger, names: Sequence[str] | None = None) -> NodeLoads:
    """Every known node, or those of `names` that are known."""
    nodes = ledger.nodes
    wanted = list(nodes.row if names is None else names)
    rows = nodes.find_known(wanted)
    known = np.flatnonzero(rows >= 0)
    rows = rows[known]
    table = nodes.table.take(rows, 0)
    return NodeLoads(
        names=[wanted[index] for index in known.tolist()],
        capacity=table[:, CAPACITY] * UNITS,
        requested=np.maximum(table[:, REQUEST], 0) * UNITS,
        measured=np.where(nodes.measured[rows, None], nodes.sample[rows] * UNITS, np.nan),
        expected=np.maximum(table[:, PRESENT], 0) * UNITS,
        leaving=table[:, LEAVING] > 0,
        pods=table[:, PODS].round().astype(np.intp),
        sampled_at=nodes.sampled_at[rows],
        footprints=table[:, FOOTPRINT],
    )


def measured_shares(ledger: Ledger, names: Sequence[str]) -> Floats:
    """Each node's use over its allocatable, or NaN if it is unknown or has no fresh sample: (nodes, 2)."""
    nodes = ledger.nodes
    rows = nodes.find(names)
    capacity = np.where(nodes.measured[rows, None], nodes.table[rows, CAPACITY], np.nan)
    shares: Floats = nodes.sample[rows] / capacity
    return shares


def unmeasured_nodes(ledger: Ledger) -> set[str]:
    nodes = ledger.nodes
    return {nodes.key[row] for row in np.flatnonzero(nodes.known & ~nodes.measured).tolist()}


def node_pods(ledger: Ledger, name: str) -> list[PodLoad]:
    """The pods that are bound to a node, or have room reserved on it."""
    pods, node = ledger.pods, ledger.nodes.row.get(name, -1)
    rows = np.flatnonzero((pods.node[: pods.end] == node) & pods.live[: pods.end])
    present, (forecast, variance) = pods.present[rows] * UNITS, _series(pods.footprints(rows))
    return [
        PodLoad(
            pod=pods.record(row),
            started_at=pods.started_at.item(row),
            ready_at=pods.ready_at.item(row),
            measured=bool(pods.observed[row]),
            present=present[at],
            forecast=forecast[at],
            variance=variance[at],
        )
        for at, row in enumerate(rows.tolist())
    ]


def _series(footprints: Floats) -> tuple[Floats, Floats]:
    """The means and the variances: each (footprints, 2, horizons)."""
    mean, variance = footprints[:, MEAN].reshape(-1, PAIR, STEPS), whole_variance(footprints)
    return mean * UNITS[:, None], variance * UNITS[:, None] ** 2


def pod_estimate(ledger: Ledger, pod: Pod, now: float) -> PodEstimate:
    footprint, profiles = ledger.pods.newcomers.expect(pod, now).staying, ledger.pods.profiles
    return PodEstimate(
        expected=footprint[PRESENT] * UNITS,
        spread=np.sqrt(whole_variance(footprint)[:, 0]) * UNITS,
        observed_seconds=float(profiles.observed[profiles.row.get(pod.workload, -1)]),
    )


def counts(ledger: Ledger) -> dict[str, int]:
    return {
        "nodes": int(ledger.nodes.known.sum()),
        "measured_nodes": int(ledger.nodes.measured.sum()),
        "pods": len(ledger.pods.row) - len(ledger.reserved),
        "reservations": len(ledger.reserved),
        "profiles": len(ledger.pods.profiles.row),
    }
