"""The flags that give prices."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from plimsoll_policy.savings.prices import Prices


def _price(text: str) -> float:
    from plimsoll_policy.savings.prices import parse_price

    try:
        return parse_price(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from error


CorePrice = Annotated[
    float | None, typer.Option(parser=_price, metavar="PRICE", help="Of a core for an hour, such as 0.035.")
]
GibPrice = Annotated[
    float | None,
    typer.Option(parser=_price, metavar="PRICE", help="Of a GiB of memory for an hour, such as 0.004."),
]


def prices_of(core_price: float | None, gib_price: float | None) -> "Prices | None":
    """A price that is left out counts as 0, unless both are."""
    from plimsoll_policy.savings.prices import Prices

    if core_price is None and gib_price is None:
        return None
    return Prices(core=core_price or 0.0, gib=gib_price or 0.0)
