"""Writes traces as Parquet tables, and what is made from them. A failure leaves the earlier file whole."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from plimsoll_traces.base import Autoscaler, Provenance, TraceError
from plimsoll_traces.manifest import FILE_NAME, manifest_text, read_manifest
from plimsoll_traces.placement import FOREVER, LABELS, PlacementTrace
from plimsoll_traces.quota import QuotaTrace
from plimsoll_traces.tables.files import table_files

Columns = dict[str, Any]


def write_placement(folder: Path, trace: PlacementTrace) -> None:
    usage = trace.usage
    tables = {
        "nodes": _nodes(trace),
        "pods": _pods(trace),
        "usage": {
            "pod": _named(usage.pod, trace.pods.name),
            "time": usage.row_steps() * np.int64(trace.step),
            "cpu": usage.demand[:, 0],
            "memory": usage.demand[:, 1].round().astype(np.int64),
        },
    }
    if trace.pods.allowed.any():
        groups = trace.allowed_nodes[1:]
        # A group that allows no node has one row, with an empty cell.
        group, node = np.nonzero(np.column_stack([groups, ~groups.any(axis=1)]))
        tables["allowed"] = {"group": (group + 1).astype(str), "node": _named(node, [*trace.nodes.name, ""])}
    _write(folder, tables, trace.origin, trace.provenance, trace.autoscaler)


def write_quota(folder: Path, trace: QuotaTrace) -> None:
    step, tenant, resource = np.nonzero(np.broadcast_to(trace.present[..., None], trace.asked.shape))
    changed_at, changed = np.nonzero(np.diff(trace.capacity, axis=0, prepend=-1))
    tables = {
        "tenants": {
            "time": trace.times[step],
            "tenant": _named(tenant, trace.tenants),
            "resource": _named(resource, trace.resources),
            "asked": trace.asked[step, tenant, resource],
            "demand": trace.demand[step, tenant, resource],
        },
        "capacity": {
            "time": trace.times[changed_at],
            "resource": _named(changed, trace.resources),
            "capacity": trace.capacity[changed_at, changed],
        },
    }
    # A recording's two traces share one manifest.
    _write(folder, tables, trace.origin, trace.provenance, read_manifest(folder).autoscaler)


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """A text file that takes the place of `path` once it is complete. An error names `path`."""
    is_stream = path.exists() and not path.is_file()  # such as /dev/stdout
    target = path if is_stream else path.resolve()
    partial = target if is_stream else target.with_name(f".partial-{os.getpid()}")
    try:
        with partial.open("w", newline="", encoding="utf-8", errors="replace") as file:
            yield file
        if not is_stream:
            if target.exists():
                shutil.copymode(target, partial)
            partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        if not is_stream and partial.exists():
            partial.unlink()


def _nodes(trace: PlacementTrace) -> Columns:
    nodes = trace.nodes
    columns = {
        "name": nodes.name,
        "zone": nodes.zone,
        "cpu": nodes.capacity[:, 0],
        "memory": nodes.capacity[:, 1].round().astype(np.int64),
        "pods": nodes.slots,
    }
    if nodes.created.any() or (nodes.ended < FOREVER).any():
        columns |= {"created": nodes.created, "ended": pa.array(nodes.ended, mask=nodes.ended == FOREVER)}
    return columns


def _pods(trace: PlacementTrace) -> Columns:
    pods = trace.pods
    columns = {name: getattr(pods, name) for name in ("name", "namespace", "kind", "workload")}
    columns |= {
        "created": pods.created,
        "ended": pods.ended,
        "cpu_request": pods.request[:, 0],
        "memory_request": pods.request[:, 1].round().astype(np.int64),
        "cpu_limit": pods.limit[:, 0],
        "memory_limit": pods.limit[:, 1].round().astype(np.int64),
    }
    optional = {name: getattr(pods, name) for name in ("priority", *LABELS)}
    optional |= {"hpa_cpu": pods.hpa_target[:, 0], "hpa_memory": pods.hpa_target[:, 1]}
    optional |= {"hpa_min": pods.hpa_replicas[:, 0], "hpa_max": pods.hpa_replicas[:, 1]}
    columns |= {name: values for name, values in optional.items() if values.any()}
    if np.isfinite(pods.max_wait).any():
        columns["max_wait"] = pa.array(pods.max_wait, mask=np.isinf(pods.max_wait))
    if (pods.node >= 0).any():
        columns["node"] = pa.array(trace.nodes.name[pods.node], mask=pods.node < 0)
    if pods.allowed.any():
        columns["allowed"] = pa.array(pods.allowed.astype(str), mask=pods.allowed == 0)
    return columns


def _named(rows: Any, names: Any) -> Any:
    return pa.DictionaryArray.from_arrays(rows.astype(np.int32, copy=False), pa.array(names, pa.string()))


def _write(
    folder: Path, tables: dict[str, Columns], origin: int, provenance: Provenance, autoscaler: Autoscaler
) -> None:
    """Nothing in the folder changes until every table is complete."""
    folder.mkdir(parents=True, exist_ok=True)
    same_maker = read_manifest(folder).recipe.get("command") == provenance.recipe.get("command")
    ours = {FILE_NAME, *(f"{table}.parquet" for table in tables)} if same_maker else set()
    for path in [*(path for table in tables for path in table_files(folder, table)), *folder.glob(FILE_NAME)]:
        if path.name not in ours:
            raise TraceError(f"{path} belongs to another trace: choose another folder")
    with tempfile.TemporaryDirectory(dir=folder, prefix=".partial-") as name:
        partial = Path(name)
        for table, columns in tables.items():
            # Without the Arrow schema, other tools read names as plain text and not as categories.
            pq.write_table(
                pa.table(columns), partial / f"{table}.parquet", compression="zstd", store_schema=False
            )
        (partial / FILE_NAME).write_text(manifest_text(origin, provenance, autoscaler))
        for path in sorted(partial.iterdir()):
            path.replace(folder / path.name)
