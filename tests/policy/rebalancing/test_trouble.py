"""An hour or more of each kind of trouble causes no loop."""

from collections import Counter

import numpy as np
import pytest

from plimsoll_policy.load import Pod
from plimsoll_policy.rebalancing import Rules
from plimsoll_policy.rebalancing.journal import Journal, Move
from plimsoll_policy.rebalancing.rules import WhyNot
from tests.policy.rebalancing.world import CORES, World


def crowded(hot, cool, **options):
    """Each hot node is at 95%, with six replicas that could each cure it."""
    world = World(hot + cool, **options)
    for node in world.names[:hot]:
        for number in range(6):
            world.deploy(f"app-{node}-{number}", 2.2, node)
            world.deploy(f"app-{node}-{number}", 0.01, world.names[-1], request=0.01, gib=0.1)
        world.outside[node] = 0.95 * CORES - 6 * 2.2
    return world


def test_when_every_node_is_hot_nothing_moves():
    world = crowded(3, 0)
    world.run(60)
    assert not world.moves
    assert {world.finding(node).why_not for node in world.names} == {WhyNot.NO_CURE}


def test_a_pod_that_would_overload_any_node_stays():
    world = World(4)
    world.deploy("huge", 14.5, "n0")
    world.deploy("huge", 0.1, "n1")
    world.run(60)
    assert not world.moves


def test_load_that_flaps_faster_than_the_wait_moves_nothing():
    world = crowded(1, 3)
    world.use("app-n0-0", 0.5)
    for _ in range(15):
        for cores in (3.7, 0):
            world.outside["n0"] = cores
            world.run(2)
    assert not world.moves


def test_load_that_flaps_between_two_nodes_sends_no_workload_back():
    world = World(2)
    world.deploy("web", 3, "n0", "n0", "n1")
    for turn in range(12):
        world.outside = {"n0": 0, "n1": 0}
        hot = world.names[turn % 2]
        world.outside[hot] = (0.95 - world.cpu(hot)) * CORES
        world.run(10)
    assert set(world.landed) == {"n1"}


def test_replacements_that_never_get_ready_pause_every_move():
    world = crowded(1, 5)
    world.replacements_get_ready = False
    for _ in range(60):
        world.outside["n0"] += (0.95 - world.cpu("n0")) * CORES
        world.run(1)
    assert [move.outcome for move in world.moves] == ["unready", "unready"]
    assert world.finding("n0").why_not is world.rebalancer.brake(world.now) is WhyNot.NOT_READY


@pytest.mark.parametrize(
    ("outcome", "failures", "why"), [("unready", 2, WhyNot.NOT_READY), ("futile", 4, WhyNot.NOT_HELPING)]
)
def test_one_teams_failures_pause_only_its_own_moves(outcome, failures, why):
    journal = Journal(Rules())

    def fail(workload, source):
        pod = Pod(uid=workload, workload=workload)
        journal.moves.append(
            Move(pod=pod, source=source, target="cool", at=0, newest_start=0, helps_below=1, outcome=outcome)
        )

    for number in range(failures):
        assert journal.why_wait("shop/Deployment/web", 60) is None
        fail(f"shop/Deployment/app-{number}", f"n{number}")
    assert "in a namespace whose" in journal.why_wait("shop/Deployment/web", 60)
    assert journal.why_wait("shop/Deployment/web", 3600) is None
    assert journal.why_wait("bank/Deployment/web", 60) is None
    assert (journal.brake(60), journal.room("hot", 60, nodes=30)) == (None, (6, None))

    fail("mail/Deployment/app", "n9")
    assert (journal.brake(60), journal.room("hot", 60, nodes=30)) == (why, (0, why))


def test_a_node_that_stays_as_hot_whatever_leaves_is_given_up():
    world = crowded(1, 5)
    for _ in range(120):
        world.outside["n0"] += (0.95 - world.cpu("n0")) * CORES
        world.run(0.5)
    assert [move.outcome for move in world.moves] == ["futile"] * 3
    assert world.finding("n0").why_not is WhyNot.NOT_HELPING


def test_replacements_that_can_only_return_end_the_moves():
    world = crowded(1, 5)
    world.offered = lambda: ["n0"]
    world.run(60)
    assert [move.outcome for move in world.moves] == ["futile"] * 3


def test_many_hot_nodes_at_once_cause_no_wave():
    world = crowded(12, 12)
    world.run(4)
    assert 0 < max(Counter(move.at for move in world.moves).values()) <= len(world.names) / 3
    world.run(55)
    assert len(world.moves) == 12


@pytest.mark.parametrize("seed", range(3))
def test_the_caps_hold_under_random_load(seed):
    random, world, rules = np.random.default_rng(seed), World(8), Rules()
    for number in range(10):
        world.deploy(f"app-{number}", 1.5, *random.choice(world.names, 4).tolist())
    for _ in range(24):
        world.outside = {name: random.choice([0, 0, 8]) for name in world.names}
        world.run(5)
    assert world.moves
    left = set()
    for move, landed in zip(world.moves, world.landed, strict=True):
        hour = [other for other in world.moves if 0 <= move.at - other.at < 3600]
        assert len(hour) <= len(world.names)
        assert sum(other.pod.workload == move.pod.workload for other in hour) <= rules.workload_cap
        left.add((move.pod.workload, move.source))
        assert (move.pod.workload, landed) not in left
