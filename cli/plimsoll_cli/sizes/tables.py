"""`plimsoll sizes` for a person to read."""

import math
from collections.abc import Iterable, Iterator, Sequence

from plimsoll_cli.sizes.findings import Findings
from plimsoll_cli.sizes.rows import rows_of
from plimsoll_kube.sizing.pods import quantities
from plimsoll_policy.savings.account import Account, summed
from plimsoll_policy.savings.prices import GIB, NODES_MUST_GO, Prices, worth
from plimsoll_policy.savings.summary import by_cause, by_namespace, by_workload
from plimsoll_policy.sizing import Size
from plimsoll_policy.sizing.shapes import MIB

Lines = Iterator[list[str]]
_PARTS = ["WRITTEN", "USED", "SAVED NOW", "READY", "HELD BACK"]


def as_table(findings: Findings, by: str) -> str:
    if not findings.entries:
        return ""
    first = {"container": _containers, "workload": _workloads, "namespace": _namespaces}.get(by)
    sections = [_aligned(first(findings)) + _units(by, findings.prices)] if first else []
    if by in ("container", "workload"):
        sections.append(_titled("Pods that wait for room", _waiting(findings)))
    sections.append(_titled("What is left to save", _causes(findings)))
    if by in ("container", "workload"):
        title = "Edits that belong in Git (-o kustomize prints them as patches)"
        sections.append(_titled(title, _edits(findings)))
    sections += [_aligned(_totals(findings)), _conclusion(findings)]
    return "\n".join(filter(None, sections))


def _containers(findings: Findings) -> Lines:
    sizes = ["WRITTEN", "NOW", "USED", "ADVISED", "SIZED"]
    yield ["NAMESPACE", "WORKLOAD", "CONTAINER", "PODS", *sizes, "WHY NOT SIZED"]
    for row in rows_of(findings.entries):
        names = [row.namespace, f"{row.kind}/{row.workload}", row.container or "-", f"{row.pods:g}"]
        yield [*names, *map(short, (row.written, row.current, row.used, row.advised, row.sized)), row.reason]


def _workloads(findings: Findings) -> Lines:
    yield ["NAMESPACE", "WORKLOAD", "PODS", *_PARTS, "WHY NOT SIZED"]
    for outlook, account in by_workload(findings.entries, findings.prices):
        names = [outlook.namespace, f"{outlook.kind}/{outlook.name}", f"{outlook.pods:g}"]
        yield [*names, *_parts(account, findings.prices), outlook.reasons[0] if outlook.reasons else ""]


def _namespaces(findings: Findings) -> Lines:
    prices = findings.prices
    yield ["NAMESPACE", "PODS", *_PARTS, "MOSTLY HELD BY"]
    for name, account in by_namespace(findings.entries, prices).items():
        largest = max(account.held.items(), key=lambda each: worth(each[1], prices), default=("",))[0]
        yield [name, f"{account.pods:g}", *_parts(account, prices), largest]


def _parts(account: Account, prices: Prices | None) -> list[str]:
    sizes = account.written, account.used, account.saved, account.ready, account.held_back
    return [_money(size, prices)[0] if prices else " / ".join(_amounts(size)) for size in sizes]


def _units(by: str, prices: Prices | None) -> str:
    if by == "container":
        return "Sizes are CPU/memory for one pod. SIZED is what Plimsoll gives it in a labelled namespace.\n"
    return f"Figures are {'money a month' if prices else 'cores / GiB'}, for all pods together.\n"


def _waiting(findings: Findings) -> Lines:
    yield ["WORKLOAD", "PODS", "WHAT THE OLDEST WAITS FOR"]
    for outlook, _ in findings.entries:
        if outlook.waiting_pods:
            yield [outlook.key, str(outlook.waiting_pods), outlook.waiting_for]


def _causes(findings: Findings) -> Lines:
    prices = findings.prices
    yield ["REASON", "PART", "WORKLOADS", *_headings(prices), "STEP"]
    for cause in by_cause(findings.entries, prices):
        names = [cause.reason or "-", "ready" if cause.ready else "held back", str(cause.workloads)]
        yield [*names, *_amounts(cause.size), *_money(cause.size, prices), cause.step]


def _edits(findings: Findings) -> Lines:
    yield ["WORKLOAD", *_headings(findings.prices), "EDIT"]
    for edit in findings.edits:
        yield [edit.outlook.key, *_amounts(edit.saving), *_money(edit.saving, findings.prices), edit.text]


def _totals(findings: Findings) -> Lines:
    total, nodes = findings.total, findings.nodes
    yield ["", *_headings(findings.prices)]
    for name, size in (
        ("Written", total.written),
        ("Saved now", total.saved),
        ("Ready to be saved", total.ready),
        ("Held back", total.held_back),
        *([(f"The cluster's nodes ({nodes.number:,})", nodes.capacity)] if nodes else []),
    ):
        yield [name, *_amounts(size), *_money(size, findings.prices)]


def _conclusion(findings: Findings) -> str:
    total, clauses = findings.total, []
    parts = zip(total.written, summed([total.saved, total.ready]), strict=True)
    for (written, saved), name, unit in zip(parts, ("cores", "GiB of memory"), (1, GIB), strict=True):
        clauses.append(
            f"saves {saved / unit:,.1f} of {written / unit:,.1f} {name}"
            if saved >= 0
            else f"adds {-saved / unit:,.1f} {name} to the {written / unit:,.1f} written"
        )
    lines = [f"Sizing every workload that can be sized {clauses[0]}, and {clauses[1]}.", NODES_MUST_GO]
    if not findings.nodes:
        lines.append("The nodes' cost is left out, because you may not list nodes.")
    if not findings.prices:
        lines.append("Give --core-price and --gib-price to see money a month.")
    return "".join(f"{line}\n" for line in lines)


def _titled(title: str, lines: Lines) -> str:
    rows = list(lines)
    return f"{title}:\n{_aligned(rows)}" if len(rows) > 1 else ""


def _aligned(lines: Iterable[Sequence[str]]) -> str:
    rows = [[_printable(cell) for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in rows)


def _printable(text: str) -> str:
    return text if text.isprintable() else "".join(each if each.isprintable() else "?" for each in text)


def _headings(prices: Prices | None) -> list[str]:
    return ["CORES", "GIB", *(["A MONTH"] if prices else [])]


def _amounts(size: Size) -> list[str]:
    return [f"{size.cpu:z,.2f}", f"{size.memory / GIB:z,.1f}"]


def _money(size: Size, prices: Prices | None) -> list[str]:
    return [f"{prices.monthly(size):z,.2f}"] if prices else []


def short(size: Size) -> str:
    shown = quantities((round(size.cpu, 3), math.ceil(size.memory / MIB) * MIB))
    return f"{shown.get('cpu', '-')}/{shown.get('memory', '-')}"
