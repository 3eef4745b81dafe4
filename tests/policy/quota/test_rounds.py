"""What teams see from the shipped model."""

from dataclasses import replace

import numpy as np
import pytest

from plimsoll_policy.quota import Lending, Limits, Reason
from tests.policy.quota.driving import FORMAT_1, HOUR, NONE, SHIPPED, Rounds

CPU_AND_MEMORY = ("requests.cpu", "requests.memory")
either_policy = pytest.mark.parametrize("model", [SHIPPED, None], ids=["masp", "max-min"])


def test_small_asks_are_granted_in_full_at_once():
    assert Rounds(capacity=100, asked=[40, 19]).run() == [40, 19]


def test_a_first_request_in_a_new_pool_gets_well_over_its_basic_share():
    rounds = Rounds(capacity=100, asked=[80, *[1] * 9])
    assert 15 < rounds.run()[0] < 60
    assert rounds.last.basic_share[0] == [2.5]


def test_padding_earns_nothing():
    modest, padded = Rounds(capacity=100, asked=[70, 700], quota=[20, 20], used=[20, 20]).run()
    assert 20 < modest == pytest.approx(padded, rel=0.05)


def test_the_rest_follows_only_for_a_team_that_uses_what_it_has():
    rounds = Rounds(capacity=100, asked=[50, 50])
    first = rounds.run()
    assert rounds.run_for(HOUR)[-1] == first
    assert rounds.reasons == [Reason.UNUSED] * 2
    busy, idle = rounds.run(used=[first[0], 1])
    assert busy > first[0]
    assert idle == first[1]


def test_a_refused_pod_gets_room_at_once_while_any_capacity_is_free():
    rounds = Rounds(capacity=100, asked=[90, 50], quota=[90, 2], used=[90, 0], limits=Limits(tenant_min=2))
    rounds.run_for(HOUR)
    assert rounds.run(blocked=[0, 8])[1] >= 8


def test_the_last_of_the_room_goes_to_a_team_that_keeps_pressing():
    # Where that room begins depends on the constants, and this model's never change.
    rounds = Rounds(capacity=100, asked=[90, 75], quota=[20, 75], used=[20, 20], model=FORMAT_1)
    assert rounds.run() == [20, 75]
    assert rounds.reasons[0] == Reason.CROWDED
    assert rounds.run_for(3 * HOUR)[-1][0] > 20


def test_a_team_that_fills_a_small_quota_grows_by_a_whole_device():
    limits = Limits(factor_max=1, unit=1, tenant_min=1)
    rounds = Rounds(capacity=40, asked=[18, 31], quota=[2, 31], used=[2, 0], limits=limits)
    assert rounds.run() in [[devices, 31] for devices in range(3, 10)]


@pytest.mark.parametrize("asked", [[8, 8], [15, 1], [16, *[0] * 20]])
def test_cpu_that_cannot_be_overcommitted_is_granted_in_full_while_every_ask_fits(asked):
    assert Rounds(capacity=16, asked=asked, limits=Limits(factor_max=1, unit=1)).run() == asked


def test_storage_is_granted_in_full_while_every_ask_fits():
    assert Rounds(resources=("requests.storage",), capacity=100, asked=[40, 30]).run() == [40, 30]


def test_no_device_is_kept_idle_while_a_pod_waits_for_it():
    limits = Limits(factor_max=1, unit=1)
    rounds = Rounds(capacity=16, asked=[32, 1], quota=[14, 1], used=[14, 0], blocked=[1, 0], limits=limits)
    assert rounds.run() == [15, 1]


def test_a_dip_in_capacity_or_a_spike_in_use_is_soon_forgotten():
    def factor_after(capacity, used):
        rounds = Rounds(capacity=100, asked=[50, 50], quota=[50, 50], used=[20, 20], model=SHIPPED.rule)
        rounds.run_for(24 * HOUR, every=HOUR)
        usual = rounds.pool
        rounds.pool = replace(usual, capacity=np.array([capacity]))
        rounds.run(5, used=[used, 20])
        rounds.pool = usual
        rounds.run(HOUR)
        return rounds.last.factor[0]

    assert factor_after(10.0, 20) == pytest.approx(factor_after(100.0, 20), abs=0.02)
    assert factor_after(100.0, 500) == pytest.approx(factor_after(100.0, 20), abs=0.02)


