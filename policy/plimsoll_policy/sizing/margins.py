"""How much CPU is advised, and how far off advice must be to move. `plimsoll train sizing` fits these."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from plimsoll_policy.load.records import Floats
from plimsoll_policy.models.files import ModelError, ModelFile, read_model, shipped_path, write_model

_FIRST_LAYOUT = {"mean", "spread", "noise"}
_FACTORS = {"surge", "least_raise", "least_cut", "least_lasting_cut"}


@dataclass(frozen=True, kw_only=True)
class Margins:
    mean: float  # times the highest use that is expected
    spread: float  # times its standard deviation
    noise: float  # standard deviations by which the advice may be short before it rises
    surge: float  # it rises at once when present use passes it by this factor
    least_lasting_cut: float  # the smallest factor of a cut that no moment of the last day stands against
    # These are for a pod whose use peaks at one core.
    later: float  # the share of a later rise that new advice already covers, which may spare a raise
    least_raise: float  # the smallest factors by which advice moves
    least_cut: float

    def cores(self, mean: Floats, spread: Floats, hot: float) -> Floats:
        """A request at which a node that is full by requests seldom passes its `hot` share."""
        return (self.mean * mean + self.spread * spread) / hot


def load_margins(path: Path | None = None) -> Margins:
    """The shipped ones, unless a file is given. One in the first layout takes the rest from those."""
    path = path or shipped_path("sizing")
    tensors, values = read_model(path, "sizing").tensors, {}
    if tensors.keys() == _FIRST_LAYOUT:
        tensors = read_model(shipped_path("sizing"), "sizing").tensors | tensors
    for field in fields(Margins):
        tensor, least = tensors.get(field.name), int(field.name in _FACTORS)
        if tensor is None or tensor.shape != (1,) or not least <= tensor[0] <= 10:
            raise ModelError(f"{path} is corrupt: '{field.name}' must be one number from {least} to 10")
        values[field.name] = float(tensor[0])
    return Margins(**values)


def save_margins(path: Path, margins: Margins, *, recipe: dict[str, Any], credit: list[str]) -> None:
    tensors = {name: np.array([value]) for name, value in asdict(margins).items()}
    write_model(path, ModelFile(kind="sizing", tensors=tensors, features={}, recipe=recipe, credit=credit))
