"""The tables of `plimsoll quota`."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from plimsoll_operator.quota.api import keys


def print_request(report: dict[str, Any]) -> None:
    enforced = "enforced" if report["enforced"] else "not enforced"
    _say(f"{report['namespace']}/{report['name']}: {report['phase']}, {enforced}")
    columns = [keys.amounts_of(report[field]) for field in ("granted", "used")]
    rows = [[key, asked, *_cells(keys.canonical(key), columns)] for key, asked in report["asked"].items()]
    _print_table(["KEY", "ASKED", "GRANTED", "USED"], rows)
    _say(f"{report['message']}\n")


def print_pool(report: dict[str, Any]) -> None:
    _say(f"Pool {report['name']}")
    columns = [keys.amounts_of(report[field]) for field in ("capacity", "ceiling", "granted", "used")]
    factors = report["relaxFactor"]
    rows = [[key, *_cells(key, columns), f"{factors[key]:.2f}"] for key in sorted(factors, key=keys.in_order)]
    _print_table(["KEY", "CAPACITY", "CEILING", "GRANTED", "USED", "RELAX FACTOR"], rows)
    _say("")
    rows = [
        [row["namespace"], row["name"], row["phase"]]
        + [keys.summary(keys.amounts_of(row[field])) or "-" for field in ("asked", "granted", "used")]
        + ["-" if row.get("creditScore") is None else f"{row['creditScore']:.2f}"]
        for row in report["namespaces"]
    ]
    _print_table(["NAMESPACE", "NAME", "PHASE", "ASKED", "GRANTED", "USED", "CREDIT"], rows)
    for line in [*report["warnings"], ""]:
        _say(line)


def _cells(key: str, columns: Iterable[keys.Amounts]) -> list[str]:
    return [keys.readable(key, column[key]) if key in column else "-" for column in columns]


def _plain(text: str) -> Text:
    """What a tenant wrote is neither markup nor a terminal's control sequence."""
    return Text("".join(c if c.isprintable() or c == "\n" else "?" for c in text))


def _say(text: str) -> None:
    Console().print(_plain(text), soft_wrap=True)


def _print_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*(Column(header, overflow="fold") for header in headers), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(_plain, row))
    Console(width=None if sys.stdout.isatty() else 1000).print(table)
