"""Short episodes, cut from a trace, of what a real installation meets and a long replay does not.

Each starts cold, on a few nodes of some other size, with its own load, requests and interval between samples.
"""

from dataclasses import dataclass, replace

import numpy as np

from plimsoll_traces import FOREVER, Nodes, PlacementTrace, Usage

STEPS = 36


@dataclass(frozen=True, kw_only=True)
class Handicaps:
    random_share: float = 0.0  # of the pods, placed by someone else without regard to load
    hidden_share: float = 0.0  # of the workloads, which run outside Kubernetes
    pod_samples: bool = True  # False if only nodes are measured


def drill(trace: PlacementTrace, rng: np.random.Generator) -> tuple[PlacementTrace, Handicaps]:
    first = int(rng.integers(max(trace.steps - STEPS, 0) + 1))
    trace = trace.window(first * trace.step, (first + STEPS) * trace.step)
    nodes = _few_nodes(trace.nodes, rng)

    owner = trace.workload_id[trace.usage.pod]
    cores = np.bincount(owner, trace.usage.demand[:, 0], trace.workload_id.max(initial=0) + 1) / trace.steps
    shuffled = rng.permutation(len(cores))
    wanted = rng.uniform(0.02, 0.75) * nodes.capacity[:, 0].sum()
    kept = np.isin(trace.workload_id, shuffled[: 1 + cores[shuffled].cumsum().searchsorted(wanted)])
    rows = kept[trace.usage.pod]

    step, pods = int(rng.choice([2, 15, 60, trace.step])), trace.pods.take(kept)
    padding = rng.lognormal(rng.uniform(0, 1), rng.uniform(0, 1), (len(cores), 1))[trace.workload_id[kept]]
    cut = PlacementTrace(
        nodes=nodes,
        pods=replace(
            pods,
            created=trace.first_step[kept] * step,
            ended=trace.last_step[kept] * step,
            request=pods.request * padding ** [1, 0.3],
            node=np.full(len(pods), -1),
            allowed=np.zeros(len(pods), np.int64),
        ),
        usage=Usage(
            pod=(kept.cumsum(dtype=np.int32) - 1)[trace.usage.pod[rows]],
            demand=trace.usage.demand[rows],
            offsets=np.concatenate(([0], rows.cumsum()))[trace.usage.offsets],
        ),
        allowed_nodes=np.ones((1, len(nodes)), bool),
        step=step,
    )
    return cut, Handicaps(
        random_share=float(rng.choice([0, 0.3, 0.6])),
        hidden_share=float(rng.choice([0, 0.1, 0.5])),
        pod_samples=rng.random() < 0.75,
    )


def _few_nodes(nodes: Nodes, rng: np.random.Generator) -> Nodes:
    size = float(rng.choice([0.25, 0.5, 1, 1, 3]))
    count = int(rng.integers(3, 8 if size > 1 else 17))
    shapes = rng.integers(len(nodes), size=rng.choice([1, count]))
    return Nodes(
        name=np.arange(count).astype(nodes.name.dtype),
        zone=(np.arange(count) % rng.integers(1, 4)).astype(nodes.zone.dtype),
        capacity=nodes.capacity[np.resize(shapes, count)] * size * [1, rng.choice([0.6, 1, 2])],
        slots=np.full(count, 250),
        created=np.zeros(count, np.int64),
        ended=np.full(count, FOREVER),
    )
