"""HorizontalPodAutoscalers that react to what their pods were served, over the requests that they have now.

A trace has the replicas that ran with the written requests. Where it also has an HPA's bounds, those pods
give only the workload's total demand. The replay runs replicas of its own, which share that demand evenly.
"""

from collections import deque
from dataclasses import dataclass, fields, replace
from weakref import WeakKeyDictionary

import numpy as np

from plimsoll_simulation.placement.cluster import Cluster
from plimsoll_traces import PlacementTrace, Pods
from plimsoll_traces.base import Floats, Ints, codes, texts

_TOLERANCE, _SCALE_IN_SECONDS = 0.1, 300  # Kubernetes' defaults
_MOST_GROWTH = 5  # over the most replicas in the trace, since some HPAs allow thousands


@dataclass(frozen=True, kw_only=True, eq=False)
class ScaledWorkloads:
    trace: PlacementTrace  # the same pods, and then every replica that an HPA could run
    demand: Floats  # [steps, hpas, 2]: the CPU of all replicas, and the memory of one
    revision: Ints  # [steps, hpas]: the newest, as a place in `replicas`; -1 if the workload does not exist
    recorded: Ints  # [steps, hpas]: how many pods the trace has of that revision
    replicas: list[range]  # by revision: rows of the trace


_scaled: WeakKeyDictionary[PlacementTrace, ScaledWorkloads | None] = WeakKeyDictionary()


def scaled_workloads(trace: PlacementTrace) -> ScaledWorkloads | None:
    """None if the trace gives the bounds of no HPA."""
    if trace not in _scaled:
        _scaled[trace] = _scaled_workloads(trace) if trace.scaled.any() else None
    return _scaled[trace]


def _scaled_workloads(trace: PlacementTrace) -> ScaledWorkloads:
    pods, rows = trace.pods, np.flatnonzero(trace.scaled)
    hpa, revision = np.full((2, len(pods)), -1)
    hpa[rows] = codes(trace.workload_id[rows].tolist())
    revision[rows] = codes(zip(hpa[rows].tolist(), pods.replica_group[rows], strict=True))
    shape = trace.steps, hpa.max() + 1
    demand, newest, recorded = np.zeros((*shape, 2)), np.full(shape, -1), np.zeros(shape, np.int64)
    for step in range(trace.steps):
        listed, amounts = trace.usage.at(step)
        kept = np.flatnonzero(hpa[listed] >= 0)
        kept = kept[pods.created[listed[kept]].argsort(kind="stable")]
        listed = listed[kept]
        np.add.at(demand[step], hpa[listed], amounts[kept])
        demand[step, :, 1] /= np.maximum(np.bincount(hpa[listed], minlength=shape[1]), 1)
        newest[step, hpa[listed]] = revision[listed]  # the last of each is kept
        current = listed[newest[step, hpa[listed]] == revision[listed]]
        recorded[step] = np.bincount(hpa[current], minlength=shape[1])

    members = np.split(rows[revision[rows].argsort(kind="stable")], np.bincount(revision[rows]).cumsum()[:-1])
    most = _MOST_GROWTH * np.maximum(recorded.max(axis=0), 1)
    models = [np.resize(own, min(pods.hpa_replicas[own, 1].max(), most[hpa[own[0]]])) for own in members]
    ends = len(pods) + np.cumsum([len(each) for each in models])
    return ScaledWorkloads(
        trace=replace(trace, pods=_with_replicas(trace, np.concatenate(models))),
        demand=demand,
        revision=newest,
        recorded=recorded,
        replicas=[range(end - len(each), end) for end, each in zip(ends.tolist(), models, strict=True)],
    )


def _with_replicas(trace: PlacementTrace, models: Ints) -> Pods:
    """Adds a copy of each of `models`. The first copy of a pod that was running begins on its node."""
    pods, copies = trace.pods, trace.pods.take(models)
    inherited = np.zeros(len(models), bool)
    inherited[np.unique(models, return_index=True)[1]] = True
    inherited &= trace.inherited[models]
    copies = replace(
        copies,
        name=texts([f"{name}/{number}" for number, name in enumerate(copies.name)]),
        created=np.zeros(len(models), np.int64),
        ended=np.full(len(models), trace.duration),
        max_wait=np.full(len(models), np.inf),
        node=np.where(inherited, copies.node, -1),
    )
    return Pods(
        **{c.name: np.concatenate((getattr(pods, c.name), getattr(copies, c.name))) for c in fields(Pods)}
    )


class Hpas:
    """In each step: `scale`, then `demand` once pods are placed, and then `sampled`."""

    def __init__(self, workloads: ScaledWorkloads, cluster: Cluster) -> None:
        self._workloads, self._cluster = workloads, cluster
        count = workloads.demand.shape[1]
        self._live: list[range] = [range(0)] * count  # running or waiting
        self._wishes: deque[Ints] = deque(maxlen=1 + _SCALE_IN_SECONDS // cluster.trace.step)
        self._running, self._hpa = np.zeros((2, 0), np.int64)  # pods, and the HPA of each

    def scale(self) -> tuple[list[int], list[int]]:
        """The pods that end in this step, and the new ones. A new workload begins as it did in the trace."""
        workloads, step, ended, created = self._workloads, self._cluster.step, [], []
        wishes = np.max(self._wishes, axis=0).tolist() if self._wishes else [0] * len(self._live)
        for hpa, revision in enumerate(workloads.revision[step].tolist()):
            before, after = self._live[hpa], range(0)
            if revision >= 0:
                rows = workloads.replicas[revision]
                wish = wishes[hpa] if before else workloads.recorded[step, hpa]
                after = rows[: max(wish, self._cluster.trace.pods.hpa_replicas[rows[0], 0], 1)]
            if after != before:
                ended += [pod for pod in before if pod not in after]
                created += [pod for pod in after if pod not in before]
                self._live[hpa] = after
        return ended, created

    def demand(self) -> tuple[Ints, Floats]:
        """The replicas that run, and what each tries to use."""
        cluster = self._cluster
        pods = np.array([pod for live in self._live for pod in live], np.int64)
        hpa = np.arange(len(self._live)).repeat([len(live) for live in self._live])
        self._running, self._hpa = pods[cluster.node[pods] >= 0], hpa[cluster.node[pods] >= 0]
        demand = self._workloads.demand[cluster.step, self._hpa]
        demand[:, 0] /= np.bincount(self._hpa)[self._hpa]
        limit = cluster.trace.pods.limit[self._running]
        return self._running, np.where(limit > 0, np.minimum(demand, limit), demand)

    def sampled(self, served: Floats) -> None:
        """`served` has a row for each pod of the last `demand`."""
        cluster, pods = self._cluster, self._running
        used, scales_at = np.zeros((2, len(self._live), 2))
        np.add.at(used, self._hpa, served)
        np.add.at(scales_at, self._hpa, cluster.trace.pods.hpa_target[pods] * cluster.request[pods])
        ratio = np.divide(used, scales_at, out=np.zeros_like(used), where=scales_at > 0).max(axis=1)
        present = np.array([len(live) for live in self._live])
        wanted = np.ceil(ratio * np.bincount(self._hpa, minlength=len(present)) - 1e-9).astype(np.int64)
        steady = (np.abs(ratio - 1) <= _TOLERANCE) | ~scales_at.any(axis=1)
        self._wishes.append(
            np.where(steady, present, np.where(ratio > 1, np.maximum(wanted, present), wanted))
        )
