"""Every scheduler's replay keeps to what a recording says about nodes."""

from dataclasses import replace

import numpy as np
import pytest

from plimsoll_simulation.placement import POLICIES, replay, scheduler
from plimsoll_traces import FOREVER
from plimsoll_traces.composing import PlacementRecipe, compose_placement

LEAVES, ARRIVES, AT = 0, 1, 10


@pytest.fixture(scope="module")
def trace():
    trace = compose_placement(PlacementRecipe(nodes=8, days=0.25, load=0.3, step=900))
    rows = np.arange(len(trace.pods))
    created, ended = np.zeros(8, int), np.full(8, FOREVER)
    created[ARRIVES] = ended[LEAVES] = AT * trace.step
    allowed = (rows % 3 == 0).astype(int)
    kind = np.where(rows % 10 == 1, "DaemonSet", trace.pods.kind).astype(object)
    return replace(
        trace,
        nodes=replace(trace.nodes, created=created, ended=ended),
        pods=replace(
            trace.pods, kind=kind, allowed=allowed, node=np.where(allowed, 4 + rows % 4, 2 + rows % 6)
        ),
        allowed_nodes=np.array([[True] * 8, [False] * 4 + [True] * 4]),
    )


@pytest.mark.parametrize("policy", POLICIES)
def test_pods_go_only_to_nodes_that_exist_and_that_they_are_allowed_on(trace, policy):
    result = replay(trace, scheduler(policy))
    pod, node, step = result.decisions.T
    assert set(pod) == set(range(len(trace.pods)))
    assert trace.allowed_nodes[trace.pods.allowed[pod], node].all()
    fixed = trace.pinned[pod] | (step == 0) | (policy == "recorded")
    assert np.array_equal(node[fixed], trace.pods.node[pod[fixed]])
    assert not result.load[AT:, LEAVES].any()
    assert not result.load[:AT, ARRIVES].any()


def test_the_pods_of_a_node_that_leaves_are_placed_again(trace):
    pod, node, step = replay(trace, scheduler("default")).decisions.T
    stranded = pod[(node == LEAVES) & (trace.last_step[pod] > AT)]
    assert len(stranded)
    assert set(stranded) <= set(pod[step == AT])


def test_dates_give_the_same_decisions_as_times_from_the_start(trace):
    dated = replace(trace, origin=1_700_001_623)
    assert np.array_equal(*(replay(one, scheduler("irl")).decisions for one in (trace, dated)))
