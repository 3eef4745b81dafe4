"""The scale of the actor's inputs, and the range of them outside which the guard takes over."""

from dataclasses import replace

import numpy as np

from plimsoll_policy.load.records import Floats
from plimsoll_policy.placement.actor import Actor
from plimsoll_training.placement.rollouts import Decisions

MARGIN = 0.25  # of the range seen in training
_LEAST_SCALE = 0.05  # keeps a feature that hardly varied in training from swamping the rest later


def standardisation(decisions: Decisions) -> tuple[Floats, Floats]:
    seen = decisions.features[decisions.feasible]
    return seen.mean(0, dtype=float), np.maximum(seen.std(0, dtype=float), _LEAST_SCALE)


def widen_trust(actor: Actor, decisions: Decisions) -> Actor:
    seen = decisions.features[decisions.feasible]
    low, high = seen.min(0), seen.max(0)
    margin = MARGIN * np.maximum(high - low, _LEAST_SCALE)
    return replace(actor, low=np.minimum(actor.low, low - margin), high=np.maximum(actor.high, high + margin))
