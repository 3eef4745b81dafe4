import pytest
from hypothesis import given
from hypothesis import strategies as st

from plimsoll_sandbox.nodes.shares import ContainerLoad, fair_shares, first_to_evict


@given(st.floats(0, 64), st.lists(st.tuples(st.floats(0, 16), st.floats(0.002, 16)), min_size=1, max_size=20))
def test_no_cpu_is_wasted_and_nobody_gets_less_than_its_weight_is_worth(cores, claims):
    wants, weights = zip(*claims, strict=True)
    shares = fair_shares(cores, wants, weights)
    assert sum(shares) == pytest.approx(min(cores, sum(wants)), abs=1e-6)
    for share, want, weight in zip(shares, wants, weights, strict=True):
        assert min(want, cores * weight / sum(weights)) - 1e-6 <= share <= want


def test_pods_are_evicted_in_the_kubelets_order():
    def pod(uses, requests):
        return {"app": ContainerLoad(cpu_demand=0, memory_demand=uses, memory_request=requests)}

    within, over, far_over = pod(9, 10), pod(2, 1), pod(5, 1)
    assert first_to_evict([within, over, far_over], [0, 0, 0]) == 2
    assert first_to_evict([within, over, far_over], [0, 5, 9]) == 1
    assert first_to_evict([far_over], [2_000_001_000]) is None
