"""The features, written plainly for one node at a time, as a check on the fast version."""

import math
from collections import Counter

import numpy as np
import pytest

from plimsoll_policy.load import HOT, RESOURCES, Ledger, Node, Pod, node_loads, node_pods
from plimsoll_policy.load.forecast import ALIVE, BURST, HORIZONS, MEAN, PRESENT, REQUEST, SHARED, VARIANCE
from plimsoll_policy.placement.features import CREDIT_HORIZON, NAMES, describe
from tests.policy.placement.rig import FROZEN, GIB, run

NOW = 1000.0
EDGES = np.array([0, *(HORIZONS[1:] + HORIZONS[:-1]) / 2, 86400])


def series(footprint):
    return (
        footprint[MEAN].reshape(2, -1),
        footprint[VARIANCE].reshape(2, -1),
        footprint[ALIVE],
        footprint[SHARED],
    )


def outlook(mean, variance, alive, shared, capacity):
    """By horizon: each resource's load and spread, and the number of pods expected on a hot node."""
    load = np.maximum(mean, 0) / capacity[:, None]
    variance = np.maximum(variance, 0) + np.outer([1, 0], np.maximum(shared, 0) ** 2)
    spread = np.sqrt(variance / capacity[:, None] ** 2 + 0.014**2)
    chance = (1 + np.tanh(0.78 * ((load - HOT[:, None]) / spread).max(0))) / 2
    return load, spread, chance * np.maximum(alive, 0)


def plain_features(ledger, zones, pod, name, candidates):
    newcomer, loads = ledger.pods.newcomers.expect(pod, NOW), node_loads(ledger)
    own, node = newcomer.staying.astype(float), ledger.nodes.table[ledger.nodes.row[name]]
    capacity = loads.capacity[loads.names.index(name)] / [1, GIB]
    kin = {n: [p.pod for p in node_pods(ledger, n) if p.pod.workload == pod.workload] for n in zones}
    twins = {n: sum(not pod.revision or p.revision == pod.revision for p in kin[n]) for n in zones}
    replaced = len(kin[name]) - twins[name]

    # The pods that it replaces are gone after the first horizon, with it or without it.
    after_the_first = np.arange(len(HORIZONS)) > 0
    without = [
        has - replaced * adds * after_the_first for has, adds in zip(series(node), series(own), strict=True)
    ]
    times = 1, 1 + 2 * twins[name], 1, 1
    with_it = [has + n * adds for has, n, adds in zip(without, times, series(own), strict=True)]
    load, spread, exposed = outlook(*with_it, capacity)
    harm = exposed - outlook(*without, capacity)[2]

    life = -np.diff(np.exp(-EDGES / CREDIT_HORIZON)) * newcomer.faded[ALIVE] + 1e-9
    views = {"soon": ~after_the_first, "life": life / life.sum(), "later": np.diff(EDGES) / 86400}
    out = {f"harm_{view}": math.log(max(harm @ weights, 1e-4)) for view, weights in views.items()}

    def load_of(names):
        group = node_loads(ledger, names)
        return np.minimum(group.expected, group.capacity).sum(0) / group.capacity.sum(0)

    cluster, zone = load_of(list(zones)), load_of([n for n in zones if zones[n] == zones[name]])
    now = (node[PRESENT] + own[PRESENT]) / capacity
    pairs = {
        **{view: load @ weights for view, weights in views.items()},
        **{f"spread_{view}": spread @ weights for view, weights in views.items()},
        "headroom": np.log(np.maximum(1 - now, 0.05)),
        "pod": own[PRESENT] / capacity,
        "pod_request": own[REQUEST] / capacity,
        "pod_spread": np.sqrt((series(own)[1] + np.outer([1, 0], own[SHARED] ** 2)) @ views["life"])
        / capacity,
        "now": now,
        "requested": (node[REQUEST] + own[REQUEST]) / capacity,
        "burst": np.sqrt(node[BURST] + own[BURST]) / capacity,
        "zone": np.clip(zone - cluster, -0.15, 0.15),
        "cluster": cluster,
    }
    out |= {f"{r}_{stem}": pair[at] for stem, pair in pairs.items() for at, r in enumerate(RESOURCES)}

    siblings = twins if pod.revision else dict.fromkeys(zones, 0)
    in_zone = Counter(zones[n] for n in zones for _ in range(siblings[n]))
    fewest, fewest_in_zone = min(siblings[n] for n in candidates), min(in_zone[zones[n]] for n in candidates)
    zone_siblings = (in_zone[zones[name]] - fewest_in_zone) / max(in_zone.total(), 1)
    return out | {
        "size": np.clip(math.log(capacity[0] / loads.capacity[:, 0].mean()), -0.8, 0.8),
        "life": math.log(life.sum() + 0.005),
        "finite": pod.finite,
        "one": 1,
        "stacked": siblings[name] > 0 and fewest == 0,
        "siblings": math.log((siblings[name] + 1) / (fewest + 1)),
        "single_zone": zone_siblings if len(in_zone) == 1 else 0,
        "zone_siblings": zone_siblings,
        "replaces": replaced > 0,
    }


def random_pod(uid, rng):
    workload = int(rng.integers(8))
    finite = workload < 2
    return Pod(
        uid=uid,
        workload=f"w{workload}",
        revision="" if finite else f"w{workload}-{rng.integers(2)}",
        finite=finite,
        cpu_request=float(rng.choice([0, 0.5, 2])),
        memory_request=float(rng.choice([0, 1, 6]) * GIB),
        cpu_limit=float(rng.choice([0, 4])),
    )


@pytest.mark.parametrize("seed", range(12))
def test_the_fast_features_are_the_plain_ones(seed):
    rng, ledger = np.random.default_rng(seed), Ledger(forecast=FROZEN)
    zones = {f"n{number}": f"z{rng.integers(3)}" for number in range(6)}
    for name, zone in zones.items():
        cpu = float(rng.choice([4, 8, 32]))
        ledger.node_seen(Node(name=name, zone=zone, cpu=cpu, memory=4 * cpu * GIB))
    uids = [f"p{number}" for number in range(rng.integers(3, 50))]
    for uid in uids:
        run(ledger, random_pod(uid, rng), str(rng.choice(list(zones))))
    ledger.pods.profiles.surprises[:8] = 100, 0.6, 1, 1
    for time in 600, NOW:
        ledger.pods_sampled(uids[1:], rng.random((len(uids) - 1, 2)) * [2, 4 * GIB], time, 60, time)
    ledger.nodes_sampled(list(zones)[1:], rng.random((5, 2)) * [5, 16 * GIB], NOW, 60, NOW)

    for _ in range(6):
        pod, candidates = random_pod("new", rng), rng.permutation(list(zones))[: rng.integers(1, 7)].tolist()
        fast = describe(ledger, pod, [ledger.nodes.row[name] for name in candidates], NOW)
        for name, described in zip(candidates, fast.T, strict=True):
            plain = plain_features(ledger, zones, pod, name, candidates)
            expected = {feature: float(value) for feature, value in plain.items()}
            assert dict(zip(NAMES, described, strict=True)) == pytest.approx(expected, rel=2e-3, abs=1e-5)
