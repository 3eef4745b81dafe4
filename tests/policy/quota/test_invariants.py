"""The invariants hold for any pool and any model output."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plimsoll_policy.quota import Fallback, Limits, Memory, Proposal, Snapshot, decide
from tests.policy.quota.driving import HOUR, SHIPPED, Rounds

RESOURCES = ("requests.cpu", "requests.memory", "requests.nvidia.com/gpu", "limits.cpu", "pods")
SLACK = 1e-6


@dataclass
class Answers:
    factor: object
    ratio: object

    def propose(self, view):
        shape = view.quota.shape
        return Proposal(np.resize(self.factor, shape[1]), np.resize(self.ratio, shape))


def answers(factor, ratio):
    return st.builds(
        Answers, st.lists(factor, min_size=1, max_size=3), st.lists(ratio, min_size=1, max_size=7)
    )


models = st.one_of(
    st.just(SHIPPED),
    st.none(),
    answers(st.floats(1, 2), st.floats(0, 1)),
    answers(st.floats(), st.floats()),
)


@st.composite
def pools(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.integers(0, 9)), len(RESOURCES)
    whole = draw(st.booleans())

    def amounts(top, missing=0.0):
        values = rng.uniform(0, top, shape) * (rng.random(shape) < 0.8)
        return np.where(rng.random(shape) < missing, np.nan, values.round() if whole else values)

    scale = draw(st.sampled_from([5, 30, 200]))
    pool = Snapshot(
        tenants=tuple(map(str, range(shape[0]))),
        resources=RESOURCES,
        capacity=np.array([*rng.choice([0, 10, 100, 100, 300], 3), np.inf, np.inf]),
        asked=amounts(scale, missing=0.15),
        quota=amounts(scale / 3, missing=0.3),
        used=amounts(scale / 4),
        held=amounts(scale / 4, missing=0.7),
        deployed=amounts(scale / 4),
        blocked=amounts(4, missing=0.7),
        largest_pod=amounts(3),
    )
    limits = Limits(
        factor_max=draw(st.sampled_from([1.0, 2.0, 2.0])),
        max_granted=rng.choice([np.inf, np.inf, 60], shape[1]),
        tenant_min=rng.choice([np.nan, np.nan, 7], shape[1]),
        tenant_max=rng.choice([np.inf, np.inf, 20], shape[1]),
        unit=1.0 if whole else draw(st.sampled_from([0, 0.1])),
        reclaim_after_seconds=draw(st.sampled_from([None, 60, 6 * HOUR])),
    )
    return pool, limits


def check(pool, limits, decision):
    asking = ~np.isnan(pool.asked)
    before, after, asked = (np.nan_to_num(part) for part in (pool.quota, decision.quota, pool.asked))
    np.testing.assert_array_equal(decision.quota[~asking], pool.quota[~asking])
    assert np.isfinite(decision.quota[asking]).all()
    assert ((limits.factor_min <= decision.factor) & (decision.factor <= limits.factor_max)).all()

    held = np.fmax(pool.used, pool.held)
    ceiling = np.minimum(decision.factor * pool.capacity, limits.max_granted)
    charge = np.maximum(after, held).sum(0)
    granted = (after > np.maximum(before, held) + SLACK).any(0)
    assert (charge <= ceiling + SLACK)[granted].all(), "1: a grant passed the ceiling"

    allowed = np.minimum(asked, limits.tenant_max)
    assert (after <= asked)[asking].all(), "2: a quota is above its ask"
    assert (after <= allowed)[after > before].all(), "2: a grant is above the tenant's maximum"
    kept = before if limits.reclaim_after_seconds is None else np.minimum(before, pool.used)
    assert (after >= np.minimum(kept, asked))[asking].all(), "2: a quota was cut"

    default_share = np.nan_to_num(pool.capacity, posinf=0) / (4 * np.maximum(asking.sum(0), 1))
    owed = np.minimum(allowed, np.where(np.isnan(limits.tenant_min), default_share, limits.tenant_min))
    owed = np.where(np.isfinite(pool.capacity) & (asked.sum(0) < 0.6 * pool.capacity), allowed, owed)
    has_room = ceiling - charge > limits.unit + SLACK
    assert (after >= owed - SLACK)[:, has_room].all(), "4 and 5: a tenant is short while there is room"


@settings(max_examples=200)
@given(pools(), models, st.lists(st.sampled_from([0, 1, 100, HOUR]), min_size=1, max_size=4))
def test_every_round_keeps_the_invariants(drawn, model, gaps):
    pool, limits = drawn
    memory, now = Memory(), 0.0
    for gap in gaps:
        now += gap
        decision = decide(pool, limits, memory, model=model, now=now)
        check(pool, limits, decision)
        assert model is not SHIPPED or decision.fallback is None
        pool = replace(pool, quota=decision.quota, used=np.roll(pool.used, 1, axis=0))
        memory = decision.memory


@given(pools(), models)
def test_a_round_on_unchanged_state_changes_nothing(drawn, model):
    pool, limits = drawn
    first = decide(pool, limits, Memory(), model=model, now=0)
    second = decide(replace(pool, quota=first.quota), limits, first.memory, model=model, now=10)
    np.testing.assert_allclose(second.quota, first.quota, atol=SLACK)
    np.testing.assert_array_equal(second.factor, first.factor)


@given(pools(), models)
def test_a_round_that_is_repeated_after_a_crash_grants_the_same_and_not_twice(drawn, model):
    pool, limits = drawn
    memory = decide(pool, limits, Memory(), model=model, now=0).memory
    stored = memory.to_json()
    first, again = (decide(pool, limits, memory, model=model, now=5) for _ in range(2))
    np.testing.assert_array_equal(again.quota, first.quota)
    assert memory.to_json() == stored


class Broken:
    def propose(self, view):
        raise RuntimeError


class Misshapen:
    def propose(self, view):
        return Proposal(np.ones(7), np.ones(7))


@pytest.mark.parametrize(
    ("model", "fallback"),
    [
        (Answers(np.nan, 1), Fallback.NOT_FINITE),
        (Answers(1, [1, np.inf]), Fallback.NOT_FINITE),
        (Answers(3.1, 1), Fallback.OUT_OF_RANGE),
        (Answers(1, -0.1), Fallback.OUT_OF_RANGE),
        (Broken(), Fallback.ERROR),
        (Misshapen(), Fallback.ERROR),
    ],
)
def test_a_bad_model_gives_way_to_max_min_and_says_so(model, fallback):
    rounds = Rounds(capacity=100, asked=[10, 200, 300], model=model)
    assert rounds.run() == [10, 45, 45]
    assert rounds.last.fallback == fallback


def test_ratios_beyond_the_ceiling_are_scaled_down_in_proportion():
    rounds = Rounds(capacity=100, asked=[100, 200], model=Answers(1.5, 1), limits=Limits(tenant_min=0))
    assert rounds.run() == [50, 100]
    assert rounds.last.excess == [150]
