"""MASP's two trained policies, and their place in a model file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.models.files import ModelError, ModelFile, read_model, shipped_path
from plimsoll_policy.quota.arrays import Floats, exp, namespace
from plimsoll_policy.quota.proposers.constants import Constants, Guard, Mode
from plimsoll_policy.quota.proposers.estimate import Estimate
from plimsoll_policy.quota.proposers.features import (
    POOL_FEATURES,
    TENANT_FEATURES,
    Features,
    Inputs,
    pool_features,
    tenant_features,
)
from plimsoll_policy.quota.proposers.formats import FORMAT, upgraded
from plimsoll_policy.quota.proposers.rule import Correction, Rule
from plimsoll_policy.quota.round.view import Proposal, View

LAYERS = 3
# The factor policy makes the first three parts of a Correction, and the allocation policy the other four.
_NETWORKS = {"factor": (POOL_FEATURES, 3), "allocation": (TENANT_FEATURES, 4)}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Network:
    inputs: tuple[str, ...]
    layers: tuple[tuple[Features, Features], ...]  # weights [out, in] and biases [out]
    span: Floats  # [corrections, outputs]: what an action of 1 does

    def __call__(self, features: Features) -> Floats:
        """[F, ...] to [outputs, ...], before the tanh that bounds an action."""
        hidden = features.reshape(len(features), -1)
        for weight, bias in self.layers[:-1]:
            hidden = (weight @ hidden + bias[:, None]).clip(min=0)
        weight, bias = self.layers[-1]
        output: Floats = (weight @ hidden + bias[:, None]).reshape(len(bias), *features.shape[1:])
        return output

    def corrections(self, output: Floats) -> Floats:
        """[outputs, ...] to [corrections, ...]"""
        # tanh alone would pass an overflow off as a confident answer. Zero times infinity is not a number.
        actions = namespace(output).tanh(output) + 0 * output
        scaled: Floats = self.span @ actions.reshape(len(output), -1)
        return scaled.reshape(len(scaled), *output.shape[1:])


@dataclass(frozen=True, kw_only=True)
class Model:
    rule: Rule
    factor: Network
    allocation: Network  # shared by all teams

    def propose(self, view: View) -> Proposal:
        seen = self.rule.estimate(view)
        of_pool, of_teams = self.features(view, seen)
        return self.rule.corrected(
            view, seen, self.correction(self.factor(of_pool), self.allocation(of_teams))
        )

    def features(self, view: View, seen: Estimate) -> tuple[Features, Features]:
        """The factor policy's inputs, [F, R], and the allocation policy's, [F, N, R]."""
        inputs = Inputs(view, seen)
        return pool_features(inputs, self.factor.inputs), tenant_features(inputs, self.allocation.inputs)

    def correction(self, of_pool: Floats, of_teams: Floats) -> Correction:
        """From the networks' outputs. A factor is the exponential of its correction."""
        room, reserve, kept = self.factor.corrections(of_pool)
        price, step, headroom, waking = self.allocation.corrections(of_teams)
        return Correction(room, exp(reserve), exp(kept), price, exp(step), exp(headroom), exp(waking))

    @classmethod
    def from_file(cls, file: ModelFile) -> Self:
        tensors, features = upgraded(file.tensors, file.features)
        if features.get("rule") != list(Constants._fields):
            raise ModelError("its rule has other constants than this release uses: train it again")
        constants = {mode: _tensor(tensors, f"rule.{mode}", len(Constants._fields)).tolist() for mode in Mode}
        guards = _tensor(tensors, "rule.guarded", len(Mode)).tolist()
        if not set(guards) <= set(Guard):
            raise ModelError("it names a guard that this release does not have: upgrade Plimsoll")
        rule = Rule(
            constants={mode: Constants(*values) for mode, values in constants.items()},
            guards=dict(zip(Mode, map(Guard, guards), strict=True)),
        )
        return cls(rule=rule, **{name: _network(tensors, features, name) for name in _NETWORKS})

    def to_file(self, *, recipe: dict[str, Any], credit: list[str]) -> ModelFile:
        tensors: dict[str, NDArray[Any]] = {
            "format": np.array([FORMAT]),
            "rule.guarded": np.array([int(self.rule.guards[mode]) for mode in Mode]),
            **{f"rule.{mode}": np.array(self.rule.constants[mode], dtype=float) for mode in Mode},
        }
        features = {"rule": list(Constants._fields)}
        for name, network in (("factor", self.factor), ("allocation", self.allocation)):
            features[name], tensors[f"{name}.span"] = list(network.inputs), network.span
            for number, (weight, bias) in enumerate(network.layers):
                tensors |= {f"{name}.{number}.weight": weight, f"{name}.{number}.bias": bias}
        return ModelFile(kind="quota", tensors=tensors, features=features, recipe=recipe, credit=credit)


def load_model(path: Path | None = None) -> Model:
    """The shipped model by default. Raises ModelError."""
    path = path or shipped_path("quota")
    file = read_model(path, "quota")
    try:
        return Model.from_file(file)
    except ModelError as error:
        raise ModelError(f"cannot use {path}: {error}") from error


def _tensor(tensors: dict[str, NDArray[Any]], name: str, *shape: int) -> NDArray[Any]:
    if name not in tensors or tensors[name].shape != shape:
        raise ModelError(f"its tensor {name} is missing, or has the wrong shape")
    return tensors[name]


def _network(tensors: dict[str, NDArray[Any]], features: dict[str, list[str]], name: str) -> Network:
    (known, corrections), inputs = _NETWORKS[name], features.get(name)
    if not (inputs and isinstance(inputs, list) and all(str(feature) in known for feature in inputs)):
        raise ModelError("it was trained on other features than this release has: train it again")
    layers, width = [], len(inputs)
    for number in range(LAYERS):
        weight, bias = (tensors.get(f"{name}.{number}.{part}") for part in ("weight", "bias"))
        if weight is None or bias is None or bias.ndim != 1 or weight.shape != (len(bias), width):
            raise ModelError(f"layer {number} of its {name} policy is missing, or has the wrong shape")
        layers.append((weight.astype(np.float32), bias.astype(np.float32)))
        width = len(bias)
    span = _tensor(tensors, f"{name}.span", corrections, width).astype(float)
    return Network(inputs=tuple(inputs), layers=tuple(layers), span=span)
