"""Tells which node an exporter means by a host name."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import TypeVar

Value = TypeVar("Value")


def by_node(values: Mapping[str, Value], nodes: Collection[str]) -> dict[str, Value]:
    """Renames hosts that differ from one node only in case, domain or port. An exact name goes first."""
    longer = defaultdict(list)
    for node in nodes:
        for stem in _stems(node):
            longer[stem].append(node)
    found = {host: value for host, value in values.items() if host in nodes}
    for host, value in values.items():
        if host not in nodes:
            name = host.lower().partition(":")[0].rstrip(".")
            alike = longer[name] + [stem for stem in _stems(name) if stem in nodes]
            found.setdefault(name if name in nodes else alike[0] if len(alike) == 1 else host, value)
    return found


def _stems(name: str) -> list[str]:
    """`a` and `a.b`, for `a.b.c`."""
    return [name[:dot] for dot, letter in enumerate(name) if letter == "."]
