"""Sums up a trace, and points out what is allowed but probably a mistake."""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from plimsoll_traces.base import DAY, GIB
from plimsoll_traces.doubts import (
    offered_by_step,
    placement_doubts,
    placement_faults,
    quota_doubts,
    quota_faults,
)
from plimsoll_traces.placement import FOREVER, PlacementTrace
from plimsoll_traces.quota import QuotaTrace
from plimsoll_traces.tables.clock import FIRST_DATE


@dataclass(frozen=True, kw_only=True)
class Summary:
    facts: dict[str, str]
    warnings: list[str]
    faults: list[str]  # those of the warnings that make a replay meaningless


def summarize_placement(trace: PlacementTrace) -> Summary:
    nodes, pods = trace.nodes, trace.pods
    lives = trace.last_step - trace.first_step
    offered = np.maximum(offered_by_step(trace).sum(axis=0), 1e-9)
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
    if trace.autoscaler:
        facts["autoscaler"] = trace.autoscaler
    if (fixed := ~trace.sizable.all(axis=1)).any() or pods.unmovable.any():
        scaled = pods.hpa_target.any(axis=1)
        facts["sizing"] = f"{fixed.sum():,} pods have a request that must stay, {scaled.sum():,} for an HPA"
        facts["moves"] = f"{trace.movable.sum():,} pods may be moved"
    return Summary(facts=facts, warnings=placement_doubts(trace), faults=placement_faults(trace))


def summarize_quota(trace: QuotaTrace) -> Summary:
    changing = int((~trace.present).any(axis=0).sum())
    facts = {"time": _time(trace), "tenants": f"{len(trace.tenants):,}; {changing:,} come or go"}
    for column, name in enumerate(trace.resources):
        capacity = trace.capacity[:, column].mean()
        asked, demand = trace.asked[..., column].sum(axis=1), trace.demand[..., column].sum(axis=1)
        facts[name] = (
            f"a mean {amount_text(name, capacity)} of capacity, {amount_text(name, asked.mean())} asked "
            f"and {amount_text(name, demand.mean())} wanted, with a peak of {amount_text(name, demand.max())}"
        )
    return Summary(facts=facts, warnings=quota_doubts(trace), faults=quota_faults(trace))


def amount_text(resource: str, amount: float) -> str:
    return f"{amount / GIB:,.1f} GiB" if resource == "memory" else f"{amount:,.1f}"


def duration_text(seconds: float) -> str:
    for unit, size in (("days", DAY), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{seconds:g} seconds"


def _time(trace: PlacementTrace | QuotaTrace) -> str:
    text = f"{duration_text(trace.duration)}, in {trace.steps:,} steps of {trace.step:,} s"
    if FIRST_DATE <= trace.origin < 2**35:
        text += f", from {datetime.fromtimestamp(trace.origin, UTC):%Y-%m-%d %H:%M} UTC"
    return text
