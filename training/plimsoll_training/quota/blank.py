"""The model that training starts from."""

import itertools
from typing import Any

import numpy as np

from plimsoll_policy.quota import Model
from plimsoll_policy.quota.proposers.features import POOL_FEATURES, TENANT_FEATURES
from plimsoll_policy.quota.proposers.masp import Network
from plimsoll_policy.quota.proposers.rule import Rule
from plimsoll_policy.quota.proposers.stances import Mode, Stance

# These sort the tenants, which a compiled round cannot do.
RANKED = frozenset(name for name in TENANT_FEATURES if "rank" in name or "neighbours" in name)

_FACTOR_WIDTH, _ALLOCATION_WIDTH = 32, 16
_ROOM_REACH, _PRICE_REACH = 0.5, 0.5  # of capacity
_STEP_REACH = 3.0  # a step, or the headroom, may be e³ times the rule's, or that much smaller
_GUESSES = {
    **dict.fromkeys(("line", "price_unpromised", "per_overrun", "per_unspent"), 1.0),
    **dict.fromkeys(("cost_now", "cost_long"), 2.0),
    **dict.fromkeys(("wake_any", "reserve_shares"), 0.05),
    "discount": 0.02,
    "reserve": 0.005,
    "long_line": 2.0,
}


def blank_model(rng: np.random.Generator) -> Model:
    """Round numbers for the rule, and networks whose outputs are 0."""
    guess = Stance(*(_first_guess(name) for name in Stance._fields))
    inputs = tuple(name for name in TENANT_FEATURES if name not in RANKED)
    reach = np.diag([_PRICE_REACH, _STEP_REACH, _STEP_REACH])
    return Model(
        # Firm grants stay, so the long run binds them sooner.
        rule=Rule(stances=dict.fromkeys(Mode, guess) | {Mode.FIRM: guess._replace(long_line=1.3)}),
        factor=blank_network(rng, tuple(POOL_FEATURES), _FACTOR_WIDTH, np.diag([_ROOM_REACH, _STEP_REACH])),
        allocation=blank_network(rng, inputs, _ALLOCATION_WIDTH, reach),
    )


def blank_network(rng: np.random.Generator, inputs: tuple[str, ...], width: int, reach: Any) -> Network:
    sizes = itertools.pairwise((len(inputs), width, width, reach.shape[1]))
    weights = [rng.normal(0, np.sqrt(1 / before), (after, before)) for before, after in sizes]
    weights[-1] *= 0
    layers = tuple((weight.astype(np.float32), np.zeros(len(weight), np.float32)) for weight in weights)
    return Network(inputs=inputs, layers=layers, reach=reach)


def _first_guess(name: str) -> float:
    return _GUESSES.get(name, 0.02 if name.startswith("price") else 0.2)
