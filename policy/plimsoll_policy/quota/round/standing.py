"""A round's inputs with every gap filled in, and what follows from them directly."""

import zlib
from dataclasses import dataclass

import numpy as np

from plimsoll_policy.quota.round.snapshot import Flags, Floats, Limits, Snapshot

TINY = 1e-9
HOUR, DAY = 3600.0, 86400.0
CALM = 0.6  # asks that come to less than this share of capacity are granted in full


@dataclass(frozen=True, kw_only=True, slots=True)
class Standing:
    managed: Flags  # asked for
    asked: Floats  # 0 where nothing is
    allowed: Floats  # the ask, up to the tenant's maximum
    owed: Floats  # by invariants 4 and 5
    quota: Floats  # 0 where there is none
    used: Floats
    held: Floats  # the least that the tenant is charged
    free: Floats  # quota up to this is charged already, and takes no room
    deployed: Floats
    blocked: Floats
    pooled: Flags  # [R]: has a capacity to share
    fitting: Flags  # [R]: cannot be overcommitted or taken in steps, and every ask fits
    capacity: Floats  # [R]: positive and finite, so safe to divide by
    basic_share: Floats  # [R]
    unit: Floats  # [R]


def read_standing(pool: Snapshot, limits: Limits) -> Standing:
    managed = pool.asked >= 0
    asked, used = np.fmax(pool.asked, 0), np.fmax(pool.used, 0)
    allowed = np.minimum(asked, limits.tenant_max)
    teams = np.maximum(managed.sum(0), 1.0)
    unit = np.zeros(len(pool.resources)) + limits.unit
    pooled = np.isfinite(pool.capacity)
    capacity = np.where(pooled, np.maximum(pool.capacity, TINY), 1.0)
    default_share = np.where(pooled, pool.capacity, 0) / (4 * teams)
    basic_share = round_up(np.where(np.isnan(limits.tenant_min), default_share, limits.tenant_min), unit)
    calm = pooled & (asked.sum(0) < CALM * capacity)
    quota, held = np.fmax(pool.quota, 0), used if pool.held is None else np.fmax(pool.held, used)
    deployed = used if pool.deployed is None else np.fmin(np.fmax(pool.deployed, 0), used)
    charged, sure = np.maximum(quota, held), np.minimum(limits.factor_min * pool.capacity, limits.max_granted)
    lumpy = np.array(["storage" in name for name in pool.resources], dtype=bool) | (limits.factor_max <= 1)
    return Standing(
        managed=managed,
        asked=asked,
        allowed=allowed,
        owed=np.minimum(allowed, np.where(calm, np.inf, basic_share)),
        quota=quota,
        used=used,
        held=held,
        # In a full pool, a pod that cannot run must not buy quota that outlasts it.
        free=held - (used - deployed) * (charged.sum(0) > sure),
        deployed=deployed,
        blocked=np.zeros_like(used) if pool.blocked is None else np.fmax(pool.blocked, 0),
        pooled=pooled,
        fitting=lumpy & (np.maximum(charged, allowed).sum(0) <= sure),
        capacity=capacity,
        basic_share=basic_share,
        unit=unit,
    )


def checksum(state: Standing, quota: Floats, limits: Limits) -> int:
    """Covers all that growth depends on, but for the history."""
    tables = (state.allowed, quota, np.maximum(quota, state.held), state.deployed, state.blocked)
    vectors = (state.capacity, state.basic_share, limits.factor_min, limits.factor_max, limits.max_granted)
    # Single precision, so that a quota reads the same after its trip through a quantity's text.
    return zlib.crc32(np.concatenate([*tables, *vectors], axis=None, dtype=np.float32).tobytes())


def round_up(amount: Floats, unit: Floats) -> Floats:
    return -round_down(-amount, unit) + 0.0


def round_down(amount: Floats, unit: Floats) -> Floats:
    if not unit.any():
        return amount
    return np.where(unit > 0, np.floor(amount / np.where(unit > 0, unit, 1) + TINY) * unit, amount)
