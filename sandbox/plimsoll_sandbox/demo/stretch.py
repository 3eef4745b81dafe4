"""Cuts from a trace a stretch that is small enough to run live: a few nodes, and Deployments to fill them."""

from dataclasses import dataclass

import numpy as np

from plimsoll_traces import PlacementTrace, TraceError
from plimsoll_traces.base import Floats, Ints, Texts

NODES = 12
HOUR = 3600


@dataclass(frozen=True, kw_only=True)
class Stretch:
    """A tick is one sample of the trace. Tables have a row for each tick and a column for each Deployment."""

    zones: Texts  # [nodes]
    capacity: Floats  # [nodes, 2]
    tick_s: int  # of the trace's time
    warm_up: int  # the first ticks, in which the Deployments arrive and nothing is scored
    replicas: Ints
    revision: Ints  # a change is a rollout
    request: Floats  # [ticks, Deployments, 2], of each replica
    usage: Floats  # [ticks, Deployments, 2], of each replica

    @property
    def ticks(self) -> int:
        return len(self.replicas)


def cut(trace: PlacementTrace, *, ticks: int, seed: int) -> Stretch:
    """Samples an hour apart, or closer in a short trace. The seed picks the start and the workloads."""
    if trace.steps < ticks:
        raise TraceError(f"the demo needs a trace of at least {ticks} steps, and this one has {trace.steps}")
    rng = np.random.default_rng(seed)
    stride = max(1, min(HOUR // trace.step, trace.steps // ticks))
    steps = rng.integers(trace.steps - stride * (ticks - 1)) + stride * np.arange(ticks)
    replicas, revision, request, usage = map(np.array, zip(*(_sample(trace, s) for s in steps), strict=True))

    capacity = trace.nodes.capacity[:NODES]
    load = np.mean([trace.usage.at(s)[1][:, 0].sum() / _cores(trace, s) for s in steps])
    cores = (replicas * usage[..., 0]).mean(axis=0)
    shuffled = rng.permutation(np.flatnonzero(replicas.any(axis=0)))
    if not len(shuffled):
        raise TraceError("the demo replays Deployments, and this stretch of the trace has none")
    # As many as bring these few nodes nearest to the load of the trace's whole cluster.
    chosen = shuffled[: 1 + np.abs(cores[shuffled].cumsum() - load * capacity[:, 0].sum()).argmin()]

    warm_up = ticks // 4
    arrived = np.arange(ticks)[:, None] >= np.arange(len(chosen)) * warm_up // len(chosen)
    return Stretch(
        zones=trace.nodes.zone[:NODES],
        capacity=capacity,
        tick_s=stride * trace.step,
        warm_up=warm_up,
        replicas=replicas[:, chosen] * arrived,
        revision=revision[:, chosen],
        request=request[:, chosen],
        usage=usage[:, chosen],
    )


def _cores(trace: PlacementTrace, step: int) -> float:
    return float(trace.nodes.capacity[trace.nodes_up(step), 0].sum()) or np.inf


def _sample(trace: PlacementTrace, step: int) -> tuple[Ints, Ints, Floats, Floats]:
    """Each replicated workload's replicas, revision, and mean request and usage at one step."""
    workloads = trace.workload_id.max() + 1
    pods, demand = trace.usage.at(step)
    revision = np.zeros(workloads, np.int64)
    np.maximum.at(revision, trace.workload_id[pods], trace.first_step[pods])
    # During a rollout, the outgoing pods would count twice.
    outgoing = (trace.last_step[pods] == step + 1) & (
        trace.first_step[pods] < revision[trace.workload_id[pods]]
    )
    kept = trace.replicated[pods] & ~outgoing
    owner = trace.workload_id[pods[kept]]
    replicas = np.bincount(owner, minlength=workloads)
    request, usage = np.zeros((2, workloads, 2))
    np.add.at(request, owner, trace.pods.request[pods[kept]] / replicas[owner, None])
    np.add.at(usage, owner, demand[kept] / replicas[owner, None])
    return replicas, revision, request, usage
