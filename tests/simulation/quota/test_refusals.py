from dataclasses import replace

import numpy as np
import pytest

from plimsoll_simulation.quota import replay
from plimsoll_simulation.quota.pods import admit, pod_sizes
from plimsoll_simulation.quota.simulator import Scenario, Simulator
from tests.policy.quota.driving import FORMAT_2
from tests.simulation.quota.test_replay import steady

CPU_MEMORY_GPU = ("requests.cpu", "requests.memory", "requests.nvidia.com/gpu")


class Listener:
    """The frozen rule, which notes each refused pod that it hears of."""

    def __init__(self):
        self.refused = []

    def propose(self, view):
        self.refused += view.state.blocked[view.state.blocked > 0].tolist()
        return FORMAT_2.rule.propose(view)


def surge(to):
    """A team jumps from 4 cores in the last step, beside one that holds most of the pool and runs little."""
    trace = steady([200, 90], [4, 10], 100)
    trace.demand[-1, 0] = to
    return trace, np.array([[10.0], [90]])


def test_pods_have_real_sizes():
    quota = np.array([[60.0, 240, 3], [1, 2, 0], [5000, 0, 0], [0, 0, 0]])
    sizes = pod_sizes(quota, 3 * quota, CPU_MEMORY_GPU)
    assert sizes.tolist() == [[4, 16, 1], [0.25, 0.5, 0], [32, 0, 0], [0, 0, 0]]


def test_a_pod_is_admitted_whole_and_only_if_every_resource_has_room():
    demand, size = np.array([[10.0, 40]] * 3), np.array([[4.0, 16]] * 3)
    running, refused = admit(0 * demand, demand, size, np.array([[9.0, 99], [99, 20], [10, 40]]))
    assert running.tolist() == [[8, 32], [4, 16], [10, 40]]
    assert refused.tolist() == [[2, 8], [4, 16], [0, 0]]


def test_a_surge_is_served_within_its_step_by_refusals_of_one_pod_at_a_time():
    (trace, adopted), listener = surge(64), Listener()
    assert replay(trace, model=listener, adopted=adopted, lend=True).quota[-1, 0] >= 64
    assert len(listener.refused) > 1 and max(listener.refused) <= 4


def test_refused_pods_do_not_tell_the_policy_how_large_the_demand_is():
    heard = []
    for demand in (64, 190):
        (trace, adopted), listener = surge(demand), Listener()
        replay(trace, model=listener, adopted=adopted, lend=True)
        heard.append(listener.refused[:3])
    assert heard[0] == heard[1] and len(heard[0]) == 3


def test_retries_end_when_the_pool_has_no_real_room():
    (trace, adopted), listener = surge(128), Listener()
    result = replay(trace, model=listener, adopted=adopted, lend=True)
    assert 64 < result.quota[-1, 0] <= 90
    assert len(listener.refused) < 50  # the step has time for hundreds


def test_without_loans_a_policy_hears_of_no_refusal():
    (trace, adopted), listener = surge(64), Listener()
    assert replay(trace, model=listener, adopted=adopted).quota[-1, 0] < 64
    assert not listener.refused


def test_a_step_has_time_for_only_so_many_retries():
    trace, adopted = surge(64)
    scenario = replace(Scenario.of(trace), times=6 * np.arange(8), adopted=adopted, pod_size=np.ones((2, 1)))
    simulator, listener = Simulator(scenario, lend=True), Listener()
    while not simulator.done:
        simulator.decide(listener)
    assert listener.refused == pytest.approx([1, 1])
