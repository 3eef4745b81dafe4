import csv
import json
import math

import pytest
import yaml
from typer.testing import CliRunner

from plimsoll_cli.explain.size import sentences
from plimsoll_cli.main import app
from plimsoll_cli.sizes.findings import Findings
from plimsoll_cli.sizes.records import as_csv, as_json
from plimsoll_cli.sizes.tables import as_table
from plimsoll_kube.objects.quantities import amount
from plimsoll_kube.savings.accounts import Nodes
from plimsoll_policy.savings.prices import Prices
from plimsoll_policy.sizing import Size
from tests.savings.samples import NEEDED, container, entry
from tests.traces.samples import PLACEMENT, write_tables

GIB, HOUR = 2**30, 3600
HEADER = "name,namespace,created,kind,workload,ended,cpu_request,memory_request,cpu_limit,memory_limit\n"
RELEASED_FIELDS = (
    "namespace,kind,workload,container,pods,written_cores,written_memory_bytes,used_cores,used_memory_bytes,"
    "advised_cores,advised_memory_bytes,sized_cores,sized_memory_bytes,saved_cores,saved_memory_bytes,"
    "why_not_sized"
)
WAITING = {
    "waitingPods": 3,
    "waiting": [{"pod": "web-1", "since": "2027-01-01T00:00:00Z", "reason": "Room", "message": "It waits."}],
}


def write_trace(folder, hours, cores=lambda hour: 0.2):
    """Two replicas, a Guaranteed database, and a job that ran once."""
    end = hours * HOUR
    pods = {
        "web-1": f"Deployment,web,{end},2,{GIB},0,0",
        "web-2": f"Deployment,web,{end},2,{GIB},0,0",
        "db-0": f"StatefulSet,db,{end},1.5,{GIB},1.5,{GIB}",
        "brief": f"Job,sum,{HOUR},1,{GIB},0,0",
    }
    usage = "pod,time,cpu,memory\n" + "".join(
        f"{name},{HOUR * hour},{cores(hour % 24)},{GIB // 4}\n"
        for name in pods
        for hour in range(1 if name == "brief" else hours)
    )
    listed = HEADER + "".join(f"{name},shop,0,{rest}\n" for name, rest in pods.items())
    return write_tables(folder, PLACEMENT, pods=listed, usage=usage)


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    return write_trace(tmp_path_factory.mktemp("trace"), 30)


def sizes(*arguments):
    return CliRunner().invoke(app, ["sizes", *map(str, arguments)])


def test_only_what_can_be_sized_counts_as_saved(trace):
    found = json.loads(sizes("--trace", trace, "--output", "json").stdout)
    rows = {row["workload"]: row for row in found["containers"]}
    assert {name: row["why_not_sized"] for name, row in rows.items()} == {
        "web": "",
        "db": "Guaranteed",
        "sum": "Learning",
    }
    assert 0.2 < rows["web"]["advised_cores"] < 0.5 and rows["db"]["advised_cores"] < 0.5
    assert found["totals"]["saved_cores"] == pytest.approx(2 * (2 - rows["web"]["sized_cores"]))
    assert f"saves {found['totals']['saved_cores']:.1f} of 5.5 cores" in sizes("--trace", trace).stdout


def test_the_released_fields_come_first_even_without_rows(trace):
    for by in ("container", "workload", "namespace", "reason"):
        full, empty = (
            sizes("--trace", trace, "-n", name, "-o", "csv", "--by", by) for name in ("shop", "shopp")
        )
        assert empty.stdout.splitlines() == full.stdout.splitlines()[:1]
        assert full.stdout.startswith(RELEASED_FIELDS) == (by == "container")


def test_an_idle_pod_does_not_read_as_unmeasured(tmp_path):
    assert " 1m/256Mi " in sizes("--trace", write_trace(tmp_path, 2, lambda _: 0.0001)).stdout


def test_a_misspelt_namespace_is_named_and_gets_no_total(trace):
    result = sizes("--trace", trace, "-n", "shopp")
    assert result.stdout == "" and "no workload in namespace shopp" in result.stderr


@pytest.mark.parametrize("hours", [8 * 24, 8 * 24 + 12])
def test_a_patch_covers_the_day_whether_it_is_made_at_midnight_or_at_noon(tmp_path, hours):
    week = write_trace(tmp_path, hours, lambda hour: 1.0 if 9 <= hour < 17 else 0.1)
    (patch,) = yaml.safe_load(sizes("--trace", week, "-o", "kustomize").stdout)["patches"]
    cpu, memory = yaml.safe_load(patch["patch"])
    assert patch["target"] == {"kind": "Deployment", "name": "web"} and memory["path"].endswith("/memory")
    assert 1.1 <= amount(cpu["value"]) < 1.6


