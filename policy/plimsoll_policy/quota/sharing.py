"""Ways to share out room. Each takes what tenants have and want, and returns what they then have."""

from collections.abc import Callable

import numpy as np

from plimsoll_policy.quota.arrays import TINY, Floats, between, larger, round_down, where

Sharing = Callable[[Floats, Floats, Floats], Floats]


def proportionally(have: Floats, want: Floats, room: Floats) -> Floats:
    """Scales every increase down by the same factor, as the paper does."""
    want = larger(have, want)
    more = want - have
    total = more.sum(0)
    return where(total <= room, want, have + between(room, 0, total) / larger(total, TINY) * more)


def max_min(have: Floats, want: Floats, room: Floats, weight: Floats | float = 1.0) -> Floats:
    """Raises the smallest for their `weight` [N, 1] first, to a common level."""
    want = np.maximum(have, want)
    short = (want - have).sum(0) > np.maximum(room, 0)
    if not short.any():
        return want
    edges = np.concatenate([have / weight, want / weight])
    weights = np.broadcast_to(weight, have.shape)
    order = edges.argsort(axis=0, kind="stable")
    levels = np.take_along_axis(edges, order, axis=0)
    # The weight of the tenants who rise above each level.
    rising = np.take_along_axis(np.concatenate([weights, -weights]), order, axis=0).cumsum(0).clip(min=0)
    cost = np.zeros_like(levels)
    cost[1:] = (rising[:-1] * np.diff(levels, axis=0)).cumsum(0)
    room = np.where(short, np.maximum(room, 0), 0)
    last = (cost <= room).sum(0) - 1, np.arange(len(room))
    level = levels[last] + (room - cost[last]) / np.maximum(rising[last], np.min(weight))
    return np.where(short, np.clip(level * weight, have, want), want)


def in_whole_units(have: Floats, shared: Floats, want: Floats, unit: Floats) -> Floats:
    """Rounds partial grants down, then hands the units so freed to those who lost most by it."""
    if not unit.any():
        return shared
    rounded = np.where(shared >= want, shared, np.maximum(have, round_down(shared, unit)))
    lost = shared - rounded
    raised = np.where(lost > 0, np.minimum(round_down(rounded, unit) + unit, want), rounded)
    order = (-lost).argsort(axis=0, kind="stable")
    cost = np.take_along_axis(raised - rounded, order, axis=0).cumsum(0)
    affordable = np.empty(have.shape, dtype=bool)
    np.put_along_axis(affordable, order, cost <= lost.sum(0) + TINY * unit, axis=0)
    return np.where(affordable, raised, rounded)
