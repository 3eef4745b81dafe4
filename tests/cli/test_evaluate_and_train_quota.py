import json
from functools import partial

import numpy as np
import pytest
from typer.testing import CliRunner

from plimsoll_cli.main import app
from plimsoll_policy.models.files import read_model
from plimsoll_policy.quota import load_model
from plimsoll_policy.quota.proposers.constants import Mode
from plimsoll_traces import write_quota
from plimsoll_traces.composing import QuotaRecipe, compose_quota
from plimsoll_training.quota import Settings
from plimsoll_training.quota.blank import blank_model
from plimsoll_training.quota.settings import Plan


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quota") / "teams"
    write_quota(folder, compose_quota(QuotaRecipe(tenants=4, days=1, step=3600)))
    return folder


def plimsoll(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_the_table_has_every_peer_and_labels_the_oracle(trace):
    table = plimsoll("evaluate", "quota", trace, "--reclaim", "--ratio", 1.5).stdout
    for row in ("masp", "all-or-nothing x1.5", "max-min x1.5", "random", "fixed", "greedy (oracle)"):
        assert f"\n{row} " in table


def test_training_from_nothing_fits_the_rule_and_the_networks_and_records_its_command(
    trace, tmp_path, monkeypatch
):
    small = partial(Settings, modes=(Mode.FIRM,), rounds=24, plans={Mode.FIRM: Plan(24, 64, 1, 0.05)})
    monkeypatch.setattr("plimsoll_training.quota.Settings", small)
    model, log = tmp_path / "model.safetensors", tmp_path / "log.csv"
    result = plimsoll("train", "quota", trace, "--out", model, "--epochs", 1, "--updates", 2)
    assert result.exit_code == 0
    assert result.stderr.endswith("Training: 10%\nTraining: 55%\nTraining: 100%\n")
    recipe = read_model(model, "quota").recipe
    assert recipe["command"].startswith("plimsoll train quota teams --seed 1")
    trained, blank = load_model(model), blank_model(np.random.default_rng())
    assert trained.rule.constants[Mode.FIRM] != pytest.approx(blank.rule.constants[Mode.FIRM], rel=0.001)
    assert trained.allocation.layers[-1][0].any()
    result = plimsoll(
        "evaluate", "quota", trace, "--policy", "masp", "--model", model, "--json", "--decisions", log
    )
    assert json.loads(result.stdout)["masp"]["resources"]["cpu"]["floor_met"] == pytest.approx(100)
    assert log.read_text().startswith("time,tenant,resource,quota\n0,")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--policy", "best"], "no policy 'best'"),
        (["--ratio", "nan"], "--ratio must be"),
        (["--model", "missing"], "cannot read the model"),
        (["--decisions", "missing/log.csv"], "cannot write"),
    ],
)
def test_bad_options_are_refused_with_the_cause(trace, options, cause):
    result = plimsoll("evaluate", "quota", trace, *options)
    assert result.exit_code == 1
    assert cause in result.stderr


def test_a_log_never_overwrites_the_trace(trace):
    result = plimsoll("evaluate", "quota", trace, "--decisions", trace / "capacity.csv")
    assert result.exit_code == 1
    assert "belongs to the trace" in result.stderr
