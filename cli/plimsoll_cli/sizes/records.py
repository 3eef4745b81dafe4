"""The fields of `plimsoll sizes` as JSON and CSV. Programs read them, so they are only ever added to."""

import csv
import io
import json
import re
from collections.abc import Iterator
from typing import Any

from plimsoll_cli.sizes.findings import Findings
from plimsoll_cli.sizes.rows import Row, rows_of
from plimsoll_kube.savings.edits import Edit
from plimsoll_policy.savings.account import Account, minus, summed
from plimsoll_policy.savings.prices import NODES_MUST_GO, Prices
from plimsoll_policy.savings.summary import Cause, by_cause, by_namespace, by_workload
from plimsoll_policy.sizing import Size

Record = dict[str, Any]
_NO_ROW = Row("", "", "", "", 0, Size(), Size(), Size(), Size(), Size(), "", Size(), "")


def as_json(findings: Findings, by: str) -> str:
    prices, nodes, total = findings.prices, findings.nodes, findings.total
    saved = summed([total.saved, total.ready])
    document = {
        f"{by}s": list(_records(findings, by)),
        "totals": {
            **_amounts("written", total.written),
            **_amounts("sized", minus(total.written, saved)),
            **_amounts("saved", saved, prices),
            **_account(total, prices),
        },
        "edits": [_edit(each, prices) for each in findings.edits],
        "nodes": nodes and {"count": nodes.number, **_amounts("", nodes.capacity, prices)},
        "note": NODES_MUST_GO,
    }
    return json.dumps(document, indent=2) + "\n"


def as_csv(findings: Findings, by: str) -> str:
    records, text = list(_records(findings, by)), io.StringIO()
    writer = csv.writer(text)
    writer.writerow(records[0] if records else _blank(by, findings.prices))
    for record in records:  # a spreadsheet would run a name that begins like a formula
        writer.writerow(
            re.sub(r"^(?=[-=+@\t\r])", "'", value) if isinstance(value, str) else value
            for value in record.values()
        )
    return text.getvalue()


def _records(findings: Findings, by: str) -> Iterator[Record]:
    entries, prices = findings.entries, findings.prices
    if by == "container":
        return (_container(row, prices) for row in rows_of(entries))
    if by == "workload":
        return (
            _workload(
                (outlook.namespace, outlook.kind, outlook.name),
                account,
                prices,
                reason=outlook.reasons[0] if outlook.reasons else "",
                waiting_for=outlook.waiting_for,
            )
            for outlook, account in by_workload(entries, prices)
        )
    if by == "namespace":
        return (_namespace(*each, prices) for each in by_namespace(entries, prices).items())
    return (_reason(cause, prices) for cause in by_cause(entries, prices))


def _blank(by: str, prices: Prices | None) -> Record:
    """For the header of a file without rows."""
    return {
        "container": _container(_NO_ROW, prices),
        "workload": _workload(("", "", ""), Account(), prices, reason="", waiting_for=""),
        "namespace": _namespace("", Account(), prices),
        "reason": _reason(Cause(None, False, Size(), 0, ""), prices),
    }[by]


def _container(row: Row, prices: Prices | None) -> Record:
    record: Record = {
        name: getattr(row, name) for name in ("namespace", "kind", "workload", "container", "pods")
    }
    for name in ("written", "used", "advised", "sized", "saved"):
        record |= _amounts(name, getattr(row, name))
    record |= {
        "why_not_sized": row.reason,
        **_amounts("current", row.current),
        "waiting_for": row.waiting_for,
    }
    return record | _amounts("saved", row.saved, prices)


def _workload(
    names: tuple[str, str, str], account: Account, prices: Prices | None, *, reason: str, waiting_for: str
) -> Record:
    named = dict(zip(("namespace", "kind", "workload"), names, strict=True))
    return {**named, **_account(account, prices), "why_not_sized": reason, "waiting_for": waiting_for}


def _namespace(name: str, account: Account, prices: Prices | None) -> Record:
    return {"namespace": name, **_account(account, prices)}


def _reason(cause: Cause, prices: Prices | None) -> Record:
    return {
        "reason": cause.reason or "",
        "part": "ready" if cause.ready else "held_back",
        "workloads": cause.workloads,
        **_amounts("", cause.size, prices),
        "step": cause.step,
    }


def _edit(edit: Edit, prices: Prices | None) -> Record:
    outlook = edit.outlook
    named = {"namespace": outlook.namespace, "kind": outlook.kind, "workload": outlook.name}
    return {**named, "edit": edit.kind, "text": edit.text, **_amounts("saved", edit.saving, prices)}


def _account(account: Account, prices: Prices | None) -> Record:
    return {
        "pods": round(account.pods, 2),
        **_amounts("written", account.written),
        **_amounts("current", account.requested),
        **_amounts("used", account.used),
        **_amounts("saved_now", account.saved, prices),
        **_amounts("ready", account.ready, prices),
        **_amounts("held_back", account.held_back, prices),
    }


def _amounts(name: str, size: Size, prices: Prices | None = None) -> Record:
    prefix = f"{name}_" if name else ""
    record = {f"{prefix}cores": round(size.cpu, 3) + 0, f"{prefix}memory_bytes": round(size.memory)}
    return record | {f"{prefix}monthly": round(prices.monthly(size), 2) + 0} if prices else record
