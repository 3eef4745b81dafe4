"""The model that training starts from: a blank one, or an earlier one that is given room to learn."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from plimsoll_policy.quota import Model
from plimsoll_policy.quota.proposers.constants import Constants, Guard, Mode
from plimsoll_policy.quota.proposers.features import POOL_FEATURES, RANKED, TENANT_FEATURES
from plimsoll_policy.quota.proposers.masp import Network
from plimsoll_policy.quota.proposers.rule import Rule

_FACTOR_WIDTH, _ALLOCATION_WIDTH = 32, 16
_OF_CAPACITY = 0.5  # the most that a network adds to the room, or to a price
_LOG_FACTOR = 3.0  # a step, the headroom or a reserve may be e³ times the rule's, or that much smaller
_GUESSES = {
    "line": 0.97,
    **dict.fromkeys(("cost_now", "cost_long", "long_line", "per_overrun"), 2.0),
    **dict.fromkeys(("wake_any", "keep_any"), 0.05),
    **dict.fromkeys(("discount", "reserve_shares"), 0.02),
    **dict.fromkeys(("headroom", "headroom_shares", "keep_lumps"), 0.1),
    "per_unspent": 4.0,
    "price_brief": 0.06,
    "price_unpromised": 0.5,
    "reserve": 0.002,
}
_STEPS = ("step", "step_lately", "step_free", "step_shares")
# Firm grants stay, so they start with small steps, and the long run binds them sooner.
_FOR_FIRM = dict.fromkeys(_STEPS, 0.025) | {"step_giver": 0.5, "long_line": 1.25, "cost_long": 4.0}
_FOR_OTHERS = dict.fromkeys((*_STEPS, "step_giver", "wake_pressed", "wake_often"), 0.5)


def blank_model(rng: np.random.Generator) -> Model:
    """Round numbers for the rule, and networks whose outputs are 0."""
    guess = Constants(*(_GUESSES.get(n, 0.015 if n.startswith("price") else 0.2) for n in Constants._fields))
    constants = {mode: guess._replace(**_FOR_FIRM if mode is Mode.FIRM else _FOR_OTHERS) for mode in Mode}
    inputs = tuple(name for name in TENANT_FEATURES if name not in RANKED)
    of_pool, of_teams = (np.diag([_OF_CAPACITY, *[_LOG_FACTOR] * factors]) for factors in (2, 3))
    return Model(
        rule=Rule(constants=constants, guards=dict.fromkeys(Mode, Guard.LOANS)),
        factor=blank_network(rng, tuple(POOL_FEATURES), _FACTOR_WIDTH, of_pool),
        allocation=blank_network(rng, inputs, _ALLOCATION_WIDTH, of_teams),
    )


def widened(model: Model) -> Model:
    """Gives a model of an earlier format today's guard, and the inputs and outputs that it lacks."""
    blank = blank_model(np.random.default_rng(0))
    return Model(
        rule=replace(model.rule, guards=blank.rule.guards),
        factor=_widened(model.factor, blank.factor),
        allocation=_widened(model.allocation, blank.allocation),
    )


def _widened(network: Network, blank: Network) -> Network:
    """The new weights are 0, so it answers as before."""
    (first, first_bias), hidden, (last, last_bias) = network.layers
    inputs = tuple(name for name in blank.inputs if name not in network.inputs)
    unused = blank.span[:, ~network.span.any(1)]
    layers = (
        (np.pad(first, [(0, 0), (0, len(inputs))]), first_bias),
        hidden,
        (np.pad(last, [(0, unused.shape[1]), (0, 0)]), np.pad(last_bias, (0, unused.shape[1]))),
    )
    return Network(inputs=network.inputs + inputs, layers=layers, span=np.hstack([network.span, unused]))


def blank_network(rng: np.random.Generator, inputs: tuple[str, ...], width: int, span: Any) -> Network:
    sizes = itertools.pairwise((len(inputs), width, width, span.shape[1]))
    weights = [rng.normal(0, np.sqrt(1 / before), (after, before)) for before, after in sizes]
    weights[-1] *= 0
    layers = tuple((weight.astype(np.float32), np.zeros(len(weight), np.float32)) for weight in weights)
    return Network(inputs=inputs, layers=layers, span=span)
