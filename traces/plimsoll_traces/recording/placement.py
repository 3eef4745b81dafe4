"""Makes the placement trace of a recording."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cache

import numpy as np

from plimsoll_kube.objects.workloads import BOUND_TO_A_NODE
from plimsoll_traces import FOREVER, Nodes, PlacementTrace, Pods, Provenance, TraceError, Usage
from plimsoll_traces.base import DOUBT, MAX_HPA_TARGET, MAX_ROWS, Flags, Floats, Ints, texts
from plimsoll_traces.recording.rules import Rules, judged_node
from plimsoll_traces.recording.stretches import SeenPod, Stretch, is_extended
from plimsoll_traces.recording.survey import Survey, held, unique
from plimsoll_traces.tables.columns import MAX_NAME

_MOST_FILLED = 0.1  # of the samples, before a warning


def placement_trace(found: Survey, stretches: Iterable[Stretch]) -> PlacementTrace:
    if not found.pods:
        raise TraceError("no pod was seen on any node")
    allowed, allowed_nodes = _allowed(found)
    # Arrivals within a step are in no known order. The hardest to place go first, so that all fit again.
    choices, cores = allowed_nodes.sum(axis=1)[allowed], _pairs(pod.requests for pod in found.pods)[:, 0]
    order = np.lexsort((-cores, choices, np.array([pod.first for pod in found.pods])))
    found = replace(
        found, pods=[found.pods[row] for row in order], pod_nodes=[found.pod_nodes[row] for row in order]
    )
    seconds, pods = found.step_seconds, found.pods
    usage, notes = _usage(found, stretches)
    if gaps := int((~found.observed).sum()):
        notes.append(f"{gaps:,} of {len(found.steps):,} steps have no data, and repeat the step before.")
    if not any(life.seen.zone for life in found.nodes):
        notes.append("No node's zone was known, so all count as one zone.")
    return PlacementTrace(
        nodes=Nodes(
            name=texts([life.name for life in found.nodes]),
            zone=texts([life.seen.zone or "unknown" for life in found.nodes]),
            capacity=_pairs(life.seen.allocatable for life in found.nodes),
            slots=np.array([life.seen.allocatable.get("pods", 110) for life in found.nodes], int),
            created=np.array([life.first * seconds for life in found.nodes]),
            ended=np.array(
                [FOREVER if n.stop == len(found.steps) else n.stop * seconds for n in found.nodes]
            ),
        ),
        pods=Pods(
            name=texts(unique(f"{pod.namespace}/{pod.name}" for pod in pods)),
            namespace=texts([pod.namespace for pod in pods]),
            kind=texts([pod.kind for pod in pods]),
            workload=texts([_plain(pod.workload) for pod in pods]),
            created=np.array([pod.first * seconds for pod in pods]),
            ended=np.array([(pod.last + 1) * seconds for pod in pods]),
            request=_pairs(pod.requests for pod in pods),
            limit=_pairs(pod.limits for pod in pods),
            priority=np.array([pod.priority for pod in pods]),
            max_wait=np.full(len(pods), np.inf),
            node=np.array(found.pod_nodes),
            allowed=allowed[order],
            runs_as=texts([pod.runs_as for pod in pods]),
            replica_group=texts([pod.replica_group for pod in pods]),
            hpa_target=_pairs(found.hpas.get(pod.scaled_as, {}) for pod in pods).clip(max=MAX_HPA_TARGET),
            hpa_replicas=np.array(
                [found.hpa_replicas.get(pod.scaled_as, (0, 0)) for pod in pods], np.int64
            ).reshape(-1, 2),
            unsizable=texts([pod.unsizable for pod in pods]),
            unmovable=texts([pod.unmovable for pod in pods]),
        ),
        usage=usage,
        allowed_nodes=allowed_nodes,
        step=seconds,
        origin=found.steps.start * seconds,
        autoscaler=found.autoscaler,
        provenance=Provenance(notes=(*notes, *found.notes)),
    )


def _plain(name: str) -> str:
    """A name from an annotation may hold what a table refuses."""
    return (
        "".join(c if c.isprintable() else " " for c in name[:MAX_NAME]).lstrip("=+-@ ").strip() or "unnamed"
    )


def _pairs(amounts: Iterable[dict[str, float]]) -> Floats:
    return np.array([[amount.get("cpu", 0), amount.get("memory", 0)] for amount in amounts], float)


def _usage(found: Survey, stretches: Iterable[Stretch]) -> tuple[Usage, list[str]]:
    first = np.array([pod.first for pod in found.pods])
    lengths = np.array([pod.last + 1 for pod in found.pods]) - first
    if lengths.sum() > MAX_ROWS:
        raise TraceError(f"a trace holds {MAX_ROWS:,} rows of usage: record a shorter time, or longer steps")
    starts = lengths.cumsum() - lengths
    demand = _measured(found, stretches, starts, int(lengths.sum()))
    measured = np.ones(len(found.pods), bool)
    missing = np.isnan(demand).any(axis=0)
    for row in np.flatnonzero(np.logical_or.reduceat(missing, starts)):
        for series in demand[:, starts[row] : starts[row] + lengths[row]]:
            series[:] = held(series, ~np.isnan(series))
            measured[row] &= not np.isnan(series[0])
    if not measured.any():
        raise TraceError("no pod's usage was found in cAdvisor's series or metrics-server")
    kept = measured.repeat(lengths)
    notes = []
    if filled := int((missing & kept).sum()):
        notes.append(f"{filled:,} of {int(kept.sum()):,} samples were missing, and repeat the pod's last.")
    if filled > _MOST_FILLED * kept.sum():
        notes.append(f"{DOUBT}{filled / kept.sum():.0%} of the usage was filled in, and not measured.")
    if not measured.all():
        notes.append(f"Pods that were never measured, and count as idle: {int((~measured).sum()):,}.")
    if (dark := 1 - kept.mean()) > _MOST_FILLED:
        notes.append(f"{DOUBT}{dark:.0%} of the pods' time was never measured. Is every kubelet scraped?")
    usage = Usage.from_rows(
        pod=np.arange(len(lengths), dtype=np.int32).repeat(lengths)[kept],
        step=(np.arange(len(kept)) - (starts - first).repeat(lengths))[kept].astype(np.int32),
        cpu=demand[0, kept].round(4),
        memory=demand[1, kept].round(),
        steps=int((first + lengths).max()),
    )
    return usage, notes


def _measured(found: Survey, stretches: Iterable[Stretch], starts: Ints, rows: int) -> Floats:
    """[2, rows], with each pod's life in one piece. Usage goes to the pod that had its name at the time."""
    demand = np.full((2, rows), np.nan)
    holders = defaultdict(list)
    for pod, start in zip(found.pods, starts.tolist(), strict=True):
        holders[f"{pod.namespace}/{pod.name}"].append((pod, start - pod.first))
    for stretch in stretches:
        shift = stretch.first - found.steps.start
        for resource, series in enumerate((stretch.cpu, stretch.memory)):
            for name, samples in series.items():
                for pod, base in holders.get(name, ()):
                    low, high = max(pod.first, shift), min(pod.last + 1, shift + len(samples))
                    if low < high:
                        demand[resource, base + low : base + high] = samples[low - shift : high - shift]
    demand[demand < 0] = np.nan
    return demand


