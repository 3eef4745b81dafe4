"""The guard has the last word over networks that would overcommit without end."""

from dataclasses import replace

import numpy as np

from tests.policy.quota.driving import FORMAT_2, HOUR, Rounds, always

RECKLESS = replace(
    FORMAT_2, factor=always(FORMAT_2.factor, 9, -9), allocation=always(FORMAT_2.allocation, -9, 0, -9)
)


def growth_after(hourly_load):
    """What a team that fills its quota of 13 is granted, beside a service that holds 100."""
    rounds = Rounds(capacity=100, asked=[100, 13], quota=[100, 13], model=RECKLESS)
    for load in hourly_load:
        rounds.run(HOUR, used=[load - 13, 13])
    return rounds.run(asked=[100, 50])[1] - 13, rounds.last.guarded[0]


def test_a_load_on_a_rising_trend_is_overcommitted_no_further():
    assert growth_after(np.linspace(80, 90, 240)) == (0, True)
    assert growth_after(np.full(240, 90))[0] > 0


def test_a_pool_that_has_spent_its_overrun_budget_is_overcommitted_no_further():
    assert growth_after([*[105] * 6, *[65] * 234]) == (0, True)
    assert growth_after([65] * 240)[0] > 0
