"""Shares amounts out down the tree of groups, by weight."""

import numpy as np

from plimsoll_policy.quota.arrays import TINY, Flags, Floats
from plimsoll_policy.quota.groups.tree import POOL, Groups
from plimsoll_policy.quota.sharing import Sharing, in_whole_units, max_min


def share_down(
    groups: Groups,
    have: Floats,
    want: Floats,
    room: Floats,
    *,
    group_room: Floats,
    share: Sharing,
    unit: Floats,
    top: int = POOL,
) -> Floats:
    """Raises the tenants under `top` by at most `room`, and each group by at most its `group_room` [G, R].

    Of groups with one parent, the one that holds least for its weight rises first.
    `share` decides among the tenants of a group that has no groups of its own.
    """
    want, got, holding = np.maximum(have, want), have.copy(), groups.totals(have)
    more, usable = want - have, np.zeros_like(holding)
    for index in reversed(range(top + 1, len(groups.tree))):
        wanted = more[groups.own_tenants[index]].sum(0) + usable[groups.children[index]].sum(0)
        usable[index] = np.minimum(wanted, np.maximum(group_room[index], 0))

    turns = [(top, room)]
    for node, left in turns:
        rows, children = groups.own_tenants[node], groups.children[node]
        before = np.concatenate([have[rows], holding[children]])
        wanted = np.concatenate([want[rows], holding[children] + usable[children]])
        left = left + TINY * unit  # so that no whole unit is lost to the rounding of a sum
        if children:
            weights = [1.0] * len(rows) + [groups.tree[child].weight for child in children]
            shared = max_min(before, wanted, left, np.array(weights)[:, None])
        else:
            shared = share(before, wanted, left)
        after = in_whole_units(before, shared, wanted, unit)
        got[rows] = after[: len(rows)]
        gains = zip(children, (after - before)[len(rows) :], strict=True)
        turns += [(child, gain) for child, gain in gains if gain.any()]
    return np.where(want - got <= 1e-12 * want, want, got)


def guaranteed_shares(
    groups: Groups, firm: Floats, allowed: Floats, asking: Flags, unit: Floats, kept: Floats
) -> Floats:
    """Each tenant's part of its groups' guarantees. What is held already uses them up first.

    A guarantee leaves the room that is `kept` under a maximum for those who have yet to ask.
    """
    have = firm * ~asking
    waiting = np.maximum(kept - firm, 0) * ~asking
    for want in (np.minimum(firm, allowed), allowed):
        for index, group in reversed(list(enumerate(groups.tree))):
            rows = groups.members[index]
            room = np.minimum(group.guaranteed, group.most - waiting[rows].sum(0)) - have[rows].sum(0)
            more = np.maximum(want[rows] - have[rows], 0).sum(0)
            if not ((room > 0) & (more > 0)).any():
                continue
            if groups.children[index]:
                room, left = room - groups.unclaimed(have)[index], groups.room(have)
                have = share_down(
                    groups, have, want, room, group_room=left, share=max_min, unit=unit, top=index
                )
            else:
                wanted = np.maximum(have[rows], want[rows])
                have[rows] = in_whole_units(have[rows], max_min(have[rows], wanted, room), wanted, unit)
    return have * asking


def basic_parts(groups: Groups, asking: Flags) -> Floats:
    """Each tenant's part of what is set aside for basic shares. Groups in which nobody asks get none."""
    active = groups.totals(asking.astype(float)) > 0
    parts, of_node = np.zeros(asking.shape), {POOL: np.ones(asking.shape[1])}
    for node, children in groups.children.items():
        weights = {child: groups.tree[child].weight * active[child] for child in children}
        claims = asking[groups.own_tenants[node]].sum(0) + sum(weights.values())
        parts[groups.own_tenants[node]] = each = of_node[node] / np.where(claims > 0, claims, 1)
        of_node |= {child: each * weight for child, weight in weights.items()}
    return parts


def parts_of_maximums(groups: Groups, resources: int) -> Floats:
    """[N, R]: the least that a tenant gets if each of its groups splits its maximum evenly, or inf."""
    maximums = groups.room(np.zeros((len(groups.of_tenant), resources)))
    return groups.least(maximums / np.maximum(groups.members.sum(1, keepdims=True), 1))
