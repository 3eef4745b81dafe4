"""Describes a pod on each of its candidates. Loads are shares of the node's allocatable, with the pod on it.

This is most of the time that a decision takes, and that time goes by the number of NumPy calls.
"""

from itertools import repeat

import numpy as np

from plimsoll_policy.load import nodes
from plimsoll_policy.load.forecast import ALIVE, PRESENT, STEPS
from plimsoll_policy.load.ledger import Ledger
from plimsoll_policy.load.records import HOT, Floats, Indices, Pod


def _both(*stems: str) -> list[str]:
    return [f"{resource}_{stem}" for stem in stems for resource in ("cpu", "memory")]


def _views(*stems: str) -> list[str]:
    """Over the next minutes, over the pod's expected life, and over the coming day."""
    return [f"{stem}_{view}" for stem in stems for view in ("soon", "life", "later")]


NAMES = (
    *_views("cpu", "memory", "cpu_spread", "memory_spread"),
    *_views("harm"),  # log of the rise in the expected number of pods on a hot node
    *_both("headroom"),  # log(1 − load): minus the barrier of Eq. 17
    # From here on, in the order of Newcomer.own.
    *_both("pod", "pod_request", "pod_spread"),
    *_both("now", "requested", "burst"),
    *_both("zone", "cluster"),  # the zone's load less the cluster's, and the cluster's
    "size",  # log of the node's CPU over the average node's
    "life",  # log of the pod's expected, discounted life
    "finite",
    "one",
    "stacked",  # the node has a replica of the pod's revision
    "siblings",  # log of how many times more than the candidate with fewest, counting the pod
    "single_zone",  # the node's zone has every replica so far
    "zone_siblings",  # its share of them, over that of the candidate with least
    "replaces",  # the node has a pod of an older revision
)
INDEX = {name: index for index, name in enumerate(NAMES)}


def pair(stem: str) -> slice:
    """The rows of a feature's CPU and memory."""
    first, second = INDEX[f"cpu_{stem}"], INDEX[f"memory_{stem}"]
    return slice(first, second + 1, second - first)


def _run(first: str, last: str) -> slice:
    return slice(INDEX[first], INDEX[last] + 1)


NOW, POD, LIFE, SPREAD, CLUSTER = map(pair, ("now", "pod", "life", "spread_life", "cluster"))
_VIEWS, _LOGGED = _run("cpu_soon", "harm_later"), _run("harm_soon", "memory_headroom")
_OWN, _SHARES = _run("cpu_pod", "replaces"), _run("cpu_pod", "memory_burst")
_FROM_NODE, _HEADROOM, _BURST = _run("cpu_now", "size"), pair("headroom"), pair("burst")
_STACKED, _SIBLINGS, _SINGLE_ZONE, _ZONE_SIBLINGS, _REPLACES = range(INDEX["stacked"], len(NAMES))

MAX_ZONED_NODES = 64  # a revision on more nodes than this is in no danger of sitting in one zone
_HOT = HOT.astype(np.float32)[:, None, None]
_FLOORS = np.array([1e-4, 1e-4, 1e-4, 0.05, 0.05], np.float32)[:, None]
_ZERO, _ONE = np.array(0, np.float32), np.array(1, np.float32)
_NOISE = np.array(0.014**2, np.float32)  # no node is known better than this
_SLOPE = np.array(
    0.78, np.float32
)  # fits tanh to the normal distribution, with the longer tail that load has


