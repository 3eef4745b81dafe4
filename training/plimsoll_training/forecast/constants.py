"""Fits what the ledger needs beside the network, on examples that the network was not trained on."""

from dataclasses import fields

import numpy as np

from plimsoll_policy.load.forecast_model import MEAN, RANGES, Forecast
from plimsoll_policy.load.records import Floats
from plimsoll_policy.load.traits import HORIZON_TERMS, TERMS, Inputs
from plimsoll_training.forecast.examples import Examples

FITTED = ("variance", "persistence")
_ROUNDS = 60


def fit_constants(network: Forecast, examples: Examples) -> dict[str, Floats]:
    inputs = Inputs(**{field.name: examples[field.name] for field in fields(Inputs)})
    mean, high = network.outputs(inputs, (MEAN, RANGES[-1])).transpose(2, 0, 1)
    weight, use = (examples["use"] >= 0) / examples["unit"][:, None] ** 2, np.nan_to_num(examples["use"])
    latest, peak = (inputs.terms[:, [TERMS.index(name)]] for name in ("latest", "week_peak"))

    # The squared error as a sum of three parts. Multiplying keeps each part's factor positive.
    parts = np.stack((high - mean, mean, peak - mean)) ** 2 * weight
    squared, factors = (use - mean) ** 2 * weight, np.full((len(parts), 1, mean.shape[1]), 0.1)
    for _ in range(_ROUNDS):
        ratio = squared / ((factors * parts).sum(0) + 1e-9)
        factors *= (parts * ratio).sum(1, keepdims=True) / (parts.sum(1, keepdims=True) + 1e-9)

    usual = inputs.horizon_terms[:, :, HORIZON_TERMS.index("usual_day")]
    departure = latest - usual[:, :1]
    persistence = (weight * departure * (use - usual)).sum(0) / ((weight * departure**2).sum(0) + 1e-9)
    return {
        "variance": factors[:, 0].astype(np.float32),
        "persistence": persistence.clip(0, 1).astype(np.float32),
    }
