"""Packing and moves beside an autoscaler: the loops and outages that other tools have had."""

import numpy as np
import pytest

from plimsoll_simulation.placement import AUTOSCALERS, replay_policy
from tests.simulation.placement.tiny import tiny

STEPS = 48
each_autoscaler = pytest.mark.parametrize("autoscaler", AUTOSCALERS.values(), ids=AUTOSCALERS)


def services(count, replicas=2, **pod):
    return [{"kind": "Deployment", "workload": f"app-{n}", **pod} for n in range(count)] * replicas


def replay(pods, autoscaler, nodes=6):
    return replay_policy(
        tiny(pods, nodes=nodes, steps=STEPS), "irl+pack+moves", autoscaler=autoscaler, warm_up=0
    )


def settled(result):
    """In the second half, no node comes or goes, and no pod is placed again."""
    late = result.up[STEPS // 2 :]
    return (late == late[0]).all() and result.decisions[:, 2].max() < STEPS // 2


@each_autoscaler
def test_merged_nodes_are_not_added_back(autoscaler):
    pods = [pod | {"node": row % 6} for row, pod in enumerate(services(9, request=1, uses=0.5))]
    result = replay(pods, autoscaler)
    assert settled(result)
    assert result.up[-1].sum() <= 3


@each_autoscaler
def test_moves_and_drains_do_not_drive_each_other(autoscaler):
    """By their requests the pods fit one node, and by their use they need both that the jobs keep."""
    jobs = [{"request": 0.1, "uses": 0.1, "node": node} for node in (0, 1)]
    result = replay(services(5, request=0.5, uses=1, node=0) + jobs, autoscaler, nodes=2)
    assert (len(result.decisions), result.up[-1].sum()) == (12 + 2, 2)
    assert settled(result)


@each_autoscaler
def test_packing_leaves_no_workload_on_a_single_node_for_a_drain_to_take_down(autoscaler):
    result = replay(services(8, request=1.5, uses=0.5), autoscaler)
    final = dict(result.decisions[:, :2].tolist())
    assert all(final[row] != final[row + 8] for row in range(8))


@each_autoscaler
def test_idle_nodes_go_and_the_pods_of_busy_ones_stay(autoscaler):
    busy = [pod | {"node": row % 2} for row, pod in enumerate(services(7, request=1, uses=0.7))]
    idle = [{"kind": "Deployment", "workload": "idle", "uses": 0.1, "node": node} for node in (2, 3)]
    result = replay(busy + idle, autoscaler, nodes=4)
    assert np.bincount(result.decisions[:, 0])[: len(busy)].max() == 1
    assert result.up[-1].sum() == 2
