"""The learned forecast: a network maps a series' traits ρ to the weights of a linear model (Eq. 12).

The weights of the terms are positive and add up to one, so no forecast can run away from its history.
"""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from plimsoll_policy.load.history import WINDOW, WINDOWS_AN_HOUR, History, window_of
from plimsoll_policy.load.records import Floats, Indices
from plimsoll_policy.load.traits import AHEAD, HORIZON_TERMS, HORIZON_TRAITS, TERMS, TRAITS, Inputs, describe
from plimsoll_policy.models.files import ModelError, ModelFile, read_model, shipped_path, write_model

__all__ = ["AHEAD", "LEVELS", "Forecast", "load_forecast", "save_forecast"]

LEVELS = (0.5, 0.9, 0.98)
MEAN, RANGES, PEAKS, OUTPUTS = 0, (1, 2, 3), (4, 5, 6), 7  # the outputs, and how many they are
WEIGHTS = len(TERMS) + len(HORIZON_TERMS) + 2  # of each output: the terms, a gain and the spread
_FEATURES = {"traits": [*TRAITS, *HORIZON_TRAITS], "terms": [*TERMS, *HORIZON_TERMS]}
_AT_ONCE = 128  # rows, so that the work stays in the processor's cache


@dataclass(frozen=True, kw_only=True, eq=False)
class Forecast:
    """Unseen time counts as time in which a series did not run, and a row that saw nothing gives NaN."""

    tensors: dict[str, Floats]  # as `shapes` names them
    recipe: dict[str, Any] = field(default_factory=dict)
    credit: list[str] = field(default_factory=list)

    def ranges(self, history: History, rows: Indices, now: float) -> Floats:
        """What the window that ends at each of AHEAD will stay under: (rows, horizons, LEVELS)."""
        return np.maximum.accumulate(self._read(history, rows, now, RANGES), 2)

    def usual_and_peaks(self, history: History, rows: Indices, now: float) -> tuple[Floats, Floats]:
        """The median of `ranges`, and the ranges of the highest window since the horizon before.

        So no peak hides between two horizons.
        """
        found = self._read(history, rows, now, (RANGES[0], *PEAKS))
        return found[:, :, 0], np.maximum.accumulate(found[:, :, 1:], 2)

    def mean_and_variance(self, history: History, rows: Indices, now: float) -> tuple[Floats, Floats]:
        """Each (rows, horizons). The variance leaves out rare bursts, which `burst_chance` gives."""
        mean, high = self._read(history, rows, now, (MEAN, RANGES[-1])).transpose(2, 0, 1)
        return mean, self.tensors["variance"][0] * (high - mean) ** 2

    @property
    def burst_chance(self) -> Floats:
        """For each horizon. Times the square of the way up to the week's peak, it adds to the variance."""
        chance: Floats = self.tensors["variance"][1]
        return chance

    @property
    def persistence(self) -> Floats:
        """For each horizon, how much is left of a departure from the usual."""
        return self.tensors["persistence"]

    def _read(self, history: History, rows: Indices, now: float, wanted: tuple[int, ...]) -> Floats:
        out = np.full((len(rows), len(AHEAD), len(wanted)), np.nan, np.float32)
        place = int(window_of(now)) % WINDOWS_AN_HOUR
        for first in range(0, len(rows), _AT_ONCE):
            some = rows[first : first + _AT_ONCE]
            means, peaks = history.hours(some, now)
            if len(seen := np.flatnonzero((means >= 0).any(1))):
                windows = _ending_now(history.windows(some[seen], now), now)
                out[first + seen] = self.outputs(describe(windows, means[seen], peaks[seen], place), wanted)
        return out

    def outputs(self, inputs: Inputs, wanted: tuple[int, ...]) -> Floats:
        """(rows, horizons, wanted)."""
        net, (rows, horizons, _) = self.tensors, inputs.horizon_terms.shape
        whole = np.maximum(inputs.traits @ net["traits"] + net["traits_bias"], 0) @ net["whole"]
        hidden = inputs.horizon_traits.reshape(rows * horizons, -1) @ net["horizon_traits"]
        hidden = np.maximum(hidden.reshape(rows, horizons, -1) + whole[:, None] + net["horizons"], 0)
        hidden = np.maximum(hidden.reshape(rows * horizons, -1) @ net["hidden"] + net["hidden_bias"], 0)
        columns = (OUTPUTS * np.arange(WEIGHTS)[:, None] + wanted).ravel()
        raw = net["weights"].T[columns] @ hidden.T
        raw += net["weights_bias"][columns, None]
        raw = raw.reshape(WEIGHTS, len(wanted), -1)

        weights = np.exp(raw[:-2] - raw[:-2].max(0))
        shared = inputs.terms.T.repeat(horizons, 1)
        terms = np.vstack((shared, inputs.horizon_terms.reshape(rows * horizons, -1).T))
        mixed = np.einsum("ton,tn->on", weights, terms) / weights.sum(0)
        out: Floats = np.maximum(mixed * (1 + raw[-2] / 10) + raw[-1] * inputs.spread.repeat(horizons), 0)
        return out.T.reshape(rows, horizons, -1)


def _ending_now(windows: Floats, now: float) -> Floats:
    """A window that has only begun is noisy, so the one before it makes up the rest of its five minutes."""
    before, last = windows[:, -2], windows[:, -1]
    mixed = last + (-now % WINDOW) / WINDOW * (before - last)
    windows[:, -1] = np.where(mixed >= 0, mixed, np.fmax(before, last))
    return windows[:, 1:]


def shapes(wide: int, narrow: int) -> dict[str, tuple[int, ...]]:
    """Of the tensors, given the widths of the network's hidden layers."""
    return {
        "traits": (len(TRAITS), wide),
        "traits_bias": (wide,),
        "whole": (wide, wide),
        "horizon_traits": (len(HORIZON_TRAITS), wide),
        "horizons": (len(AHEAD), wide),
        "hidden": (wide, narrow),
        "hidden_bias": (narrow,),
        "weights": (narrow, WEIGHTS * OUTPUTS),
        "weights_bias": (WEIGHTS * OUTPUTS,),
        "variance": (2, len(AHEAD)),
        "persistence": (len(AHEAD),),
    }


def save_forecast(path: Path, forecast: Forecast) -> None:
    stored = ModelFile(
        kind="forecast",
        tensors=forecast.tensors,
        features=_FEATURES,
        recipe=forecast.recipe,
        credit=forecast.credit,
    )
    write_model(path, stored)


def load_forecast(path: Path | None = None) -> Forecast:
    """Reads a forecast, by default the shipped one."""
    if path is None:
        return _shipped()
    stored = read_model(path, "forecast")
    if stored.features != _FEATURES:
        raise ModelError(f"{path} was trained on other traits than this release computes: train it again")
    found = {name: tensor.shape for name, tensor in stored.tensors.items()}
    if len(found.get("hidden", ())) != 2 or found != shapes(*found["hidden"]):
        raise ModelError(f"{path} is corrupt: its tensors do not fit together")
    tensors: dict[str, Floats] = {name: tensor.astype(np.float32) for name, tensor in stored.tensors.items()}
    return Forecast(tensors=tensors, recipe=stored.recipe, credit=stored.credit)


@cache
def _shipped() -> Forecast:
    return load_forecast(shipped_path("forecast"))
