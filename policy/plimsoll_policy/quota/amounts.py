"""Tables of amounts, and their rounding.

Tables are [N, R]: a row for each tenant and a column for each resource. Vectors are [R].
Each resource keeps its own unit (cores, bytes, devices).

Training traces a round to compile it. So on the path that it takes, write into no array, and branch on
an array only by `if x.any()` or `if not x.all()`, to skip work that would change nothing.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

TINY = 1e-9
HOUR, DAY = 3600.0, 86400.0


def round_up(amount: Floats, unit: Floats) -> Floats:
    return -round_down(-amount, unit) + 0.0


def round_down(amount: Floats, unit: Floats) -> Floats:
    if not unit.any():
        return amount
    return np.where(unit > 0, np.floor(amount / np.where(unit > 0, unit, 1) + TINY) * unit, amount)
