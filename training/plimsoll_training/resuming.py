"""Keeps a training run's state on disk, so that an interrupted run goes on where it stopped."""

import hashlib
import itertools
import json
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

FORMAT_VERSION = 1
_HEADER_KEY = "plimsoll-checkpoint"
# Part of every digest. Raise it only when the same inputs can no longer go on from an older release's state.
_OLDEST_RELEASE = "0.1.0"
_LATER_COLUMNS = {"hpa_replicas"}  # that release lacked them, so they count only where a trace fills them


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """A state is any nesting of dicts, lists, tuples, arrays, tensors and JSON values. Nothing is pickled."""

    path: Path
    run: str  # a digest of the run's inputs: the state of any other run is not taken up

    @classmethod
    def beside(cls, model_path: Path, *inputs: object) -> Self:
        """`inputs` are all that the run's result depends on: traces, seed, settings and starting model."""
        digest = hashlib.sha256()
        _feed(digest, (_OLDEST_RELEASE, *inputs))
        return cls(path=model_path.with_name(f"{model_path.name}.checkpoint"), run=digest.hexdigest())

    def save(self, state: dict[str, Any]) -> None:
        arrays: dict[str, NDArray[Any]] = {}
        header = {"format_version": FORMAT_VERSION, "run": self.run, "state": _pack(state, arrays)}
        partial = self.path.with_name(f".{self.path.name}.partial")
        partial.write_bytes(save(arrays, {_HEADER_KEY: json.dumps(header)}))
        partial.replace(self.path)

    def load(self) -> dict[str, Any] | None:
        """None if there is nothing to go on from. A damaged file only costs the work that it held."""
        try:
            with safe_open(self.path, "numpy") as file:
                header = json.loads(file.metadata()[_HEADER_KEY])
                if (header["format_version"], header["run"]) != (FORMAT_VERSION, self.run):
                    return None
                state: dict[str, Any] = _unpack(header["state"], file)
        except (FileNotFoundError, SafetensorError, KeyError, TypeError, ValueError):
            return None
        return state

    def set_aside(self, report: Callable[[str], None]) -> None:
        """Keeps a file that this run cannot go on from, and would otherwise write over."""
        if not self.path.exists():
            return
        names = (self.path.with_name(f"{self.path.name}.{number}") for number in itertools.count(1))
        kept = self.path.rename(next(name for name in names if not name.exists()))
        report(
            f"Starting from the beginning: {self.path} is damaged, is of other traces or options, or is of "
            f"a release that trained differently. It is kept as {kept}. To finish that run, give the file "
            "its old name, and use the command and the release that wrote it."
        )

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)


def _feed(digest: Any, value: Any) -> None:
    if is_dataclass(value):
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
        _feed(digest, [part for name, part in parts.items() if name not in _LATER_COLUMNS or part.any()])
    elif isinstance(value, dict):
        _feed(digest, sorted(value.items(), key=lambda item: item[0]))
    elif isinstance(value, list | tuple):
        for item in value:
            _feed(digest, item)
    elif isinstance(value, np.ndarray):
        digest.update(repr(value.tolist()).encode() if value.dtype == object else np.ascontiguousarray(value))
    else:
        digest.update(f"{value!r},".encode())


def _pack(value: Any, arrays: dict[str, NDArray[Any]]) -> Any:
    if isinstance(value, torch.Tensor | np.ndarray):
        name, is_tensor = str(len(arrays)), isinstance(value, torch.Tensor)
        arrays[name] = np.array(
            value.detach().numpy() if isinstance(value, torch.Tensor) else value, order="C"
        )
        return {"tensor" if is_tensor else "array": name}
    if isinstance(value, dict):  # as pairs, because an optimiser's keys are numbers
        return {"dict": [[key, _pack(item, arrays)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return {"list" if isinstance(value, list) else "tuple": [_pack(item, arrays) for item in value]}
    return value.item() if isinstance(value, np.generic) else value


def _unpack(value: Any, file: Any) -> Any:
    match value:
        case {"array": name}:
            return file.get_tensor(name)
        case {"tensor": name}:
            return torch.from_numpy(file.get_tensor(name))
        case {"dict": pairs}:
            return {key: _unpack(item, file) for key, item in pairs}
        case {"list": items}:
            return [_unpack(item, file) for item in items]
        case {"tuple": items}:
            return tuple(_unpack(item, file) for item in items)
    return value
