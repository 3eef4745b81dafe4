"""Describes a pod on each of its candidates. Loads are shares of the node's allocatable, with the pod on it.

This is most of the time that a decision takes, and that time goes by the number of NumPy calls.
"""

import math
from itertools import compress, repeat
from weakref import WeakKeyDictionary

import numpy as np

from plimsoll_policy.load import nodes
from plimsoll_policy.load.forecast import (
    ALIVE,
    BURST,
    HORIZONS,
    MEAN,
    PRESENT,
    REQUEST,
    SERIES,
    SHARED,
    STEPS,
    VARIANCE,
    whole_variance,
)
from plimsoll_policy.load.history import DAY, HOUR
from plimsoll_policy.load.ledger import Ledger
from plimsoll_policy.load.newcomers import Newcomer
from plimsoll_policy.load.records import CPU, MEMORY, PAIR, RESOURCES, Floats, Indices, Pod

CREDIT_HORIZON = 4 * HOUR  # later load counts for less, because later placements can make up for it
VIEWS = ("soon", "life", "later")  # the next minutes, the pod's expected life, and the coming day
MAX_ZONED_NODES = 64  # a revision on more nodes than this is in no danger of sitting in one zone

# Features that are a column of the node's row, plus the same column of the pod's footprint.
_SUMMED = {"now": PRESENT, "requested": REQUEST, "burst": BURST}
_COPIED = _SUMMED | {"zone": nodes.ZONE, "cluster": nodes.CLUSTER}


def both(*stems: str) -> list[str]:
    return [f"{resource}_{stem}" for stem in stems for resource in RESOURCES]


