from dataclasses import replace

import numpy as np
import pytest

from plimsoll_policy.quota import Model
from plimsoll_policy.quota.proposers.constants import Guard, Mode
from plimsoll_simulation.quota.kinds import TRAINED_KINDS, draw_pool
from plimsoll_training.quota import Settings, train
from plimsoll_training.quota.batches import pack
from plimsoll_training.quota.blank import blank_model
from plimsoll_training.quota.descent import FIRST_PRICES, Descent
from plimsoll_training.quota.rollouts import outcome
from plimsoll_training.quota.settings import Plan
from plimsoll_training.resuming import Checkpoint
from tests.policy.quota.driving import FORMAT_2

PLANS = dict.fromkeys(Mode, Plan(stretch=12, cells=64, turns=1, over_budget=0.05))
SMALL = Settings(modes=(Mode.FIRM,), epochs=1, updates=6, rounds=12, plans=PLANS)


def bursty_pool():
    rng = np.random.default_rng(1)
    return pack([draw_pool(rng, "bursty", TRAINED_KINDS["bursty"], teams=8, step=3600, steps=12)])


def descend(part, batch):
    rng = np.random.default_rng(1)
    descent = Descent(part, blank_model(rng), [batch], rng, SMALL)
    descent.epoch({}, lambda _: None)
    return descent


@pytest.mark.parametrize("part", ["rule", "networks"])
def test_the_gradient_leads_to_more_demand_served_where_there_is_room(part):
    batch = bursty_pool()
    rising = np.zeros_like(batch.demand) + 0.02
    rising[9:, 0] = 0.6  # one team surges past any headroom that the first guess gives it
    batch = batch._replace(asked=np.ones_like(rising), demand=rising, adopted=0 * batch.adopted)
    descent = descend(part, batch)
    before, after = (outcome(model, Mode.FIRM, batch).unserved for model in (descent.start, descent.model()))
    assert after < before
    assert descent.prices[Mode.FIRM] < FIRST_PRICES[Mode.FIRM]


def test_the_price_of_an_overrun_rises_while_too_many_pools_pass_the_budget():
    batch = bursty_pool()
    whole_pool = np.ones_like(batch.asked)
    descent = descend("rule", batch._replace(asked=whole_pool, demand=whole_pool, adopted=whole_pool[0]))
    assert descent.prices[Mode.FIRM] > FIRST_PRICES[Mode.FIRM]


def test_an_interrupted_run_from_an_earlier_format_ends_as_an_unbroken_one_does(tmp_path):
    def interrupt(share_done):
        if share_done > 0.6:
            raise KeyboardInterrupt

    settings = replace(SMALL, modes=(Mode.LEND,), epochs=2, updates=1, rounds=24)
    options = {"seed": 1, "settings": settings, "start": FORMAT_2.to_file(recipe={}, credit=[])}
    checkpoint, shares_done = Checkpoint(path=tmp_path / "checkpoint", run="test"), []
    with pytest.raises(KeyboardInterrupt):
        train([], checkpoint=checkpoint, progress=interrupt, **options)
    resumed = train([], checkpoint=checkpoint, progress=shares_done.append, **options)
    assert shares_done == [1]
    for name, tensor in train([], **options).tensors.items():
        np.testing.assert_array_equal(resumed.tensors[name], tensor)
    rule = Model.from_file(resumed).rule
    assert rule.guards[Mode.LEND] is Guard.LOANS
    assert rule.constants[Mode.FIRM] == FORMAT_2.rule.constants[Mode.FIRM]
