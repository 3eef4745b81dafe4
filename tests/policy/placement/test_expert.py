import math
from dataclasses import replace

import numpy as np
import pytest

from plimsoll_policy.placement import Placer
from plimsoll_policy.placement.expert import Weights, log_barrier, pseudo_cost, rise_in_cost_to_go, slo_cost
from tests.policy.placement.rig import FROZEN_MODEL, ledger_of, pod, sample_nodes


def test_the_pseudo_cost_is_equation_17():
    weights = Weights(barrier=2, quadratic=3, linear=5, target=0.4)
    assert pseudo_cost(np.array(0.5), weights) == pytest.approx(2 * math.log(2) + 3 * 0.01 + 2.5)


def test_the_barrier_goes_on_in_a_straight_line_past_95_percent():
    assert log_barrier(np.array([0.95, 1.0, 2.0])) == pytest.approx(math.log(20) + np.array([0, 1, 21]))


def test_an_slo_costs_nothing_until_it_is_broken_and_then_as_in_equation_2():
    assert slo_cost(np.array([-0.2, 0, 0.1]), 500) == pytest.approx([0, 0, 501])


def test_the_control_term_is_the_rise_in_the_cost_to_go():
    A, B, P = np.array([[0.9, 0.1], [0, 0.8]]), np.array([[0.7, 0], [0.1, 1]]), np.array([[2, 0.3], [0.3, 1]])
    x, u = np.array([-0.3, 0.1]), np.array([0.05, 0.02])
    after = A @ x + B @ u
    rise = rise_in_cost_to_go(A, B, P, x[:, None], u[:, None])
    assert rise == pytest.approx([after @ P @ after - (A @ x) @ P @ (A @ x)])
    assert rise < 0  # a node below the mean attracts the pod


def test_a_node_s_score_mixes_control_and_pseudo_cost_as_in_equation_16():
    ledger = ledger_of(3)
    sample_nodes(ledger, [2, 6, 10], 100)

    def scores(control):
        model = replace(FROZEN_MODEL, weights=Weights(control=control, zone=0))
        return Placer(ledger, model, "lpv").rank(pod("a"), ["n0", "n1", "n2"], 100).scores

    assert scores(0.3) == pytest.approx(0.3 * scores(1) + 0.7 * scores(0), abs=1e-5)
    assert all((np.diff(scores(control)) < 0).all() for control in (0, 1))


@pytest.mark.parametrize(("neighbour", "least_gap"), [(9, 1e-7), (16, 1)], ids=["warmer", "over its SLO"])
def test_of_two_equal_nodes_the_one_in_the_cooler_zone_wins(neighbour, least_gap):
    ledger = ledger_of(12, zones=2)
    sample_nodes(ledger, [4, 4] + [neighbour, 4] * 5, 100)
    scores = Placer(ledger, FROZEN_MODEL, "lpv").rank(pod("a"), ["n0", "n1"], 100).scores
    assert scores[1] - scores[0] > least_gap


def test_the_shipped_controller_meets_the_lyapunov_inequality_across_the_polytope():
    controller, rng = FROZEN_MODEL.controller, np.random.default_rng(0)
    for rho in rng.uniform(*controller.bounds, (200, 2)):
        (A, B, K), x = controller.at(rho), rng.normal(size=2)
        after = (A - B @ K) @ x
        assert after @ controller.P @ after - x @ controller.P @ x <= -x @ controller.Q @ x