def test_no_patch_is_made_before_a_week_has_been_seen(trace):
    result = sizes("--trace", trace, "-o", "kustomize")
    assert (
        yaml.safe_load(result.stdout)["patches"] == [] and "web: its requests are left out" in result.stderr
    )


def test_money_comes_in_three_parts_beside_the_cost_of_the_nodes():
    entries = [
        entry(container(current=NEEDED), name="sized"),
        entry(name="unlabelled", pods=2, reasons=["NotLabelled"]),
        entry(container(kept={"cpu": "HPA"}), name="scaled", namespace="bank", pods=8, reasons=["HPA"]),
    ]
    findings = Findings(entries=entries, prices=Prices(core=0.1), nodes=Nodes(2, Size(32, 128 * GIB)))
    found = json.loads(as_json(findings, "namespace"))
    money = [found["totals"][f"{part}_monthly"] for part in ("saved_now", "ready", "held_back")]
    assert money == [7 * 73, 3.5 * 73, 14 * 73] and found["nodes"]["monthly"] == 32 * 73
    assert [each["namespace"] for each in found["namespaces"]] == ["bank", "shop"]
    for by in ("container", "workload", "namespace", "reason"):
        text = as_table(findings, by)
        assert all(
            each in text for each in ("1,022.00", "2,336.00", "only when nodes go", "Label the namespace")
        )


def test_under_an_hpa_the_advice_is_what_plimsoll_would_do_and_the_reason_is_the_lasting_one():
    scaled = entry(container(kept={"cpu": "HPA"}), reasons=["HPA", "NotLabelled"])
    (row,) = json.loads(as_json(Findings(entries=[scaled]), "container"))["containers"]
    assert (row["advised_cores"], row["sized_cores"], row["saved_cores"], row["why_not_sized"]) == (
        2,
        2,
        0,
        "HPA",
    )


def test_rows_add_up_to_the_effective_saving():
    held = entry(container(), container("proxy"), initContainers=[{"name": "i", "written": {"cpu": "3"}}])
    found = json.loads(as_json(Findings(entries=[held]), "container"))
    assert math.fsum(row["saved_cores"] for row in found["containers"]) == found["totals"]["saved_cores"] == 4


def test_a_pod_that_waits_for_its_room_shows_its_present_request_and_what_it_waits_for():
    findings = Findings(entries=[entry(container(current=NEEDED), reasons=["NotLabelled"], sizing=WAITING)])
    (row,) = json.loads(as_json(findings, "container"))["containers"]
    assert (row["current_cores"], row["waiting_for"]) == (0.25, "It waits.")
    assert "shop/Deployment/web  3     It waits." in as_table(findings, "container")


def test_a_rise_does_not_read_as_a_range():
    short = entry(container(written={"cpu": "100m", "memory": "1Gi"}), pods=10)
    assert "adds 1.5 cores to the 1.0 written" in as_table(Findings(entries=[short]), "container")


def test_a_name_is_no_formula_in_a_spreadsheet_and_no_escape_in_a_terminal():
    findings = Findings(entries=[entry(name="=cmd()\x1b[2J")])
    (read,) = csv.DictReader(as_csv(findings, "container").splitlines())
    assert read["workload"].startswith("'=cmd()") and "\x1b" not in as_table(findings, "container")


def test_a_size_is_explained_in_three_sentences():
    assert sentences(entry(container(current=NEEDED)).outlook) == [
        "Its 4 pods request, on average, 250m of CPU and 256Mi of memory,"
        " where 2 cores and 1Gi of memory were written.",
        "A pod uses 200m of CPU on average:"
        " the request covers the CPU that is forecast for the coming hours.",
        "It uses 200Mi of memory at its peak:"
        " the request covers the most memory that it used in the last eight days.",
    ]
    _, cpu, memory = sentences(entry(container(kept={"cpu": "HPA"}), reasons=["HPA", "NotLabelled"]).outlook)
    assert "an HPA scales" in cpu and "is not labelled" in memory
    assert "is not labelled" in sentences(entry(reasons=["NotLabelled"]).outlook)[2]
    assert sentences(entry(container(current=NEEDED), sizing=WAITING).outlook)[2] == "It waits."


def test_a_mistake_gets_one_line(tmp_path):
    kubeconfig = tmp_path / "none"
    for arguments in (
        ("--trace", tmp_path / "none"),
        ("--kubeconfig", kubeconfig),
        ("--kubeconfig", kubeconfig, "-n", "A"),
    ):
        result = sizes(*arguments)
        assert (
            result.exit_code == 1 and result.stderr.startswith("error: ") and result.stderr.count("\n") == 1
        )
