"""Samples every 15 s and every 300 s find the same nodes hot."""

import numpy as np
import pytest

from plimsoll_policy.load import Ledger, Node
from plimsoll_policy.rebalancing import Rebalancer, Rules

NODES, CORES, MEMORY = 10, 16, 2**36


def found_hot(shares, *, seconds=15, **rules):
    """`shares` is (time, nodes). Returns whether each node was found hot after each sample."""
    ledger, now = Ledger(max_sample_age=900), 1.8e9
    rebalancer, names = Rebalancer(ledger, Rules(**rules)), [f"n{n}" for n in range(shares.shape[1])]
    for name in names:
        ledger.node_seen(Node(name=name, zone="", cpu=CORES, memory=MEMORY))
    found = []
    for row in shares:
        now += seconds
        ledger.nodes_sampled(names, [(share * CORES, MEMORY / 4) for share in row], now, seconds, now)
        rebalancer.find_hot()
        found.append([name in rebalancer.hot for name in names])
    return np.array(found)


@pytest.mark.parametrize(("mean", "least", "most"), [(0.87, 0.9, 1), (0.82, 0, 0.01)])
def test_a_noisy_node_is_found_hot_alike_at_both_intervals(mean, least, most):
    shares = np.random.default_rng(0).normal(mean, 0.04, (480, NODES))
    live = found_hot(shares)[19::20]
    replayed = found_hot(shares.reshape(-1, 20, NODES).mean(1), seconds=300)
    assert least <= live.mean() <= most
    assert least <= replayed.mean() <= most
    assert (live == replayed).mean() >= 0.9


def test_load_that_swings_about_a_hot_mean_is_hot():
    assert found_hot(np.tile([0.95] * 8 + [0.825] * 8, 5)[:, None])[12:].all()


@pytest.mark.parametrize(("seconds", "hot_for"), [(15, 180), (0.5, 2)])
def test_heat_counts_after_one_window_and_ends_within_a_third_of_one(seconds, hot_for):
    count = round(hot_for / seconds)
    shares = np.array([0.5] * count + [0.95] * 2 * count + [0.5] * count)[:, None]
    (when,) = found_hot(shares, seconds=seconds, hot_for_seconds=hot_for)[:, 0].nonzero()
    assert when[0] == 2 * count - 1
    assert 3 * count - 1 <= when[-1] < 3 * count + count / 3


def test_a_short_spike_is_not_heat():
    assert not found_hot(np.array([0.7] * 20 + [1.0] * 8 + [0.7] * 20)[:, None]).any()
