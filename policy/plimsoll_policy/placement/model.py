"""A trained placement model, and its file."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from plimsoll_policy.load.records import Floats
from plimsoll_policy.models.files import ModelError, ModelFile, read_model, shipped_path, write_model
from plimsoll_policy.placement import features
from plimsoll_policy.placement.actor import REWARD_FEATURES, Actor
from plimsoll_policy.placement.controller import Controller
from plimsoll_policy.placement.expert import PackingWeights, Weights

_FEATURES = {"actor": list(features.NAMES), "reward": list(REWARD_FEATURES)}
_CONTROLLER = {"bounds": (2, 2)} | dict.fromkeys("ABK", (4, 2, 2)) | dict.fromkeys("PQR", (2, 2))
_ACTOR = dict.fromkeys(("centre", "scale", "low", "high"), (len(features.NAMES),))
_ACTOR["theta"] = (len(REWARD_FEATURES),)
_WEIGHTS = [weight.name for weight in fields(Weights)]


@dataclass(frozen=True, kw_only=True)
class Model:
    controller: Controller
    weights: Weights
    actor: Actor
    packing_weights: PackingWeights = field(default_factory=PackingWeights)
    packing_actor: Actor | None = None  # without one, the expert packs
    recipe: dict[str, Any] = field(default_factory=dict)
    credit: list[str] = field(default_factory=list)


def save_model(path: Path, model: Model) -> None:
    tensors = {f"lpv.{name}": getattr(model.controller, name) for name in _CONTROLLER}
    tensors |= {f"expert.{name}": np.array([getattr(model.weights, name)]) for name in _WEIGHTS}
    tensors |= {f"actor.{name}": getattr(model.actor, name) for name in _ACTOR}
    for layer, (weight, bias) in enumerate(zip(model.actor.weights, model.actor.biases, strict=True)):
        tensors |= {f"actor.weight.{layer}": weight, f"actor.bias.{layer}": bias}
    stored = ModelFile(
        kind="placement", tensors=tensors, features=_FEATURES, recipe=model.recipe, credit=model.credit
    )
    write_model(path, stored)


def load_model(path: Path | None = None) -> Model:
    """Reads a model, by default the shipped one, and checks its shapes and its stability certificate."""
    path = path or shipped_path("placement")
    stored = read_model(path, "placement")
    if stored.features != _FEATURES:
        raise ModelError(f"{path} was trained on other features than this release computes: train it again")

    def tensor(name: str, shape: tuple[int, ...]) -> Floats:
        found = stored.tensors.get(name)
        if found is None or found.shape != shape or found.dtype.kind != "f":
            raise ModelError(f"{path} is corrupt: it needs a tensor {name} of floats with shape {shape}")
        return found

    controller = Controller(
        **{n: tensor(f"lpv.{n}", shape).astype(float) for n, shape in _CONTROLLER.items()}
    )
    if not (controller.bounds[1] > controller.bounds[0]).all() or not controller.certified():
        raise ModelError(f"{path} fails its stability certificate: the Lyapunov inequality does not hold")

    hidden = sorted(name for name in stored.tensors if name.startswith("actor.bias."))[:-1]
    if not hidden:
        raise ModelError(f"{path} is corrupt: its actor has no hidden layer")
    sizes = [len(features.NAMES), *(stored.tensors[name].size for name in hidden), 1]
    layers = range(len(sizes) - 1)
    actor = Actor(
        weights=tuple(tensor(f"actor.weight.{n}", (sizes[n + 1], sizes[n])) for n in layers),
        biases=tuple(tensor(f"actor.bias.{n}", (sizes[n + 1],)) for n in layers),
        **{name: tensor(f"actor.{name}", shape) for name, shape in _ACTOR.items()},
    )
    if (actor.scale <= 0).any():
        raise ModelError(f"{path} is corrupt: the scale of a feature is not positive")
    weights = Weights(**{name: float(tensor(f"expert.{name}", (1,))[0]) for name in _WEIGHTS})
    return Model(
        controller=controller, weights=weights, actor=actor, recipe=stored.recipe, credit=stored.credit
    )
