"""The tables of `plimsoll quota`."""

import csv
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from plimsoll_operator.quota.api import keys
from plimsoll_operator.quota.reports.holdings import EXPORTED, FIGURES


def print_request(report: dict[str, Any]) -> None:
    print_amounts(report)
    _say(f"{report['message']}\n")


def print_amounts(report: dict[str, Any]) -> None:
    enforced = "enforced" if report["enforced"] else "not enforced"
    _say(f"{report['namespace']}/{report['name']}: {report['phase']}, {enforced}")
    columns = [keys.amounts_of(report.get(field)) for field in ("granted", "used", "lent")]
    columns = columns if columns[-1] else columns[:-1]
    rows = [[key, asked, *_cells(keys.canonical(key), columns)] for key, asked in report["asked"].items()]
    _print_table(["KEY", "ASKED", "GRANTED", "USED", "LENT"][: 2 + len(columns)], rows)


def print_pool(report: dict[str, Any]) -> None:
    """GRANTED is always firm quota, and CHARGED includes the loans."""
    _say(f"Pool {report['name']}")
    columns = [keys.amounts_of(report[field]) for field in ("capacity", "ceiling", "charged", "lent", "used")]
    factors = report["relaxFactor"]
    rows = [[key, *_cells(key, columns), f"{factors[key]:.2f}"] for key in sorted(factors, key=keys.in_order)]
    _print_table(["KEY", "CAPACITY", "CEILING", "CHARGED", "LENT", "USED", "RELAX FACTOR"], rows)
    _say("")
    rows = [
        [row["namespace"], row["name"], row["phase"]]
        + [keys.summary(keys.amounts_of(row[field])) or "-" for field in ("asked", "granted", "lent", "used")]
        + ["-" if row.get("creditScore") is None else f"{row['creditScore']:.2f}"]
        for row in report["namespaces"]
    ]
    _print_table(["NAMESPACE", "NAME", "PHASE", "ASKED", "GRANTED", "LENT", "USED", "CREDIT"], rows)
    _say("\nGroups and teams, by the quota that they hold and do not really use")
    rows = [
        [row["group"] or "-", row["namespace"] or "(all)", keys.short(row["key"])]
        + ["-" if row[name] is None else keys.readable(row["key"], keys.exact(row[name])) for name in FIGURES]
        for row in report["holdings"]
    ]
    _print_table(["GROUP", "NAMESPACE", "KEY", *(name.upper().replace("_", " ") for name in FIGURES)], rows)
    for line in [*report["warnings"], ""]:
        _say(line)


def print_holdings_csv(pools: list[dict[str, Any]]) -> None:
    """In cores, bytes or units. A group's own rows have no namespace."""
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["pool", "group", "namespace", "key", *EXPORTED])
    for pool in pools:
        for row in pool["holdings"]:
            figures = (
                "" if row[name] is None else f"{keys.exact(row[name]).normalize():f}" for name in EXPORTED
            )
            # Each of these names begins with a letter or a digit, so a spreadsheet takes none for a formula.
            writer.writerow([pool["name"], row["group"], row["namespace"], row["key"], *figures])


def _cells(key: str, columns: Iterable[keys.Amounts]) -> list[str]:
    return [keys.readable(key, column[key]) if key in column else "-" for column in columns]


def printable(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in text)


def _plain(text: str) -> Text:
    """What a tenant wrote is neither markup nor a terminal's control sequence."""
    return Text(printable(text))


def _say(text: str) -> None:
    Console().print(_plain(text), soft_wrap=True)


def _print_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*(Column(header, overflow="fold") for header in headers), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(_plain, row))
    Console(width=None if sys.stdout.isatty() else 1000).print(table)
