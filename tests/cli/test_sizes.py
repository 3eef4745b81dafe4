import csv
import json

import pytest
import yaml
from typer.testing import CliRunner

from plimsoll_cli.main import app
from plimsoll_cli.sizes.formats import as_csv, as_table
from plimsoll_cli.sizes.patchable import patchable
from plimsoll_cli.sizes.rows import Row
from plimsoll_policy.sizing import Size
from tests.traces.samples import PLACEMENT, write_tables

GIB, STEPS = 2**30, 48
PODS = {  # kind, workload, end, requests and limits
    "web-1": f"Deployment,web,{STEPS * 300},2,{GIB},0,0",
    "web-2": f"Deployment,web,{STEPS * 300},2,{GIB},0,0",
    "db-0": f"StatefulSet,db,{STEPS * 300},1,{GIB},1,{GIB}",
    "brief": f"Job,sum,600,1,{GIB},0,0",
}


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    pods = "name,namespace,created,kind,workload,ended,cpu_request,memory_request,cpu_limit,memory_limit\n"
    pods += "".join(f"{name},shop,0,{rest}\n" for name, rest in PODS.items())
    usage = "pod,time,cpu,memory\n" + "".join(
        f"{name},{300 * step},0.2,{GIB // 4}\n"
        for name in PODS
        for step in range(2 if name == "brief" else STEPS)
    )
    return write_tables(tmp_path_factory.mktemp("trace"), PLACEMENT, pods=pods, usage=usage)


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
    assert found["totals"]["saved_cores"] == pytest.approx(2 * (2 - rows["web"]["advised_cores"]))
    assert f"saves {found['totals']['saved_cores']:.1f} of 5.0 cores" in sizes("--trace", trace).stdout


def test_an_idle_pod_does_not_read_as_unmeasured(tmp_path):
    pods = "name,namespace,created,kind,workload,ended,cpu_request,memory_request,cpu_limit,memory_limit\n"
    pods += f"web-1,shop,0,Deployment,web,600,2,{GIB},0,0\n"
    usage = f"pod,time,cpu,memory\nweb-1,0,0.0001,{GIB // 4}\nweb-1,300,0.0001,{GIB // 4}\n"
    assert " 1m/256Mi " in sizes("--trace", write_tables(tmp_path, PLACEMENT, pods=pods, usage=usage)).stdout


def test_a_rise_does_not_read_as_a_range():
    row = Row("shop", "Job", "sum", "app", 2, Size(1), Size(), Size(3), Size(3), "", ("Job", "sum"))
    assert "adds 4.0 cores to the 2.0 written" in as_table([row])


def test_a_misspelt_namespace_is_named_and_gets_no_total(trace):
    result = sizes("--trace", trace, "-n", "shopp")
    assert result.stdout == "" and "no workload in namespace shopp" in result.stderr


def test_a_name_is_no_formula_in_a_spreadsheet():
    row = Row("shop", "Named", "=cmd()", "app", 2, Size(1), Size(), Size(3), Size(3), "", ("Pod", "a"))
    (read,) = csv.DictReader(as_csv([row]).splitlines())
    assert (read["workload"], read["saved_cores"]) == ("'=cmd()", "-4")


def test_patches_cover_only_what_changes(trace):
    (patch,) = yaml.safe_load(sizes("--trace", trace, "-o", "kustomize").stdout)["patches"]
    assert patch["target"] == {"kind": "Deployment", "name": "web"}
    assert [step["path"].rpartition("/")[2] for step in yaml.safe_load(patch["patch"])] == ["cpu", "memory"]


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


@pytest.mark.parametrize(
    ("rule", "cores"),
    [
        ({}, 0.25),
        ({"type": "Container", "min": {"cpu": "500m"}}, 0.5),
        ({"type": "Container", "maxLimitRequestRatio": {"cpu": "4"}}, 1.001),
        ({"type": "Pod", "min": {"cpu": "3"}}, 2),
    ],
)
async def test_a_patch_leaves_out_injected_sidecars_and_keeps_to_limit_ranges(rule, cores):
    class Api:
        async def list(self, path):
            spec = {
                "/api/v1/namespaces/shop/limitranges": {"limits": [rule]},
                "/apis/apps/v1/namespaces/shop/deployments": {
                    "template": {"spec": {"containers": [{"name": "app"}]}}
                },
            }[path]
            return [{"metadata": {"namespace": "shop", "name": "web"}, "spec": spec}]

    web, advised = ("Deployment", "web"), Size(0.25)
    rows = [
        Row("shop", *web, name, 2, Size(2), Size(), advised, advised, "", web, limit=Size(4))
        for name in ("app", "istio-proxy")
    ]
    assert [row.sized.cpu for row in await patchable(Api(), rows, "shop")] == [cores, 2]
