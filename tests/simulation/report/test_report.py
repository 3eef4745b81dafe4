import base64
import io
import json
import re
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
import yaml
from matplotlib.colors import to_rgba
from matplotlib.image import imread
from typer.testing import CliRunner

from plimsoll_cli.main import app
from plimsoll_simulation.placement import AUTOSCALERS, replay_policy
from plimsoll_simulation.report import features, pictures
from plimsoll_simulation.report.workloads import namespaces
from plimsoll_traces import read_placement, write_placement
from plimsoll_traces.composing import PlacementRecipe, compose_placement
from tests.traces.samples import PLACEMENT, QUOTA, write_tables

MARKUP = "<script>alert(1)</script>$x^"
RECORDED = Path(__file__).parents[2] / "traces" / "format-1"
CHART = Path(__file__).parents[3] / "charts" / "plimsoll"
PADDED = PlacementRecipe(nodes=8, days=3, step=3600, request=3, load=0.25, job_share=0)


class Page(HTMLParser):
    def __init__(self, path, stdout):
        super().__init__()
        self.stdout, self.tags, self.links, self.text = stdout, [], [], ""
        self.headlines, self.code, self.rows, self._inside = [], [], [], None
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]
        if tag == "tr":
            self.rows.append([])
        if tag in ("h1", "pre", "th", "td"):
            self._inside = {"h1": self.headlines, "pre": self.code}.get(tag, self.rows and self.rows[-1])
            self._inside.append("")

    def handle_endtag(self, tag):
        if tag in ("h1", "pre", "th", "td"):
            self._inside = None

    def handle_data(self, data):
        self.text += data
        if self._inside:
            self._inside[-1] += data

    def row(self, label):
        return next([cell for cell in row[1:] if cell] for row in self.rows if row[0] == label)


def report(kind, trace, tmp_path, *flags):
    command = ["evaluate", kind, str(trace), f"--report={tmp_path}/page.html", *flags]
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return Page(tmp_path / "page.html", result.stdout)


def page_of(trace, tmp_path, *flags):
    write_placement(tmp_path / "trace", trace)
    return report("placement", tmp_path / "trace", tmp_path, *flags)


@pytest.fixture(scope="module")
def padded():
    return replace(compose_placement(PADDED), autoscaler="karpenter")


@pytest.fixture(scope="module")
def page(padded, tmp_path_factory):
    return page_of(padded, tmp_path_factory.mktemp("padded"), "--json", "--core-price=0.05")


@pytest.mark.parametrize("kind", ["placement", "quota"])
def test_the_page_of_a_recording_has_three_answers_first_and_needs_no_other_file(kind, tmp_path):
    page = report(kind, RECORDED, tmp_path)
    assert [tag for tag in page.tags if tag in ("h1", "h2")][:4] == ["h1", "h1", "h1", "h2"]
    assert "The cluster really had" in page.text
    assert [link[:14] for link in page.links] == ["data:image/png"] * 2


def test_the_headlines_give_both_amounts_from_the_replays(page):
    figures = json.loads(page.stdout)
    chosen = features.worth_turning_on(figures, autoscaled=True)
    assert "sizing" in chosen
    stock, ours = figures["default"], figures[chosen]
    cost, heat = page.headlines
    numbers = [float(number.replace(",", "")) for number in re.findall(r"\d[\d,]*(?:\.\d+)?", cost)]
    wanted = [ours["cores"], stock["cores"], ours["nodes"], stock["nodes"], stock["cost"] - ours["cost"]]
    assert numbers == pytest.approx(wanted, rel=0.02)
    assert f"from {stock['hot_pods']:.2f}% to {ours['hot_pods']:.2f}%" in heat


def test_the_table_adds_a_feature_at_a_time_with_what_it_disturbs(page):
    labels = [row[0] for row in page.rows]
    first = labels.index("Plimsoll: placing")
    assert labels[first + 1 : first + 4] == ["+ packing", "+ sizing", "+ moves"]
    for label, name in (("+ sizing", "irl+pack+sizing"), ("Bin packing with VPA", "vpa+packed")):
        figures = json.loads(page.stdout)[name]
        assert page.row(label)[-2:] == [f"{figures['moves']:.2f}", f"{figures['resizes']:.2f}"]


