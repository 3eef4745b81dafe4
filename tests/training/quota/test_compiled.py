"""The compiled simulator. One mode is compiled, as each takes seconds."""

from dataclasses import replace

import numpy as np
import pytest

from plimsoll_policy.quota.proposers.stances import Mode
from plimsoll_simulation.quota.kinds import TRAINED_KINDS, draw_pool
from plimsoll_simulation.quota.measures import measure_resources
from plimsoll_simulation.quota.replaying import warm_up_seconds
from plimsoll_simulation.quota.simulator import Scenario, Simulator
from plimsoll_traces.composing import QuotaRecipe, compose_quota
from plimsoll_training.quota import Settings
from plimsoll_training.quota.batches import pack
from plimsoll_training.quota.compiled import play
from plimsoll_training.quota.drawing import draw_batches
from plimsoll_training.quota.tracing import jit
from tests.policy.quota.driving import FORMAT_2


def in_numpy(pool, model):
    simulator = Simulator(replace(Scenario.of(pool.trace), adopted=pool.adopted[:, None]), lend=True)
    decisions = [simulator.decide(model) for _ in pool.trace.times]
    quota = np.array([decision.quota + decision.lent for decision in decisions])
    return measure_resources(pool.trace, quota, warm_up_seconds(pool.trace))["cpu"]


def test_a_compiled_round_decides_as_the_operators_does_for_pools_that_span_columns():
    rng, model = np.random.default_rng(1), FORMAT_2
    sizes = {"bursty": 40, "growing": 3, "correlated": 17}
    pools = [draw_pool(rng, k, TRAINED_KINDS[k], teams=n, step=3600, steps=100) for k, n in sizes.items()]
    outcome = jit(lambda batch: play(model, batch, Mode.LEND))(pack(pools, steps=100, columns=7))
    expected = [in_numpy(pool, model) for pool in pools]
    assert outcome.unserved[:3].tolist() == pytest.approx([100 - one["served"] for one in expected], abs=0.1)
    assert outcome.overrun[:3].tolist() == pytest.approx([one["overrun"] for one in expected], abs=0.01)
    assert outcome.unserved[0] > 0.5


def test_half_of_the_pools_are_stretches_of_the_traces_however_large_and_fine_those_are():
    trace = compose_quota(QuotaRecipe(tenants=40, days=0.5, step=60))
    batches = draw_batches(np.random.default_rng(1), [trace], [], Settings(rounds=96, columns=2), 4)
    assert set(batches[0].elapsed[1:48].flat) == set(batches[2].elapsed[1:48].flat) == {900}
    assert not batches[0].scored[48:].any()
    assert batches[1].scored[-1].any()


def test_a_stretch_keeps_one_capacity_so_that_a_steady_ask_stays_steady():
    trace = compose_quota(QuotaRecipe(tenants=20, days=20, step=3600, capacity_swing=0.5))
    trace.asked[:] = 50
    (batch,) = draw_batches(np.random.default_rng(1), [trace], [], Settings(rounds=480, columns=2), 1)
    assert np.ptp(trace.capacity) > 0
    assert np.nanmin(batch.asked) == np.nanmax(batch.asked)