NAMES = (
    # Harm is the log of the rise in the expected number of pods on a hot node.
    *(f"{series}_{view}" for series in (*RESOURCES, *both("spread"), "harm") for view in VIEWS),
    *both("headroom"),  # log(1 − load): minus the barrier of Eq. 17
    *both("pod", "pod_request", "pod_spread", *_COPIED),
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
    """The rows of a feature, one for each resource."""
    first, second, *_ = rows = [INDEX[name] for name in both(stem)]
    return slice(first, rows[-1] + 1, second - first)


def _run(first: str, last: str) -> slice:
    return slice(INDEX[first], INDEX[last] + 1)


NOW, POD, LIFE, SPREAD, CLUSTER = map(pair, ("now", "pod", "life", "spread_life", "cluster"))
_HEADROOM, _BURST, _POD_REQUEST, _POD_SPREAD = map(pair, ("headroom", "burst", "pod_request", "pod_spread"))
_VIEWED, _LOGGED = _run("cpu_soon", "harm_later"), _run("harm_soon", "memory_headroom")
_SHARES, _FROM_NODE = _run("cpu_pod", "memory_burst"), _run("cpu_now", "size")
_NODE_COLUMNS, _POD_COLUMNS = np.r_[*_COPIED.values(), nodes.SIZE], np.r_[*_SUMMED.values()]
_POD_ROWS = np.r_[*map(pair, _SUMMED)]
_MEANS, _VARIANCES = (slice(block.start // STEPS, block.stop // STEPS) for block in (MEAN, VARIANCE))
_ALIVE, _SHARED = ALIVE.start // STEPS, SHARED.start // STEPS

_EDGES = np.concatenate(([0], (HORIZONS[1:] + HORIZONS[:-1]) / 2, [DAY]))
_CREDIT = -np.diff(np.exp(-_EDGES / CREDIT_HORIZON))
_SOON, _LATER = np.eye(STEPS)[0], np.diff(_EDGES) / DAY
_AFTER_THE_FIRST = np.arange(SERIES.stop) % STEPS > 0
_FLOORS = np.array([[1e-4 if "harm" in name else 0.05] for name in NAMES[_LOGGED]], np.float32)
_ZERO, _ONE = np.array(0, np.float32), np.array(1, np.float32)
_NOISE = np.array(0.014**2, np.float32)  # no node is known better than this
SLOPE = np.array(0.78, np.float32)  # fits tanh to the normal distribution, with load's longer tail
_PREPARED: WeakKeyDictionary[Newcomer, tuple[Floats, Floats, Floats]] = WeakKeyDictionary()


def node_columns(ledger: Ledger, rows: list[int], now: float) -> Floats:
    """The ledger's nodes `rows`, up to date: (columns, candidates)."""
    ledger.summary(now)
    return ledger.nodes.table.take(np.fromiter(rows, np.intp, len(rows)), 0).T.astype(np.float32, order="C")


def describe(ledger: Ledger, pod: Pod, rows: list[int], now: float, table: Floats | None = None) -> Floats:
    """The features of `pod` on those nodes: (features, candidates). Pass their columns if you have them."""
    table = node_columns(ledger, rows, now) if table is None else table
    newcomer, count = ledger.pods.newcomers.expect(pod, now), len(rows)
    views, effects, own = _PREPARED.get(newcomer) or _PREPARED.setdefault(newcomer, _prepared(newcomer))
    scales, out = table[nodes.SCALES], own.repeat(count, 1)

    # The state is (without the pod and with it, series, horizon, candidate).
    relatives = _relatives(ledger, pod, rows, out)
    effects = effects[:, :1] if relatives is None else effects @ relatives
    state = np.add(table[SERIES], effects.reshape(2, SERIES.stop, -1)).reshape(2, -1, STEPS, count)
    np.maximum(state, _ZERO, out=state)
    state *= scales[:, None]
    spread = state[:, _VARIANCES]
    spread[:, CPU] += np.square(state[:, _SHARED])
    spread += _NOISE
    np.sqrt(spread, out=spread)
    danger = state[:, _MEANS] - ledger.hot_column[:, None]
    danger /= spread
    exposed = np.tanh(np.maximum(danger[:, CPU], danger[:, MEMORY]) * SLOPE)
    exposed += _ONE
    exposed *= state[:, _ALIVE]  # half the pods, so this is their number times the chance of being hot
    np.subtract(exposed[1], exposed[0], out=state[1, _ALIVE])
    np.matmul(views, state[1, :_SHARED], out=out[_VIEWED].reshape(-1, len(VIEWS), count))

    from_node, burst, shares = out[_FROM_NODE], out[_BURST], out[_SHARES].reshape(-1, PAIR, count)
    from_node += table.take(_NODE_COLUMNS, 0)
    np.sqrt(np.maximum(burst, _ZERO), out=burst)
    shares *= scales[_MEANS]
    np.subtract(_ONE, out[NOW], out=out[_HEADROOM])
    logged = out[_LOGGED]
    np.log(np.maximum(logged, _FLOORS), out=logged)
    return out


def _prepared(newcomer: Newcomer) -> tuple[Floats, Floats, Floats]:
    """What does not depend on the node: each view's weights, the pod's effects, and its own features."""
    staying, life = newcomer.staying, _CREDIT * newcomer.faded[ALIVE] + 1e-9
    credited = float(life.sum())
    views = np.array([_SOON, life / credited, _LATER], np.float32)

    effects = np.zeros((2, SERIES.stop, 3), np.float32)  # the last axis matches `_relatives`
    effects[1, :, 0] = staying[SERIES]
    effects[1, VARIANCE, 1] = 2 * staying[VARIANCE]  # a twin on the node rises and falls with it
    effects[:, :, 2] = -staying[SERIES] * _AFTER_THE_FIRST  # the pod it replaces is about to end

    own = np.zeros(len(NAMES), np.float32)
    own[POD], own[_POD_REQUEST], own[_POD_ROWS] = staying[PRESENT], staying[REQUEST], staying[_POD_COLUMNS]
    own[_POD_SPREAD] = np.sqrt(whole_variance(staying) @ views[VIEWS.index("life")])
    own[INDEX["life"]], own[INDEX["finite"]], own[INDEX["one"]] = (
        math.log(credited + 0.005),
        newcomer.finite,
        1,
    )
    return views, effects.reshape(-1, 3), own[:, None]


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
        relatives[1] = counts(workload, rows)
        return relatives
    if revision:
        relatives[1] = siblings = counts(revision, rows)
        # Where every candidate is alike there is nothing to choose.
        fewest = siblings.item(siblings.argmin())
        crowding = relatives[1] + _ONE
        if fewest:
            crowding /= fewest + 1
        else:
            np.minimum(relatives[1], _ONE, out=out[INDEX["stacked"]])
        np.log(crowding, out=out[INDEX["siblings"]])
    if workload != revision:
        relatives[2] = counts(workload, rows)
        relatives[2] -= relatives[1]
        np.minimum(relatives[2], _ONE, out=out[INDEX["replaces"]])
    return relatives


def counts(by_node: dict[int, int], rows: list[int]) -> Indices:
    return np.fromiter(map(by_node.get, rows, repeat(0)), np.intp, len(rows))


def _zones(zone_of: Indices, revision: dict[int, int], rows: list[int], out: Floats) -> None:
    zones, replicas = zone_of.take(np.fromiter(rows, np.intp, len(rows))), sum(revision.values())
    in_zone: dict[int, int] = {}
    for node, count in revision.items():
        zone = zone_of.item(node)
        in_zone[zone] = in_zone.get(zone, 0) + count
    candidates = np.bincount(zones).tolist()  # in each zone
    held = list(map(in_zone.get, range(len(candidates)), repeat(0)))
    fewest = min(compress(held, candidates))
    out[INDEX["zone_siblings"]] = np.array([(count - fewest) / replicas for count in held]).take(zones)
    if len(in_zone) == 1:
        out[INDEX["single_zone"]] = out[INDEX["zone_siblings"]]
