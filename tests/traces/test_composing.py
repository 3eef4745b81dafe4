import json
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from plimsoll_cli.main import app
from plimsoll_traces import TraceError, read_placement, read_quota, write_placement, write_quota
from plimsoll_traces.composing import (
    PlacementRecipe,
    QuotaRecipe,
    compose_placement,
    compose_quota,
    read_demand_series,
    read_usage_series,
)
from tests.traces.samples import QUOTA, content, write_tables

SMALL = PlacementRecipe(nodes=8, days=2)
POOL = QuotaRecipe(
    days=6, tenants=10, resources=("cpu", "memory", "nvidia.com/gpu"), churn=0.4, capacity_swing=0.3
)


def test_a_seed_gives_one_trace_and_another_seed_another():
    first, again, other = (content(compose_placement(replace(SMALL, seed=seed))) for seed in (1, 1, 2))
    assert first == again != other
    assert (
        content(compose_quota(POOL))
        == content(compose_quota(POOL))
        != content(compose_quota(replace(POOL, seed=2)))
    )


@pytest.mark.parametrize(("load", "padding", "step"), [(0.3, 2.0, 300), (0.7, 0.8, 900), (0.5, 1.0, 15)])
def test_the_cluster_has_the_load_and_the_padding_asked_for(load, padding, step):
    recipe = PlacementRecipe(nodes=80, days=step / 900, load=load, request=padding, step=step)
    trace = compose_placement(recipe)
    assert trace.usage.demand[:, 0].sum() / trace.steps / trace.nodes.capacity[:, 0].sum() == pytest.approx(
        load, rel=0.06
    )
    lives = trace.last_step - trace.first_step
    assert np.array_equal(np.bincount(trace.usage.pod), lives)
    _, one_of_each = np.unique(trace.workload_id, return_index=True)
    used = np.bincount(trace.usage.pod, trace.usage.demand[:, 0]) / lives
    assert np.median((trace.pods.request[:, 0] / used)[one_of_each]) == pytest.approx(padding, rel=0.25)


def test_no_large_job_overloads_a_small_cluster():
    for seed in range(30):
        trace = compose_placement(PlacementRecipe(nodes=4, days=1, step=900, load=0.6, seed=seed))
        load = trace.usage.demand[:, 0].sum() / trace.steps / trace.nodes.capacity[:, 0].sum()
        assert load == pytest.approx(0.6, rel=0.04)


def test_zones_may_be_uneven_or_one():
    assert sorted(Counter(compose_placement(replace(SMALL, zones=(3, 1))).nodes.zone).values()) == [2, 6]
    assert len(set(compose_placement(replace(SMALL, zones=(1,))).nodes.zone)) == 1


def test_only_jobs_give_up_waiting():
    pods = compose_placement(replace(SMALL, priorities=True, max_wait=600)).pods
    assert np.array_equal(pods.max_wait == 600, pods.kind == "Job")
    assert len(set(pods.priority)) == 3


def test_tenants_ask_for_at_least_their_demand_and_nothing_while_away():
    trace = compose_quota(POOL)
    assert (trace.asked >= trace.demand).all()
    assert (~trace.present).any(axis=0).sum() == 4
    assert not trace.asked[~trace.present].any()
    assert len(np.unique(trace.capacity[:, 0])) > 1


def test_what_is_written_is_read_back(tmp_path):
    placement = compose_placement(replace(SMALL, priorities=True, max_wait=600))
    for name, trace, write, read in [
        ("composed", placement, write_placement, read_placement),
        ("window", placement.window(3600, 36_000), write_placement, read_placement),
        ("recorded", read_placement(Path(__file__).with_name("format-1")), write_placement, read_placement),
        ("pool", compose_quota(POOL), write_quota, read_quota),
    ]:
        write(tmp_path / name, trace)
        assert content(read(tmp_path / name), ()) == content(trace, ())


def test_a_window_keeps_each_pods_usage():
    trace = compose_placement(SMALL)
    window = trace.window(86_400, 90_000)
    for step in range(window.steps):
        (rows, demand), (old_rows, old_demand) = window.usage.at(step), trace.usage.at(288 + step)
        assert window.pods.name[rows].tolist() == trace.pods.name[old_rows].tolist()
        assert np.array_equal(demand, old_demand)


def test_another_trace_is_not_overwritten(tmp_path):
    with pytest.raises(TraceError, match="belongs to another trace"):
        write_quota(write_tables(tmp_path, QUOTA), compose_quota(POOL))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["capacity.csv", "tenants.csv"]


def test_held_out_series_are_apart_from_the_training_ones(tmp_path):
    rows = [f"w{number},{time},{number + 1},1" for number in range(12) for time in (0, 300, 900)]
    (tmp_path / "usage-google.csv").write_text("\n".join(["workload,time,cpu,memory", *rows]))
    series = read_usage_series(tmp_path / "usage-google.csv")
    train, held_out = (set(series.part(split).values) for split in ("train", "held-out"))
    assert (len(train), len(held_out), train | held_out) == (9, 3, set(series.values))
    provenance = compose_placement(replace(SMALL, split="train"), series).provenance
    assert "Google" in provenance.credit[0]
    assert provenance.recipe.items() >= {"source": "usage-google.csv", "split": "train", "seed": 1}.items()


