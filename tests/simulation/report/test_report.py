import base64
import io
import json
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from matplotlib.colors import to_rgba
from matplotlib.image import imread
from typer.testing import CliRunner

from plimsoll_cli.main import app
from plimsoll_simulation.placement import replay, scheduler
from plimsoll_simulation.report import pictures, placement, quota, savings
from plimsoll_simulation.report.workloads import misfits
from plimsoll_traces import FOREVER, read_placement
from plimsoll_traces.composing import PlacementRecipe, compose_placement
from tests.traces.samples import PLACEMENT, QUOTA, write_tables

MARKUP = "<script>alert(1)</script>$x^"
RECORDED = Path(__file__).parents[2] / "traces" / "format-1"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def report(kind, trace, tmp_path, *flags):
    command = ["evaluate", kind, str(trace), "--json", f"--report={tmp_path}/page.html", *flags]
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout), Page(tmp_path / "page.html")


def run(trace, policy, warm_up):
    return replay(trace, scheduler(policy), warm_up=warm_up)


def test_the_page_of_a_recording_has_both_answers_first_and_needs_no_other_file(tmp_path):
    figures, page = report("placement", RECORDED, tmp_path)
    assert [tag for tag in page.tags if tag in ("h1", "h2")][:3] == ["h1", "h1", "h2"]
    assert "As it was" in page.text
    assert len(page.links) == len(figures)  # a heat map for each policy
    assert all(link.startswith("data:image/png") for link in page.links)


def test_the_page_shows_the_replays_figures_and_adds_the_baseline(tmp_path):
    usage = PLACEMENT["usage"].replace("600,0.75", "600,9")
    figures, page = report(
        "placement", write_tables(tmp_path / "trace", PLACEMENT, usage=usage), tmp_path, "--policy=irl"
    )
    assert figures["irl"]["hot_pods"] > 0
    assert f"Under Plimsoll it is {figures['irl']['hot_pods']:.2f}%" in page.text
    assert "Stock scheduler" in page.text


@pytest.mark.parametrize(
    ("kind", "tables", "name"), [("placement", PLACEMENT, "shop"), ("quota", QUOTA, "red")]
)
def test_a_name_stays_text(tmp_path, kind, tables, name):
    tables = {table: text.replace(name, MARKUP) for table, text in tables.items()}
    _, page = report(kind, write_tables(tmp_path / "trace", tables), tmp_path)
    assert MARKUP in page.text
    assert "script" not in page.tags


def test_the_red_of_a_heat_map_is_the_hot_time():
    trace = compose_placement(PlacementRecipe(nodes=8, days=0.5, step=900, load=0.7))
    load = run(trace, "default", 0).load
    result = replace(replay(trace, scheduler("default")), load=load)
    picture = imread(io.BytesIO(base64.b64decode(pictures.heat_map(result, 0).partition(",")[2])))
    red = np.isclose(picture, to_rgba(pictures.HOT_COLOUR), atol=0.01).all(axis=2)
    assert red.sum() == (load > trace.nodes.capacity * [0.85, 0.9]).any(axis=2).sum() > 0


def test_workloads_are_ranked_by_the_gap_between_requests_and_usage(tmp_path):
    found = misfits(read_placement(write_tables(tmp_path, PLACEMENT)), 0)
    assert [(workload.name, workload.request, workload.peak) for workload in found] == [
        ("shop/web", 0.5, 1.125),
        ("data/sum", 1.25, 2),
    ]
    assert [workload.excess for workload in found] == pytest.approx([(1.5 - 2.125) / 3, (2.5 - 2.1) / 3])


@pytest.mark.parametrize("busiest_day_only", [False, True])
def test_the_nodes_said_to_be_saved_can_really_go(monkeypatch, busiest_day_only):
    monkeypatch.setattr(savings, "_WHOLE_TRACE_PODS", 0 if busiest_day_only else 10**6)
    trace = compose_placement(PlacementRecipe(nodes=16, days=2.5, step=3600, load=0.08, job_share=0))
    results, tried = {"default": run(trace, "default", 86_400)}, {}

    def remembering(variant, policy, warm_up):
        tried[policy, 16 - variant.nodes_up(0).sum()] = result = run(variant, policy, warm_up)
        return result

    found = savings.find_savings(trace, results, "default", remembering)
    bar, saved = tried.get(("default", 0), results["default"]), found.by_policy["irl"].nodes
    assert (0 < saved < 16, found.busiest_day_only) == (True, busiest_day_only)
    for measure in ("hot_pods", "pending"):
        assert tried["irl", saved].measures[measure] <= bar.measures[measure] + savings.TOLERANCE


