"""The four outputs of `plimsoll sizes`."""

import csv
import io
import itertools
import json
import math
import re
from collections.abc import Sequence
from typing import Any

import yaml

from plimsoll_cli.sizes.rows import Row
from plimsoll_kube.sizing.pods import quantities
from plimsoll_policy.sizing import Size

_MIB, _GIB = 2**20, 2**30
_SIZES = ("written", "used", "advised", "sized", "saved")
_FIELDS = (
    *("namespace", "kind", "workload", "container", "pods"),
    *(f"{size}_{unit}" for size in _SIZES for unit in ("cores", "memory_bytes")),
    "why_not_sized",
)
# Kustomize merges containers by name only in kinds that it knows, and a Job's template cannot be changed.
TEMPLATES = {
    **dict.fromkeys(("Deployment", "StatefulSet", "ReplicaSet"), ("apps/v1", "spec/template/spec")),
    "CronJob": ("batch/v1", "spec/jobTemplate/spec/template/spec"),
}


def as_table(rows: Sequence[Row]) -> str:
    if not rows:
        return ""
    lines = [["NAMESPACE", "WORKLOAD", "CONTAINER", "PODS", "WRITTEN", "USED", "ADVISED", "WHY NOT SIZED"]]
    for row in rows:
        cells = [row.namespace, f"{row.kind}/{row.workload}", row.container or "-", f"{row.pods:g}"]
        cells += [*map(_short, (row.written, row.used, row.advised)), row.reason]
        lines.append(["".join(c if c.isprintable() else "?" for c in cell) for cell in cells])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    table = "".join("  ".join(map(str.ljust, line, widths)).rstrip() + "\n" for line in lines)
    totals, summary = _totals(rows), []
    for unit, name, scale in (("cores", "cores", 1), ("memory_bytes", "GiB of memory", _GIB)):
        written, saved = totals[f"written_{unit}"] / scale, totals[f"saved_{unit}"] / scale
        summary.append(
            f"saves {saved:,.1f} of {written:,.1f} {name}"
            if saved >= 0
            else f"adds {-saved:,.1f} {name} to the {written:,.1f} written"
        )
    return f"{table}\nSizing every workload that can be sized {summary[0]}, and {summary[1]}.\n"


def as_json(rows: Sequence[Row]) -> str:
    containers = [dict(zip(_FIELDS, _values(row), strict=True)) for row in rows]
    return json.dumps({"containers": containers, "totals": _totals(rows)}, indent=2) + "\n"


def as_csv(rows: Sequence[Row]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_FIELDS)
    for row in rows:  # a spreadsheet would run a name that begins like a formula
        writer.writerow(re.sub(r"^(?=[-=+@\t\r])", "'", v) if isinstance(v, str) else v for v in _values(row))
    return text.getvalue()


def as_kustomize(rows: Sequence[Row]) -> str:
    changed = [row for row in rows if row.sized != row.written and row.controller[0] in TEMPLATES]
    # Manifests often get their namespace later, from the kustomization, and then a target must name none.
    by_namespace = len({row.namespace for row in rows}) > 1
    patches = []
    for (namespace, (kind, name)), group in itertools.groupby(changed, lambda r: (r.namespace, r.controller)):
        target = {"kind": kind, "name": name.replace(".", r"\.")} | (
            {"namespace": namespace} if by_namespace else {}
        )
        patches.append(
            {"target": target, "patch": _Block(yaml.safe_dump(_patch(list(group)), sort_keys=False))}
        )
    component = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "patches": patches}
    notes = "# Save this as sizes/kustomization.yaml, and add `components: [sizes]` to your own.\n"
    if any(not row.container for row in changed):
        notes += (
            "# A trace knows whole pods. Where a pod has several containers, divide its requests yourself.\n"
        )
    return notes + yaml.dump(component, Dumper=_Dumper, sort_keys=False)


def _patch(rows: Sequence[Row]) -> Any:
    first = rows[0]
    kind, name = first.controller
    api_version, path = TEMPLATES[kind]
    if not first.container:
        path, requests = f"/{path}/containers/0/resources", quantities(first.sized)
        if any(first.written):
            return [
                {"op": "add", "path": f"{path}/requests/{key}", "value": v}
                for key, v in _changes(first).items()
            ]
        if any(first.limit):
            return [{"op": "add", "path": f"{path}/requests", "value": requests}]
        return [{"op": "add", "path": path, "value": {"requests": requests}}]
    body: dict[str, Any] = {}
    for row in rows:
        container = {"name": row.container, "resources": {"requests": _changes(row)}}
        body.setdefault("initContainers" if row.sidecar else "containers", []).append(container)
    for field in reversed(path.split("/")):
        body = {field: body}
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **body}


def _changes(row: Row) -> dict[str, str]:
    return quantities(Size(*(new * (new != old) for new, old in zip(row.sized, row.written, strict=True))))


class _Block(str):
    pass


class _Dumper(yaml.SafeDumper):
    pass


_Dumper.add_representer(
    _Block, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", str(text), "|")
)


def _values(row: Row) -> list[Any]:
    numbers = [number for size in _SIZES for number in _rounded(getattr(row, size))]
    return [*row[:5], *numbers, row.reason]


def _totals(rows: Sequence[Row]) -> dict[str, float]:
    totals = {}
    for name in ("written", "sized", "saved"):
        sums = [
            sum(getattr(row, name)[i] * (1 if name == "saved" else row.pods) for row in rows) for i in (0, 1)
        ]
        totals[f"{name}_cores"], totals[f"{name}_memory_bytes"] = _rounded(Size(*sums))
    return totals


def _rounded(size: Size) -> tuple[float, int]:
    return round(size.cpu, 3), round(size.memory)


def _short(size: Size) -> str:
    shown = quantities((round(size.cpu, 3), math.ceil(size.memory / _MIB) * _MIB))
    return f"{shown.get('cpu', '-')}/{shown.get('memory', '-')}"
