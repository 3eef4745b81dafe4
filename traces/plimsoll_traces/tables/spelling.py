"""How one number or time may be written."""

import re
import unicodedata
from datetime import UTC, datetime
from enum import Enum, auto
from functools import lru_cache

from plimsoll_kube.objects.quantities import QuantityError, parse_quantity

_NUMBER = re.compile(r"([+-]?)([\d.,' ’]*\d[.,]?) ?([eE][+-]?\d+|[A-Za-z]*)", re.ASCII)
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,' ’])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])(\d+))?")
_LOCAL_DATE = re.compile(r"\d{1,2}[./-]\d{1,2}[./-]\d{2,4}\b")
_BYTE_UNIT = re.compile(r"([KMGTPE]i)B")


class Mark(Enum):
    """What a cell shows about the conventions of its table."""

    DECIMAL_POINT = auto()
    DECIMAL_COMMA = auto()
    UNSURE_POINT = auto()  # 1.234, read as a fraction, though some would mean 1234
    UNSURE_COMMA = auto()  # 1,234, likewise
    NO_ZONE = auto()  # a time of day with no offset, read as UTC
    ZONED = auto()  # a time with an offset, or a Unix time


class SpellingError(ValueError):
    """The message completes a sentence that starts with the cell."""


@lru_cache(maxsize=2**16)
def parse_number(cell: str) -> tuple[float, Mark | None]:
    match = _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell))
    try:
        if match:
            sign, digits, unit = match.groups()
            plain, mark = _plain(digits)
            return float(parse_quantity(sign + plain + _BYTE_UNIT.sub(r"\1", unit))), mark
    except QuantityError:
        pass
    raise SpellingError("is not a number, or a Kubernetes quantity such as 500m or 2Gi")


def _plain(digits: str) -> tuple[str, Mark | None]:
    if not (grouped := _GROUPED.fullmatch(digits)):
        if "," in digits:
            return digits.replace(",", "."), Mark.DECIMAL_COMMA
        return digits, Mark.DECIMAL_POINT if "." in digits else None
    separator, decimal, _ = grouped.groups()
    if not decimal and separator in ".," and digits.count(separator) == 1:
        return digits.replace(",", "."), Mark.UNSURE_POINT if separator == "." else Mark.UNSURE_COMMA
    plain = digits.replace(separator, "").replace(",", ".")
    if decimal == "," or separator == ".":
        return plain, Mark.DECIMAL_COMMA
    return plain, Mark.DECIMAL_POINT if decimal or separator == "," else None


@lru_cache(maxsize=2**16)
def parse_time(cell: str) -> tuple[float, Mark | None]:
    if _LOCAL_DATE.match(cell):
        raise SpellingError("could be day first or month first: write it like 2026-03-01T09:00:00Z")
    try:
        if not cell[-1].isalpha() and _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell)):
            return parse_number(cell)  # but not 5m, which Kubernetes reads as 0.005
        moment = datetime.fromisoformat(cell.upper().replace(" UTC", "Z"))
    except ValueError:
        raise SpellingError("is not seconds, or an ISO time such as 2026-03-01T09:00:00Z") from None
    if moment.tzinfo:
        return moment.timestamp(), Mark.ZONED
    return moment.replace(tzinfo=UTC).timestamp(), Mark.NO_ZONE
