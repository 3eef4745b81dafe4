from dataclasses import replace

import numpy as np
import pytest

from plimsoll_simulation.placement import AUTOSCALERS, replay, replay_policy, scheduler
from plimsoll_simulation.placement.cluster import Sizer
from plimsoll_simulation.placement.contention import share_cpu
from plimsoll_traces.composing import EstateRecipe, compose_estate
from tests.simulation.placement.tiny import GIB, tiny

MINUTES_A_MONTH = 730 * 60
WEB = {"kind": "Deployment", "workload": "web"}


class Listener(Sizer):
    def __init__(self, cpu=None):
        self.cpu, self.served, self.victims = cpu, [], []

    def size(self, pod):
        written = super().size(pod)
        return np.array([self.cpu or written[0], written[1]])

    def sampled(self, pods, usage):
        self.served.append(usage[:, 0].tolist())

    def killed(self, pod):
        self.victims.append(pod)


def run(trace, sizer, autoscaler=None):
    return replay(trace, scheduler("default"), sizer=sizer, autoscaler=AUTOSCALERS.get(autoscaler), warm_up=0)


def under_an_hpa(trace, fewest, most):
    return replace(
        trace, pods=replace(trace.pods, hpa_replicas=np.tile([fewest, most], (len(trace.pods), 1)))
    )


def test_a_full_node_serves_by_requests_and_hides_the_rest():
    pods = [{"request": 1, "uses": 8}, {"request": 3, "uses": 8}, {"request": 4, "uses": 2}]
    result = run(tiny([{"kind": "Deployment"} | pod for pod in pods]), listener := Listener())
    assert listener.served[0] == pytest.approx([2, 6, 2])
    assert result.measures["short_minutes"] == pytest.approx(MINUTES_A_MONTH * 2 / 3)


@pytest.mark.parametrize("seed", range(20))
def test_shared_cpu_fills_the_node_and_gives_each_pod_what_it_requested(seed):
    rng = np.random.default_rng(seed)
    demand, request = rng.uniform(0, 4, 12), rng.uniform(0, 0.8, 12) * (rng.random(12) < 0.8)
    load, capacity = np.array([demand.sum()]), np.array([10.0])
    served = share_cpu(demand=demand, request=request, host=np.zeros(12, int), load=load, capacity=capacity)
    assert served.sum() == pytest.approx(10)
    assert (served <= demand).all() and (served >= np.minimum(demand, request) - 1e-9).all()


@pytest.mark.parametrize(("autoscaler", "placements"), [("karpenter", 4), (None, 3)])
def test_the_pod_furthest_over_its_memory_request_is_the_one_evicted(autoscaler, placements):
    trace = tiny([WEB] * 3, steps=6)
    trace.pods.request[1, 1] = 35 * GIB
    for step in range(2, 3 if autoscaler else 6):
        trace.usage.at(step)[1][:, 1] = np.array([5, 36, 30]) * GIB
    result = run(trace, listener := Listener(), autoscaler)
    assert (listener.victims, len(result.decisions)) == ([2], placements)
    assert result.measures["memory_evictions"] == pytest.approx(1000 / (3 * 6 / 288))


@pytest.mark.parametrize(("cpu", "most", "replicas"), [(2, 10, 2), (0.5, 10, 8), (0.5, 5, 5), (4, 10, 2)])
def test_an_hpa_scales_on_the_request_that_its_pods_have_now(cpu, most, replicas):
    trace = under_an_hpa(tiny([WEB | {"request": 2, "hpa": 0.5}] * 2, steps=6), 2, most)
    result = run(trace, listener := Listener(cpu))
    assert listener.served[-1] == pytest.approx([2 / replicas] * replicas)
    assert result.measures["short_minutes"] == 0


def test_an_hpa_does_not_see_the_demand_that_a_full_node_hides():
    trace = under_an_hpa(tiny([WEB | {"request": 1, "uses": 4, "hpa": 1.0}] * 2, steps=3), 2, 10)
    hog = tiny([WEB | {"request": 1, "uses": 4, "hpa": 1.0}] * 2 + [{"request": 8, "uses": 8}], steps=3)
    assert run(trace, Listener()).measures["hpa_replicas"] == pytest.approx((2 + 8 + 8) / 3)
    assert run(under_an_hpa(hog, 2, 10), Listener()).measures["hpa_replicas"] == 2


def test_with_written_requests_an_estate_runs_about_the_replicas_of_its_trace():
    trace = compose_estate(EstateRecipe(services=12, cronjobs=2, days=2, step=900, hpa=0.6))
    measures = run(trace, None, "karpenter").measures
    assert measures["hpa_replicas"] == pytest.approx(
        trace.scaled[trace.usage.pod].sum() / trace.steps, rel=0.1
    )
    assert measures["pending"] < 1


def test_sized_pods_get_their_nodes_back_in_a_surge():
    pods = [WEB | {"workload": f"w{row // 4}", "request": 2, "uses": 0.2} for row in range(16)]
    trace = tiny(pods, nodes=4, steps=340)
    trace.usage.demand[trace.usage.offsets[325] :, 0] = 1.5
    result = replay_policy(trace, "default+sizing", autoscaler=AUTOSCALERS["karpenter"], warm_up=0)
    assert result.up[324].sum() == 1
    assert result.measures["short_minutes"] > 0
    assert result.load[335:, :, 0].max() <= 10


def test_plimsoll_lowers_cpu_under_an_hpa_at_its_minimum_and_adds_no_replica():
    trace = under_an_hpa(tiny([WEB | {"request": 2, "uses": 0.4, "hpa": 0.5}] * 2, steps=320), 2, 6)
    result = replay_policy(trace, "default+sizing", warm_up=0)
    assert 2 * 0.8 <= result.requested[-1, 0].round(3) < 2 * 2
    assert result.measures["hpa_replicas"] == 2
