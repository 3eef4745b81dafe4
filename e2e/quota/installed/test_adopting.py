"""Quotas that were there first, and the command line."""

import json

import pytest
import yaml
from typer.testing import CliRunner

from e2e.quota.helpers import (
    CPU,
    FIXED,
    MAX_MIN,
    MEMORY,
    Team,
    condition,
    cores,
    eventually,
    kubectl,
    refusal,
)
from plimsoll_cli.main import app


@pytest.fixture
def plimsoll(sandbox):
    def run(*arguments, kubeconfig=sandbox.plane.kubeconfig):
        return CliRunner().invoke(
            app, ["quota", *arguments, f"--kubeconfig={kubeconfig}"], catch_exceptions=False
        )

    return run


def test_adopting_changes_no_quota_even_far_above_every_limit(new_pool, api, sandbox, plimsoll):
    pool = new_pool("10", **FIXED, perNamespace={"max": {CPU: "1"}})
    plain, doubled = pool.team(), pool.team()
    plain.give_quota({"cpu": "30", CPU: "40", "memory": "1.5Gi", "pods": "9", "nvidia.com/gpu": "1"})
    plain.give_quota({CPU: "500"}, "batch", scopes=["Terminating"])
    doubled.give_quota({CPU: "8"})
    doubled.give_quota({CPU: "20", "services": "3"}, "loose")
    quotas = [(plain, "compute"), (plain, "batch"), (doubled, "compute"), (doubled, "loose")]
    before = [team.hard(name) for team, name in quotas]

    result = plimsoll("adopt", f"--pool={pool.name}")
    kubectl(sandbox.plane, "apply", "--filename=-", stdin=result.stdout)

    assert "Prune=false" in result.stdout and "kustomize.toolkit.fluxcd.io/prune: disabled" in result.stdout
    assert f"Skipped {plain.name}/batch: it has scopes" in result.stderr
    assert [team.until(name=name)["phase"] for team, name in quotas if name != "batch"] == ["Granted"] * 3
    assert [team.hard(name) for team, name in quotas] == before
    assert "labels" not in api.get(f"{plain.path}/resourcequotas/batch")["metadata"]
    assert pool.until()["granted"][CPU] == "38"
    assert "There is no quota to adopt" in plimsoll("adopt", "-n", doubled.name).stderr


def test_a_tighter_quota_of_another_name_is_named_with_the_cure(new_pool):
    pool = new_pool("100")
    team = pool.team()
    team.give_quota({CPU: "4"}, "default")
    pool.until(lambda status: status["granted"][CPU] == "4")

    status = team.ask({CPU: "8"})

    assert (status["phase"], team.hard("default")) == ("PartiallyGranted", {CPU: "4"})
    assert "Set spec.quotaName to default" in status["message"]


def test_a_first_quota_is_never_below_what_the_namespace_already_runs(new_pool):
    pool = new_pool("4", **FIXED)
    team = pool.team()
    team.run_pod("6")
    pool.until(lambda status: status["used"][CPU] == "6")

    status = team.ask({CPU: "10"})

    assert team.hard() == {CPU: "6"} and cores(status["granted"]) <= 4


def test_a_quota_of_limits_alone_does_not_escape_the_pool(new_pool):
    assert new_pool("10", **MAX_MIN).team().ask({"limits.cpu": "1000"})["granted"] == {"limits.cpu": "10"}


def test_a_quota_that_admission_refuses_is_reported_and_holds_up_nobody(new_pool, api):
    pool = new_pool("10", **MAX_MIN)
    locked, other = pool.team(), pool.team()
    locked.give_quota({"resourcequotas": "1"}, "only")
    extra = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "x", "namespace": locked.name}}
    eventually(lambda: refusal(lambda: api.create(extra, dryRun="All")), bool)

    status = locked.ask({CPU: "10"})

    assert (status["phase"], condition({"status": status}, "Enforced")["reason"]) == (
        "Waiting",
        "WriteFailed",
    )
    assert "exceeded quota: only" in status["message"]
    other.file({CPU: "10"})
    other.until_granted(10)