def test_the_ceiling_does_not_follow_an_adopted_charge_but_for_a_basic_share():
    rounds = Rounds(capacity=100, asked=[240, NONE], quota=[240, NONE], used=[10, 0])
    assert rounds.run()[0] == 240
    assert rounds.last.ceiling[0] < 220
    assert rounds.run(asked=[240, 50]) == [240, 12.5]


def test_a_pool_far_over_its_capacity_grants_not_even_a_basic_share():
    rounds = Rounds(capacity=50, asked=[50, 50, 9], quota=[50, 50, NONE], used=[40, 40, 0])
    assert rounds.run() == [50, 50, 0]


@either_policy
def test_a_huge_pod_that_cannot_run_buys_no_quota(model):
    assert Rounds(capacity=200, asked=[500], used=[500], deployed=[0], model=model).run()[0] <= 200


def test_a_pod_that_can_never_run_earns_no_quota_and_moves_no_factor():
    rounds = Rounds(capacity=100, asked=[90, 90], quota=[60, 60], used=[10, 10], deployed=[10, 10])
    before, factor = rounds.run_for(HOUR)[-1], rounds.last.factor
    assert rounds.run(used=[60, 10]) == before
    assert rounds.last.factor == pytest.approx(factor, abs=0.01)


def test_quotas_do_not_creep_while_nothing_changes():
    rounds = Rounds(capacity=100, asked=[90, 90, 90], quota=[30, 30, 20], used=[30, 29, 2])
    quotas = rounds.run_for(24 * HOUR, every=300)
    assert len(set(map(tuple, quotas))) <= 6
    assert quotas[36] == quotas[-1]


def test_history_is_the_same_whether_rounds_are_seconds_or_an_hour_apart():
    credits = []
    for every in (20, HOUR):
        rounds = Rounds(capacity=100, asked=[40], quota=[40], used=[4])
        rounds.run()
        rounds.run_for(2 * HOUR, every)
        credits.append(rounds.last.credit[0, 0])
    assert credits[0] == pytest.approx(credits[1])
    assert credits[0] < 0.49


def test_a_pool_whose_quota_lies_idle_is_overcommitted_and_a_busy_one_is_not():
    def factor(others_use):
        asked, quota = [100, *[10] * 9], [10] * 10
        rounds = Rounds(capacity=100, asked=asked, quota=quota, used=[10, *[others_use] * 9])
        rounds.run_for(72 * HOUR, every=HOUR)
        return rounds.last.charge[0] / 100

    assert factor(others_use=2) > 1
    assert factor(others_use=10) == pytest.approx(1)


def test_a_late_team_gets_its_basic_share_in_a_full_pool():
    assert Rounds(capacity=100, asked=[100, 50], quota=[100, NONE], used=[100, 0]).run() == [100, 12.5]


def test_without_overcommit_room_is_kept_for_a_team_that_asks_little_today():
    rounds = Rounds(capacity=80, asked=[500, 1], limits=Limits(factor_max=1))
    quota = rounds.run()
    for _ in range(100):
        quota = rounds.run(600, used=quota)
    assert 65 < quota[0] <= 70
    assert rounds.run(asked=[500, 30])[1] >= 10


@either_policy
def test_the_last_ten_devices_go_whole_to_ten_of_fifty_teams(model):
    rounds = Rounds(capacity=10, asked=[4] * 50, model=model, limits=Limits(factor_max=1, unit=1))
    assert sorted(rounds.run()) == [0] * 40 + [1] * 10
    assert set(rounds.last.reason[rounds.last.quota == 0]) == {Reason.POOL_FULL}


