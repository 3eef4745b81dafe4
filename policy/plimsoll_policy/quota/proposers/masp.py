"""MASP's two trained policies, run with NumPy."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from plimsoll_policy.models.files import ModelError, ModelFile, read_model, shipped_path
from plimsoll_policy.quota.proposers import rule
from plimsoll_policy.quota.proposers.features import (
    POOL_FEATURES,
    TENANT_FEATURES,
    Features,
    pool_features,
    tenant_features,
)
from plimsoll_policy.quota.proposers.interface import Proposal, View
from plimsoll_policy.quota.round.snapshot import Floats

FEATURES = {"factor": list(POOL_FEATURES), "allocation": list(TENANT_FEATURES)}
LAYERS = 3


@dataclass(frozen=True, repr=False, eq=False)
class Network:
    layers: tuple[tuple[Features, Features], ...]  # weights [out, in] and biases [out]

    def __call__(self, features: Features) -> Floats:
        """[..., F] to [...], before the tanh that bounds an action."""
        hidden = features.reshape(-1, features.shape[-1])
        for weight, bias in self.layers[:-1]:
            hidden = np.maximum(hidden @ weight.T + bias, 0)
        weight, bias = self.layers[-1]
        return np.asarray(hidden @ weight[0] + bias[0], dtype=float).reshape(features.shape[:-1])


@dataclass(frozen=True, kw_only=True)
class Model:
    factor: Network
    allocation: Network  # shared by all tenants

    @classmethod
    def from_file(cls, file: ModelFile) -> Self:
        if file.features != FEATURES:
            raise ModelError("it was trained on other features than this release uses: train it again")
        return cls(factor=_network(file, "factor"), allocation=_network(file, "allocation"))

    def propose(self, view: View) -> Proposal:
        outlook = rule.look(view)
        boldness = _action(self.factor(pool_features(view, outlook)))
        if not outlook.step.any():  # nobody would grow, whatever the allocation policy said
            return rule.propose(view, outlook, boldness, 0.0)
        return rule.propose(view, outlook, boldness, _action(self.allocation(tenant_features(view, outlook))))


def load_model(path: Path | None = None) -> Model:
    """The shipped model by default. Raises ModelError."""
    path = path or shipped_path("quota")
    file = read_model(path, "quota")
    try:
        return Model.from_file(file)
    except ModelError as error:
        raise ModelError(f"cannot use {path}: {error}") from error


def _action(output: Floats) -> Floats:
    # tanh would pass an overflow off as a confident answer.
    return np.where(np.isfinite(output), np.tanh(output), np.nan)


def _network(file: ModelFile, name: str) -> Network:
    layers, width = [], len(FEATURES[name])
    for number in range(LAYERS):
        weight, bias = (file.tensors.get(f"{name}.{number}.{part}") for part in ("weight", "bias"))
        if weight is None or bias is None or bias.ndim != 1 or weight.shape != (len(bias), width):
            raise ModelError(f"layer {number} of its {name} policy is missing, or has the wrong shape")
        layers.append((weight.astype(np.float32), bias.astype(np.float32)))
        width = len(bias)
    if width != 1:
        raise ModelError(f"its {name} policy has {width} outputs, and needs 1")
    return Network(tuple(layers))