def test_no_saving_is_claimed_for_an_autoscaled_cluster():
    trace = compose_placement(PlacementRecipe(nodes=4, days=0.5, step=3600))
    trace = replace(trace, nodes=replace(trace.nodes, ended=np.array([FOREVER] * 3 + [21_600])))
    assert savings.find_savings(trace, {}, "default", run) is None


@pytest.mark.parametrize(
    ("was", "ours", "waiting", "peer", "helps", "words"),
    [
        (8, 2, 0, 3, True, "cut time on hot nodes by 75%"),
        (8, 2, 0, 1, True, "“Trimaran (model)” does better here"),
        (0.05, 0, 0, 0, False, "would not help"),
        (0, 50, 0, 0, False, "make hot nodes worse"),
        (8, 7.5, 0, 9, False, "would not help"),
        (8, 2, 4, 3, False, "more pods would wait"),
    ],
)
def test_the_verdict_on_placement_admits_when_it_would_not_help(was, ours, waiting, peer, helps, words):
    figures = {"recorded": (was, 0), "irl": (ours, waiting), "trimaran": (peer, 0)}
    found = placement.verdict(
        {name: {"hot_pods": hot, "pending": wait} for name, (hot, wait) in figures.items()}, "recorded"
    )
    assert (found.helps, words in found.headline + found.detail) == (helps, True)


@pytest.mark.parametrize(
    ("was", "ours", "helps", "words"),
    [
        ((60, 0, 0.5), (90, 0.5, 0.9), True, "serve 90.0% of demand, up from 60.0%"),
        ((60, 0, 0.5), (99, 4, 0.9), False, "promise more quota than this pool can keep"),
        ((100, 0, 2), (99.5, 0, 1), True, "50% less idle quota"),
        ((100, 0, 2), (90, 0, 1), False, "would not help"),
        ((100, 1.1, 2), (40, 0, 1), False, "would serve less demand"),
        ((100, 20, 2), (93, 0, 1), True, "stop the pool being overrun"),
        ((100, 0, 0.1), (100, 0, 0.1), False, "would not help"),
    ],
)
def test_the_verdict_on_quota_admits_when_it_would_not_help(was, ours, helps, words):
    was, ours = (
        {"cpu": dict(zip(("served", "overrun", "idle_quota"), row, strict=True))} for row in (was, ours)
    )
    found = quota.verdict(ours, was, "As it was")
    assert (found.helps, words in found.headline) == (helps, True)


def test_a_table_of_the_trace_is_not_overwritten(tmp_path):
    command = [
        "evaluate",
        "placement",
        str(write_tables(tmp_path, PLACEMENT)),
        f"--decisions={tmp_path}/pods.csv",
    ]
    assert CliRunner().invoke(app, command).exit_code == 1
    assert (tmp_path / "pods.csv").read_text() == PLACEMENT["pods"]


def test_a_quota_trace_in_two_units_gets_its_cause_in_place_of_a_verdict(tmp_path):
    folder = write_tables(tmp_path / "trace", QUOTA, capacity="time,resource,capacity\n0,cpu,40000\n")
    _, page = report("quota", folder, tmp_path)
    assert "No verdict: this trace looks wrong. Capacity for cpu" in page.text
    assert "millicores" in page.text


def test_nodes_in_millicores_get_their_cause_in_place_of_a_verdict(tmp_path):
    nodes = PLACEMENT["nodes"].replace(",4,", ",4000,").replace(",7.5,", ",7500,")
    _, page = report("placement", write_tables(tmp_path / "trace", PLACEMENT, nodes=nodes), tmp_path)
    assert "No verdict: this trace looks wrong. Nodes have 1,000 cores or more" in page.text
