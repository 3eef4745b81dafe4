"""The two networks' inputs, by name. All are of order 1, and none depends on units.

A model file lists those that it takes, and no other is computed.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.quota.arrays import (
    DAY,
    TINY,
    Flags,
    Floats,
    between,
    larger,
    largest,
    length,
    log,
    namespace,
    smaller,
)
from plimsoll_policy.quota.invariants.guard import rise
from plimsoll_policy.quota.proposers.constants import Mode, mode_of
from plimsoll_policy.quota.proposers.estimate import Estimate
from plimsoll_policy.quota.round.history import FULL
from plimsoll_policy.quota.round.view import View

Features = NDArray[np.float32]

NEIGHBOURS = 4


class Inputs:
    """What the features are made from."""

    def __init__(self, view: View, estimate: Estimate) -> None:
        self.state, self.tenants, self.pool = view.state, view.memory.of_tenants, view.memory.of_pool
        self.estimate, self.mode = estimate, mode_of(view.state.limits)
        self.firm = view.firm
        self.quota = larger(estimate.base * view.state.capacity, TINY)
        self.weight = estimate.base / larger(estimate.base.sum(0), TINY)
        self.idle = larger(self.quota - view.state.deployed, 0)
        self.asking = view.state.most_firm > 0

    def share(self, amount: Floats) -> Floats:
        return amount / self.state.capacity

    def beside_quota(self, amount: Floats) -> Floats:
        """From 0 to 1, and a half where the two are equal."""
        return amount / (amount + self.quota)

    @cached_property
    def neighbours(self) -> dict[str, Features]:
        own = np.array([TENANT_FEATURES[name](self) for name in _COMPARED], dtype=np.float32)
        return dict(zip(_COMPARED, neighbours_mean(own, self.state.deployed, self.asking), strict=True))


Feature = Callable[[Inputs], Any]

# The paper's s₁, with its vectors pooled over tenants by their share of the quota. Each is about -1 to 1.
POOL_FEATURES: dict[str, Feature] = {
    "load": lambda s: 4 * (s.estimate.load - 0.75),
    "charge": lambda s: 2 * (s.estimate.charge - 1),
    "room": lambda s: 10 * s.estimate.room,
    "fullness": lambda s: 4 * (s.estimate.fullness - 0.75),
    "peak_load": lambda s: 5 * (s.estimate.peak_load - 0.9),
    "overrun": lambda s: 50 * s.pool.overrun,
    "evidence": lambda s: s.pool.evidence,
    "reclaims": lambda s: s.mode is not Mode.FIRM,
    "asks": lambda s: log(1 + s.share(s.state.most_firm.sum(0))) - 1,
    "credit": lambda s: 2 * (s.weight * s.tenants.credit).sum(0) - 1,
    "pressing": lambda s: 2 * (s.weight * s.tenants.pressure).sum(0),
    "givers": lambda s: (s.weight * s.tenants.gave_back).sum(0),
    "concentration": lambda s: 2 * length(s.weight),
    "unspent": lambda s: 200 * s.pool.unspent,
    "lends": lambda s: s.mode is Mode.LEND,
    "age": lambda s: 2 * s.pool.watched_seconds / (s.pool.watched_seconds + 7 * DAY) - 1,
    "usual_load": lambda s: 4 * (s.share(s.pool.slow_mean) - 0.75),
    "trend": lambda s: 15 * s.share(s.pool.fast_mean - s.pool.slow_mean),
    "rise": lambda s: 15 * rise(s.pool, s.state.capacity),
    "swing": lambda s: log(s.share(s.pool.swing) + 0.005) + 3,
    "surge": lambda s: log(s.share(s.pool.surge) + 0.01) + 2.3,
    "idle": lambda s: log(s.estimate.charge - s.estimate.load + 0.03) + 1,
    "idle_lumps": lambda s: log(length(s.estimate.base - s.share(s.state.deployed)) + 0.01) + 2.3,
    "seen_idle": lambda s: 4 * s.share(between(s.tenants.peak, s.state.deployed, s.quota).sum(0)) - 4,
    "diversity": lambda s: 3 * log((s.share(s.tenants.peak.sum(0)) + 0.1) / (s.estimate.peak_load + 0.1)) - 1,
    "unasked_shares": lambda s: 15 * s.estimate.unasked - 0.5,
    "teams": lambda s: log(s.state.managed.sum(0) + 1.0) - 3,
    "kept_idle": lambda s: log(s.share(((1 - s.tenants.gave_back) * s.idle).sum(0)) + 0.03) + 1.5,
    "idle_firm": lambda s: log(s.share(larger(s.firm - s.state.occupied, 0).sum(0)) + 0.02) + 2,
    "largest_team": lambda s: log(s.share(largest(s.state.deployed)) + 0.02) + 1.5,
    "falls": lambda s: log(s.share(s.pool.falls) + 0.01) + 1.5,
    "above_recent": lambda s: 10 * (s.estimate.load - s.share(s.pool.recent)),
}

# The paper's s₂, from a tenant's own state and its nearest neighbours'. Each is about 0 to 1.
_COMPARED = ("credit", "used", "met", "pressed_often")
TENANT_FEATURES: dict[str, Feature] = {
    "credit": lambda s: s.tenants.credit,
    "used": lambda s: s.state.deployed / larger(s.quota, s.state.deployed),
    "met": lambda s: s.quota / larger(s.quota, s.state.most_firm),
    "pressed_often": lambda s: s.tenants.pressed_often,
    **{f"neighbours_{name}": lambda s, name=name: s.neighbours[name] for name in _COMPARED},
    "size": lambda s: between(s.estimate.base, TINY**2, 1) ** 0.5,
    "deployment_rank": lambda s: ranks(s.state.deployed, s.asking),
    "credit_rank": lambda s: ranks(s.tenants.credit, s.asking),
    "usual": lambda s: s.tenants.usual / larger(s.quota, s.tenants.usual),
    "pressure": lambda s: s.tenants.pressure,
    "pressed_lately": lambda s: s.tenants.pressed_lately,
    "gave_back": lambda s: s.tenants.gave_back,
    "load": lambda s: smaller(s.estimate.load, 2),
    "room": lambda s: between(0.5 + 5 * s.estimate.room, -1, 2),
    "reclaims": lambda s: s.mode is not Mode.FIRM,
    "lends": lambda s: s.mode is Mode.LEND,
    "full": lambda s: s.state.deployed + s.state.blocked >= FULL * s.state.total,
    "asked_more": lambda s: s.tenants.fresh_seconds > 0,
    "peak": lambda s: s.beside_quota(s.tenants.peak),
    "basic_share": lambda s: s.beside_quota(4 * s.state.basic_share),
    "charge": lambda s: smaller(s.estimate.charge, 2.5) - 0.5,
    "age": lambda s: (POOL_FEATURES["age"](s) + 1) / 2,
    "swing": lambda s: smaller(POOL_FEATURES["swing"](s) / 2 + 0.5, 2),
    "diversity": lambda s: smaller(POOL_FEATURES["diversity"](s) / 2 + 0.5, 2),
    "of_peak": lambda s: s.state.deployed / larger(s.tenants.peak, TINY),
    "of_usual": lambda s: s.state.deployed / larger(s.state.deployed + s.tenants.usual, TINY),
    "usual_load": lambda s: smaller(2 * s.share(s.pool.slow_mean) - 1, 2),
}

# These sort the teams, with NumPy, so only DDPG and SAC can train networks that take them.
RANKED = frozenset(name for name in TENANT_FEATURES if "rank" in name or "neighbours" in name)


def pool_features(inputs: Inputs, names: Sequence[str]) -> Features:
    """[F, R]"""
    return _stacked(inputs, [POOL_FEATURES[name] for name in names], inputs.state.capacity).clip(-3, 3)


def tenant_features(inputs: Inputs, names: Sequence[str]) -> Features:
    """[F, N, R]"""
    return 2 * _stacked(inputs, [TENANT_FEATURES[name] for name in names], inputs.quota) - 1


def _stacked(inputs: Inputs, features: list[Feature], like: Floats) -> Features:
    library = namespace(like)
    stacked: Features = library.empty((len(features), *like.shape), dtype=library.float32)
    for row, feature in enumerate(features):
        stacked[row] = feature(inputs)
    return stacked


def neighbours_mean(values: Features, deployed: Floats, asking: Flags) -> Features:
    """Averages [F, N, R] over the tenants who rank nearest by deployment, half above and half below."""
    count, columns = len(deployed), np.arange(deployed.shape[1])
    order = np.where(asking, deployed, np.inf).argsort(axis=0, kind="stable")
    ordered, present = values[:, order, columns], asking[order, columns].astype(np.float32)
    ordered *= present
    total, found = np.zeros_like(ordered), np.zeros_like(present)
    for shift in range(1, min(NEIGHBOURS // 2 + 1, count)):
        total[:, shift:] += ordered[:, :-shift]
        total[:, :-shift] += ordered[:, shift:]
        found[shift:] += present[:-shift]
        found[:-shift] += present[shift:]
    means = np.empty_like(values)
    means[:, order, columns] = total / np.maximum(found, 1)
    return means


def ranks(values: Floats, among: Flags) -> Floats:
    """The paper's g, scaled to lie between 0 and 1 in each column. Ties share their mean rank."""
    values = np.where(among, values, np.inf)
    columns, position = np.arange(values.shape[1]), np.arange(len(values))[:, None]
    order = values.argsort(axis=0)
    ordered = values[order, columns]
    edge = np.ones((len(values) + 1, len(columns)), dtype=bool)
    edge[1:-1] = ordered[1:] != ordered[:-1]
    first = np.maximum.accumulate(position * edge[:-1])
    last = np.minimum.accumulate(np.where(edge[1:], position, len(values))[::-1])[::-1]
    ranked = np.empty_like(values)
    ranked[order, columns] = first + last + 1
    return np.asarray(ranked * among / (2 * np.maximum(among.sum(0), 1)))
