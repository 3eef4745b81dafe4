from dataclasses import replace
from pathlib import Path

import pytest
from typer.testing import CliRunner

from plimsoll_cli.main import app
from plimsoll_policy.models.files import ModelError, read_model, shipped_path
from plimsoll_policy.sizing.margins import load_margins, save_margins
from plimsoll_traces import write_placement
from plimsoll_traces.composing import PlacementRecipe, compose_placement
from plimsoll_training.sizing import fit


def padded(days):
    return compose_placement(PlacementRecipe(nodes=8, load=0.3, request=3, days=days, step=1200, wander=0.15))


def test_more_caution_buys_more_cores_for_less_heat():
    trace = padded(2)
    bold, careful = (fit([trace], seed=1, caution=c, trials=100, report=print)[1][0] for c in (0.5, 50))
    assert bold.cores_over_use < careful.cores_over_use
    assert bold.hot_share > 2 * careful.hot_share


@pytest.mark.parametrize(("days", "says"), [(2, "Wrote"), (1, "two days or more")])
def test_the_command_writes_margins_or_says_why_not(tmp_path, days, says):
    write_placement(tmp_path / "trace", padded(days))
    out = tmp_path / "sizing.safetensors"
    result = CliRunner().invoke(
        app, ["train", "sizing", str(tmp_path / "trace"), f"--out={out}", "--trials=10"]
    )
    assert says in result.output
    assert out.exists() == (days == 2)
    assert days == 1 or load_margins(out).mean >= 0.6


def test_the_shipped_margins_record_their_command():
    assert read_model(shipped_path("sizing"), "sizing").recipe["command"].startswith("plimsoll train sizing")


@pytest.mark.parametrize(("name", "value"), [("spread", -1), ("least_cut", 0.9)])
def test_margins_out_of_range_are_refused(tmp_path, name, value):
    save_margins(tmp_path / "bad", replace(load_margins(), **{name: value}), recipe={}, credit=[])
    with pytest.raises(ModelError, match=f"'{name}' must be one number"):
        load_margins(tmp_path / "bad")


def test_a_model_in_the_first_layout_keeps_its_numbers():
    path = Path(__file__).parents[1] / "policy/sizing/format-1.safetensors"
    stored = {name: tensor.item() for name, tensor in read_model(path, "sizing").tensors.items()}
    assert len(stored) == 3
    assert load_margins(path) == replace(load_margins(), **stored) != load_margins()
