"""Kubernetes quantities, such as `500m` and `1.5Gi`."""

import re
from decimal import ROUND_UP, Context, Decimal
from functools import lru_cache

Quantity = str | int | float

MAX_QUANTITY = 2**63 - 1
MAX_LENGTH = 64
_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_GRAMMAR = re.compile(
    r"([+-]?(?:\d+(?:\.\d*)?|\.\d+))(?:([KMGTPE]i)|([eE][+-]?\d+)|([numkMGTPE]?))", re.ASCII
)
_NANO = Decimal("1e-9")
_EXACT = Context(prec=2 * MAX_LENGTH, rounding=ROUND_UP)


class QuantityError(ValueError):
    """Text that is not a quantity. The message says why."""


def parse_quantity(quantity: Quantity) -> Decimal:
    """The exact value, rounded up to a billionth as Kubernetes does. Strict enough for tenants' input."""
    text = str(quantity).strip()
    if len(text) > MAX_LENGTH:
        raise QuantityError(f"a quantity has at most {MAX_LENGTH} characters, and this has {len(text)}")
    match = _GRAMMAR.fullmatch(text)
    if not match:
        raise QuantityError(f"{text!r} is not a quantity: write it like 500m, 2, 1.5Gi or 100M")
    number, binary, exponent, decimal = match.groups()
    # Past this power, any digits give a value that is too large or under a billionth.
    power = max(-200, min(200, int(exponent[1:]))) if exponent else _DECIMAL[decimal or ""]
    value = _EXACT.multiply(Decimal(f"{number}e{power}"), _BINARY.get(binary, 1))
    if value.copy_abs() > MAX_QUANTITY:
        raise QuantityError(f"{text!r} is too large: a quantity is at most {MAX_QUANTITY}")
    rounded = value.quantize(_NANO, context=_EXACT).normalize(_EXACT)
    return Decimal(f"{rounded:f}")


@lru_cache(maxsize=4096)
def amount(quantity: Quantity, junk: float = 0.0) -> float:
    """Quick and forgiving: in [0, MAX_QUANTITY], or `junk` for what is negative or no quantity."""
    match = _GRAMMAR.fullmatch(str(quantity))
    if not match:
        return junk
    number, binary, exponent, decimal = match.groups()
    value: float = float(number + (exponent or f"e{_DECIMAL[decimal or '']}")) * _BINARY.get(binary, 1)
    return junk if value < 0 else min(abs(value), float(MAX_QUANTITY))


def format_quantity(value: Decimal | float, *, binary: bool = False) -> str:
    """Text that parses back to `value`. With `binary`, bytes come in the largest unit that divides them."""
    exact = Decimal(str(value))
    nanos = int(exact.quantize(_NANO, context=_EXACT).scaleb(9, _EXACT))
    if binary and nanos:
        for suffix, size in reversed(_BINARY.items()):
            if nanos % (size * 10**9) == 0:
                return f"{nanos // (size * 10**9)}{suffix}"
    for suffix, size in (("", 10**9), ("m", 10**6), ("u", 10**3)):
        if nanos % size == 0:
            return f"{nanos // size}{suffix}"
    return f"{nanos}n"
