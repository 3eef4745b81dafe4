"""The nodes that an autoscaler can add to a trace's cluster: copies of the trace's own."""

from dataclasses import dataclass, fields, replace
from weakref import WeakKeyDictionary

import numpy as np

from plimsoll_traces import PlacementTrace
from plimsoll_traces.base import Floats, Ints, texts
from plimsoll_traces.placement import FOREVER, Nodes, Pods

_GROWTH, _LEAST_SPARE = 2.5, 8  # a shape can have this multiple of the nodes that its peak needs, and these


@dataclass(frozen=True, kw_only=True, eq=False)
class Pool:
    """The trace's DaemonSets and static pods become one pod on each node, with their mean for its shape."""

    trace: (
        PlacementTrace  # the same pods, then those; its nodes are up only if the trace's pods began on them
    )
    spare: Ints  # the nodes that can be added, the preferred first
    daemon: Ints  # [nodes]: the node's own pod, or -1
    daemon_usage: Floats  # [nodes, 2]


_pools: WeakKeyDictionary[PlacementTrace, Pool] = WeakKeyDictionary()


def pool_for(trace: PlacementTrace) -> Pool:
    if trace not in _pools:
        _pools[trace] = _pool(trace)
    return _pools[trace]


def _pool(trace: PlacementTrace) -> Pool:
    nodes = trace.nodes
    traits = np.column_stack((nodes.capacity, nodes.slots, trace.allowed_nodes.T))
    _, example, shape = np.unique(traits, axis=0, return_index=True, return_inverse=True)
    node_steps = np.bincount(shape, np.sum([trace.nodes_up(step) for step in range(trace.steps)], axis=0))
    count, request, usage = _daemons(trace, shape, np.maximum(node_steps, 1))

    # The commonest shape comes first, and of equally common ones the most middling.
    oddness = np.abs(np.log(nodes.capacity[example] / nodes.capacity.mean(axis=0))).sum(axis=1)
    preferred = np.lexsort((oddness, -node_steps))
    copies = _copies_needed(trace, example[preferred], (nodes.capacity[example] - request)[preferred])
    first = np.flatnonzero(trace.nodes_up(0) & trace.has_real_nodes)
    sources = [first]
    for kind, wanted in zip(preferred, copies, strict=True):
        members = np.flatnonzero(shape == kind)
        sources.append(np.resize(members[np.unique(nodes.zone[members], return_index=True)[1]], wanted))
    source = np.concatenate(sources)
    spare, shape = np.arange(len(first), len(source)), shape[source]

    hosts = np.flatnonzero(count[shape])
    daemon = np.full(len(source), -1)
    daemon[hosts] = len(trace.pods) + np.arange(len(hosts))
    placed = np.where(trace.inherited & ~trace.pinned, first.searchsorted(trace.pods.node), -1)
    return Pool(
        trace=replace(
            trace,
            nodes=Nodes(
                name=texts([*nodes.name[first], *(f"autoscaled-{number}" for number in range(len(spare)))]),
                zone=nodes.zone[source],
                capacity=nodes.capacity[source],
                slots=nodes.slots[source] - np.maximum(np.rint(count[shape]) - 1, 0).astype(np.int64),
                created=np.where(np.arange(len(source)) < len(first), 0, FOREVER),
                ended=np.full(len(source), FOREVER),
            ),
            pods=_with_daemons(trace, placed, hosts, request[shape[hosts]]),
            allowed_nodes=trace.allowed_nodes[:, source],
        ),
        spare=spare,
        daemon=daemon,
        daemon_usage=usage[shape],
    )


def _daemons(trace: PlacementTrace, shape: Ints, node_steps: Floats) -> tuple[Floats, Floats, Floats]:
    """For each shape: how many pods are bound to a node of it, and what they request and use, as means."""
    pods, totals = np.flatnonzero(trace.pinned), np.zeros((len(node_steps), 5))
    if len(pods):
        lives = (trace.last_step - trace.first_step)[pods, None]
        used = np.zeros((len(trace.pods), 2))
        for step in range(trace.steps):
            listed, demand = trace.usage.at(step)
            bound = trace.pinned[listed]
            used[listed[bound]] += demand[bound]
        parts = np.hstack((lives, lives * trace.pods.request[pods], used[pods]))
        np.add.at(totals, shape[trace.pods.node[pods]], parts)
    means = totals / node_steps[:, None]
    return means[:, 0], means[:, 1:3], means[:, 3:]


def _copies_needed(trace: PlacementTrace, examples: Ints, room: Floats) -> Ints:
    """Of each example node, if every pod goes to the first that it fits."""
    pods, chosen = trace.pods, np.full(len(trace.pods), len(examples))
    for index, node in reversed(list(enumerate(examples))):
        fits = (pods.request <= room[index] + 1e-6).all(axis=1) & trace.allowed_nodes[pods.allowed, node]
        chosen[fits & ~trace.pinned] = index
    size = np.vstack((np.column_stack((room, trace.nodes.slots[examples])), np.ones(3)))
    peak = np.zeros(len(size))
    for step in range(trace.steps):
        listed, demand = trace.usage.at(step)
        larger = np.maximum(demand, pods.request[listed])
        for column, weights in enumerate((*larger.T, None)):
            total = np.bincount(chosen[listed], weights, len(size))
            peak = np.maximum(peak, total / np.maximum(size[:, column], 1e-3))
    used = np.bincount(chosen, minlength=len(size)) > 0
    return np.where(used, np.ceil(_GROWTH * peak) + _LEAST_SPARE, 0).astype(np.int64)[:-1]


def _with_daemons(trace: PlacementTrace, placed: Ints, hosts: Ints, request: Floats) -> Pods:
    """The trace's own bound pods keep their rows, and never arrive."""
    pods = replace(
        trace.pods,
        node=placed,
        created=np.where(trace.pinned, trace.duration, trace.pods.created),
        ended=np.where(trace.pinned, trace.duration, trace.pods.ended),
    )
    if not len(hosts):
        return pods
    daemons = replace(
        pods.take(np.full(len(hosts), trace.pinned.argmax())),
        name=texts([f"daemons/{node}" for node in hosts]),
        workload=texts(["daemons"] * len(hosts)),
        request=request,
        limit=np.zeros_like(request),
        node=hosts,
    )
    return Pods(
        **{c.name: np.concatenate((getattr(pods, c.name), getattr(daemons, c.name))) for c in fields(Pods)}
    )
