"""The invariants hold for any pool and any model output."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plimsoll_policy.quota import Fallback, Group, Groups, Lending, Limits, Memory, Proposal, Snapshot, decide
from tests.policy.quota.driving import HOUR, SHIPPED, Rounds

RESOURCES = ("requests.cpu", "requests.memory", "requests.nvidia.com/gpu", "limits.cpu", "pods")
SLACK = 1e-6


@dataclass
class Answers:
    factor: object
    ratio: object

    def propose(self, view):
        shape = view.firm.shape
        return Proposal(np.resize(self.factor, shape[1]), np.resize(self.ratio, shape))


def answers(factor, ratio):
    return st.builds(
        Answers, st.lists(factor, min_size=1, max_size=3), st.lists(ratio, min_size=1, max_size=7)
    )


models = st.one_of(
    st.just(SHIPPED),
    st.just(SHIPPED.rule),
    st.none(),
    answers(st.floats(1, 2), st.floats(0, 1)),
    answers(st.floats(), st.floats()),
)


def random_groups(rng, tenants):
    tree = []
    for index in range(rng.integers(1, 6)):
        most = rng.choice([np.inf, np.inf, 15, 50], len(RESOURCES))
        guaranteed = np.minimum(rng.choice([0, 0, 5, 30], len(RESOURCES)), most)
        parent, weight = int(rng.integers(-1, index)), rng.choice([0.5, 1, 3])
        tree.append(Group(name=str(index), parent=parent, guaranteed=guaranteed, most=most, weight=weight))
    return Groups(tree=tuple(tree), of_tenant=tuple(rng.integers(-1, len(tree), tenants).tolist()))


def random_pool(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(10), len(RESOURCES)
    whole = rng.random() < 0.5

    def amounts(top, missing=0.0):
        values = rng.uniform(0, top, shape) * (rng.random(shape) < 0.8)
        return np.where(rng.random(shape) < missing, np.nan, values.round() if whole else values)

    scale = rng.choice([5, 30, 200])
    quota = amounts(scale / 3, missing=0.3)
    pool = Snapshot(
        tenants=tuple(map(str, range(shape[0]))),
        resources=RESOURCES,
        capacity=np.array([*rng.choice([0, 10, 100, 100, 300], 3), np.inf, np.inf]),
        asked=amounts(scale, missing=0.15),
        quota=quota,
        lent=amounts(scale / 6, missing=0.7) * (quota >= 0),
        used=amounts(scale / 4),
        held=amounts(scale / 4, missing=0.7),
        deployed=amounts(scale / 4),
        waiting=amounts(2, missing=0.8),
        blocked=amounts(4, missing=0.7),
        largest_pod=amounts(3),
    )
    lending = Lending(idle_seconds=rng.choice([60, HOUR]), above_ask=rng.choice([0, 0.5]))
    limits = Limits(
        factor_max=rng.choice([1.0, 2.0, 2.0]),
        max_granted=rng.choice([np.inf, np.inf, 60], shape[1]),
        tenant_min=rng.choice([np.nan, np.nan, 7], shape[1]),
        tenant_max=rng.choice([np.inf, np.inf, 20], shape[1]),
        unit=1.0 if whole else rng.choice([0, 0.1]),
        reclaim_after_seconds=rng.choice([None, 60, 6 * HOUR]),
        lending=lending if rng.random() < 0.6 else None,
        groups=random_groups(rng, shape[0]) if rng.random() < 0.5 else None,
    )
    return pool, limits


pools = st.integers(0, 2**32).map(random_pool)


def check(pool, limits, decision):
    asking, first = ~np.isnan(pool.asked), np.isnan(pool.quota)
    before, after, asked = (np.nan_to_num(part) for part in (pool.quota, decision.quota, pool.asked))
    total_before, total = before + np.nan_to_num(pool.lent), after + decision.lent
    np.testing.assert_array_equal(decision.quota[~asking], pool.quota[~asking])
    assert np.isfinite(decision.quota[asking]).all()
    assert (decision.lent >= 0).all()
    assert ((limits.factor_min <= decision.factor) & (decision.factor <= limits.factor_max)).all()

    deployed = np.minimum(pool.used, pool.deployed)
    charges = np.maximum(total, np.fmax(deployed + np.nan_to_num(pool.waiting), pool.held))
    ceiling, charge = np.minimum(decision.factor * pool.capacity, limits.max_granted), charges.sum(0)
    raised = total > np.maximum(total_before, deployed * first) + SLACK  # beyond the pods of a first grant
    assert (charge <= ceiling + SLACK)[raised.any(0)].all(), "1: the pool passed its ceiling"
    for index, group in enumerate(limits.groups.tree if limits.groups else ()):
        members = limits.groups.members[index]
        within = charges[members].sum(0) <= group.most + SLACK
        assert within[raised[members].any(0)].all(), "1: a group passed its maximum"

    allowed = np.minimum(asked, limits.tenant_max)
    most = asked * (1 + (limits.lending.above_ask if limits.lending else 0))
    assert (after <= asked)[asking].all(), "2: a quota is above its ask"
    assert (total <= most + SLACK)[asking].all(), "2: a loan is too far above the ask"
    assert (after <= allowed)[after > before].all(), "2: a grant is above the tenant's maximum"
    assert (total <= limits.tenant_max + SLACK)[raised].all(), "2: a loan is above the tenant's maximum"
    kept = before if limits.reclaim_after_seconds is None else np.minimum(before, pool.used)
    assert (after >= np.minimum(kept, asked))[asking].all(), "2: a quota was cut"
    in_use = np.minimum(np.minimum(total_before, deployed), asked)
    assert (total >= in_use - SLACK)[asking].all(), "2: a loan was cut below its use"
    if not limits.lending:
        cover = np.maximum(deployed + np.nan_to_num(pool.waiting) + limits.unit - after, 0)
        assert (decision.lent <= cover + SLACK)[asking].all(), "a loan covers more than the running pods"
    if not limits.groups:
        sharable = np.minimum(np.nan_to_num(pool.capacity, posinf=0), limits.max_granted)
        default_share = sharable / (4 * np.maximum(asking.sum(0), 1))
        owed = np.minimum(allowed, np.where(np.isnan(limits.tenant_min), default_share, limits.tenant_min))
        owed = np.where(np.isfinite(pool.capacity) & (asked.sum(0) < 0.6 * sharable), allowed, owed)
        has_room = ceiling - charge > limits.unit + SLACK
        assert (after >= owed - SLACK)[:, has_room].all(), "5 and 6: a tenant is short while there is room"


@settings(max_examples=300)
@given(pools, models, st.lists(st.sampled_from([0, 1, 100, HOUR]), min_size=1, max_size=4))
def test_every_round_keeps_the_invariants(drawn, model, gaps):
    pool, limits = drawn
    memory, now = Memory(), 0.0
    for gap in gaps:
        now += gap
        decision = decide(pool, limits, memory, model=model, now=now)
        check(pool, limits, decision)
        assert isinstance(model, Answers) or decision.fallback is None
        pool = replace(pool, quota=decision.quota, lent=decision.lent, used=np.roll(pool.used, 1, axis=0))
        memory = decision.memory


@given(pools, models)
def test_a_round_on_unchanged_state_changes_nothing(drawn, model):
    pool, limits = drawn
    first = decide(pool, limits, Memory(), model=model, now=0)
    written = replace(pool, quota=first.quota, lent=first.lent)
    second = decide(written, limits, first.memory, model=model, now=10)
    pooled = np.isfinite(pool.capacity)
    assert (second.charge <= first.charge + SLACK)[pooled].all()
    # At a bound, a loan may take a second round to turn into firm quota. That takes no room.
    covered = np.isnan(pool.quota) * pool.used * (first.charge >= limits.max_granted - 1)
    plain = pooled & ~(np.nan_to_num(pool.lent) + first.lent + covered).any(0)
    if not limits.groups:
        np.testing.assert_allclose(second.quota[:, plain], first.quota[:, plain], atol=SLACK)
        np.testing.assert_allclose(second.factor[plain], first.factor[plain])


@given(pools, models)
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