def describe(ledger: Ledger, pod: Pod, rows: list[int], now: float) -> Floats:
    """The features of `pod` on the ledger's nodes `rows`: (features, candidates)."""
    ledger.summary(now)
    newcomer, count = ledger.pods.newcomers.expect(pod, now), len(rows)
    table = ledger.nodes.table.take(rows, 0).T.astype(np.float32, order="C")
    scales = table[nodes.SCALES]
    out = np.empty((len(NAMES), count), np.float32)
    out[_OWN] = newcomer.own

    # (without the pod and with it, block, horizon, candidate); the blocks are means, variances and pods.
    relatives = _relatives(ledger, pod, rows, out)
    effects = newcomer.effects[:, :1] if relatives is None else newcomer.effects @ relatives
    state = np.add(table[: ALIVE.stop], effects.reshape(2, ALIVE.stop, -1)).reshape(2, 5, STEPS, count)
    np.maximum(state, _ZERO, out=state)
    state *= scales[:, None]
    spread = state[:, 2:4]
    spread += _NOISE
    np.sqrt(spread, out=spread)
    danger = state[:, :2] - _HOT
    danger /= spread
    exposed = np.tanh(np.maximum(danger[:, 0], danger[:, 1]) * _SLOPE)
    exposed += _ONE
    exposed *= state[:, 4]  # which is half the pods, so this is their number times the chance of being hot
    np.subtract(exposed[1], exposed[0], out=state[1, 4])
    np.matmul(newcomer.views, state[1], out=out[_VIEWS].reshape(5, 3, count))

    from_node, burst, shares = out[_FROM_NODE], out[_BURST], out[_SHARES].reshape(-1, 2, count)
    from_node += table[PRESENT.start : nodes.SIZE + 1]
    np.sqrt(np.maximum(burst, _ZERO), out=burst)
    shares *= scales[:2]
    np.subtract(_ONE, out[NOW], out=out[_HEADROOM])
    logged = out[_LOGGED]
    np.log(np.maximum(logged, _FLOORS), out=logged)
    return out


def _relatives(ledger: Ledger, pod: Pod, rows: list[int], out: Floats) -> Floats | None:
    """Fills in the features about the pod's own workload.

    Returns (3, candidates): ones, the pod's twins, and the pods that it replaces; or None if it has neither.
    """
    workload = ledger.pods.by_workload.get(pod.workload)
    if workload is None:
        return None
    revision = ledger.pods.by_revision.get(pod.revision, {})
    if 0 < len(revision) <= MAX_ZONED_NODES:
        _zones(ledger.nodes.zone, revision, rows, out)
    if workload.keys().isdisjoint(rows):
        return None
    relatives = np.zeros((3, len(rows)), np.float32)
    relatives[0] = 1
    if not pod.revision:
        relatives[1] = _counts(workload, rows)
        return relatives
    if revision:
        relatives[1] = siblings = _counts(revision, rows)
        # Where every candidate is alike there is nothing to choose.
        fewest = min(siblings)
        crowding = relatives[1] + _ONE
        if fewest:
            crowding /= fewest + 1
        else:
            np.minimum(relatives[1], _ONE, out=out[_STACKED])
        np.log(crowding, out=out[_SIBLINGS])
    if workload != revision:
        relatives[2] = _counts(workload, rows)
        relatives[2] -= relatives[1]
        np.minimum(relatives[2], _ONE, out=out[_REPLACES])
    return relatives


def _counts(by_node: dict[int, int], rows: list[int]) -> list[int]:
    return list(map(by_node.get, rows, repeat(0)))


def _zones(zone_of: Indices, revision: dict[int, int], rows: list[int], out: Floats) -> None:
    zones, replicas = zone_of.take(rows), sum(revision.values())
    in_zone: dict[int, int] = {}
    for node, count in revision.items():
        zone = zone_of.item(node)
        in_zone[zone] = in_zone.get(zone, 0) + count
    offered = set(zones.tolist())
    fewest = min(in_zone.get(zone, 0) for zone in offered)
    share = np.zeros(max(offered) + 1, np.float32)
    for zone in offered & in_zone.keys():
        share[zone] = (in_zone[zone] - fewest) / replicas
    out[_ZONE_SIBLINGS] = share.take(zones)
    if len(in_zone) == 1:
        out[_SINGLE_ZONE] = out[_ZONE_SIBLINGS]
