"""Model files: safetensors, with a JSON header that says what the model is and how it was made."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

FORMAT_VERSION = 1
MAX_BYTES = 16 * 2**20
# One key, because safetensors orders several at random and a seed must give the same bytes.
_HEADER_KEY = "plimsoll"

Kind = Literal["forecast", "placement", "quota", "sizing"]


class ModelError(ValueError):
    """A model file cannot be used. The message says why."""


@dataclass(frozen=True, kw_only=True)
class ModelFile:
    kind: Kind
    tensors: dict[str, NDArray[Any]]
    features: dict[str, list[str]]  # each network's inputs, in order
    recipe: dict[str, Any]  # the command, seed, settings and checks of the training run
    credit: list[str]  # whose data it was trained on


def shipped_path(kind: Kind) -> Path:
    return Path(__file__).with_name(f"{kind}.safetensors")


def write_model(path: Path, model: ModelFile) -> None:
    """Replaces `path` in one step, so that a service which reloads it never sees half a file."""
    tensors = {name: np.array(tensor, order="C") for name, tensor in model.tensors.items()}
    header = {
        "format_version": FORMAT_VERSION,
        "kind": model.kind,
        "features": model.features,
        "recipe": model.recipe,
        "credit": model.credit,
        "sha256": _digest(tensors),
    }
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.write_bytes(save(tensors, {_HEADER_KEY: json.dumps(header, sort_keys=True)}))
    partial.replace(path)


def read_model(path: Path, kind: Kind) -> ModelFile:
    """Checks the container and the header. Shapes and features are for the policy to check."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ModelError(f"cannot read the model {path}: {error.strerror}") from error
    if len(data) > MAX_BYTES:
        raise ModelError(f"{path} is over the limit of {MAX_BYTES // 2**20} MiB for a model")
    try:
        tensors = load(data)
    except (SafetensorError, KeyError, TypeError) as error:
        raise ModelError(f"{path} is corrupt, or not a safetensors file: {error}") from error
    header = _header(path, data)
    if header["kind"] != kind:
        raise ModelError(f"{path} is a {header['kind']} model, and a {kind} model is needed")
    if header.get("sha256") != _digest(tensors):
        raise ModelError(f"{path} is corrupt: its weights do not match their checksum")
    for name, tensor in tensors.items():
        if not np.isfinite(tensor).all():
            raise ModelError(f"{path} is corrupt: the tensor {name} is not finite")
    return ModelFile(
        kind=kind,
        tensors=tensors,
        features=header["features"],
        recipe=header["recipe"],
        credit=header["credit"],
    )


def _header(path: Path, data: bytes) -> dict[str, Any]:
    length = int.from_bytes(data[:8], "little")
    try:
        header: dict[str, Any] = json.loads(json.loads(data[8 : 8 + length])["__metadata__"][_HEADER_KEY])
        version = header["format_version"]
    except (KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{path} is not a Plimsoll model: it has no Plimsoll header") from error
    if version != FORMAT_VERSION:
        raise ModelError(
            f"{path} has format version {version}, and this release reads {FORMAT_VERSION}: upgrade Plimsoll"
        )
    for field, shape in {"kind": str, "features": dict, "recipe": dict, "credit": list}.items():
        if not isinstance(header.get(field), shape):
            raise ModelError(f"{path} is corrupt: its header lacks a valid '{field}'")
    return header


def _digest(tensors: dict[str, NDArray[Any]]) -> str:
    """safetensors has no checksum, and a damaged weight would otherwise load as a valid number."""
    return hashlib.sha256(b"".join(tensors[name].tobytes() for name in sorted(tensors))).hexdigest()
