from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from plimsoll_traces.composing import QuotaRecipe, compose_quota
from plimsoll_training.resuming import Checkpoint


def state():
    return {
        "optimiser": {0: {"step": torch.tensor(3.0), "betas": (0.9, 0.999)}},
        "batches": [np.arange(6).reshape(2, 3).T, np.array([True, False])],
        "random": np.random.default_rng(1).bit_generator.state,
        "best": None,
    }


def test_a_state_comes_back_with_its_types(tmp_path):
    checkpoint = Checkpoint(path=tmp_path / "checkpoint", run="a")
    checkpoint.save(state())
    assert repr(checkpoint.load()) == repr(state())


def test_format_1_stays_readable():
    assert repr(Checkpoint(path=Path(__file__).with_name("format-1.checkpoint"), run="a").load()) == repr(
        state()
    )


def test_only_a_run_with_the_same_inputs_goes_on(tmp_path):
    out, trace = tmp_path / "model", compose_quota(QuotaRecipe(days=1))
    Checkpoint.beside(out, [trace], 1).save({"round": 1})
    assert Checkpoint.beside(out, [compose_quota(QuotaRecipe(days=1))], 1).load() == {"round": 1}
    assert Checkpoint.beside(out, [trace], 2).load() is None
    assert Checkpoint.beside(out, [replace(trace, demand=trace.demand + 1)], 1).load() is None


def test_a_damaged_checkpoint_starts_the_run_again(tmp_path):
    checkpoint = Checkpoint(path=tmp_path / "checkpoint", run="a")
    checkpoint.save(state())
    checkpoint.path.write_bytes(checkpoint.path.read_bytes()[:-9])
    assert checkpoint.load() is None
