"""The guard has the last word over networks that would overcommit without end."""

from dataclasses import replace

import numpy as np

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
