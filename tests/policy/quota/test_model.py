from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from plimsoll_policy.models.files import ModelError, read_model, write_model
from plimsoll_policy.quota import Fallback, Lending, Limits, Model, load_model
from plimsoll_policy.quota.proposers.features import neighbours_mean, ranks
from tests.policy.quota.driving import FORMAT_2, FORMAT_3, Rounds, always

FILE = read_model(Path(__file__).with_name("format-2.safetensors"), "quota")


def with_tensors(**changes):
    return replace(FILE, tensors=FILE.tensors | {name.replace("_", "."): t for name, t in changes.items()})


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (replace(FILE, features=FILE.features | {"factor": ["weather"]}), "other features"),
        (with_tensors(factor_0_bias=np.ones(1)), "layer 0 of its factor policy"),
        (with_tensors(format=np.array([4])), "upgrade Plimsoll"),
        (with_tensors(rule_lend=np.ones(3)), "rule.lend is missing, or has the wrong shape"),
        (with_tensors(allocation_1_weight=np.ones((3, 3))), "layer 1 of its allocation policy"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_with_the_cause(tmp_path, file, cause):
    write_model(tmp_path / "model", file)
    with pytest.raises(ModelError, match=cause):
        load_model(tmp_path / "model")


def test_a_model_that_overflows_falls_back_to_its_rule():
    huge = {
        name: np.full_like(tensor, 1e30)
        for name, tensor in FILE.tensors.items()
        if name.split(".")[-1] in ("weight", "bias")
    }
    model = Model.from_file(replace(FILE, tensors=FILE.tensors | huge))
    broken, rule = (Rounds(capacity=100, asked=[90, 90], model=policy) for policy in (model, model.rule))
    assert broken.run() == rule.run()
    assert (broken.last.decided_by, broken.last.fallback) == ("Rule", Fallback.NOT_FINITE)
    assert (rule.last.decided_by, rule.last.fallback) == ("Rule", None)


def test_a_model_whose_rule_fails_too_falls_back_to_max_min():
    constants = {mode: own._replace(line=np.nan) for mode, own in FORMAT_2.rule.constants.items()}
    rounds = Rounds(
        capacity=100,
        asked=[90, 90],
        model=replace(FORMAT_2, rule=replace(FORMAT_2.rule, constants=constants)),
    )
    assert rounds.run() == [50, 50]
    assert (rounds.last.decided_by, rounds.last.fallback) == ("MaxMin", Fallback.NOT_FINITE)


def test_each_policy_has_real_authority():
    def granted(**outputs):
        networks = {name: always(getattr(FORMAT_2, name), *values) for name, values in outputs.items()}
        model = replace(FORMAT_2, **networks)
        rounds = Rounds(capacity=100, asked=[90, 70], quota=[30, 70], used=[30, 5], model=model)
        return rounds.run()[0] - 30

    bold, eager = (9, -9), (-9, 9, 0)
    assert granted(factor=bold, allocation=eager) > 30
    assert granted(factor=(-9, 0), allocation=eager) == granted(factor=bold, allocation=(9, -9, 0)) == 0


def test_the_networks_of_the_third_format_choose_the_room_that_is_kept_from_loans():
    def room_to_lend(kept):
        model = replace(FORMAT_3, factor=always(FORMAT_3.factor, 0, 0, kept))
        limits = Limits(lending=Lending())
        rounds = Rounds(
            capacity=100, asked=[90, 60], quota=[20, 60], used=[20, 5], model=model, limits=limits
        )
        rounds.run()
        return rounds.last.room_to_lend[0]

    assert room_to_lend(9) < room_to_lend(-9) == pytest.approx(100 - 25 - 6)  # what the guard keeps


def test_ties_share_a_rank_and_absent_tenants_have_none():
    values, among = np.array([[5.0], [1], [5], [0], [9]]), np.array([[1], [1], [1], [0], [1]], dtype=bool)
    assert (4 * ranks(values, among))[:, 0].tolist() == [2, 0.5, 2, 0, 3.5]


def test_neighbours_are_the_nearest_in_deployment():
    deployed = np.array([[40.0], [10], [30], [20], [50], [60], [35]])
    asking = deployed != 35
    means = neighbours_mean(deployed[None].astype(np.float32), deployed, asking)[0, :, 0]
    assert means[:3].tolist() == [(20 + 30 + 50 + 60) / 4, (20 + 30) / 2, (10 + 20 + 40 + 50) / 4]
