"""Resources that are granted together: CPU with memory, and limits with requests."""

import numpy as np

from plimsoll_policy.quota.arrays import TINY, Flags, Floats, round_up
from plimsoll_policy.quota.round.state import State

_PAIR = ("requests.cpu", "requests.memory")
LIMITS_HEADROOM = 1.25  # over their own use, so that limits never block what the requests allow


def together(resources: tuple[str, ...], flags: Flags) -> Flags:
    """Sets both of CPU and memory where either is set."""
    pair = _pair(resources)
    if not pair:
        return flags
    flags = flags.copy()
    flags[:, pair] = flags[:, pair].any(1, keepdims=True)
    return flags


def share_lower_ratio(state: State, quota: Floats, binding: Flags) -> Floats:
    """Holds CPU and memory to the lower ratio of the two, counting only those that are `binding`."""
    pair = _pair(state.given.resources)
    if not pair:
        return quota
    allowed = state.most_firm[:, pair]
    ratios = np.where(binding[:, pair], quota[:, pair] / np.maximum(allowed, TINY), np.inf)
    lower = np.minimum(ratios.min(1, keepdims=True), 1 / TINY)
    held = quota.copy()
    held[:, pair] = np.minimum(quota[:, pair], round_up(lower * allowed, state.unit[pair]))
    return held


def unpooled_wants(state: State, quota: Floats) -> Floats:
    """With no capacity to share, an ask is met in full, unless it is a limit with a request to follow."""
    want = state.most_firm.copy()
    for limit, request in _followers(state.given.resources):
        allowed = state.most_firm[:, request]
        ratio = np.where(allowed > 0, quota[:, request] / np.maximum(allowed, TINY), 1)
        target = ratio * want[:, limit]
        need = state.deployed[:, limit] + state.blocked[:, limit]
        outgrown = (need >= np.maximum(target, quota[:, limit])) & (ratio > 0)
        target = np.where(outgrown, LIMITS_HEADROOM * need, target)
        want[:, limit] = np.minimum(want[:, limit], round_up(target, state.unit[limit : limit + 1]))
    return want


def following(state: State, total: Floats, firm: Floats) -> Floats:
    """The limits that go with these requests, so that a loan of the one comes with a loan of the other."""
    want = np.zeros(total.shape)
    for limit, request in _followers(state.given.resources):
        lent = total[:, request] > firm[:, request]
        ratio = total[:, request] / np.maximum(state.most_firm[:, request], TINY) * lent
        target = round_up(ratio * state.most_firm[:, limit], state.unit[limit : limit + 1])
        want[:, limit] = np.minimum(target, state.most_total[:, limit])
    return want


def _pair(resources: tuple[str, ...]) -> list[int]:
    return [resources.index(name) for name in _PAIR] if all(name in resources for name in _PAIR) else []


def _followers(resources: tuple[str, ...]) -> list[tuple[int, int]]:
    requests = {
        i: key.replace("limits", "requests", 1)
        for i, key in enumerate(resources)
        if key.startswith("limits.")
    }
    return [(limit, resources.index(request)) for limit, request in requests.items() if request in resources]