def test_the_command_line_asks_keeps_other_keys_and_shows_the_answer(new_pool, plimsoll):
    team = new_pool("10", **MAX_MIN).team()
    assert plimsoll("request", "cpu=2,memory=4Gi", "-n", team.name).exit_code == 0

    result = plimsoll("request", "requests.cpu=12", "-n", team.name)

    assert result.stdout.startswith(f"{team.name}/compute: PartiallyGranted, enforced")
    assert [CPU, "12", "10", "0"] in [line.split() for line in result.stdout.splitlines()]
    assert team.hard() == {"cpu": "10", "memory": "4Gi"}


def test_a_plus_adds_and_a_cut_below_use_comes_with_a_warning(new_pool, plimsoll):
    pool = new_pool("100")
    team = pool.team()
    team.ask({CPU: "12", MEMORY: "32Gi"})
    team.run_pod("9", "9Gi")
    team.until_running(1)

    assert plimsoll("request", "cpu=+4", "memory=+512Mi", "-n", team.name).exit_code == 0
    assert team.hard() == {CPU: "16", MEMORY: "33280Mi"}
    assert (
        f"no pods to add to in namespace {team.name}"
        in plimsoll("request", "pods=+4", "-n", team.name).stderr
    )
    assert "replacements will be refused" in plimsoll("request", "cpu=4", "-n", team.name).stdout


def test_adopt_skips_a_quota_that_another_controller_keeps(new_pool, api, plimsoll):
    team = new_pool("100").team()
    owner = {
        "apiVersion": "v1",
        "kind": "Namespace",
        "name": team.name,
        "uid": api.get(team.path)["metadata"]["uid"],
    }
    kept = {
        "gke-resource-quotas": {},
        "owned": {"ownerReferences": [owner]},
        "capsule": {"labels": {"capsule.clastix.io/tenant": "shop"}},
        "generated": {"labels": {"app.kubernetes.io/managed-by": "kyverno"}},
    }
    for name, metadata in (kept | {"ours": {"labels": {"app.kubernetes.io/managed-by": "Helm"}}}).items():
        team.give_quota({"pods": "9"}, name)
        api.patch(f"{team.path}/resourcequotas/{name}", {"metadata": metadata})

    result = plimsoll("adopt", "-n", team.name)

    assert all(f"Skipped {team.name}/{name}: it is kept by" in result.stderr for name in kept)
    assert [request["spec"]["quotaName"] for request in yaml.safe_load_all(result.stdout)] == ["ours"]


def test_override_is_one_command_and_keeps_the_overrides_of_others(new_pool, api, plimsoll):
    pool = new_pool("10", **MAX_MIN)
    team, other = pool.team(), pool.team()
    team.ask({CPU: "2"})
    other.give_quota({CPU: "1"})

    def override(who, amount):
        return plimsoll("override", "-n", who.name, amount, "--for=2h", "--reason=incident 7")

    assert [
        override(*given).exit_code for given in ((other, "cpu=+3"), (team, "cpu=80"), (team, "cpu=90"))
    ] == [0] * 3

    assert (team.hard(), other.hard()) == ({CPU: "90"}, {CPU: "4"})
    assert len(api.get(pool.path)["spec"]["overrides"]) == 2
    assert "(incident 7)" in team.until_granted(90)["message"]
    assert "nothing to override" in override(team, "memory=1Gi").stderr


def test_status_lists_groups_and_teams_by_waste_also_as_csv(new_pool, api, plimsoll):
    pool = new_pool("100", groups=[{"name": "shop", "namespaceSelector": {"matchLabels": {"shop": "yes"}}}])
    thrifty, wasteful = pool.team(), Team(api, pool.labels | {"shop": "yes"})
    for team, use in ((thrifty, "7"), (wasteful, "1")):
        team.ask({CPU: "10"})
        team.run_pod("8", simulate={"cpu": use})

    def rows():
        return plimsoll("status", f"--pool={pool.name}", "--output=csv").stdout.splitlines()

    expected = [
        "pool,group,namespace,key,asked,firm,lent,requested,used,idle,granted,really_used",
        f"{pool.name},shop,,{CPU},10,10,0,8,1,2,10,1",
        f"{pool.name},shop,{wasteful.name},{CPU},10,10,0,8,1,2,10,1",
        f"{pool.name},,{thrifty.name},{CPU},10,10,0,8,7,2,10,7",
    ]
    eventually(rows, lambda found: found == expected)
    table = [line.split() for line in plimsoll("status", f"--pool={pool.name}").stdout.splitlines()]
    assert ["shop", wasteful.name, "cpu", "10", "10", "0", "8", "1", "2"] in table


