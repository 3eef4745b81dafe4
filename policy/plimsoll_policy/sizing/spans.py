"""The fixed spans of time over which use is judged, so that the interval between samples does not matter."""

from typing import NamedTuple

import numpy as np

from plimsoll_policy.load.history import DAY, HOUR
from plimsoll_policy.load.records import Floats


def week_for(learn_for: float) -> float:
    """A real week, unless learning is so short that this is a rehearsal."""
    return 7 * (DAY if learn_for >= HOUR else learn_for)


class Spans(NamedTuple):
    """In seconds."""

    lasting: float = 60.0  # memory that is held for this long is no spike, and a shortage is no blip
    present: float = 120.0  # the memories of two averages of CPU
    sustained: float = 1200.0
    forecast: float = 1800.0  # between two forecasts, unless use surprises

    @classmethod
    def within(cls, learn_for: float) -> "Spans":
        return cls(*(min(span, learn_for / 2) for span in cls()))

    def gains(self, seconds: Floats, observed: Floats) -> Floats:
        """The weights of the latest `seconds` in the present and in the sustained average: (rows, 2)."""
        memory = np.minimum(observed[:, None], (self.present, self.sustained))
        return np.minimum(seconds[:, None] / memory, 1)