def _allowed(found: Survey) -> tuple[Ints, Flags]:
    """Each pod's group, and each group's nodes.

    Wherever a workload really ran is allowed, since labels and rules may be known only in part.
    """
    zones = texts([life.seen.zone for life in found.nodes])
    nodes = [judged_node(life.real_name, life.seen.labels, life.seen.taints) for life in found.nodes]
    ran_on = defaultdict(set)
    for pod, node in zip(found.pods, found.pod_nodes, strict=True):
        ran_on[pod.namespace, pod.workload, pod.rules].add(node)

    @cache
    def by_rules(rules: Rules) -> Flags:
        return np.array(rules.allow(nodes))

    groups = {np.ones(len(zones), bool).tobytes(): 0}

    def number(mask: Flags) -> int:
        return groups.setdefault(mask.tobytes(), len(groups))

    @cache
    def of_workload(namespace: str, workload: str, rules: Rules, zone: str | None) -> int:
        mask = by_rules(rules).copy()
        mask[list(ran_on[namespace, workload, rules])] = True
        return number(mask if zone is None else mask & (zones == zone))

    def group(pod: SeenPod, node: int) -> int:
        if pod.kind in BOUND_TO_A_NODE:
            return 0
        if any(amount and is_extended(name) for name, amount in pod.requests.items()):
            return number(np.arange(len(zones)) == node)  # Plimsoll leaves such pods to the default scheduler
        return of_workload(
            pod.namespace, pod.workload, pod.rules, zones[node] if pod.rules.has_volume else None
        )

    allowed = np.array([group(pod, node) for pod, node in zip(found.pods, found.pod_nodes, strict=True)])
    return allowed, np.array([np.frombuffer(mask, bool) for mask in groups])
