from collections import Counter

import pytest

from tests.operator.quota.random_tenants import World


def test_no_tenant_gets_past_a_limit():
    seen = sum((World(seed).run(400, afresh_too=True) for seed in range(4)), Counter())

    assert min(seen["grants"], seen["loans"], seen["returns"]) >= 3


def test_the_checks_can_fail():
    world = World(0)
    world.max_granted = 5

    with pytest.raises(AssertionError, match="above the ceiling"):
        world.run(500)
