import numpy as np
import pytest
import torch

from plimsoll_policy.placement.features import INDEX, NAMES
from plimsoll_policy.placement.goals import REWARDED
from plimsoll_simulation.placement import replay, scheduler
from plimsoll_training.placement.actor_critic import Learner, Objective, untrained_actor
from plimsoll_training.placement.hindsight import hindsight_costs, packing_hindsight_costs
from plimsoll_training.placement.reward import infer_reward
from plimsoll_training.placement.rollouts import Decisions
from tests.simulation.placement.tiny import tiny


def test_irl_recovers_a_planted_reward():
    rng, planted = np.random.default_rng(0), np.array([2.0, -1.0, 0.0, 0.5])
    phi, feasible = rng.normal(size=(4000, 8, 4)), rng.random((4000, 8)) < 0.7
    feasible[:, 0] = True
    chosen = np.where(feasible, phi @ planted + rng.gumbel(size=(4000, 8)), -np.inf).argmax(1)
    assert infer_reward(phi, feasible, chosen) == pytest.approx(planted, abs=0.1)


def test_hindsight_charges_a_choice_for_every_pod_that_it_makes_hot():
    uses = [(0, 1), (1, 2.5), (1, 2.5), (1, 2.5), (2, 5), (2, 5)]
    there = [{"kind": "DaemonSet", "node": node, "uses": cores} for node, cores in uses]
    trace = tiny([*there, {"uses": 2, "first": 1}], nodes=3)
    costs = hindsight_costs(trace, replay(trace, scheduler("greedy")), {6: np.arange(3)})
    assert costs[6] == pytest.approx([0, 4, 1], abs=0.01)


def toy(rng):
    """The reward likes memory_now, and cpu_spread_later sets the true cost. The last node is padding."""
    described = np.zeros((600, 4, len(NAMES)), np.float32)
    liked, harmful = rng.normal(size=(2, 600, 4))
    described[..., INDEX["memory_now"]], described[..., INDEX["cpu_spread_later"]] = liked, harmful
    described[..., INDEX["one"]], described[..., INDEX["harm_life"]] = 1, -1
    cost = np.exp(harmful - 1).astype(np.float32)
    cost[:, 3] = 1e6
    feasible = np.broadcast_to([True, True, True, False], (600, 4)).copy()
    return Decisions(features=described, feasible=feasible, cost=cost, weight=np.ones(600)), liked, harmful


def learned_logits(objective):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    decisions, liked, harmful = toy(rng)
    theta = 1.0 * (np.array(REWARDED["spread"]) == "memory_now")
    learner = Learner(untrained_actor(decisions, theta, np.zeros(len(NAMES)), np.ones(len(NAMES))), objective)
    learner.learn(decisions, rng, updates=200, rate=1e-2)
    logits = learner.actor().logits(decisions.features.reshape(-1, len(NAMES)).T).reshape(600, 4)
    return logits[:, :3], liked[:, :3], harmful[:, :3]


def test_the_actor_learns_to_avoid_a_cost_that_only_hindsight_shows():
    logits, _, harmful = learned_logits(Objective())
    assert (logits.argmax(1) == harmful.argmin(1)).mean() > 0.9


def test_without_the_sla_term_the_actor_follows_the_inferred_reward():
    logits, liked, _ = learned_logits(Objective(sla_weight=0))
    assert (logits.argmax(1) == liked.argmax(1)).mean() > 0.9


def test_a_larger_entropy_weight_leaves_the_policy_less_sure():
    def sureness(entropy):
        logits = learned_logits(Objective(entropy=entropy))[0] / entropy
        return float(torch.softmax(torch.tensor(logits), dim=1).amax(1).mean())

    assert sureness(300) < 0.6 < 0.8 < sureness(5)


def test_packing_hindsight_puts_the_pod_in_the_place_of_average_ones():
    there = [{"kind": "DaemonSet", "node": node, "uses": cores} for node, cores in enumerate([1, 7.5, 3])]
    trace = tiny([*there, {"uses": 2.5, "first": 1}], nodes=3)
    result = replay(trace, scheduler("greedy"))
    offered = {3: (np.arange(3), 1)}
    assert packing_hindsight_costs(result, offered)[3] == pytest.approx([0, 2, 0], abs=0.01)
    result.requests[3, 0] = 3  # it now keeps out more load than it brings
    assert packing_hindsight_costs(result, offered)[3] == pytest.approx([0, 0, 0], abs=0.01)
