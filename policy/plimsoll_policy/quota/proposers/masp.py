"""MASP's two trained policies, run with NumPy, and their place in a model file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.models.files import ModelError, ModelFile, read_model, shipped_path
from plimsoll_policy.quota.amounts import Floats
from plimsoll_policy.quota.proposers import format_1
from plimsoll_policy.quota.proposers.features import (
    POOL_FEATURES,
    TENANT_FEATURES,
    Features,
    Sight,
    pool_features,
    tenant_features,
)
from plimsoll_policy.quota.proposers.rule import Correction, Rule
from plimsoll_policy.quota.proposers.stances import Mode, Stance
from plimsoll_policy.quota.round.view import Proposal, View

FORMAT = 2  # of what a quota model's file holds
LAYERS = 3
# The factor policy makes the first two parts of a Correction, and the allocation policy the other three.
_NETWORKS = {"factor": (POOL_FEATURES, 2), "allocation": (TENANT_FEATURES, 3)}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Network:
    inputs: tuple[str, ...]
    layers: tuple[tuple[Features, Features], ...]  # weights [out, in] and biases [out]
    reach: Floats  # [corrections, outputs]: what an action of 1 does

    def __call__(self, features: Features) -> Floats:
        """[F, ...] to [outputs, ...], before the tanh that bounds an action."""
        hidden = features.reshape(len(features), -1)
        for weight, bias in self.layers[:-1]:
            hidden = np.maximum(weight @ hidden + bias[:, None], 0)
        weight, bias = self.layers[-1]
        return (weight @ hidden + bias[:, None]).astype(float).reshape(len(bias), *features.shape[1:])

    def corrections(self, output: Floats) -> list[Floats]:
        # tanh would pass an overflow off as a confident answer.
        actions = np.where(np.isfinite(output), np.tanh(output), np.nan)
        return [sum(reach * actions[index] for index, reach in enumerate(row)) for row in self.reach]  # type: ignore[misc]


@dataclass(frozen=True, kw_only=True)
class Model:
    rule: Rule
    factor: Network
    allocation: Network  # shared by all tenants

    def propose(self, view: View) -> Proposal:
        outlook = self.rule.look(view)
        sight = Sight(view, outlook)
        of_pool = self.factor(pool_features(sight, self.factor.inputs))
        of_tenants = self.allocation(tenant_features(sight, self.allocation.inputs))
        return self.rule.corrected(view, outlook, self.correction(of_pool, of_tenants))

    def correction(self, of_pool: Floats, of_tenants: Floats) -> Correction:
        return Correction(*self.factor.corrections(of_pool), *self.allocation.corrections(of_tenants))

    @classmethod
    def from_file(cls, file: ModelFile) -> Self:
        tensors, features = file.tensors, file.features
        if "format" not in tensors:
            tensors, features = format_1.upgraded(tensors, features)
        if tensors["format"].tolist() != [FORMAT]:
            raise ModelError(f"it is a later kind of quota model than format {FORMAT}: upgrade Plimsoll")
        if features.get("rule") != list(Stance._fields):
            raise ModelError("its rule has other constants than this release uses: train it again")
        stances = {mode: _tensor(tensors, f"rule.{mode}", len(Stance._fields)).tolist() for mode in Mode}
        guarded = zip(Mode, _tensor(tensors, "rule.guarded", len(Mode)), strict=True)
        rule = Rule(
            stances={mode: Stance(*constants) for mode, constants in stances.items()},
            unguarded=frozenset(mode for mode, on in guarded if not on),
        )
        return cls(rule=rule, **{name: _network(tensors, features, name) for name in _NETWORKS})

    def to_file(self, *, recipe: dict[str, Any], credit: list[str]) -> ModelFile:
        tensors: dict[str, NDArray[Any]] = {
            "format": np.array([FORMAT]),
            "rule.guarded": np.array([mode not in self.rule.unguarded for mode in Mode]),
            **{f"rule.{mode}": np.array(stance, dtype=float) for mode, stance in self.rule.stances.items()},
        }
        features = {"rule": list(Stance._fields)}
        for name, network in (("factor", self.factor), ("allocation", self.allocation)):
            features[name], tensors[f"{name}.reach"] = list(network.inputs), network.reach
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
    reach = _tensor(tensors, f"{name}.reach", corrections, width).astype(float)
    return Network(inputs=tuple(inputs), layers=tuple(layers), reach=reach)
