"""The guard has the last word over networks that would overcommit without end."""

from dataclasses import replace

import numpy as np
import pytest

from plimsoll_policy.quota import Lending, Limits
from plimsoll_policy.quota.proposers.constants import Guard, Mode
from plimsoll_policy.quota.proposers.rule import Rule
from tests.policy.quota.driving import FORMAT_2, HOUR, Rounds, always

RECKLESS = replace(
    FORMAT_2, factor=always(FORMAT_2.factor, 9, -9), allocation=always(FORMAT_2.allocation, -9, 0, -9)
)


def growth_after(hourly_load, *, service_holds):
    """What a team that fills its quota of 13 is granted, beside a service and a team that runs nothing."""
    quota = [service_holds, 40, 13]
    rounds = Rounds(capacity=100, asked=quota, quota=quota, model=RECKLESS)
    for load in hourly_load:
        rounds.run(HOUR, used=[load - 13, 0, 13])
    return rounds.run(asked=[service_holds, 40, 50])[2] - 13, rounds.last.guarded[0]


def test_a_load_on_a_rising_trend_is_overcommitted_no_further():
    assert growth_after(np.linspace(80, 90, 240), service_holds=78) == (0, True)
    assert growth_after([90] * 240, service_holds=78)[0] > 0


def test_a_steady_service_is_expected_to_grow_into_its_quota_though_it_shows_no_trend():
    assert growth_after([90] * 240, service_holds=100) == (0, True)
    assert growth_after([70, 90] * 120, service_holds=100)[0] > 0


def test_the_deeper_a_pool_has_overspent_its_budget_the_less_it_is_overcommitted():
    never, briefly, long = (
        growth_after([*[105] * hours, *[40, 70] * 24], service_holds=92)[0] for hours in (0, 24, 96)
    )
    assert never > briefly > long == 0


LENDS_ALL = Rule(
    constants={
        mode: own._replace(**dict.fromkeys(own._field_defaults, 0.0))
        for mode, own in FORMAT_2.rule.constants.items()
    },
    guards=dict.fromkeys(Mode, Guard.LOANS),
)


def borrower_and_service(*, service_holds):
    """The first team always has a pod of one core refused. The second runs 30 cores of its firm quota."""
    limits = Limits(lending=Lending(), unit=1)
    quota = [20, service_holds]
    return Rounds(
        capacity=100, asked=[500, service_holds], quota=quota, used=[20, 30], model=LENDS_ALL, limits=limits
    )


def borrow(rounds, service_uses):
    """Returns the pool's load once the borrower is lent no more."""
    while True:
        before = rounds.pool.used[0, 0]
        rounds.run(used=[before, service_uses], blocked=[1, 0])
        if rounds.totals[0] <= before:
            return before + service_uses
        rounds.pool.used[0] = rounds.totals[0]


def test_a_steady_pool_is_not_lent_so_full_that_a_small_rise_would_overrun_it_for_good():
    rounds = borrower_and_service(service_holds=33)
    assert 90 <= borrow(rounds, 30) <= 95


def test_the_guard_ends_an_overrun_as_borrowed_pods_end_and_lets_no_second_one_begin():
    rounds = borrower_and_service(service_holds=60)
    rounds.pool.used[1] = 10
    borrowed = borrow(rounds, 10) - 10
    assert borrowed + 60 > 100
    for _ in range(10):  # the service wakes, and each hour five borrowed pods end and are tried again
        borrowed -= 5
        rounds.run(HOUR, used=[borrowed, 60], blocked=[1, 0])
        assert rounds.totals[0] <= max(borrowed, 40)
    assert borrowed + 60 <= 100
    assert borrow(rounds, 30) + 30 <= 100


def test_room_stays_for_any_one_team_to_go_back_to_the_firm_quota_that_it_has_used():
    rounds = borrower_and_service(service_holds=60)
    rounds.run(used=[20, 30])
    assert borrow(rounds, 5) == pytest.approx(100 - 55, abs=1)
