"""What a trace may hold, but probably does by mistake. Each doubt names its likely cause."""

from collections.abc import Mapping

import numpy as np

from plimsoll_traces.base import DAY, DOUBT, GIB, MIB, Floats, Provenance
from plimsoll_traces.placement import PlacementTrace
from plimsoll_traces.quota import QuotaTrace

_IN_CORES = "CPU is in cores: write 500m or 0.5."
_IN_BYTES = "Memory is in bytes, or has a unit, as in 512Mi."
_ANOTHER_UNIT = 100  # a ratio that no padding explains; units differ by 1,000


def placement_faults(trace: PlacementTrace) -> list[str]:
    """Doubts so grave that a replay says nothing about the cluster."""
    nodes, pods = trace.nodes, trace.pods
    offered = offered_by_step(trace).sum(axis=0)
    used = trace.usage.demand.sum(axis=0)
    requested = (trace.last_step - trace.first_step) @ pods.request
    # The recorder's units are right, so a recording that looks nearly idle is of a cluster that is.
    exported = not trace.provenance.is_recording
    faults = {
        f"Nodes have 1,000 cores or more. Are they in millicores? {_IN_CORES}": (
            np.median(nodes.capacity[:, 0]) >= 1000
        ),
        f"Nodes have under 128 MiB of memory for each core. Is it in KiB or MiB? {_IN_BYTES}": (
            offered[1] < 128 * MIB * offered[0] and np.median(nodes.capacity[:, 1]) < GIB
        ),
        f"Some memory column is under 1 MiB throughout. {_IN_BYTES}": any(
            0 < column[:, 1].max() < MIB for column in (nodes.capacity, pods.request, trace.usage.demand)
        ),
    }
    for column, (name, unit, rule) in enumerate(
        (("CPU", "millicores", _IN_CORES), ("Memory", "KiB or MiB", _IN_BYTES))
    ):
        low, high = sorted((used[column], requested[column]))
        mixed = f"{name} requests and usage are over {_ANOTHER_UNIT} times apart. Is one in {unit}? {rule}"
        faults[mixed] = exported and 0 < _ANOTHER_UNIT * low < high
        faults[f"{name} usage is several times the nodes' size. Is one in {unit}? {rule}"] = (
            used[column] > 3 * offered[column]
        )
        faults[f"{name} requests and usage are under 0.2% of the nodes' size. Is one in {unit}? {rule}"] = (
            exported and 0 < high < 0.002 * offered[column]
        )
    return _those_that_apply(faults)


def placement_doubts(trace: PlacementTrace) -> list[str]:
    pods, faults = trace.pods, placement_faults(trace)
    coverage = len(trace.usage.pod) / (trace.last_step - trace.first_step).sum()
    placed = trace.share_of_pod_time(pods.node >= 0)
    too_large = int((pods.request > trace.nodes.capacity.max(axis=0)).any(axis=1).sum())
    alive = _by_step(trace, trace.first_step, trace.last_step, np.ones((len(pods), 1)))[:, 0] > 0
    blank = np.flatnonzero(alive & (np.diff(trace.usage.offsets) == 0))
    doubts = {
        f"Only {placed:.0%} of the pods' time has a real node.": trace.has_real_nodes and placed < 0.98,
        f"Only {coverage:.0%} of the pods' time has a sample. A pod without one uses nothing.": (
            coverage < 0.9
        ),
        f"{len(blank):,} steps have no usage at all, and count as idle. Is part of the export missing?": (
            len(blank) * trace.step >= 3600
        ),
        f"{too_large:,} pods request more than any node has. {_IN_CORES}": too_large,
        "It is shorter than two days, so it says little about daily peaks.": trace.duration < 2 * DAY,
    }
    excess = [] if faults or trace.has_real_nodes else excess_requests(trace, tolerated=0.25)
    return _noted(trace.provenance) + faults + excess + _those_that_apply(doubts)


def excess_requests(trace: PlacementTrace, *, tolerated: float = 0.005) -> list[str]:
    """`tolerated` is a share of the steps."""
    requested = _by_step(trace, trace.first_step, trace.last_step, trace.pods.request)
    share = requested / np.maximum(offered_by_step(trace), 1e-9)
    return [
        f"{name} requests exceed the cluster in {(column > 1).mean():.0%} of the steps, and reach "
        f"{column.max():.0%} of it. Pods will wait, unless the replay has an --autoscaler."
        for name, column in zip(("CPU", "Memory"), share.T, strict=True)
        if (column > 1).mean() >= tolerated
    ]


def quota_faults(trace: QuotaTrace) -> list[str]:
    """Doubts so grave that a replay says nothing about the pool."""
    faults: dict[str, object] = {}
    exported = not trace.provenance.is_recording
    for column, name in enumerate(trace.resources):
        capacity = trace.capacity[:, column].mean()
        asked, demand = (table[..., column].sum(axis=1) for table in (trace.asked, trace.demand))
        unit = {"cpu": "millicores", "memory": "KiB, MiB or GiB"}.get(name, "another unit")
        rule = {"cpu": _IN_CORES, "memory": _IN_BYTES}.get(name, "")
        cause = f"Is one in {unit}? {rule}".strip()
        low, high = sorted((asked.mean(), demand.mean()))
        faults |= {
            f"Demand for {name} is over ten times the capacity. {cause}": demand.mean() > 10 * capacity,
            f"Capacity for {name} is over {_ANOTHER_UNIT} times the peak of demand. {cause}": (
                exported and 0 < _ANOTHER_UNIT * demand.max() < capacity and 10 * asked.max() < capacity
            ),
            f"Asks and demand for {name} are over {_ANOTHER_UNIT} times apart. {cause}": (
                exported and name in ("cpu", "memory") and 0 < _ANOTHER_UNIT * low < high
            ),
        }
    gaps = np.diff(trace.times)
    if len(gaps) and (longest := gaps.max()) >= max(6 * trace.step, 6 * 3600):
        start = trace.times[gaps.argmax()]
        faults[
            f"No row lies in the {longest / 3600:,.0f} hours after {start / DAY:,.1f} days, so a replay "
            "takes that time for one step. Is part of the export missing?"
        ] = True
    return _those_that_apply(faults)


def quota_doubts(trace: QuotaTrace) -> list[str]:
    doubts = {
        "Tenants often lack a row. Each needs one at every time, or it asks for nothing then.": (
            np.diff(trace.present, axis=0).sum() > 4 * len(trace.tenants)
        ),
        "It is shorter than four days, so it says little about peaks.": trace.duration < 4 * DAY,
    }
    return quota_faults(trace) + _those_that_apply(doubts)


def offered_by_step(trace: PlacementTrace) -> Floats:
    """[steps, 2]: what the nodes that are up can hold."""
    nodes = trace.nodes
    return _by_step(trace, nodes.created // trace.step, -(-nodes.ended // trace.step), nodes.capacity)


def _by_step(trace: PlacementTrace, first: np.ndarray, stop: np.ndarray, amounts: Floats) -> Floats:
    changes = np.zeros((trace.steps + 1, amounts.shape[1]))
    np.add.at(changes, first.clip(max=trace.steps), amounts)
    np.subtract.at(changes, stop.clip(max=trace.steps), amounts)
    return changes.cumsum(axis=0)[:-1]


def _noted(provenance: Provenance) -> list[str]:
    return [note.removeprefix(DOUBT) for note in provenance.notes if note.startswith(DOUBT)]


def _those_that_apply(doubts: Mapping[str, object]) -> list[str]:
    return [doubt for doubt, applies in doubts.items() if applies]
