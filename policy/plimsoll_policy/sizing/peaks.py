"""The highest value of each of the last days. It counts in full for eight days, and then fades in steps.

Only days on which something was seen count, so a job's peak waits for its next run.
"""

import numpy as np

from plimsoll_policy.load.history import DAY
from plimsoll_policy.load.records import Floats, Indices

_WEIGHTS = np.array([1.0] * 9 + [0.8, 0.6, 0.4, 0.2], np.float32)  # today first
DAYS = len(_WEIGHTS)


def age(peaks: Floats, rows: Indices, last_seen: Floats, now: float) -> None:
    """Begins a new day for each of the distinct `rows` that was last seen on an earlier one.

    `peaks` is (all rows, kinds of peak, DAYS).
    """
    if len(rows := rows[(last_seen > 0) & (last_seen // DAY < now // DAY)]):
        peaks[rows, :, 1:] = peaks[rows, :, :-1]
        peaks[rows, :, 0] = 0


def highest(peaks: Floats) -> Floats:
    """(..., DAYS) -> (...)."""
    found: Floats = (peaks * _WEIGHTS).max(-1).astype(float)
    return found
