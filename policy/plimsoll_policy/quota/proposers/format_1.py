"""Opens a quota model of the first format, so that it decides as it did.

Such a file holds two networks of one output. Its rule's constants, and the networks' reach, were in the code.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.quota.proposers.stances import Mode, Stance

# A row for each section of Stance.
_LASTING = Stance(
    *(1.01, 0.49, 0.023, 1.371, 0.583, 0.006, 0.2, 0.4, 2.263),
    *(2.114, 1.172, 0.289, 0.087, 0.119, 0.035, 1.154, 0.097, 1.591),
    *(0.3, 0.125),
    *(0.005, 0.196, 0.065, 2.801, 0.171, 0.0, 0.072),
    *(0.039, 0.006, 0.079, 0.04, 0.077, 0.043, 0.159, 0.754),
    *(0.0, 0.0),
)
_REVERSIBLE = Stance(
    *(0.971, 0.285, 0.073, 0.219, 1.198, 0.038, 0.225, 0.15, 1.847),
    *(1.668, 0.0, 0.301, 0.276, 0.0, 0.0, 0.0, 0.0, 3.5),
    *(0.5, 5.216),
    *(0.14, 0.514, 0.08, 0.0, 0.0, 0.322, 0.588),
    *(0.008, 0.026, 0.0, 0.0, 0.0, 0.016, 0.077, 0.724),
    *(0.0, 0.0),
)


def upgraded(
    tensors: dict[str, NDArray[Any]], features: dict[str, list[str]]
) -> tuple[dict[str, NDArray[Any]], dict[str, list[str]]]:
    """It knew no loans, so there it takes the stance for reclaim, and the guard."""
    added = {
        "format": [2],
        "rule.guarded": [mode is Mode.LEND for mode in Mode],
        **{f"rule.{mode}": _LASTING if mode is Mode.FIRM else _REVERSIBLE for mode in Mode},
        "factor.reach": [[0.03], [0.0]],
        "allocation.reach": [[-0.02], [math.log(1.5)], [0.0]],
    }
    arrays = {name: np.array(values) for name, values in added.items()}
    return tensors | arrays, features | {"rule": list(Stance._fields)}
