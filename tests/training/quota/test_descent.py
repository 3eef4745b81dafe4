import jax
import numpy as np
import pytest

from plimsoll_policy.quota.proposers.stances import Mode
from plimsoll_simulation.quota.kinds import TRAINED_KINDS, draw_pool
from plimsoll_training.quota import Settings
from plimsoll_training.quota.batches import pack
from plimsoll_training.quota.blank import blank_model
from plimsoll_training.quota.descent import Descent
from plimsoll_training.quota.tracing import bounded_slope


@pytest.mark.parametrize(("gain", "slope"), [(3.0, 3), (50.0, 10), (-50.0, -10), (np.nan, 0)])
def test_a_slope_is_clipped_on_its_way_back(gain, slope):
    assert bounded_slope(70.0, 10) == 70
    assert jax.grad(lambda x: gain * bounded_slope(x, 10))(1.0) == slope


def test_the_price_of_an_overrun_follows_the_share_of_pools_over_the_budget_and_survives_a_restart():
    rng = np.random.default_rng(1)
    pool = draw_pool(rng, "steady", TRAINED_KINDS["steady"], teams=4, step=3600, steps=72)
    calm = pack([pool], steps=72, columns=1)
    calm = calm._replace(demand=calm.demand / 10)
    whole_pool = np.ones_like(calm.asked)
    overrun = calm._replace(asked=whole_pool, demand=whole_pool, adopted=whole_pool[0])
    settings = Settings(modes=(Mode.FIRM,), epochs=2, updates=2)
    descent = Descent("rule", blank_model(rng), training=[calm], validation=[], rng=rng, settings=settings)
    descent.epoch({}, lambda _: None)
    cheap, saved = descent.prices[0], descent.saved()
    descent.training = [overrun]
    descent.epoch({}, lambda _: None)
    assert cheap < 1 < descent.prices[0]
    descent.restore(saved)
    assert descent.prices == [cheap]
