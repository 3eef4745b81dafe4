"""The guard has the last word over networks that would overcommit without end."""

from dataclasses import replace

import numpy as np
import pytest

from plimsoll_policy.quota import Lending, Limits
from plimsoll_policy.quota.invariants.guard import overspent
from plimsoll_policy.quota.proposers.constants import Guard, Mode
from plimsoll_policy.quota.proposers.rule import Rule
from tests.policy.quota.driving import FORMAT_2, HOUR, Rounds, always

RECKLESS = replace(
    FORMAT_2, factor=always(FORMAT_2.factor, 9, -9), allocation=always(FORMAT_2.allocation, -9, 0, -9)
)


def growth_after(hourly_load, *, service_holds, model=RECKLESS):
    """What a team that fills its quota of 13 is granted, beside a service and a team that runs nothing."""
    quota = [service_holds, 40, 13]
    rounds = Rounds(capacity=100, asked=quota, quota=quota, model=model)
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
    rounds = borrower_and_service(service_holds=45)
    rounds.run(used=[20, 30])
    assert borrow(rounds, 5) == pytest.approx(100 - 40, abs=1)


@pytest.mark.parametrize(("quota", "kept"), [([10, 12, 12, 12, 12], 12), ([20] * 5, 18)])
def test_more_room_stays_for_several_teams_and_more_again_where_much_quota_is_firm(quota, kept):
    """Four teams each run 6 cores, and might double that."""
    used, limits = [quota[0], *[6] * 4], Limits(lending=Lending())
    rounds = Rounds(
        capacity=100, asked=[500, *quota[1:]], quota=quota, used=used, model=LENDS_ALL, limits=limits
    )
    rounds.run()
    assert rounds.last.room_to_lend == pytest.approx([100 - sum(used) - kept])


def test_a_load_within_the_margin_of_capacity_is_not_overcommitted_further():
    def growth(guard):
        model = replace(RECKLESS, rule=replace(RECKLESS.rule, guards=dict.fromkeys(Mode, guard)))
        return growth_after([98.2] * 240, service_holds=85.2, model=model)[0]

    assert growth(Guard.TREND) > growth(Guard.LOANS) == 0


def test_room_stays_for_the_basic_share_of_a_team_that_has_stopped_asking():
    rounds = borrower_and_service(service_holds=30)
    rounds.run(used=[20, 30])
    rounds.run(asked=[500, 0], used=[20, 0])
    assert borrow(rounds, 0) + rounds.last.basic_share[1, 0] <= 100


def test_a_pool_of_many_small_teams_keeps_only_a_little_for_newcomers():
    sizes = [20, *[0.5] * 99]
    limits = Limits(lending=Lending())
    rounds = Rounds(
        capacity=100, asked=[500, *sizes[1:]], quota=sizes, used=sizes, model=LENDS_ALL, limits=limits
    )
    for pod, stuck in ((30, True), (29.5, False)):
        rounds.run(blocked=[pod, *[0] * 99])
        assert rounds.last.stuck.any() == stuck


def test_after_an_overrun_a_loan_that_falls_idle_at_night_is_not_there_for_the_next_peak():
    rounds = borrower_and_service(service_holds=40)
    rounds.run(lent=[43, 0], used=[63, 40])
    rounds.run_for(3 * HOUR)
    rounds.run(used=[59, 30])
    assert rounds.totals[0] + 40 <= 100


@pytest.mark.parametrize(("days_before", "minutes", "debt"), [(0, 60, 1), (20, 60, 0), (20, 150, 1)])
def test_a_pool_may_spend_only_the_budget_that_it_has_saved(days_before, minutes, debt):
    rounds = borrower_and_service(service_holds=60)
    rounds.run()
    rounds.run_for(days_before * 24 * HOUR, every=2 * HOUR)
    rounds.run(lent=[40, 0], used=[60, 41])
    rounds.run_for(minutes * 60)
    assert overspent(rounds.memory.of_pool) == pytest.approx([debt], abs=0.01)
