"""Loans, and the limits that hold against a tenant who tries to pass them."""

import numpy as np
import pytest

from plimsoll_policy.quota import Lending, Limits, Reason
from tests.policy.quota.driving import HOUR, NONE, SHIPPED, Rounds

GPU = ("requests.nvidia.com/gpu",)
pytestmark = pytest.mark.parametrize("model", [SHIPPED, SHIPPED.rule, None], ids=["masp", "rule", "max-min"])


def ten_teams(model, *, ask=60, lending=None, **limits):
    """They hold 17 cores each in a pool of 150, and use 70 in all."""
    limits = Limits(lending=lending or Lending(), unit=0.01, **limits)
    asked = [ask, *[17] * 9]
    rounds = Rounds(capacity=150, asked=asked, quota=[17] * 10, used=[7] * 10, model=model, limits=limits)
    rounds.run()
    return rounds


def deploy(rounds, pods, size=3):
    """The first team creates pods until one stays refused. Returns its use."""
    used, blocked = rounds.pool.used.copy(), np.zeros_like(rounds.pool.used)
    for _ in range(pods):
        if used[0, 0] + size > rounds.totals[0] + 1e-9:
            blocked[0] = size
            rounds.run(used=used, blocked=blocked)
            if rounds.last.stuck.any():
                return used[0, 0]
        used[0] += size
    rounds.run(used=used, blocked=0 * blocked)
    return used[0, 0]


def test_a_pool_that_is_promised_out_but_idle_lends_to_each_refused_pod(model):
    rounds = ten_teams(model)
    assert rounds.lent == [0] * 10
    assert deploy(rounds, 12) == 43
    assert rounds.last.quota[0] == 17
    assert rounds.last.charge <= rounds.last.ceiling


def test_a_loan_follows_use_down_after_the_idle_period(model):
    rounds = ten_teams(model)
    deploy(rounds, 12)
    rounds.run_for(HOUR + 600)  # so that any headroom above the pods has had its own idle period
    rounds.run(used=[16, *[7] * 9])
    rounds.run_for(50 * 60)
    assert rounds.totals[0] >= 43
    rounds.run_for(20 * 60)
    assert rounds.lent[0] == 0


def test_a_loan_in_use_stays_even_for_pods_that_wait_for_a_node(model):
    rounds = ten_teams(model)
    deploy(rounds, 12)
    rounds.run(deployed=[7] * 10, waiting=[36, *[0] * 9])
    rounds.run_for(4 * HOUR)
    assert rounds.totals[0] >= 43


def test_pods_that_never_run_keep_no_loan_and_earn_no_more(model):
    rounds = ten_teams(model)
    deploy(rounds, 12)
    rounds.run(deployed=[7] * 10, blocked=[3, *[0] * 9])
    rounds.run_for(2 * HOUR)
    assert rounds.lent[0] == 0


def test_nothing_is_lent_beyond_the_room_that_is_really_free(model):
    rounds = ten_teams(model, ask=500)
    for_idle_firm = 40 if model else 17  # the guard keeps 36 for the other nine teams, or 7.5 under max-min
    assert 150 - 63 - for_idle_firm < deploy(rounds, 100) <= 150 - 63
    assert rounds.last.stuck[0].all()
    assert rounds.reasons[0] in (Reason.POOL_FULL, Reason.CROWDED)


@pytest.mark.parametrize(("above_ask", "runs"), [(0, 19), (0.5, 28)])
def test_a_loan_passes_the_ask_only_as_far_as_the_pool_allows(model, above_ask, runs):
    rounds = ten_teams(model, ask=20, lending=Lending(above_ask=above_ask))
    assert deploy(rounds, 12) == runs
    assert rounds.totals[0] <= 20 * (1 + above_ask)


@pytest.mark.parametrize(
    ("bound", "reason"),
    [
        ({"factor_max": 1.22}, Reason.POOL_FULL),
        ({"max_granted": 183}, Reason.MAX_GRANTED),
        ({"tenant_max": 30}, Reason.TENANT_MAX),
    ],
)
def test_each_ceiling_bounds_firm_and_lent_quota_together(model, bound, reason):
    rounds = ten_teams(model, **bound)
    assert deploy(rounds, 12) == 28
    assert rounds.totals[0] <= 30 + 1e-9
    assert rounds.reasons[0] in (reason, Reason.CROWDED if reason == Reason.POOL_FULL else reason)


