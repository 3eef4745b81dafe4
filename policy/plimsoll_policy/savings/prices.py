"""Turns requests into money."""

import re
from dataclasses import dataclass

from plimsoll_policy.sizing.shapes import Size

GIB = 2.0**30
HOURS_A_MONTH = 730
MAX_PRICE = 1e9
NODES_MUST_GO = (
    "Freed requests become money only when nodes go, so an autoscaler or a person must remove the nodes"
    " that they leave empty."
)
_GIB_AS_CORES = 1 / 8  # about what clouds charge
# A comma is a decimal mark only where it cannot be one between thousands.
_PRICE = re.compile(
    r"[$€£¥]? ?(\d*\.?\d+(?:e[-+]?\d{1,2})?|0,\d+|\d+,(?:\d\d?|\d{4,})) ?[$€£¥]?", re.ASCII | re.I
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Prices:
    """For an hour, in any one currency."""

    core: float = 0.0
    gib: float = 0.0

    def monthly(self, size: Size) -> float:
        return HOURS_A_MONTH * (self.core * size.cpu + self.gib * size.memory / GIB)


def worth(size: Size, prices: Prices | None = None) -> float:
    """A single number to sort sizes by, with or without prices."""
    return prices.monthly(size) if prices else size.cpu + _GIB_AS_CORES * size.memory / GIB


def parse_price(text: str) -> float:
    """Takes a price as it is copied from a price list. Raises ValueError, with a message for the user."""
    match = _PRICE.fullmatch(" ".join(text.split())) if len(text) <= 40 else None
    if not match or (price := float(match[1].replace(",", "."))) > MAX_PRICE:
        raise ValueError(
            f"{text[:40]!r} is not a price for an hour: write a number from 0 to a billion, like 0.035,"
            " with no mark between thousands"
        )
    return price
