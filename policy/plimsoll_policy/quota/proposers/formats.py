"""Opens quota models of earlier formats, so that they decide as they did."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.models.files import ModelError
from plimsoll_policy.quota.proposers.constants import Constants, Mode

FORMAT = 3  # of what a quota model's file holds

Tensors = dict[str, NDArray[Any]]
Names = dict[str, list[str]]

_ADDED_IN_3 = Constants._field_defaults
_FIELDS_OF_2 = [name for name in Constants._fields if name not in _ADDED_IN_3]
# Format 1 kept the rule's constants in the code. There is a row for each section of Constants.
_LASTING = (
    *(1.01, 0.49, 0.023, 1.371, 0.583, 0.006, 0.2, 0.4, 2.263),
    *(2.114, 1.172, 0.289, 0.087, 0.119, 0.035, 1.154, 0.097, 1.591),
    *(0.3, 0.125),
    *(0.005, 0.196, 0.065, 2.801, 0.171, 0.0, 0.072),
    *(0.039, 0.006, 0.079, 0.04, 0.077, 0.043, 0.159, 0.754),
    *(0.0, 0.0),
)
_REVERSIBLE = (
    *(0.971, 0.285, 0.073, 0.219, 1.198, 0.038, 0.225, 0.15, 1.847),
    *(1.668, 0.0, 0.301, 0.276, 0.0, 0.0, 0.0, 0.0, 3.5),
    *(0.5, 5.216),
    *(0.14, 0.514, 0.08, 0.0, 0.0, 0.322, 0.588),
    *(0.008, 0.026, 0.0, 0.0, 0.0, 0.016, 0.077, 0.724),
    *(0.0, 0.0),
)


def upgraded(tensors: Tensors, features: Names) -> tuple[Tensors, Names]:
    if "format" not in tensors:
        tensors, features = _from_1(tensors, features)
    if tensors["format"].tolist() == [2]:
        tensors, features = _from_2(tensors, features)
    if tensors["format"].tolist() != [FORMAT]:
        raise ModelError(f"it is a later kind of quota model than format {FORMAT}: upgrade Plimsoll")
    return tensors, features


def _from_1(tensors: Tensors, features: Names) -> tuple[Tensors, Names]:
    """Two networks of one output. It knew no loans, so there it takes the rule for reclaim, and the guard."""
    added = {
        "format": [2],
        "rule.guarded": [mode is Mode.LEND for mode in Mode],
        **{f"rule.{mode}": _LASTING if mode is Mode.FIRM else _REVERSIBLE for mode in Mode},
        "factor.reach": [[0.03], [0.0]],
        "allocation.reach": [[-0.02], [math.log(1.5)], [0.0]],
    }
    arrays = {name: np.array(values) for name, values in added.items()}
    return tensors | arrays, features | {"rule": _FIELDS_OF_2}


def _from_2(tensors: Tensors, features: Names) -> tuple[Tensors, Names]:
    """It had no say in the room that is kept from loans, so each network gains a correction of 0."""
    added: Tensors = {"format": np.array([FORMAT])}
    for name, tensor in tensors.items():
        if name.endswith(".reach") and tensor.ndim == 2:
            added[name.replace("reach", "span")] = np.pad(tensor, [(0, 1), (0, 0)])
        elif name.removeprefix("rule.") in tuple(Mode):
            added[name] = np.append(tensor, list(_ADDED_IN_3.values()))
    known = features.get("rule") == _FIELDS_OF_2
    return tensors | added, features | ({"rule": list(Constants._fields)} if known else {})
