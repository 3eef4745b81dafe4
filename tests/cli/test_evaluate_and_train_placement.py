import json
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from plimsoll_cli.main import app
from plimsoll_policy.placement import load_model
from plimsoll_traces import write_placement
from plimsoll_traces.composing import PlacementRecipe, compose_placement


def plimsoll(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("placement") / "trace"
    write_placement(folder, compose_placement(PlacementRecipe(nodes=6, days=1.5, step=1800, load=0.62)))
    return folder


def test_the_table_has_every_policy_and_says_that_peers_are_models(trace):
    result = plimsoll("evaluate", "placement", trace)
    names = [line.split()[0] for line in result.stdout.splitlines()[1:8]]
    assert names == ["irl", "lpv", "default", "koordinator", "trimaran", "greedy", "threshold"]
    assert "models of their published formulas" in result.stdout


def test_the_referee_accepts_the_decision_log_and_finds_the_same_figures(trace, tmp_path, shared):
    log = tmp_path / "log.csv"
    ours = json.loads(
        plimsoll("evaluate", "placement", trace, "--policy=irl", "--decisions", log, "--json").stdout
    )
    command = [sys.executable, shared / "referee/placement.py", trace, log, "--seeds=0", "--json"]
    theirs = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["log"]
    assert theirs["hot_pods"] > 0
    assert {name: ours["irl"][name] for name in theirs} == pytest.approx(theirs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--policy", "best"], "there is no policy 'best'"),
        (["--policy", "recorded"], "where its pods really ran"),
        (["--model", "missing"], "cannot read the model"),
        (["--decisions", "missing/log.csv"], "cannot write"),
    ],
)
def test_a_wrong_option_is_named_without_a_traceback(trace, options, message):
    result = plimsoll("evaluate", "placement", trace, *options)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


def test_the_decision_log_never_replaces_a_table_of_the_trace(trace):
    result = plimsoll("evaluate", "placement", trace, "--decisions", trace / "pods.csv")
    assert (result.exit_code, "belongs to the trace" in result.stderr) == (1, True)


def test_training_repeats_exactly_for_a_seed_and_names_the_reward_s_weights(trace, tmp_path):
    for name in "first", "second":
        result = plimsoll("train", "placement", trace, "--out", tmp_path / name, "--rounds=2", "--updates=6")
        assert result.exit_code == 0, result.output
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    assert "cpu_headroom" in result.stderr
    assert "for A = B = I" in result.stderr
    assert (
        load_model(tmp_path / "first").recipe["command"].startswith("plimsoll train placement trace --seed 1")
    )


def test_a_trace_that_is_too_small_to_learn_from_is_refused(tmp_path):
    write_placement(tmp_path / "small", compose_placement(PlacementRecipe(nodes=2, days=0.1)))
    result = plimsoll("train", "placement", tmp_path / "small", "--out", tmp_path / "model")
    assert (result.exit_code, (tmp_path / "model").exists()) == (1, False)
    assert "identification needs" in result.stderr


def test_a_released_model_gains_an_actor_for_packing_which_can_then_be_fine_tuned(trace, tmp_path):
    released, out = Path(__file__).parents[1] / "policy/placement/format-1.safetensors", tmp_path / "model"
    quick = ["train", "placement", trace, "--goal=pack", "--out", out, "--rounds=1", "--updates=4"]
    result = plimsoll(*quick, "--from", released)
    assert (result.exit_code, "fullness" in result.stderr) == (0, True)
    old, new = load_model(released), load_model(out)
    assert (old.packing_actor, new.packing_actor.goal) == (None, "pack")
    assert (new.actor.weights[0] == old.actor.weights[0]).all()
    assert new.recipe["packing"]["command"].endswith("--goal pack")
    assert "cores" in plimsoll(*quick, "--from", out).stdout
