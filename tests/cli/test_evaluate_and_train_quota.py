import json
from functools import partial

import pytest
from typer.testing import CliRunner

from plimsoll_cli.main import app
from plimsoll_policy.models.files import read_model
from plimsoll_policy.quota.proposers.stances import Mode
from plimsoll_traces import write_quota
from plimsoll_traces.composing import QuotaRecipe, compose_quota
from plimsoll_training.quota import Settings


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


def test_a_trained_model_records_its_command_and_can_be_evaluated(trace, tmp_path, monkeypatch):
    small = partial(Settings, modes=(Mode.FIRM,), rounds=24, columns=4)  # each mode takes seconds to compile
    monkeypatch.setattr("plimsoll_training.quota.Settings", small)
    model, log = tmp_path / "model.safetensors", tmp_path / "log.csv"
    assert plimsoll("train", "quota", trace, "--out", model, "--epochs", 1, "--updates", 2).exit_code == 0
    assert read_model(model, "quota").recipe["command"].startswith("plimsoll train quota teams --seed 1")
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
