"""Step 1, read: a round's inputs with every gap filled in, and what follows from them directly."""

import zlib
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from plimsoll_policy.quota.arrays import (
    TINY,
    Flags,
    Floats,
    larger,
    namespace,
    round_up,
    smaller,
    where,
    zeros_like,
)
from plimsoll_policy.quota.groups.shares import basic_parts, guaranteed_shares, parts_of_maximums
from plimsoll_policy.quota.groups.tree import POOL
from plimsoll_policy.quota.round.snapshot import Limits, Snapshot

SMALL_ASKS = 0.6  # asks that come to less than this share of every bound are granted in full
BASIC = 0.25  # the share of a bound that is divided into basic shares
_COUNTS = ("count/", "openshift.io/")  # of objects, though spelt like devices


class State(NamedTuple):
    given: Snapshot
    limits: Limits

    # What each team may have, and is owed: [N, R].
    managed: Flags  # it has asked for this resource
    asked: Floats  # 0 where it has not
    most_firm: Floats  # the ask, up to the team's maximum
    most_total: Floats  # the same for firm and lent quota together
    basic_share: Floats
    kept_in_group: Floats  # the room that its groups' maximums keep for it, even before it asks
    guaranteed: Floats  # its part of its groups' guarantees
    owed: Floats  # by invariants 4 to 6

    # What each team has: [N, R].
    firm: Floats
    lent: Floats
    total: Floats  # firm and lent
    used: Floats
    deployed: Floats
    occupied: Floats  # deployed, or waiting for room on a node
    held: Floats  # the least that the team is charged
    blocked: Floats
    admissible: Floats

    # The pool: [R].
    pooled: Flags  # it has a capacity to share
    device: Flags  # such as a GPU
    fitting: Flags  # it cannot be overcommitted or taken in steps, and every ask fits
    capacity: Floats  # positive and finite, so safe to divide by
    scale: Floats  # turns an amount into a share of capacity; 0 where there is none to share
    sharable: Floats  # capacity, or `max_granted` if that is lower; 0 where there is none to share
    lowest: Floats  # the ceiling at the lowest relax factor
    highest: Floats  # and at the highest
    unit: Floats


def read_state(pool: Snapshot, limits: Limits) -> State:
    nothing, pooled = zeros_like(pool.asked), pool.capacity < np.inf

    def filled(table: Floats | None) -> Floats:
        return nothing if table is None else namespace(table).nan_to_num(larger(table, 0))

    asked, used, firm, lent = map(filled, (pool.asked, pool.used, pool.quota, pool.lent))
    deployed = used if pool.deployed is None else smaller(filled(pool.deployed), used)
    occupied = deployed if pool.waiting is None else deployed + filled(pool.waiting)
    above_ask = limits.lending.above_ask if limits.lending else 0
    capacity = where(pooled, larger(pool.capacity, TINY), 1.0)
    storage, device = (namespace(pooled).asarray(flags) for flags in _storage_and_devices(pool.resources))
    state = State(
        given=pool,
        limits=limits,
        managed=pool.asked >= 0,
        asked=asked,
        most_firm=smaller(asked, limits.tenant_max),
        most_total=smaller(asked * (1 + above_ask), limits.tenant_max),
        basic_share=nothing,
        kept_in_group=nothing,
        guaranteed=nothing,
        owed=nothing,
        firm=firm,
        lent=lent,
        total=firm if pool.lent is None else firm + lent,
        used=used,
        deployed=deployed,
        occupied=occupied,
        held=occupied if pool.held is None else larger(filled(pool.held), occupied),
        blocked=filled(pool.blocked),
        admissible=filled(pool.admissible),
        pooled=pooled,
        device=device & ~storage,
        fitting=storage | (~device & (limits.factor_max <= 1)),
        capacity=capacity,
        scale=pooled / capacity,
        sharable=where(pooled, smaller(pool.capacity, limits.max_granted), 0.0),
        lowest=smaller(limits.factor_min * pool.capacity, limits.max_granted),
        highest=smaller(limits.factor_max * pool.capacity, limits.max_granted),
        unit=zeros_like(capacity) + limits.unit,
    )
    if state.fitting.any():
        wanted = larger(larger(state.total, state.held), state.most_firm).sum(0)
        state = state._replace(fitting=state.fitting & (wanted <= state.lowest))
    return _with_group_shares(state) if limits.groups else _with_equal_shares(state)


def _with_equal_shares(state: State) -> State:
    default = BASIC * state.sharable / larger(state.managed.sum(0), 1) + zeros_like(state.asked)
    return _with_owed(state, default, small_asks=state.asked.sum(0) < SMALL_ASKS * state.sharable)


def _with_group_shares(state: State) -> State:
    """A group's maximum is a bound as capacity is: it has basic shares, and its own measure of small asks."""
    limits, groups = state.limits, state.limits.groups
    assert groups is not None
    of_pool = BASIC * state.sharable * basic_parts(groups, state.managed)
    of_maximum = BASIC * parts_of_maximums(groups, len(state.capacity))
    bounded = np.isfinite(of_maximum)
    kept = np.where(bounded, np.minimum(np.fmin(of_maximum, limits.tenant_min), limits.tenant_max), 0)
    default = np.where(bounded & ~state.pooled, of_maximum, np.minimum(of_pool, of_maximum))
    guaranteed = guaranteed_shares(groups, state.firm, state.most_firm, state.managed, state.unit, kept)
    claimed = state.asked.sum(0) + groups.unclaimed(state.asked)[POOL]
    small_in_groups = groups.least(groups.room(state.asked / SMALL_ASKS)) > 0
    return _with_owed(
        state._replace(kept_in_group=kept, guaranteed=guaranteed),
        default,
        small_asks=small_in_groups & (claimed < SMALL_ASKS * state.sharable),
    )


def _with_owed(state: State, default_share: Floats, *, small_asks: Flags) -> State:
    chosen = zeros_like(state.capacity) + state.limits.tenant_min
    basic_share = round_up(where(chosen >= 0, chosen, default_share), state.unit)
    owed = where(small_asks, state.most_firm, smaller(state.most_firm, basic_share))
    return state._replace(basic_share=basic_share, owed=larger(owed, state.guaranteed))


@lru_cache(maxsize=64)
def _storage_and_devices(resources: tuple[str, ...]) -> tuple[Flags, Flags]:
    storage = ["storage" in name for name in resources]
    devices = ["/" in name and not name.startswith(_COUNTS) for name in resources]
    return np.array(storage, dtype=bool), np.array(devices, dtype=bool)


def checksum(state: State, firm: Floats, total: Floats) -> int:
    """Covers all that growth depends on, but for the history."""
    limits = state.limits
    tables = (state.most_total, state.basic_share, firm, total, np.maximum(total, state.held))
    use = (state.deployed, state.occupied, state.blocked)
    vectors = (state.capacity, state.lowest, state.highest, limits.lending is None)
    tree = limits.groups.tree if limits.groups else ()
    bounds = (part for group in tree for part in (group.guaranteed, group.most))
    # Single precision, so that a quota reads the same after its trip through a quantity's text.
    return zlib.crc32(np.concatenate([*tables, *use, *vectors, *bounds], axis=None, dtype="f4").tobytes())
