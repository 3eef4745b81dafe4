"""Sums up a trace, and points out what is allowed but probably a mistake."""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from plimsoll_traces.base import DAY, DOUBT, GIB, MIB
from plimsoll_traces.placement import FOREVER, PlacementTrace
from plimsoll_traces.quota import QuotaTrace
from plimsoll_traces.tables.clock import FIRST_DATE


@dataclass(frozen=True, kw_only=True)
class Summary:
    facts: dict[str, str]
    warnings: list[str]


def summarize_placement(trace: PlacementTrace) -> Summary:
    nodes, pods = trace.nodes, trace.pods
    lives = trace.last_step - trace.first_step
    up = np.minimum(-(-nodes.ended // trace.step), trace.steps) - nodes.created // trace.step
    offered = np.maximum(up.clip(min=0) @ nodes.capacity, 1e-9)
    used, requested = trace.usage.demand.sum(axis=0) / offered, lives @ pods.request / offered
    cores, memory = offered / trace.steps
    changing = int(((nodes.created > 0) | (nodes.ended < FOREVER)).sum())
    coverage = len(trace.usage.pod) / lives.sum()
    facts = {
        "time": _time(trace),
        "nodes": f"{len(nodes):,} in {len(set(nodes.zone)):,} zones; {changing:,} come or go",
        "pods": f"{len(pods):,} of {trace.workload_id.max() + 1:,} workloads; "
        f"{trace.pinned.sum():,} tied to a node, {np.count_nonzero(pods.allowed):,} allowed on only some",
        "cpu": f"{cores:,.1f} cores: {requested[0]:.1%} requested, {used[0]:.1%} used",
        "memory": f"{memory / GIB:,.1f} GiB: {requested[1]:.1%} requested, {used[1]:.1%} used",
        "samples": f"{len(trace.usage.pod):,}, which cover {coverage:.1%} of the pods' time",
        "real nodes": f"given for {np.count_nonzero(pods.node >= 0):,} pods",
    }
    largest = nodes.capacity.max(axis=0)
    too_large = int((pods.request > largest).any(axis=1).sum())
    placed = trace.share_of_pod_time(pods.node >= 0)
    doubts = {
        **{note.removeprefix(DOUBT): True for note in trace.provenance.notes if note.startswith(DOUBT)},
        f"Only {placed:.0%} of the pods' time has a real node.": trace.has_real_nodes and placed < 0.98,
        f"Only {coverage:.0%} of the pods' time has a sample. A pod without one uses nothing.": coverage
        < 0.9,
        f"{too_large:,} pods request more than any node has. CPU is in cores: write 500m or 0.5.": too_large,
        "Usage is several times the nodes' size. CPU is in cores, and memory in bytes.": used.max() > 3,
        "Some memory column is under 1 MiB throughout. Memory is in bytes, or has a unit, as in 512Mi.": any(
            0 < column[:, 1].max() < MIB for column in (nodes.capacity, pods.request, trace.usage.demand)
        ),
        "It is shorter than two days, so it says little about daily peaks.": trace.duration < 2 * DAY,
    }
    return Summary(facts=facts, warnings=[doubt for doubt, applies in doubts.items() if applies])


def summarize_quota(trace: QuotaTrace) -> Summary:
    changing = int((~trace.present).any(axis=0).sum())
    facts = {"time": _time(trace), "tenants": f"{len(trace.tenants):,}; {changing:,} come or go"}
    warnings = []
    for column, name in enumerate(trace.resources):
        capacity = trace.capacity[:, column].mean()
        asked, demand = trace.asked[..., column].sum(axis=1), trace.demand[..., column].sum(axis=1)
        facts[name] = (
            f"a mean {amount_text(name, capacity)} of capacity, {amount_text(name, asked.mean())} asked "
            f"and {amount_text(name, demand.mean())} wanted, with a peak of {amount_text(name, demand.max())}"
        )
        if demand.mean() > 10 * capacity:
            warnings.append(f"Demand for {name} is over ten times the capacity. Are both in one unit?")
    if _vanishes_often(trace):
        warnings.append(
            "Tenants often lack a row. Each needs one at every time, or it asks for nothing then."
        )
    if trace.duration < 4 * DAY:
        warnings.append("It is shorter than four days, so it says little about peaks.")
    return Summary(facts=facts, warnings=warnings)


def amount_text(resource: str, amount: float) -> str:
    return f"{amount / GIB:,.1f} GiB" if resource == "memory" else f"{amount:,.1f}"


def duration_text(seconds: float) -> str:
    for unit, size in (("days", DAY), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{seconds:g} seconds"


def _vanishes_often(trace: QuotaTrace) -> bool:
    return bool(np.diff(trace.present, axis=0).sum() > 4 * len(trace.tenants))


def _time(trace: PlacementTrace | QuotaTrace) -> str:
    text = f"{duration_text(trace.duration)}, in {trace.steps:,} steps of {trace.step:,} s"
    if FIRST_DATE <= trace.origin < 2**35:
        text += f", from {datetime.fromtimestamp(trace.origin, UTC):%Y-%m-%d %H:%M} UTC"
    return text