@pytest.mark.parametrize(
    ("pod", "totals"), [(20, [30, 10, 20, 45]), (35, [45, 10, 10, 45]), (36, [10, 35, 20, 45])]
)
def test_idle_loans_give_way_to_a_refused_pod_only_as_far_as_that_lets_it_in(model, pod, totals):
    """Two loans are idle, and the third is in use. The last team holds all the room for firm quota."""
    rounds = Rounds(
        capacity=400,
        asked=[10 + pod, 35, 20, 45, 400],
        quota=[10, 10, 10, 10, 400],
        lent=[0, 25, 10, 35, 0],
        used=[10, 10, 10, 45, 0],
        blocked=[pod, 0, 0, 0, 0],
        model=model,
        limits=Limits(lending=Lending(), max_granted=510, tenant_min=0, unit=1),
    )
    rounds.run()
    assert rounds.totals[:4] == [10, *totals[1:]]
    rounds.run()
    assert rounds.totals[0] == totals[0]


def test_room_that_a_loan_gave_up_reaches_the_refused_pod_in_a_pool_that_never_rests(model):
    """The second team uses all of its firm quota, so each round would lend it headroom again."""
    rounds = Rounds(
        capacity=400,
        asked=[40, 200, 50],
        quota=[10, 50, 50],
        lent=[0, 30, 0],
        used=[10, 50, 20],
        blocked=[30, 0, 0],
        model=model,
        limits=Limits(lending=Lending(), max_granted=140, tenant_min=0, unit=1),
    )
    rounds.run()
    rounds.run(used=[10, 50, 21])
    assert rounds.totals == [40, 50, 50]


def test_limits_and_memory_are_lent_with_the_pod(model):
    rounds = Rounds(
        resources=("requests.cpu", "requests.memory", "limits.cpu"),
        capacity=[100, 100, np.inf],
        asked=[[60, 60, 120], [90, 90, 90]],
        quota=[[20, 20, 40], [90, 90, 90]],
        used=[[20, 20, 40], [5, 5, 5]],
        blocked=[[10, 15, 20], [0, 0, 0]],
        model=model,
        limits=Limits(lending=Lending()),
    )
    rounds.run()
    assert ((rounds.last.quota + rounds.last.lent)[0] >= [30, 35, 60]).all()


def test_pods_beyond_a_quota_never_take_it_past_max_granted(model):
    limits = Limits(max_granted=32, lending=Lending())
    rounds = Rounds(capacity=400, asked=[1000], quota=[8], model=model, limits=limits)
    rounds.run()
    for _ in range(20):
        rounds.run(used=rounds.pool.used + rounds.totals[0])
        assert rounds.totals[0] <= 32


@pytest.mark.parametrize("lending", [None, Lending()])
def test_what_only_covers_running_pods_follows_them_down(model, lending):
    limits = Limits(factor_max=1, unit=1, lending=lending)
    rounds = Rounds(
        resources=GPU, capacity=8, asked=[4, 24], quota=[4, NONE], used=[0, 24], model=model, limits=limits
    )
    rounds.run(deployed=[0, 8])
    assert rounds.totals == [4, 8]
    rounds.run(used=[0, 0])
    assert rounds.totals[1] <= 4


def test_pods_that_wait_behind_gates_take_no_room_from_others(model):
    rounds = Rounds(capacity=64, asked=[NONE, 4], used=[240, 0], deployed=[0, 0], model=model)
    assert rounds.run()[1] == 4


def test_only_a_refused_pod_borrows_what_one_team_could_take_back_at_once(model):
    limits = Limits(lending=Lending(), unit=0.01)
    rounds = Rounds(capacity=100, asked=[200, 40], quota=[30, 40], used=[30, 0], model=model, limits=limits)
    for _ in range(50):
        rounds.run(HOUR)
        rounds.run(used=[rounds.totals[0], 0])
    assert 55 <= rounds.totals[0] <= 60

    rounds.run_for(14 * 24 * HOUR, every=3 * HOUR)  # until the guard has seen that the growth is over
    assert deploy(rounds, 1, size=20) == pytest.approx(rounds.totals[0]) and rounds.totals[0] >= 75