def test_every_workload_has_its_advice(page, padded):
    pods = padded.pods
    workloads = {f"{n}/{w} {k}" for n, w, k in zip(pods.namespace, pods.workload, pods.kind, strict=True)}
    assert workloads <= {row[0] for row in page.rows}


def test_the_page_ends_with_values_that_the_chart_knows(page):
    values, labels = yaml.safe_load(page.code[0]), page.code[1]
    assert (values["placement"]["goal"], values["sizing"]["enabled"]) == ("pack", True)
    known = yaml.safe_load((CHART / "values.yaml").read_text())
    for job, settings in values.items():
        assert all(type(value) is type(known[job][key]) for key, value in settings.items())
    assert re.search(r"kubectl label namespace team-\d+ plimsoll.dev/sizing=enabled", labels)


def test_no_saving_is_counted_where_an_hpa_scales_on_cpu(padded, tmp_path):
    targets = np.tile([0.7, 0], (len(padded.pods), 1))
    page = page_of(replace(padded, pods=replace(padded.pods, hpa_target=targets)), tmp_path)
    cores = {label: float(page.row(label)[0]) for label in ("+ packing", "+ sizing")}
    assert cores["+ sizing"] > 0.95 * cores["+ packing"]
    assert "an HPA scales on it" in page.text


def test_the_flag_overrides_the_recorded_autoscaler(padded, tmp_path):
    page = page_of(padded, tmp_path, "--autoscaler=none")
    assert "with no node autoscaler" in page.text and "overrode it" in page.text
    assert "pack" not in page.stdout + page.code[0]


@pytest.mark.parametrize(
    ("kind", "tables", "name"), [("placement", PLACEMENT, "shop"), ("quota", QUOTA, "red")]
)
def test_a_name_stays_text_and_out_of_commands(tmp_path, kind, tables, name):
    tables = {table: text.replace(name, MARKUP) for table, text in tables.items()}
    page = report(kind, write_tables(tmp_path / "trace", tables), tmp_path)
    assert MARKUP in page.text
    assert "script" not in page.tags + re.findall("script", "".join(page.code))


def test_a_heat_map_is_red_for_the_hot_time_and_folds_absent_nodes_away():
    trace = compose_placement(PlacementRecipe(nodes=8, days=0.5, step=900, load=0.7))
    result = replay_policy(trace, "default", autoscaler=AUTOSCALERS["karpenter"], warm_up=0)
    shares = pictures.heat(result)
    data = pictures.heat_map(shares, shares.shape[1]).partition(",")[2]
    picture = imread(io.BytesIO(base64.b64decode(data)))
    red, absent = (
        np.isclose(picture, to_rgba(colour), atol=0.01).all(axis=2)
        for colour in (pictures.HOT_COLOUR, pictures.ABSENT)
    )
    assert red.sum() == (result.load > result.trace.nodes.capacity * [0.85, 0.9]).any(axis=2).sum() > 0
    assert (~absent).sum(axis=0).tolist() == result.up.sum(axis=1).tolist()
    assert len(picture) == result.up.sum(axis=1).max() < len(result.trace.nodes)


def test_namespaces_are_ranked_by_the_cores_that_they_request_and_do_not_use(tmp_path):
    found = namespaces(read_placement(write_tables(tmp_path, PLACEMENT)))
    assert [each.name for each in found] == ["data", "shop"]
    amounts = [3 * size.cpu for each in found for size in (each.requested, each.used)]
    assert amounts == pytest.approx([2.5, 2.1, 1.5, 2.125])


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
    page = report("quota", folder, tmp_path)
    assert "No verdict: this trace looks wrong. Capacity for cpu" in page.text
    assert "millicores" in page.text


def test_nodes_in_millicores_get_their_cause_in_place_of_a_verdict(tmp_path):
    nodes = PLACEMENT["nodes"].replace(",4,", ",4000,").replace(",7.5,", ",7500,")
    page = report("placement", write_tables(tmp_path / "trace", PLACEMENT, nodes=nodes), tmp_path)
    assert "No verdict: this trace looks wrong. Nodes have 1,000 cores or more" in page.text
