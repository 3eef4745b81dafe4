"""How much CPU a pod asks for beyond its expected use. `plimsoll train sizing` fits the numbers."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.load import forecast
from plimsoll_policy.load.profiles import HOUR, Profiles
from plimsoll_policy.load.records import CPU, PAIR, Floats, Indices
from plimsoll_policy.models.files import ModelError, ModelFile, read_model, shipped_path, write_model

STEADY = 1.05  # advice moves only when it is off by more than this factor
# A resize cannot catch the next minutes, and will hold for some hours.
_AHEAD = (forecast.HORIZONS > 600) & (forecast.HORIZONS <= 3 * HOUR)


@dataclass(frozen=True, kw_only=True)
class Margins:
    mean: float  # times the expected use
    spread: float  # times its standard deviation
    noise: float  # standard deviations by which the advice may be off before it moves

    def cores(self, mean: Floats, spread: Floats, hot: float) -> Floats:
        """A request at which a node that is full by requests seldom passes its `hot` share."""
        return (self.mean * mean + self.spread * spread) / hot

    def outdated(self, advised: Floats, wanted: Floats, spread: Floats) -> NDArray[np.bool_]:
        beyond_noise = abs(wanted - advised) > self.noise * spread
        return far_apart(advised, wanted) & beyond_noise | (advised <= 0)


def far_apart(advised: Floats, wanted: Floats) -> NDArray[np.bool_]:
    return (wanted > STEADY * advised) | (STEADY * wanted < advised)


def coming_cores(profiles: Profiles, rows: Indices, now: float) -> tuple[Floats, Floats]:
    """The mean and the standard deviation of one pod's use over the coming hours, for each workload."""
    nothing = np.zeros((len(rows), PAIR))  # so that a request never feeds back into its own advice
    footprint = forecast.footprints(
        profiles,
        rows,
        request=nothing,
        declared_peak=nothing,
        finite=np.zeros(len(rows), bool),
        recent=profiles.recent[rows],
        offset=profiles.offset[rows],
        silence=np.maximum(now - profiles.sampled_at[rows], 0),
        now=now,
    )
    mean, variance = (
        footprint[:, block].reshape(len(rows), PAIR, -1)[:, CPU, _AHEAD].mean(1, dtype=float)
        for block in (forecast.MEAN, forecast.VARIANCE)
    )
    return mean, np.sqrt(variance)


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
