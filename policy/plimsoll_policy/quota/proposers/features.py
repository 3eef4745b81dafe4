"""The two policies' inputs. All are of order 1, and none depends on units or on the number of tenants."""

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.quota.proposers.interface import View
from plimsoll_policy.quota.proposers.rule import Outlook, reclaims_soon
from plimsoll_policy.quota.round.snapshot import Flags, Floats
from plimsoll_policy.quota.round.standing import TINY

Features = NDArray[np.float32]

NEIGHBOURS = 4
POOL_FEATURES = (
    "load",
    "charge",
    "room",
    "fullness",
    "peak_load",
    "overrun",
    "evidence",
    "reclaims",
    "asks",
    "credit",
    "pressing",
    "givers",
    "concentration",
    "unspent",
)
_COMPARED = ("credit", "used", "met", "pressed_often")
TENANT_FEATURES = (
    *_COMPARED,
    *(f"neighbours_{name}" for name in _COMPARED),
    "size",
    "deployment_rank",
    "credit_rank",
    "usual",
    "pressure",
    "pressed_lately",
    "gave_back",
    "load",
    "room",
    "reclaims",
)


def pool_features(view: View, outlook: Outlook) -> Features:
    """[R, F]: the paper's s₁, with its vectors pooled over tenants by their share of the quota."""
    state, tenants, pool = view.state, view.memory.of_tenants, view.memory.of_pool
    weight = outlook.base / np.maximum(outlook.base.sum(0), TINY)
    columns = [
        4 * (outlook.load - 0.75),
        2 * (outlook.charge - 1),
        10 * outlook.room,
        4 * (outlook.fullness - 0.75),
        5 * (outlook.peak_load - 0.9),
        50 * pool.overrun,
        pool.evidence,
        np.full_like(outlook.load, reclaims_soon(view)),
        np.log1p(state.allowed.sum(0) / state.capacity) - 1,
        2 * (weight * tenants.credit).sum(0) - 1,
        2 * (weight * tenants.pressure).sum(0),
        (weight * tenants.gave_back).sum(0),
        2 * np.sqrt((weight**2).sum(0)),
        200 * pool.unspent,
    ]
    return np.array(columns, dtype=np.float32).T.clip(-3, 3)


def tenant_features(view: View, outlook: Outlook) -> Features:
    """[N, R, F]: the paper's s₂, from a tenant's own state and its nearest neighbours'."""
    state, tenants = view.state, view.memory.of_tenants
    asking = state.allowed > 0
    quota = np.maximum(outlook.base * state.capacity, TINY)
    features = np.empty((len(TENANT_FEATURES), *quota.shape), dtype=np.float32)
    features[:4] = (
        tenants.credit,
        state.deployed / np.maximum(quota, state.deployed),
        quota / np.maximum(quota, state.allowed),
        tenants.pressed_often,
    )
    features[4:8] = neighbours_mean(features[:4], state.deployed, asking)
    features[8:15] = (
        np.sqrt(np.minimum(outlook.base, 1)),
        ranks(state.deployed, asking),
        ranks(tenants.credit, asking),
        tenants.usual / np.maximum(quota, tenants.usual),
        tenants.pressure,
        tenants.pressed_lately,
        tenants.gave_back,
    )
    features[15] = np.minimum(outlook.load, 2)
    features[16] = np.clip(0.5 + 5 * outlook.room, -1, 2)
    features[17] = reclaims_soon(view)
    return 2 * features.transpose(1, 2, 0) - 1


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