def test_a_rejected_request_is_explained_once(new_pool, plimsoll):
    team = new_pool("100").team()
    team.ask({CPU: "1"})

    result = plimsoll("request", "cpu=2", "-n", team.name, "--name=second", "--quota-name=compute")

    message = team.until(name="second")["message"]
    assert (result.exit_code, result.output.count(message), result.stderr) == (1, 1, f"error: {message}\n")


def test_granted_is_firm_quota_in_every_table_of_the_status(new_pool, api, plimsoll):
    pool = new_pool("100", lending={"aboveAsk": 1}, **MAX_MIN)
    team = pool.team()
    request = api.path_of(team.file({CPU: "2"}))
    team.until_granted(2)
    team.until_watched()
    team.deploy(1, "3")
    team.until_running(1)
    pool.until(lambda status: status["used"][CPU] == "3")

    def figures(header, row):
        rows = [line.split() for line in plimsoll("status", f"--pool={pool.name}").stdout.splitlines()]
        names, values = (next(r for r in rows if r[: len(start)] == start) for start in (header, row))
        return {n: v for n, v in zip(names, values, strict=False) if n in ("CHARGED", "GRANTED", "LENT")}

    assert figures(["KEY"], [CPU]) == {"CHARGED": "3", "LENT": "1"}
    assert figures(["GROUP"], ["-", team.name]) == {"GRANTED": "2", "LENT": "1"}
    assert figures(["NAMESPACE"], [team.name]) == {"GRANTED": "cpu=2", "LENT": "cpu=1"}
    api.delete(request)
    assert figures(["NAMESPACE"], [team.name]) == {"GRANTED": "cpu=2", "LENT": "cpu=1"}


def test_the_command_line_passes_on_a_refusal(operator, plimsoll):
    result = plimsoll("request", "cpu=2", "-n", "default")

    assert result.exit_code == 1
    assert "Namespace default is in no QuotaPool" in result.stderr


def test_status_shows_the_whole_pool_only_to_those_who_may_see_it(new_pool, api, sandbox, plimsoll):
    pool = new_pool("100")
    mine, theirs = pool.team(), pool.team()
    theirs.give_quota({CPU: "7"})
    mine.ask({CPU: "2", MEMORY: "1Gi"})
    pool.until(lambda status: status["granted"][CPU] == "9")
    rbac = "rbac.authorization.k8s.io"

    def bind(user, kind, role):
        metadata = {"name": f"{user}-{role}", "namespace": mine.name}
        reference = {"apiGroup": rbac, "kind": "ClusterRole", "name": role}
        subjects = [{"kind": "User", "name": user}]
        api.create(
            {
                "apiVersion": f"{rbac}/v1",
                "kind": kind,
                "metadata": metadata,
                "roleRef": reference,
                "subjects": subjects,
            }
        )
        kubeconfig = sandbox.plane.kubeconfig_for_user(user)
        status = ("status", "-n", mine.name, "--json")
        return json.loads(
            eventually(lambda: plimsoll(*status, kubeconfig=kubeconfig), lambda r: r.exit_code == 0).stdout
        )

    tenant = bind("tess", "RoleBinding", "view")
    platform = bind("pat", "ClusterRoleBinding", "plimsoll-pool-viewer")

    assert (tenant["requests"][0]["granted"], tenant["pools"]) == ({CPU: "2", MEMORY: "1Gi"}, [])
    assert [row["phase"] for row in platform["pools"][0]["namespaces"]] == ["Granted", "NoRequest"]
    rows = [line.split() for line in plimsoll("status", f"--pool={pool.name}").stdout.splitlines()]
    assert [theirs.name, "compute", "NoRequest", "-", "cpu=7", "-", "cpu=0", "-"] in rows
    hidden = plimsoll(
        "status", f"--pool={pool.name}", "--json", kubeconfig=sandbox.plane.kubeconfig_for_user("tess")
    )
    assert "the ClusterRole plimsoll-pool-viewer" in json.loads(hidden.stdout)["error"]
    assert "there is no QuotaPool nope" in plimsoll("status", "--pool=nope").stderr
    assert "there is no namespace nope" in plimsoll("status", "-n", "nope").stderr
