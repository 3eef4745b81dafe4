import json

import numpy as np
import pytest
from typer.testing import CliRunner

from plimsoll_cli.main import app
from plimsoll_simulation.placement import AUTOSCALERS, replay_policies, replay_policy
from plimsoll_traces import write_placement
from plimsoll_traces.composing import PlacementRecipe, compose_placement
from tests.simulation.placement.tiny import tiny

WEB = {"kind": "Deployment", "workload": "web"}


@pytest.fixture(scope="module")
def padded():
    return compose_placement(PlacementRecipe(nodes=8, days=1.25, step=1800, request=3, load=0.3))


@pytest.fixture(scope="module")
def evaluate(padded, tmp_path_factory):
    folder = tmp_path_factory.mktemp("padded") / "trace"
    write_placement(folder, padded)
    return lambda *flags: CliRunner().invoke(app, ["evaluate", "placement", str(folder), *flags])


@pytest.mark.parametrize("policy", ["default+vpa", "default+sizing", "irl+pack+sizing"])
def test_a_padded_pod_is_sized_in_place_and_at_admission_unless_an_hpa_scales_it(policy):
    padded = WEB | {"request": 2, "uses": 0.2}
    trace = tiny([padded, padded | {"first": 319}, padded | {"workload": "api", "hpa": 0.7}], steps=320)
    result = replay_policy(trace, policy, warm_up=0)
    running, new, scaled = result.requests[:, 0]
    assert 0.2 < running < 0.5 and 0.2 < new < 0.5
    assert scaled == 2
    assert result.measures["resizes"] > 0


def test_vpa_asks_for_the_ninetieth_percentile_and_a_margin():
    trace = tiny(
        [WEB | {"uses": 1}] * 8 + [WEB | {"uses": 2, "request": 0}] * 2 + [WEB | {"first": 9}],
        nodes=3,
        steps=10,
    )
    assert 2 * 1.15 <= replay_policy(trace, "default+vpa").requests[-1, 0] <= 2 * 1.15 * 1.06


@pytest.mark.parametrize("policy", ["koordinator+descheduler", "irl+moves"])
@pytest.mark.parametrize(("kind", "moved"), [("Deployment", 1), ("Job", 0)])
def test_one_replica_leaves_a_hot_node_and_no_job_does(policy, kind, moved):
    trace = tiny([WEB | {"kind": kind, "uses": 3.2, "node": 0}] * 3, nodes=2, steps=30)
    result = replay_policy(trace, policy, warm_up=0)
    assert result.decisions[3:, 1].tolist() == [1] * moved
    assert result.load[-1, 0, 0] == pytest.approx(3.2 * (3 - moved))


def test_policies_replayed_side_by_side_decide_as_they_do_alone(padded):
    names, heard, options = ["lpv+pack+sizing", "packed"], {}, {"autoscaler": AUTOSCALERS["karpenter"]}
    together = replay_policies(padded, names, progress=heard.__setitem__, **options)
    assert heard == dict.fromkeys(names, padded.steps)
    for name in names:
        alone = replay_policy(padded, name, **options)
        assert np.array_equal(together[name].decisions, alone.decisions)
        assert together[name].trace is alone.trace


def test_the_command_prices_what_the_autoscaler_provisions(evaluate, tmp_path):
    flags = ["--autoscaler=karpenter", "--core-price=0.04", "--gib-price=0.005", "--json"]
    result = evaluate(*flags, f"--decisions={tmp_path}/log.csv", f"--report={tmp_path}/page.html")
    assert result.exit_code == 0, result.output
    figures = json.loads(result.stdout)
    ours, stock = figures["irl+pack+sizing+moves"], figures["default"]
    assert ours["cores"] < 0.8 * stock["cores"]
    assert ours["cost"] == pytest.approx(730 * (0.04 * ours["cores"] + 0.005 * ours["memory_gib"]))
    assert "autoscaled-0" in (tmp_path / "log.csv").read_text()


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--policy=sizing", "choose from"),
        ("--policy=default+pack", "need irl or lpv"),
        ("--policy=irl+vpa+sizing", "not both"),
        ("--autoscaler=keda", "keda"),
        ("--core-price=-1", "a price"),
        ("--gib-price=nan", "a price"),
    ],
)
def test_the_command_names_what_is_wrong_with_a_flag(evaluate, flag, cause):
    result = evaluate(flag)
    assert result.exit_code and cause in result.stderr
