from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

from plimsoll_cli.main import app
from plimsoll_policy.load.forecast_model import AHEAD, OUTPUTS, load_forecast
from plimsoll_policy.load.history import WINDOW, History
from plimsoll_policy.load.traits import Inputs
from plimsoll_training.forecast import examples, fitting
from tests.policy.placement.rig import FROZEN


def inputs_of(drawn):
    return Inputs(**{field.name: drawn[field.name] for field in fields(Inputs)})


def test_numpy_and_torch_compute_the_same_forecast():
    drawn = examples.draw_examples(np.random.default_rng(0), [], 200)
    batch = {name: torch.from_numpy(part) for name, part in drawn.items()}
    batch["horizon"] = torch.arange(len(AHEAD)).expand(200, -1)
    in_torch = fitting.outputs({name: torch.tensor(part) for name, part in FROZEN.tensors.items()}, batch)
    in_numpy = FROZEN.outputs(inputs_of(drawn), tuple(range(OUTPUTS)))
    np.testing.assert_allclose(in_numpy, in_torch.relu(), rtol=1e-3, atol=1e-4)


def test_an_example_holds_what_a_live_history_would_and_only_its_targets_are_from_the_future(monkeypatch):
    monkeypatch.setattr(examples, "_YOUNG_SHARE", 0)
    series = np.arange(1, examples.LENGTH + 1, dtype=np.float32)
    drawn = examples._cut(np.random.default_rng(1), series[None], place=7, stepped_share=0)
    learned = FROZEN.outputs(inputs_of(drawn), (0,))[:, :, 0]
    for use, mean in zip(drawn["use"], learned, strict=True):
        seen, history = int(use[0]) - 1, History(reserved=2)
        history.merge(0, series[:seen], WINDOW, WINDOW * series[:seen])
        live, _ = FROZEN.mean_and_variance(history, np.array([0]), WINDOW * seen)
        assert live[0] == pytest.approx(mean, rel=0.02)


def test_the_command_is_repeatable_and_never_looks_at_what_is_held_out(tmp_path):
    def trained(held_out_cores, *more):
        times = np.arange(0, 2 * 86400, 600)
        workloads = {"a": held_out_cores(times), "b": 1 + np.sin(times)}
        rows = [
            pd.DataFrame({"workload": n, "time": times, "cpu": c, "memory": 1}) for n, c in workloads.items()
        ]
        pd.concat(rows).to_csv(tmp_path / "usage.csv", index=False)
        words = [
            "train",
            "forecast",
            tmp_path / "usage.csv",
            "--updates",
            20,
            "--out",
            tmp_path / "model",
            *more,
        ]
        return CliRunner().invoke(app, list(map(str, words)))

    models = []
    for cores in np.sqrt, np.ones_like:
        assert trained(cores, "--hold-out", 1).exit_code == 0
        models.append((tmp_path / "model").read_bytes())
    assert models[0] == models[1]
    assert "usage.csv --seed 1 --hold-out 1" in load_forecast(tmp_path / "model").recipe["command"]
    assert "no series of a day or more" in trained(np.sqrt, "--hold-out", 2).output
