"""A trained placement model, and its file."""

from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from plimsoll_policy.load.records import Floats
from plimsoll_policy.models.files import ModelError, ModelFile, read_model, shipped_path, write_model
from plimsoll_policy.placement.actor import Actor
from plimsoll_policy.placement.controller import Controller
from plimsoll_policy.placement.expert import PackingWeights, Weights
from plimsoll_policy.placement.goals import INPUTS, REWARDED, Goal

_CONTROLLER = {"bounds": (2, 2)} | dict.fromkeys("ABK", (4, 2, 2)) | dict.fromkeys("PQR", (2, 2))
_BY_INPUT = ("centre", "scale", "low", "high")
# Of the names in a file. The part for packing is optional.
_PREFIXES: dict[Goal, str] = {"spread": "", "pack": "packing."}


@dataclass(frozen=True, kw_only=True)
class Model:
    controller: Controller
    weights: Weights
    actor: Actor
    packing_weights: PackingWeights = field(default_factory=PackingWeights)
    packing_actor: Actor | None = None  # without one, the expert packs
    recipe: dict[str, Any] = field(default_factory=dict)
    credit: list[str] = field(default_factory=list)

    def weights_for(self, goal: Goal) -> Weights | PackingWeights:
        return self.packing_weights if goal == "pack" else self.weights

    def actor_for(self, goal: Goal) -> Actor | None:
        return self.packing_actor if goal == "pack" else self.actor


def save_model(path: Path, model: Model) -> None:
    tensors = {f"lpv.{name}": getattr(model.controller, name) for name in _CONTROLLER}
    features: dict[str, list[str]] = {}
    for goal, prefix in _PREFIXES.items():
        if actor := model.actor_for(goal):
            own = {f"expert.{name}": np.array([w]) for name, w in asdict(model.weights_for(goal)).items()}
            own |= {f"actor.{name}": getattr(actor, name) for name in (*_BY_INPUT, "theta")}
            for layer, (weight, bias) in enumerate(zip(actor.weights, actor.biases, strict=True)):
                own |= {f"actor.weight.{layer}": weight, f"actor.bias.{layer}": bias}
            tensors |= {prefix + name: tensor for name, tensor in own.items()}
            features |= _features(goal)
    stored = ModelFile(
        kind="placement", tensors=tensors, features=features, recipe=model.recipe, credit=model.credit
    )
    write_model(path, stored)


def load_model(path: Path | None = None) -> Model:
    """Reads a model, by default the shipped one, and checks its shapes and its stability certificate."""
    path = path or shipped_path("placement")
    stored = read_model(path, "placement")
    packs = stored.features == _features("spread") | _features("pack")
    if not packs and stored.features != _features("spread"):
        raise ModelError(f"{path} was trained on other features than this release computes: train it again")
    file = _Reader(path, stored)
    controller = Controller(
        **{name: file.tensor(f"lpv.{name}", shape).astype(float) for name, shape in _CONTROLLER.items()}
    )
    if not (controller.bounds[1] > controller.bounds[0]).all() or not controller.certified():
        raise ModelError(f"{path} fails its stability certificate: the Lyapunov inequality does not hold")
    return Model(
        controller=controller,
        weights=Weights(**file.weights("spread", Weights)),
        actor=file.actor("spread"),
        packing_weights=PackingWeights(**(file.weights("pack", PackingWeights) if packs else {})),
        packing_actor=file.actor("pack") if packs else None,
        recipe=stored.recipe,
        credit=stored.credit,
    )


def _features(goal: Goal) -> dict[str, list[str]]:
    return {f"{_PREFIXES[goal]}actor": list(INPUTS[goal]), f"{_PREFIXES[goal]}reward": list(REWARDED[goal])}


@dataclass(frozen=True)
class _Reader:
    path: Path
    stored: ModelFile

    def tensor(self, name: str, shape: tuple[int, ...]) -> Floats:
        found = self.stored.tensors.get(name)
        if found is None or found.shape != shape or found.dtype.kind != "f":
            raise ModelError(f"{self.path} is corrupt: it needs a tensor {name} of floats with shape {shape}")
        return found

    def weights(self, goal: Goal, kind: type[Weights | PackingWeights]) -> dict[str, float]:
        return {w.name: self.tensor(f"{_PREFIXES[goal]}expert.{w.name}", (1,)).item() for w in fields(kind)}

    def actor(self, goal: Goal) -> Actor:
        prefix, tensors = f"{_PREFIXES[goal]}actor.", self.stored.tensors
        hidden = sorted(name for name in tensors if name.startswith(f"{prefix}bias."))[:-1]
        if not hidden:
            raise ModelError(f"{self.path} is corrupt: its actor has no hidden layer")
        sizes = [len(INPUTS[goal]), *(tensors[name].size for name in hidden), 1]
        layers = range(len(sizes) - 1)
        actor = Actor(
            goal=goal,
            weights=tuple(self.tensor(f"{prefix}weight.{n}", (sizes[n + 1], sizes[n])) for n in layers),
            biases=tuple(self.tensor(f"{prefix}bias.{n}", (sizes[n + 1],)) for n in layers),
            theta=self.tensor(f"{prefix}theta", (len(REWARDED[goal]),)),
            **{name: self.tensor(prefix + name, (sizes[0],)) for name in _BY_INPUT},
        )
        if (actor.scale <= 0).any():
            raise ModelError(f"{self.path} is corrupt: the scale of a feature is not positive")
        return actor
