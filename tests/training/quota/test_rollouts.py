"""Training plays the operator's round, on tensors."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from plimsoll_policy.quota.proposers.constants import Mode
from plimsoll_simulation.quota import replay
from plimsoll_simulation.quota.kinds import TRAINED_KINDS, VariedPool, draw_pool
from plimsoll_traces.composing import QuotaRecipe, compose_quota
from plimsoll_training.quota.batches import pack
from plimsoll_training.quota.blank import widened
from plimsoll_training.quota.pools import draw_batches
from plimsoll_training.quota.rollouts import Pools, limits_in, outcome, play_round
from tests.policy.quota.driving import FORMAT_2
from tests.simulation.quota.test_replay import steady

MODEL = widened(FORMAT_2)
SIZES = {"bursty": 20, "growing": 3, "correlated": 9}
POOLS = [
    draw_pool(np.random.default_rng(1), kind, TRAINED_KINDS[kind], teams=teams, step=3600, steps=48)
    for kind, teams in SIZES.items()
]


@pytest.mark.parametrize(("mode", "points"), [(Mode.FIRM, 0.2), (Mode.RECLAIM, 0.2), (Mode.LEND, 1.5)])
def test_pools_side_by_side_fare_as_each_does_in_the_simulator(mode, points):
    """A batch is in single precision, which breaks ties. And it lends in bulk, where no pod is too large."""
    options = {"model": MODEL, "reclaim": mode is Mode.RECLAIM, "lend": mode is Mode.LEND}
    alone = [replay(p.trace, adopted=p.adopted[:, None], **options).measures["cpu"] for p in POOLS]
    together = outcome(MODEL, mode, pack(POOLS))
    assert together.unserved == pytest.approx([100 - one["served"] for one in alone], abs=points)
    assert together.unserved.max() > 2 * points


@pytest.mark.parametrize("mode", Mode)
def test_a_round_decides_the_same_on_tensors_as_on_arrays(mode):
    batch, ends = pack(POOLS), []
    for convert in (lambda array: array.astype(float), torch.tensor):
        pools = Pools.new(convert(batch.adopted))
        for inputs in zip(batch.asked[:12], batch.demand, batch.elapsed, strict=False):
            pools, _ = play_round(MODEL.rule, limits_in(mode), pools, *map(convert, inputs))
        ends.append(np.asarray(pools.firm + pools.lent))
    np.testing.assert_allclose(*ends, atol=1e-4)


def test_only_an_overrun_that_adopted_quotas_cause_by_themselves_counts_as_unavoidable():
    """Two teams keep the whole pool that they had, and a newcomer is owed its basic share."""
    trace = steady([50, 50, 50], [50, 50, 5], 100)
    for adopted, unavoidable in (([50, 50, 0], True), ([50, 40, 0], False), ([0, 0, 0], False)):
        batch = pack([VariedPool(kind="steady", trace=trace, adopted=np.array(adopted))])
        assert batch.scored.any()
        assert (batch.avoidable == batch.scored * (not unavoidable)).all()


def test_a_widened_model_decides_as_before_until_it_is_trained():
    before, after = (outcome(model, Mode.FIRM, pack(POOLS)).unserved for model in (FORMAT_2, MODEL))
    assert after == pytest.approx(before, abs=1e-3)


def test_half_of_the_pools_are_stretches_of_the_traces_however_fine_those_are():
    trace = compose_quota(QuotaRecipe(tenants=40, days=0.5, step=60))
    batches = draw_batches(np.random.default_rng(1), [trace], [], rounds=96, count=4)
    assert sorted(rounds for batch in batches for rounds in batch.rounds) == [48, 48, 96, 96]
    for batch in batches:
        assert (batch.elapsed[1:48, batch.rounds == 48] == 900).all()
        assert not batch.scored[48:, batch.rounds == 48].any()


def test_a_stretch_keeps_one_capacity_so_that_a_steady_ask_stays_steady():
    trace = compose_quota(QuotaRecipe(tenants=20, days=20, step=3600, capacity_swing=0.5))
    trace = replace(trace, asked=np.full_like(trace.asked, 50))
    (batch,) = draw_batches(np.random.default_rng(1), [trace], [], rounds=480, count=1)
    assert np.ptp(trace.capacity) > 0
    assert np.nanmin(batch.asked) == np.nanmax(batch.asked)
