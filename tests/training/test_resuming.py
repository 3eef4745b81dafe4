import hashlib
from dataclasses import make_dataclass, replace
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


def test_a_run_has_the_digest_that_release_0_1_gave_it(tmp_path):
    assert Checkpoint.beside(tmp_path / "model", 1).run == hashlib.sha256(b"'0.1.0',1,").hexdigest()


def test_a_column_that_release_0_1_lacked_counts_only_if_it_is_filled(tmp_path):
    old, new = make_dataclass("Pods", ["name"]), make_dataclass("Pods", ["name", "hpa_replicas"])
    pods = (old("web"), new("web", np.zeros(2, int)), new("web", np.array([2, 5])))
    before, empty, filled = (Checkpoint.beside(tmp_path / "model", one).run for one in pods)
    assert before == empty != filled


def test_another_runs_checkpoint_is_kept_and_named(tmp_path):
    checkpoint, said = Checkpoint.beside(tmp_path / "model", 1), []
    checkpoint.set_aside(said.append)
    assert not said
    for run in "ab":
        replace(checkpoint, run=run).save({"of": run})
        checkpoint.set_aside(said.append)
    assert not checkpoint.path.exists()
    for number, run in enumerate("ab"):
        kept = tmp_path / f"model.checkpoint.{number + 1}"
        assert str(kept) in said[number]
        assert Checkpoint(path=kept, run=run).load() == {"of": run}
