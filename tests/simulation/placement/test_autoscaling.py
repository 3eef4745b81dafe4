from dataclasses import replace

import numpy as np
import pytest

from plimsoll_simulation.placement import AUTOSCALERS, replay, replay_policy
from plimsoll_simulation.placement.autoscaling.rules import CLUSTER_AUTOSCALER, KARPENTER
from plimsoll_simulation.placement.peers.schedulers import Default
from plimsoll_simulation.placement.peers.vpa import Vpa
from plimsoll_traces.composing import PlacementRecipe, compose_placement
from tests.simulation.placement.tiny import STEP, tiny

REPLICA = {"kind": "Deployment"}


def run(trace, autoscaler, policy="default"):
    return replay_policy(trace, policy, autoscaler=autoscaler, warm_up=0)


def nodes(result):
    return result.up.sum(axis=1).tolist()


def two_nodes_then_room_on_one(request, **stayer):
    """Two pods, each beside a larger one that ends after two steps."""
    pods = [REPLICA | {"request": request, "node": node} | stayer for node in (0, 1)]
    return tiny(pods + [{"request": 10 - request, "last": 2, "node": n} for n in (0, 1)], nodes=2, steps=7)


def test_karpenter_drains_any_node_whose_pods_fit_elsewhere():
    result = run(two_nodes_then_room_on_one(5), KARPENTER)
    assert nodes(result) == [2, 2, 1, 1, 1, 1, 1]
    assert result.measures["cores"] == pytest.approx(10 * 9 / 7)
    assert result.measures["moves"] == pytest.approx(1 / (18 * STEP / 86_400))


def test_cluster_autoscaler_drains_only_after_ten_minutes_under_half():
    assert nodes(run(two_nodes_then_room_on_one(4), CLUSTER_AUTOSCALER)) == [2, 2, 2, 2, 1, 1, 1]
    assert nodes(run(two_nodes_then_room_on_one(5.01), CLUSTER_AUTOSCALER)) == [2] * 7


@pytest.mark.parametrize(
    ("stayer", "pins"),
    [
        ({"kind": "Job"}, {"karpenter", "cluster-autoscaler"}),
        ({"unmovable": "marked not to be evicted"}, {"karpenter", "cluster-autoscaler"}),
        ({"unmovable": "using local storage"}, {"cluster-autoscaler"}),
        ({"unmovable": "opted out"}, set()),
    ],
)
def test_some_pods_pin_their_node(stayer, pins):
    trace = two_nodes_then_room_on_one(4, **stayer)
    assert {name for name, each in AUTOSCALERS.items() if nodes(run(trace, each))[-1] == 2} == pins


def test_karpenter_drains_a_tenth_of_the_nodes_at_a_time():
    trace = tiny([{"request": 10, "last": 1}] * 20 + [{"request": 0}])
    assert nodes(run(trace, KARPENTER)) == [20, 18, 16, 14]


@pytest.mark.parametrize(("boot", "up", "waits"), [(60, [1, 1, 1, 1], 0.2), (2 * STEP, [0, 0, 1, 1], 2)])
def test_a_pod_waits_while_its_node_boots_and_the_node_is_billed_once(boot, up, waits):
    result = run(tiny([{}]), replace(KARPENTER, boot_seconds=boot))
    assert nodes(result) == up
    assert result.measures["nodes"] == 1
    assert result.measures["pending"] == pytest.approx(100 * waits / (sum(up) + waits))


def test_each_new_node_carries_the_daemonsets():
    daemons = [{"kind": "DaemonSet", "workload": "logs", "node": 0, "request": 1.5, "uses": 0.25}] * 2
    result = run(tiny(daemons + [{"request": 4, "last": 3}] * 4), KARPENTER)
    assert nodes(result) == [4, 4, 4, 3]
    assert result.load[0, result.up[0], 0].tolist() == [1.5] * 4
    assert result.measures["moves"] == 0


def test_a_pod_gets_a_node_that_it_is_allowed_on_and_one_that_fits_none_gets_no_node():
    trace = tiny(
        [{"allowed": 1}, {"request": 11}], nodes=3, zones=["a", "a", "b"], allowed=[[False, False, True]]
    )
    result = run(trace, KARPENTER)
    assert result.trace.nodes.zone[result.up[-1]].tolist() == ["b"]
    assert result.measures["pending"] > 50


@pytest.mark.parametrize("autoscaler", AUTOSCALERS.values(), ids=AUTOSCALERS)
def test_pods_always_run_on_a_node_that_is_up_and_has_room(autoscaler):
    class Checked(Default):
        def sampled(self, pods, usage):
            cluster, running = self.cluster, self.cluster.running()
            held = np.zeros_like(cluster.capacity.T)
            np.add.at(held, cluster.node[running], cluster.request[running])
            assert (held <= cluster.capacity.T * cluster.up[:, None] * (1 + 1e-6)).all()
            alive = (trace.first_step < cluster.step) & (trace.last_step >= cluster.step) & ~trace.pinned
            assert (cluster.node[: len(alive)][alive] >= 0).all()

    recipe = PlacementRecipe(nodes=10, days=1.5, step=900, request=2, daemonsets=2, hpa=0.3, guaranteed=0.2)
    trace = compose_placement(recipe)
    result = replay(trace, Checked(), autoscaler=autoscaler, sizer=Vpa())
    assert result.measures["moves"] > 0 < result.measures["resizes"]