@either_policy
def test_room_given_up_is_not_granted_again_until_the_pods_end(model):
    rounds = Rounds(
        capacity=10, asked=[1, 10], quota=[10, 0], used=[10, 0], model=model, limits=Limits(factor_max=1)
    )
    assert rounds.run() == [1, 0]
    assert rounds.run(used=[1, 0])[1] > 1


def test_a_namespace_without_a_request_is_charged_and_left_alone():
    rounds = Rounds(capacity=10, asked=[NONE, NONE, 10], quota=[5, NONE, NONE], used=[0, 2, 0], model=None)
    np.testing.assert_array_equal(rounds.run(), [5, NONE, 3])


@either_policy
def test_losing_nodes_shrinks_no_quota(model):
    rounds = Rounds(capacity=10, asked=[50, 50], quota=[30, 30], used=[30, 5], model=model)
    assert rounds.run() == [30, 30]


def test_memory_that_is_scarce_holds_cpu_to_its_ratio_and_limits_follow_but_devices_do_not():
    resources = (*CPU_AND_MEMORY, "limits.cpu", "requests.nvidia.com/gpu", "pods")
    rounds = Rounds(
        resources=resources,
        capacity=[100, 100, np.inf, 0, np.inf],
        asked=[[80, 200, 160, 4, 50]],
        model=None,
    )
    rounds.run()
    assert rounds.last.quota.tolist() == [[40, 100, 80, 0, 50]]
    assert rounds.last.reason[0, :2].tolist() == [Reason.PAIRED, Reason.POOL_FULL]
    assert rounds.last.reason[0, 3] == Reason.NO_CAPACITY


def test_a_first_grant_gives_cpu_and_memory_the_same_ratio():
    limits = Limits(tenant_min=1)  # a basic share is granted whatever the ratio
    asked = [[90, 300], [10, 40], [10, 40]]
    rounds = Rounds(resources=CPU_AND_MEMORY, capacity=[100, 400], asked=asked, limits=limits)
    rounds.run()
    assert rounds.last.ratio[0, 0] == pytest.approx(rounds.last.ratio[0, 1])
    assert 0.05 < rounds.last.ratio[0, 0] < 1


def test_idle_memory_quota_does_not_hold_back_a_team_that_needs_cpu():
    rounds = Rounds(
        resources=CPU_AND_MEMORY, capacity=[100, 100], asked=[[90, 900]], quota=[[40, 30]], used=[[40, 1]]
    )
    assert rounds.run()[0] > 40


@pytest.mark.parametrize(
    ("limits", "reason"),
    [(Limits(tenant_max=7), Reason.TENANT_MAX), (Limits(max_granted=7), Reason.MAX_GRANTED)],
)
def test_the_limit_that_binds_is_named(limits, reason):
    rounds = Rounds(capacity=100, asked=[20], quota=[7], used=[7], limits=limits)
    assert rounds.run() == [7]
    assert rounds.reasons == [reason]


@pytest.mark.parametrize("lending", [None, Lending()])
def test_an_idle_team_cannot_take_all_of_a_max_granted_that_is_far_below_capacity(lending):
    rounds = Rounds(
        capacity=400, asked=[1000, NONE], quota=[8, NONE], limits=Limits(max_granted=32, lending=lending)
    )
    rounds.run_for(HOUR)
    assert rounds.run(asked=[1000, 4])[1] == 4


@pytest.mark.parametrize("lending", [None, Lending()])
def test_a_team_that_runs_nothing_leaves_devices_for_the_next(lending):
    limits = Limits(factor_max=1, unit=1, lending=lending)
    rounds = Rounds(resources=("requests.nvidia.com/gpu",), capacity=4, asked=[4, NONE], limits=limits)
    assert rounds.run_for(HOUR)[-1][0] <= 2
    assert rounds.run(asked=[4, 2])[1] >= 1


def test_a_count_of_objects_is_not_taken_for_a_device():
    assert Rounds(
        resources=("count/jobs.batch",), capacity=10, asked=[8], limits=Limits(factor_max=1)
    ).run() == [8]
