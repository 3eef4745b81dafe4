from dataclasses import replace

import pytest

from plimsoll_policy.load import node_loads
from plimsoll_policy.rebalancing.rules import WhyNot
from tests.policy.rebalancing.world import CORES, World


def one_hot_node(nodes=4, **options):
    """n0 is at 95%, and without its replica of `web` it is at 76%."""
    world = World(nodes, **options)
    world.deploy("web", 3, "n0", "n1")
    world.outside["n0"] = 0.95 * CORES - 3
    return world


@pytest.mark.parametrize("goal", ["spread", "pack"])
def test_a_hot_node_loses_one_replica_which_goes_to_the_target(goal):
    world = one_hot_node(goal=goal)
    world.run(2.5)
    assert not world.moves
    world.run(60)
    (move,) = world.moves
    assert world.landed == [move.target]
    assert (move.outcome, move.target in ("n2", "n3")) == ("helped", True)


def test_memory_makes_a_node_hot_too():
    world = World(3)
    world.deploy("cache", 0.1, "n0", "n1", gib=12)
    world.deploy("busy", 6, "n0", "n1")
    world.deploy("database", 0.1, "n0", gib=48)
    world.run(10)
    assert [move.pod.workload for move in world.moves] == ["cache"]


@pytest.mark.parametrize(("sizes", "moved"), [((0.4, 0.5, 0.6, 2.5), 1), ((0.4, 1.1, 1.2, 0.3), 2)])
def test_no_more_pods_go_than_the_excess_needs(sizes, moved):
    world = World(8)
    for number, cores in enumerate(sizes):
        world.deploy(f"app-{number}", cores, "n0", "n1")
    world.outside["n0"] = 0.95 * CORES - sum(sizes)
    world.run(60)
    assert (len(world.moves), world.cpu("n0") < 0.85) == (moved, True)


def test_one_replica_that_only_just_cools_the_node_is_enough():
    world = World(4)
    for number in range(8):
        world.deploy(f"app-{number}", 0.95 * CORES / 8, "n0")
        world.deploy(f"app-{number}", 0.1, "n1")
    world.run(60)
    assert (len(world.moves), round(world.cpu("n0"), 2)) == (1, 0.83)


@pytest.mark.parametrize(("busy", "moved"), [(0, 2), (11, 0)])
def test_one_target_takes_several_pods_if_it_stays_cool_with_them_all(busy, moved):
    world = World(2)
    for name in ("web", "api"):
        world.deploy(name, 1.2, "n0", "n0")
    world.outside = {"n0": 0.95 * CORES - 4.8, "n1": busy}
    world.run(10)
    assert world.landed == ["n1"] * moved


def test_replicas_of_one_workload_go_one_at_a_time():
    world = World(4)
    world.deploy("web", 1, *["n0"] * 15)
    world.run(60)
    assert len({move.at for move in world.moves}) == len(world.moves) == 2
    assert world.cpu("n0") < 0.85


def test_nothing_goes_if_all_that_can_go_would_not_cool_the_node():
    world = World(3)
    world.deploy("small", 0.2, "n0", "n1")
    world.outside["n0"] = 15
    world.run(10)
    assert (world.moves, world.finding("n0").why_not) == ([], WhyNot.NO_CURE)


def test_a_job_that_is_about_to_end_is_waited_for():
    world = World(3)
    world.deploy("web", 3, "n0", "n1")
    for run in range(12):
        world.outside["n0"] = 6.0 if run == 11 else 0.0
        world.deploy("report", 6, "n0", finite=True, revision="")
        world.run(4)
        if run < 11:
            world.ledger.pod_gone(world.pods.popitem()[0], world.now)
    assert (world.moves, world.finding("n0").why_not) == ([], WhyNot.PASSING)


@pytest.mark.parametrize(
    ("nodes", "fields", "reason"),
    [
        (["n0"], {}, "a lone replica"),
        (["n0", "n1"], {"finite": True, "revision": ""}, "a job"),
        (["n0", "n1"], {"revision": ""}, "not a replica"),
    ],
)
def test_only_one_of_several_replicas_is_moved(nodes, fields, reason):
    world = World(3)
    world.deploy("app", 3, *nodes, **fields)
    world.outside["n0"] = 12.5
    world.run(10)
    assert (world.moves, list(world.finding("n0").staying.values())) == ([], [reason])


def test_a_pod_that_has_just_started_stays():
    world = World(3)
    world.outside["n0"] = 14
    world.run(10)
    world.deploy("web", 1.5, "n0", "n1")
    world.run(1)
    assert list(world.finding("n0").staying.values()) == ["still starting"]


def test_a_target_needs_room_for_the_requests():
    world = one_hot_node(3)
    for name in ("n1", "n2"):
        world.deploy(f"padded-{name}", 0.1, name, request=15.6 - 0.5 * (name == "n1"))
    world.run(10)
    assert not world.moves


def test_room_is_held_on_the_target_for_one_replacement_and_then_let_go():
    world = one_hot_node()
    world.run(5, moving=False)
    (move,) = world.rebalancer.step(world.placer, world.now)

    def rank(uid):
        pod = replace(move.pod, uid=uid)
        return world.rebalancer.rank(world.placer, pod, world.names, world.now)

    assert node_loads(world.ledger, [move.target]).expected[0, 0] == pytest.approx(3, rel=0.05)
    world.outside[move.target] = 6  # so that nothing but steering would choose it
    world.run(0.5, moving=False)
    assert world.names[rank("first").best] == world.names[rank("first").best] == move.target
    assert world.names[rank("second").best] != move.target
    assert not world.ledger.reserved


def test_a_replacement_does_not_go_back_even_if_its_target_is_gone_and_its_old_node_is_the_coolest():
    world = one_hot_node()
    world.run(5, moving=False)
    (move,) = world.rebalancer.step(world.placer, world.now)
    world.outside |= {"n0": 0, "n1": 8}
    world.run(0.5, moving=False)
    assert (
        world.rebalancer.rank(world.placer, replace(move.pod, uid="new"), ["n0", "n1"], world.now).best == 1
    )


def test_a_node_that_an_autoscaler_is_removing_neither_gives_nor_takes():
    world = one_hot_node(3)
    world.set_node("n0", leaving=True)
    world.run(10)
    assert world.finding("n0").why_not is WhyNot.DRAINING
    world.set_node("n0")
    world.set_node("n1", leaving=True)
    world.run(10)
    assert list(world.finding("n0").staying.values()) == ["of a workload with a pod on a draining node"]
    world.set_node("n1")
    world.set_node("n2", leaving=True)
    world.run(10)
    assert world.landed == ["n1"]


def test_packing_leaves_an_empty_node_for_the_autoscaler_to_remove():
    world = one_hot_node(goal="pack")
    world.deploy("other", 5, "n2", request=6)
    world.run(30, moving=False)
    world.run(10)
    assert world.landed == ["n2"]


@pytest.mark.parametrize("silent", [{"n0"}, {"n1", "n2", "n3"}])
def test_stale_usage_stops_moves_and_is_given_as_the_reason(silent):
    world = one_hot_node(hot_for_seconds=300)
    world.run(1)
    world.silent = silent
    world.run(30)
    assert not world.moves
    assert (world.rebalancer.hot, world.finding("n0").why_not) == (["n0"], WhyNot.STALE)
