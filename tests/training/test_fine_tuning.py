from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from plimsoll_cli.main import app
from plimsoll_policy.models.files import read_model, shipped_path
from plimsoll_policy.placement import load_model
from plimsoll_traces import read_placement, read_quota, write_placement, write_quota
from plimsoll_traces.composing import (
    PlacementRecipe,
    QuotaRecipe,
    compose_placement,
    compose_quota,
)
from plimsoll_training import comparing
from plimsoll_training.resuming import Checkpoint

QUICK = {
    "placement": ["--rounds=2", "--updates=4"],
    "quota": ["--algorithm=sac", "--epochs=2", "--updates=2"],
}
KINDS = pytest.mark.parametrize("kind", QUICK)


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traces")
    write_placement(folder / "placement", compose_placement(PlacementRecipe(nodes=4, days=0.5, step=1800)))
    write_quota(folder / "quota", compose_quota(QuotaRecipe(tenants=4, days=2, step=7200)))
    return folder


def tune(kind, trace, out, start="shipped"):
    return CliRunner().invoke(
        app, ["train", kind, str(trace), f"--from={start}", f"--out={out}", *QUICK[kind]]
    )


def judge(monkeypatch, kind, objection):
    monkeypatch.setattr(comparing, f"{kind}_objection", lambda old, new: objection)


@KINDS
def test_a_model_that_is_not_better_leaves_the_old_file(kind, traces, tmp_path, monkeypatch):
    judge(monkeypatch, kind, "score is worse")
    model = tmp_path / "model.safetensors"
    model.write_bytes(shipped_path(kind).read_bytes())
    result = tune(kind, traces / kind, model, start=model)
    assert (result.exit_code, list(tmp_path.iterdir())) == (0, [model])
    assert "Keeping the old model" in result.stdout
    assert model.read_bytes() == shipped_path(kind).read_bytes()


@KINDS
def test_neither_an_interruption_nor_the_later_stretch_changes_the_model(kind, traces, tmp_path, monkeypatch):
    judge(monkeypatch, kind, None)
    whole, resumed = tmp_path / "whole", tmp_path / "resumed"
    assert tune(kind, traces / kind, whole).exit_code == 0
    assert "--from shipped" in read_model(whole, kind).recipe["command"]

    saves, save = [], Checkpoint.save

    def save_and_stop_once(self, state):
        saves.append(save(self, state))
        if len(saves) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", save_and_stop_once)
    assert tune(kind, traces / kind, resumed).exit_code != 0
    assert not resumed.exists()
    if kind == "placement":
        trace = read_placement(traces / kind)
        trace.usage.at(int(0.7 * trace.steps))[1][:] *= 2
        write_placement(tmp_path / kind, trace)
    else:
        trace = read_quota(traces / kind)
        trace.demand[int(0.7 * trace.steps) :] = 0
        write_quota(tmp_path / kind, trace)
    assert "Resuming" in tune(kind, tmp_path / kind, resumed).stderr
    assert len(saves) == 2
    assert resumed.read_bytes() == whole.read_bytes()
    assert not list(tmp_path.glob("*.checkpoint"))


def test_a_model_of_the_other_kind_is_refused(traces, tmp_path):
    result = tune("placement", traces / "placement", tmp_path / "out", start=shipped_path("quota"))
    assert result.exit_code == 1
    assert "is a quota model" in result.stderr


def test_the_comparison_tells_a_sound_model_from_its_opposite():
    sound = load_model()
    actor = sound.actor
    opposite = replace(actor, theta=-actor.theta, weights=(*actor.weights[:-1], -actor.weights[-1]))
    opposite = replace(opposite, low=np.full_like(actor.low, -1e9), high=np.full_like(actor.high, 1e9))
    trace = compose_placement(PlacementRecipe(nodes=12, days=1, step=3600, load=0.45, job_share=0.05))
    found = comparing.compare_placement([trace], replace(sound, actor=opposite), sound, lambda _: None)
    assert found.objection is None
    assert comparing.placement_objection(found.new, found.old)


@pytest.mark.parametrize(
    ("change", "objection"),
    [
        ({"hot_pods": 1.9}, None),
        ({"hot_pods": 1.99}, "hot_pods"),
        ({"hot_pods": 1, "pending": 0.2}, "pending"),
        ({"hot_pods": 1, "single_zone": 3}, "single_zone"),
    ],
)
def test_a_placement_model_must_be_cooler_at_no_other_cost(change, objection):
    old = {"hot_pods": 2, "pending": 0, "stacked": 0, "single_zone": 0}
    found = comparing.placement_objection(old, old | change)
    assert (found and found.split()[0]) == objection


@pytest.mark.parametrize(
    ("old_overrun", "change", "better"),
    [
        (0.2, {}, False),
        (0.2, {"served": 91, "overrun": 0.9}, True),
        (0.2, {"served": 99, "overrun": 1.1}, False),
        (0.2, {"served": 99, "floor_met": 80}, False),
        (3, {"served": 89, "overrun": 0.5}, True),
        (3, {"served": 80, "overrun": 0}, False),
    ],
)
def test_a_quota_model_must_serve_more_or_come_within_the_budget(old_overrun, change, better):
    old = {"served": 90, "overrun": old_overrun, "floor_met": 100}
    assert (comparing.quota_objection(old, old | change) is None) == better
