"""A round's inputs with every gap filled in, and what follows from them directly."""

import zlib
from dataclasses import dataclass

import numpy as np

from plimsoll_policy.quota.amounts import TINY, Flags, Floats, round_up
from plimsoll_policy.quota.groups.shares import basic_parts, guaranteed_shares
from plimsoll_policy.quota.groups.tree import POOL
from plimsoll_policy.quota.round.snapshot import Limits, Snapshot

CALM = 0.6  # asks that come to less than this share of capacity are granted in full
_COUNTS = ("count/", "openshift.io/")  # of objects, though spelt like devices


@dataclass(frozen=True, kw_only=True, slots=True)
class Standing:
    managed: Flags  # asked for
    asked: Floats  # 0 where nothing is
    allowed: Floats  # the ask, up to the tenant's maximum: the most firm quota
    reach: Floats  # the most firm and lent quota together
    guaranteed: Floats  # its part of its groups' guarantees
    owed: Floats  # by invariants 4 to 6
    quota: Floats  # firm; 0 where there is none
    lent: Floats
    total: Floats
    used: Floats
    deployed: Floats
    occupied: Floats  # deployed, or waiting for room on a node
    held: Floats  # the least that the tenant is charged
    blocked: Floats
    admissible: Floats
    basic_share: Floats
    pooled: Flags  # [R]: has a capacity to share
    device: Flags  # [R]: such as a GPU
    fitting: Flags  # [R]: cannot be overcommitted or taken in steps, and every ask fits
    capacity: Floats  # [R]: positive and finite, so safe to divide by
    sharable: Floats  # [R]: capacity, or `max_granted` if that is lower; 0 where there is none to share
    lowest: Floats  # [R]: the ceiling at the lowest factor
    highest: Floats  # [R]: and at the highest
    unit: Floats  # [R]


def read_standing(pool: Snapshot, limits: Limits) -> Standing:
    def filled(table: Floats | None) -> Floats:
        return np.zeros(pool.asked.shape) if table is None else np.fmax(table, 0)

    managed, pooled = pool.asked >= 0, np.isfinite(pool.capacity)
    asked, used, quota, lent = map(filled, (pool.asked, pool.used, pool.quota, pool.lent))
    allowed = np.minimum(asked, limits.tenant_max)
    reach = np.minimum(asked * (1 + (limits.lending.above_ask if limits.lending else 0)), limits.tenant_max)
    unit = np.zeros(len(pool.resources)) + limits.unit
    capacity = np.where(pooled, np.maximum(pool.capacity, TINY), 1.0)
    deployed = used if pool.deployed is None else np.minimum(filled(pool.deployed), used)
    occupied = deployed + filled(pool.waiting)
    held = np.maximum(filled(pool.held), occupied)

    sharable = np.where(pooled, np.minimum(pool.capacity, limits.max_granted), 0)
    if groups := limits.groups:
        default_share = sharable / 4 * basic_parts(groups, managed)
        guaranteed = guaranteed_shares(groups, quota, allowed, managed, unit)
        claimed = asked.sum(0) + groups.unclaimed(asked)[POOL]
    else:
        default_share = sharable / 4 / np.maximum(managed.sum(0), 1.0) + filled(None)
        guaranteed, claimed = filled(None), asked.sum(0)
    basic_share = round_up(np.where(np.isnan(limits.tenant_min), default_share, limits.tenant_min), unit)
    calm = pooled & (claimed < CALM * capacity)

    lowest = np.minimum(limits.factor_min * pool.capacity, limits.max_granted)
    storage = np.array(["storage" in name for name in pool.resources], dtype=bool)
    device = np.array(["/" in name and not name.startswith(_COUNTS) for name in pool.resources], dtype=bool)
    lumpy = storage | ((limits.factor_max <= 1) & ~device)
    return Standing(
        managed=managed,
        asked=asked,
        allowed=allowed,
        reach=reach,
        guaranteed=guaranteed,
        owed=np.maximum(np.where(calm, allowed, np.minimum(allowed, basic_share)), guaranteed),
        quota=quota,
        lent=lent,
        total=quota + lent,
        used=used,
        deployed=deployed,
        occupied=occupied,
        held=held,
        blocked=filled(pool.blocked),
        admissible=filled(pool.admissible),
        basic_share=basic_share,
        pooled=pooled,
        device=device & ~storage,
        fitting=lumpy & (np.maximum(np.maximum(quota + lent, held), allowed).sum(0) <= lowest),
        capacity=capacity,
        sharable=sharable,
        lowest=lowest,
        highest=np.minimum(limits.factor_max * pool.capacity, limits.max_granted),
        unit=unit,
    )


def checksum(state: Standing, firm: Floats, total: Floats, limits: Limits) -> int:
    """Covers all that growth depends on, but for the history."""
    tables = (state.reach, state.basic_share, firm, total, np.maximum(total, state.held))
    use = (state.deployed, state.occupied, state.blocked)
    vectors = (state.capacity, state.lowest, state.highest, limits.lending is None)
    tree = limits.groups.tree if limits.groups else ()
    bounds = (part for group in tree for part in (group.guaranteed, group.most))
    # Single precision, so that a quota reads the same after its trip through a quantity's text.
    return zlib.crc32(np.concatenate([*tables, *use, *vectors, *bounds], axis=None, dtype="f4").tobytes())
