"""How much CPU a pod asks for beyond its expected use. `plimsoll train sizing` fits the numbers."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from plimsoll_policy.load.records import Floats
from plimsoll_policy.models.files import ModelError, ModelFile, read_model, shipped_path, write_model


@dataclass(frozen=True, kw_only=True)
class Margins:
    mean: float  # times the highest use that is expected
    spread: float  # times its standard deviation
    noise: float  # standard deviations by which the advice may be short before it rises

    def cores(self, mean: Floats, spread: Floats, hot: float) -> Floats:
        """A request at which a node that is full by requests seldom passes its `hot` share."""
        return (self.mean * mean + self.spread * spread) / hot


def load_margins(path: Path | None = None) -> Margins:
    """The shipped ones, unless a file is given."""
    path = path or shipped_path("sizing")
    tensors, values = read_model(path, "sizing").tensors, {}
    for field in fields(Margins):
        tensor = tensors.get(field.name)
        if tensor is None or tensor.shape != (1,) or not 0 <= tensor[0] <= 10:
            raise ModelError(f"{path} is corrupt: '{field.name}' must be one number from 0 to 10")
        values[field.name] = float(tensor[0])
    return Margins(**values)


def save_margins(path: Path, margins: Margins, *, recipe: dict[str, Any], credit: list[str]) -> None:
    tensors = {name: np.array([value]) for name, value in asdict(margins).items()}
    write_model(path, ModelFile(kind="sizing", tensors=tensors, features={}, recipe=recipe, credit=credit))