def test_a_measured_demand_is_kept_and_reused_for_more_tenants(tmp_path):
    (tmp_path / "demand.csv").write_text("time,red,blue\n0,1,5\n900,2,6\n2700,4,8\n")
    series = read_demand_series(tmp_path / "demand.csv")
    assert compose_quota(QuotaRecipe(), series).demand[..., 0].T.tolist() == [[5, 6, 7, 8], [1, 2, 3, 4]]
    assert len(compose_quota(QuotaRecipe(tenants=5), series).tenants) == 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["placement", "--nodes", "0"], "nodes must be from 1"),
        (["placement", "--load", "nan"], "load must be from"),
        (["placement", "--zones", "a"], "--zones takes each zone's share"),
        (["placement", "--nodes", "50000", "--days", "300"], "over the limit"),
        (["quota", "missing.csv"], "cannot read missing.csv"),
    ],
)
def test_a_bad_recipe_is_refused_at_once(tmp_path, arguments, message):
    result = CliRunner().invoke(app, ["trace", "compose", *arguments, "--out", str(tmp_path / "out")])
    assert (result.exit_code, message in result.stderr, (tmp_path / "out").exists()) == (1, True, False)


def test_check_sums_up_what_compose_wrote(tmp_path):
    CliRunner().invoke(app, ["trace", "compose", "placement", "--nodes=4", "--days=1", f"--out={tmp_path}"])
    summary = json.loads(CliRunner().invoke(app, ["trace", "check", str(tmp_path), "--json"]).stdout)
    assert summary["placement"]["facts"]["nodes"] == "4 in 3 zones; 0 come or go"
    assert ["shorter than two days" in warning for warning in summary["placement"]["warnings"]] == [True]


def test_the_referee_reads_what_is_written(tmp_path, shared):
    write_placement(tmp_path / "placement", compose_placement(PlacementRecipe(nodes=4, days=1.2, step=1800)))
    write_quota(tmp_path / "quota", compose_quota(replace(POOL, days=3, step=7200)))
    for kind, peer, measure in [("placement", "default", "hot_pods"), ("quota", "max-min x1", "served")]:
        command = [sys.executable, shared / "referee" / f"{kind}.py", tmp_path / kind, "--json"]
        assert 0 <= json.loads(subprocess.check_output(command))[peer][measure] <= 100


def test_padded_memory_guaranteed_workloads_hpas_and_daemonsets_survive_a_round_trip(tmp_path):
    recipe = replace(SMALL, nodes=30, memory_request=2, guaranteed=0.3, hpa=0.5, daemonsets=2)
    write_placement(tmp_path, replace(compose_placement(recipe), autoscaler="karpenter"))
    trace = read_placement(tmp_path)
    pods, firsts = trace.pods, np.unique(trace.workload_id, return_index=True)[1]
    used = np.bincount(trace.usage.pod, trace.usage.demand[:, 1]) / np.bincount(trace.usage.pod)
    assert np.median((pods.request[:, 1] / used)[~trace.guaranteed]) == pytest.approx(2, rel=0.2)
    assert trace.guaranteed[firsts].mean() == pytest.approx(0.3, abs=0.1)
    free = ~trace.guaranteed & ~trace.pinned
    scaled = pods.hpa_target[:, 0] > 0
    assert set(pods.kind[scaled]) == {"Deployment"}
    assert trace.sizable.tolist() == np.column_stack([free & ~scaled, free]).tolist()
    assert np.bincount(pods.node[trace.pinned]).tolist() == [2] * 30
    assert trace.autoscaler == "karpenter"


def test_replicas_wander_around_their_workload_and_stay_under_their_limit():
    plain, moved = (compose_placement(replace(SMALL, wander=wander)) for wander in (0, 0.15))
    cores, limit = moved.usage.demand[:, 0], moved.pods.limit[moved.usage.pod, 0]
    busy = plain.usage.demand[:, 0] > 0.1
    factor = cores[busy] / plain.usage.demand[busy, 0]
    assert (factor.mean(), factor.std()) == pytest.approx((1, 0.15), abs=0.02)
    assert (cores <= limit)[limit > 0].all()


@pytest.mark.parametrize(
    ("flags", "warned"), [([], ""), (["--request=9"], "CPU"), (["--memory-request=9"], "Memory")]
)
def test_requests_that_exceed_the_cluster_get_a_warning(tmp_path, flags, warned):
    command = ["trace", "compose", "placement", f"--out={tmp_path}", "--nodes=8", "--days=1", "--load=0.25"]
    result = CliRunner().invoke(app, [*command, *flags])
    assert result.exit_code == 0
    assert [line.split()[1] for line in result.stderr.splitlines() if "exceed" in line] == warned.split()
