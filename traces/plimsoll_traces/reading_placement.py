"""Reads and checks the tables of a placement trace."""

import unicodedata
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from plimsoll_kube.objects.reading import RunsAs
from plimsoll_traces.base import DAY, MAX_HPA_TARGET, MAX_NODES, MAX_PODS, MAX_STEPS, Flags, Ints, TraceError
from plimsoll_traces.manifest import read_manifest
from plimsoll_traces.placement import FOREVER, LABELS, STANDARD_KINDS, Nodes, PlacementTrace, Pods, Usage
from plimsoll_traces.tables.clock import calendar_start
from plimsoll_traces.tables.columns import Column, Number, Seconds, Text
from plimsoll_traces.tables.files import find_table, table_files
from plimsoll_traces.tables.table import Table, read_table

_MAX_CORES = 100_000
_MAX_ALLOWED_CELLS = 10**9
_KINDS = {kind.casefold(): kind for kind in STANDARD_KINDS}


def read_placement(folder: Path) -> PlacementTrace:
    manifest = read_manifest(folder)
    paths = {name: find_table(folder, name) for name in ("nodes", "pods", "usage")}
    node_table = read_table(paths["nodes"], _node_columns(), max_rows=MAX_NODES)
    pod_table = read_table(paths["pods"], _pod_columns(), max_rows=MAX_PODS)
    usage_columns = {"pod": Text(), "time": Seconds(), "cpu": Number(most=_MAX_CORES), "memory": Number()}
    usage_table = read_table(paths["usage"], usage_columns)

    start = calendar_start(usage_table, pod_table, node_table)
    owner = usage_table.lookup("pod", pod_table.unique_names("name"), paths["pods"].name)
    step, steps = _steps(usage_table, owner, start)
    nodes = _nodes(node_table, start)
    groups, allowed_nodes = _allowed(folder, pod_table, nodes, paths["nodes"].name)
    pods = _pods(pod_table, start, step=step, end=(int(steps.max()) + 1) * step)
    pods = replace(
        pods, node=pod_table.lookup("node", nodes.name, paths["nodes"].name).astype(int), allowed=groups
    )

    first, last = (pods.created // step).astype(np.int32), (-(-pods.ended // step)).astype(np.int32)
    alive = (steps >= first[owner]) & (steps < last[owner])
    repeated = usage_table.repeats(steps * np.int64(MAX_PODS) + owner, ("cpu", "memory"), "pod and time")
    if not alive.any():
        raise TraceError(f"no row of {paths['usage']} lies between its pod's created and ended")
    lived = first < last
    left_out = {
        "pods that end before they have run for any time": int((~lived).sum()),
        "rows of usage outside their pod's life": int((~alive).sum()),
        "repeated rows of usage": int(repeated.sum()),
    }
    notes = tuple(f"Left out {what}: {count:,}." for what, count in left_out.items() if count)
    kept = alive & ~repeated
    usage = Usage.from_rows(
        pod=(lived.cumsum(dtype=np.int32) - 1)[owner[kept]],
        step=steps[kept],
        cpu=usage_table.arrays.pop("cpu")[kept],
        memory=usage_table.arrays.pop("memory")[kept],
        steps=int(last[lived].max()),
    )
    return PlacementTrace(
        nodes=nodes,
        pods=pods.take(lived),
        usage=usage,
        allowed_nodes=allowed_nodes,
        step=step,
        origin=start or manifest.origin,
        autoscaler=manifest.autoscaler,
        provenance=replace(manifest.provenance, notes=manifest.notes + notes),
    )


def _node_columns() -> dict[str, Column]:
    return {
        "name": Text(),
        "zone": Text(may_be_empty=True),
        "cpu": Number(least=0.001, most=_MAX_CORES),
        "memory": Number(least=1),
        "pods": Number(whole=True, most=10**6),
        "created": Seconds(required=False),
        "ended": Seconds(required=False),
    }


def _pod_columns() -> dict[str, Column]:
    return {
        "name": Text(),
        "namespace": Text(),
        "kind": Text(canonical=_kind),
        "workload": Text(),
        "created": Seconds(),
        "ended": Seconds(may_be_empty=True),
        "cpu_request": Number(may_be_empty=True, most=_MAX_CORES),
        "memory_request": Number(may_be_empty=True),
        "cpu_limit": Number(may_be_empty=True, most=_MAX_CORES),
        "memory_limit": Number(may_be_empty=True),
        "priority": Number(required=False, whole=True, least=-(2**31), most=2**31),
        "max_wait": Seconds(required=False, instant=False),
        "node": Text(required=False),
        "allowed": Text(required=False),
        "runs_as": Text(required=False, canonical=str.casefold),
        "replica_group": Text(required=False),
        "hpa_cpu": Number(required=False, most=MAX_HPA_TARGET),
        "hpa_memory": Number(required=False, most=MAX_HPA_TARGET),
        "hpa_min": Number(required=False, whole=True, most=2**31),
        "hpa_max": Number(required=False, whole=True, most=2**31),
        "unsizable": Text(required=False, canonical=_reason),
        "unmovable": Text(required=False, canonical=_reason),
    }


def _kind(cell: str) -> str:
    return _KINDS.get(unicodedata.normalize("NFKC", cell).casefold().rstrip("."), cell)


def _reason(cell: str) -> str:
    return "" if cell.casefold() in ("false", "no", "0") else cell


def _steps(table: Table, owner: NDArray[np.int32], start: int) -> tuple[int, NDArray[np.int32]]:
    """The step's length, which is the usual gap between a pod's samples, and each row's step."""
    times = table.arrays.pop("time").astype(np.int64) - start
    some = np.flatnonzero((owner - owner[0]) % (1 + len(owner) // 200_000) == 0)  # enough pods to tell
    some = some[np.lexsort((times[some], owner[some]))]
    gaps = np.diff(times[some])[np.diff(owner[some]) == 0]
    step = _commonest(gaps[gaps > 0]) if gaps.any() else int(np.gcd.reduce(times))
    if not step:
        raise TraceError(f"{table.path} has only one time, so the length of a step is unknown")
    if step > DAY:
        raise TraceError(
            f"{table.path} has {step:,} s between samples, and the limit is a day. Are they seconds?"
        )
    problem = f"this time is out of line with the others, which are {step} s apart: resample to one grid"
    table.refuse(times % step != _commonest(times[some] % step), "time", problem)
    table.refuse(
        times >= MAX_STEPS * step, "time", f"this is past the limit of {MAX_STEPS:,} steps of {step} s"
    )
    return step, (times // step).astype(np.int32)


def _commonest(values: Ints) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])


def _lives(table: Table, start: int, end: int) -> tuple[Ints, Ints]:
    created, ended = table.numbers("created", start) - start, table.numbers("ended") - start
    table.refuse(ended < table.numbers("created") - start, "ended", "it is before created")
    return created.clip(min=0).astype(int), np.where(np.isnan(ended), end, ended).clip(min=0).astype(int)


def _nodes(table: Table, start: int) -> Nodes:
    created, ended = _lives(table, start, FOREVER)
    return Nodes(
        name=table.unique_names("name"),
        zone=table.texts("zone"),
        capacity=np.column_stack([table.numbers("cpu"), table.numbers("memory")]),
        slots=table.numbers("pods").astype(int),
        created=created,
        ended=ended,
    )


def _pods(table: Table, start: int, *, step: int, end: int) -> Pods:
    created, ended = _lives(table, start, end)
    problem = f"this is past the limit of {MAX_STEPS:,} steps. Leave it empty for a pod that still runs"
    table.refuse(ended > MAX_STEPS * step, "ended", problem)
    known = np.isin(table.texts("runs_as"), ["", *get_args(RunsAs)])
    table.refuse(~known, "runs_as", "write replica, job or single")
    fewest, most = table.numbers("hpa_min", 0), table.numbers("hpa_max", 0)
    table.refuse((most > 0) & (most < fewest), "hpa_max", "it is under hpa_min")
    return Pods(
        name=table.texts("name"),
        namespace=table.texts("namespace"),
        kind=table.texts("kind"),
        workload=table.texts("workload"),
        created=np.minimum(created, MAX_STEPS * step),
        ended=ended,
        request=np.column_stack([table.numbers("cpu_request", 0), table.numbers("memory_request", 0)]),
        limit=np.column_stack([table.numbers("cpu_limit", 0), table.numbers("memory_limit", 0)]),
        priority=table.numbers("priority", 0).astype(int),
        max_wait=table.numbers("max_wait", np.inf),
        node=np.full(table.length, -1),
        allowed=np.zeros(table.length, int),
        hpa_target=np.column_stack([table.numbers("hpa_cpu", 0), table.numbers("hpa_memory", 0)]),
        hpa_replicas=np.column_stack([fewest, most]).astype(int),
        **{name: table.texts(name) for name in LABELS},
    )


def _allowed(folder: Path, pods: Table, nodes: Nodes, nodes_file: str) -> tuple[Ints, Flags]:
    """Each pod's group, and each group's nodes."""
    if not any(pods.distinct("allowed")[0]):
        return np.zeros(pods.length, int), np.ones((1, len(nodes)), bool)
    if not table_files(folder, "allowed"):
        raise TraceError(f"{pods.path} names groups of allowed nodes, but {folder} has no table `allowed`")
    table = read_table(find_table(folder, "allowed"), {"group": Text(), "node": Text(may_be_empty=True)})
    groups, group = table.distinct("group")
    if len(groups) * len(nodes) > _MAX_ALLOWED_CELLS:
        raise TraceError(f"{table.path}: groups × nodes is over the limit of {_MAX_ALLOWED_CELLS:,}")
    node = table.lookup("node", nodes.name, nodes_file)
    allowed = np.zeros((len(groups) + 1, len(nodes)), bool)
    allowed[0] = True
    allowed[group[node >= 0] + 1, node[node >= 0]] = True
    return pods.lookup("allowed", groups, table.path.name).astype(int) + 1, allowed
