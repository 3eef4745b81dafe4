"""The shipped forecast as the referee's player: `forecast.py SOURCE --player FILE:Forecaster`."""

import numpy as np

from plimsoll_policy.load.forecast_model import AHEAD, load_forecast
from plimsoll_policy.load.history import HOUR, WINDOW, History

SCORED = AHEAD.tolist().index(1.5 * HOUR)


class Forecaster:
    def __init__(self) -> None:
        self.forecast, self.history = load_forecast(), History()

    def __call__(self, now: float, cores: np.ndarray) -> np.ndarray:
        rows = np.arange(len(cores))
        self.history.add(rows, cores, WINDOW, now)
        return self.forecast.ranges(self.history, rows, now)[:, SCORED]
