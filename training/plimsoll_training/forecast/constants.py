"""Fits what the ledger needs beside the network, on series as they were measured."""

from dataclasses import fields
from statistics import NormalDist

import numpy as np
import torch

from plimsoll_policy.load.forecast_model import MEAN, RANGES, Forecast
from plimsoll_policy.load.records import Floats
from plimsoll_policy.load.traits import HORIZON_TERMS, TERMS, Inputs
from plimsoll_training.forecast.examples import Examples

FITTED = ("variance", "persistence")
# The variance is for a normal distribution that has the right upper tail for a node of a few pods.
_PODS, _NODES = 10, 4000
_CHANCE = 0.995
_DEVIATIONS = NormalDist().inv_cdf(_CHANCE)


def fit_constants(network: Forecast, examples: Examples, *, updates: int) -> dict[str, Floats]:
    inputs = Inputs(**{field.name: examples[field.name] for field in fields(Inputs)})
    mean, high = network.outputs(inputs, (MEAN, RANGES[-1])).transpose(2, 0, 1)
    latest, peak = (inputs.terms[:, [TERMS.index(name)]] for name in ("latest", "week_peak"))
    seen, use = examples["use"] >= 0, np.nan_to_num(examples["use"])
    usual = inputs.horizon_terms[:, :, HORIZON_TERMS.index("usual_day")]
    departure = (latest - usual[:, :1]) * seen
    persistence = (departure * (use - usual)).sum(0) / ((departure**2).sum(0) + 1e-9)
    parts = np.stack(np.broadcast_arrays(high - mean, np.maximum(peak - latest, 0)), 1) * seen[:, None]
    return {
        "variance": _factors(parts**2, (use - mean) * seen, updates),
        "persistence": persistence.clip(0, 1),
    }


def _factors(parts: Floats, misses: Floats, updates: int) -> Floats:
    """Of (examples, 2, horizons) parts of a variance, by the pinball loss of random nodes' misses."""
    variances, missed = torch.from_numpy(parts), torch.from_numpy(misses)
    logs = torch.full(parts.shape[1:], -3.0, requires_grad=True)
    optimiser = torch.optim.Adam([logs], 0.1)
    for _ in range(updates):
        pods = torch.randint(len(misses), (_NODES, _PODS))
        top = _DEVIATIONS * ((variances[pods].sum(1) * logs.exp()).sum(1) + 1e-9).sqrt()
        over = missed[pods].sum(1) - top
        loss = (over * (_CHANCE - (over < 0).float())).mean()
        optimiser.zero_grad()
        # Large misses are few, so neighbouring horizons are held alike.
        torch.autograd.backward(loss + 1e-3 * logs.diff().square().mean())
        optimiser.step()
        optimiser.param_groups[0]["lr"] *= 0.99
    return logs.detach().exp().numpy()
