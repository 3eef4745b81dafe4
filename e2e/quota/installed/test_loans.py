"""Refusals, loans and nudges."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from e2e.quota.helpers import CPU, MAX_MIN, Team, cores, eventually, kubectl, refusal
from plimsoll_kube.sizing.pods import WRITTEN
from plimsoll_sandbox import manifests
from plimsoll_sandbox.api import Api
from plimsoll_sandbox.chart import NAMESPACE

STORAGE = "requests.storage"


def full_team(new_pool, **spec):
    """A team that holds 2 cores and asks for 20, in a pool whose firm quota is all given out, and idle."""
    pool = new_pool("20", **MAX_MIN, **spec)
    pool.team().give_quota({CPU: "18"})
    pool.until(lambda status: status["granted"][CPU] == "18")
    team = pool.team()
    assert team.ask({CPU: "20"})["granted"] == {CPU: "2"}
    team.until_watched()
    return pool, team


def told(sandbox, pod):
    """What kubectl prints when the pod is refused."""
    with pytest.raises(subprocess.CalledProcessError) as failure:
        kubectl(sandbox.plane, "create", "--validate=false", "--filename=-", stdin=json.dumps(pod))
    assert "exceeded quota" in failure.value.stderr
    return failure.value.stderr


def test_twelve_pods_run_on_a_loan_with_no_setting_changed(new_pool, operator):
    pool = new_pool("150")

    def settle_in(team):
        team.give_quota({CPU: "17"})
        team.run_pod("7")
        team.ask({CPU: "17"})
        return team

    with ThreadPoolExecutor(10) as threads:
        team, *_ = threads.map(settle_in, [pool.team() for _ in range(10)])
    team.ask({CPU: "60"})

    team.deploy(12, "3")

    team.until_running(13)
    status = team.until(lambda status: "refusals" not in status)
    assert cores(status["granted"]) + cores(status["lent"]) == cores(team.hard()) >= 43
    pool.until(lambda found: found["lent"][CPU] == status["lent"][CPU])

    def metric(name):
        return operator.metric(f"plimsoll_quota_namespace_{name}", namespace=team.name, resource=CPU)

    eventually(
        lambda: (metric("asked"), metric("requested"), metric("firm") + metric("lent")),
        lambda found: found == (60, 43, float(cores(team.hard()))),
    )


def test_a_bare_pod_is_told_to_retry_gets_in_and_its_loan_goes_back(new_pool, api, sandbox):
    pool, team = full_team(new_pool)
    pod = manifests.pod(team.name, "bare", manifests.pod_template(requests={"cpu": "5"}))

    assert "try again in a few seconds" in told(sandbox, pod)

    team.until(lambda status: "lent" in status)
    eventually(lambda: refusal(lambda: api.create(pod)) is None, bool)
    team.until_running(1)
    api.delete(f"{team.path}/pods/bare")
    pool.change(lending={"idleFor": "1s"})
    assert team.until(lambda status: "lent" not in status)["granted"] == team.hard() == {CPU: "2"}


def test_a_loan_for_a_pod_that_is_never_retried_gives_way_to_another_team(new_pool, api, sandbox):
    pool, idle = full_team(new_pool, maxGranted={CPU: "36"})
    other = pool.team()
    other.ask({CPU: "20"})
    other.until_watched()
    told(sandbox, manifests.pod(idle.name, "large", manifests.pod_template(requests={"cpu": "18"})))
    idle.until(lambda status: status.get("lent") == {CPU: "16"})

    other.deploy(1, "5")

    other.until_running(1)
    assert idle.hard() == {CPU: "2"}


def test_a_workload_whose_refusal_is_lost_is_nudged_to_try_again(new_pool, api, operator):
    """Nothing is lent, so no other nudge can come."""
    pool, team = full_team(new_pool, lending={"enabled": False})
    team.deploy(1, "5")
    team.until(lambda status: "refusals" in status)
    pool.after_a_round(operator)

    def annotations_after_losing_it():  # the controller's first retries come quickly, and bring it back
        api.patch(f"{team.requests}/compute/status", {"status": {"refusals": None}})
        return api.items(f"/apis/apps/v1/namespaces/{team.name}/replicasets")[0]["metadata"]["annotations"]

    eventually(annotations_after_losing_it, lambda found: "plimsoll.dev/nudged" in found)


def test_dry_runs_and_events_count_for_nothing_and_a_team_is_told_to_ask_for_more(new_pool, api, sandbox):
    _, team = full_team(new_pool)
    pod = manifests.pod(team.name, "dry", manifests.pod_template(requests={"cpu": "5"}))
    message = (
        "exceeded quota: compute, requested: requests.cpu=5, used: requests.cpu=0, limited: requests.cpu=2"
    )
    event = {"reason": "FailedCreate", "message": message, "involvedObject": {"namespace": team.name}}
    api.create(
        {"apiVersion": "v1", "kind": "Event", "metadata": {"name": "e", "namespace": team.name}, **event}
    )
    assert refusal(lambda: api.create(pod, dryRun="All"))

    large = manifests.pod(team.name, "large", manifests.pod_template(requests={"cpu": "21"}))

    assert "Ask for 21 cpu or more" in told(sandbox, large)
    status = team.until(lambda status: "Ask for more: at least 21 cpu" in status["message"])
    assert (len(status["refusals"]), team.hard()) == (1, {CPU: "2"})


def test_above_ask_gives_a_workload_headroom(new_pool):
    team = new_pool("100", lending={"aboveAsk": 0.5}).team()
    team.ask({CPU: "4", "pods": "4"})

    team.deploy(7, "1")

    team.until_running(6)
    assert team.until(lambda status: "Ask for more" in status["message"])["lent"] == {CPU: "2", "pods": "2"}


def test_a_refused_volume_claim_is_lent_storage(new_pool, api):
    pool = new_pool(capacity={STORAGE: "100Gi"}, lending={"aboveAsk": 1})
    team = pool.team()
    team.ask({STORAGE: "10Gi"})
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "15Gi"}}}
    metadata = {"name": "data", "namespace": team.name}
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}

    eventually(lambda: refusal(lambda: api.create(claim)) is None, bool)

    assert STORAGE in team.until(lambda status: "lent" in status)["lent"]


def test_a_refusal_that_the_standby_sees_reaches_the_leader(new_pool, sandbox, operator):
    standby = sandbox.start_operator(name="standby")
    try:
        sandbox.send_webhooks_to(standby)
        _, team = full_team(new_pool)
        team.deploy(2, "3")
        team.until_running(2)
        assert standby.metric("plimsoll_operator_leader") == 0
    finally:
        sandbox.send_webhooks_to(operator)
        standby.process.stop()


@pytest.fixture
def as_operator(sandbox):
    return Api(sandbox.plane.kubeconfig_for_account(NAMESPACE, "plimsoll-operator"))


def test_the_operator_may_change_only_its_annotation_and_only_in_a_pool(new_pool, api, as_operator):
    def replica_set(team):
        team.deploy(0, "1")
        return api.path_of(
            {"apiVersion": "apps/v1", "kind": "ReplicaSet"}
            | eventually(lambda: api.items(f"/apis/apps/v1/namespaces/{team.name}/replicasets"), bool)[0]
        )

    team, nudge = new_pool("10").team(), {"metadata": {"annotations": {"plimsoll.dev/nudged": "1"}}}
    inside, outside = replica_set(team), replica_set(Team(api))
    eventually(lambda: refusal(lambda: as_operator.patch(inside, nudge)) is None, bool)

    assert "only in the namespaces of a QuotaPool" in refusal(lambda: as_operator.patch(outside, nudge))
    for path, change in [
        (inside, {"spec": {"replicas": 9}}),
        (inside, {"metadata": {"annotations": {"other": "1"}}}),
        (inside, {"metadata": {"annotations": None}}),
        (inside, {"metadata": {"labels": {"other": "1"}}}),
        (inside, {"metadata": {"ownerReferences": None}}),
        (team.path, {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "privileged"}}}),
        (team.path, {"metadata": {"finalizers": ["example.com/stay"]}}),
    ]:
        assert "may change nothing here but" in refusal(lambda p=path, c=change: as_operator.patch(p, c))


def test_the_operator_may_write_no_config_map_or_lease_but_its_own(new_pool, api, as_operator):
    def manifest(name, kind="ConfigMap", version="v1"):
        return {"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": NAMESPACE}}

    others = api.create(manifest("plimsoll-scheduler")) | {"data": {"config.yaml": "changed"}}
    lease = manifest("plimsoll-scheduler", "Lease", "coordination.k8s.io/v1")

    assert "no ConfigMap but" in refusal(lambda: as_operator.request("PUT", api.path_of(others), others))
    assert "no ConfigMap but" in refusal(lambda: as_operator.create(manifest("plimsoll-pause")))
    assert "no Lease but its own" in refusal(lambda: as_operator.create(lease))
    pool = new_pool("10")
    pool.team().ask({CPU: "1"})
    eventually(lambda: api.find(api.path_of(manifest(f"plimsoll-pool-{pool.name}"))), bool)


def test_a_raise_borrows_quota_and_the_loan_outlasts_a_cut(new_pool, api, operator):
    _, team = full_team(new_pool, lending={"idleFor": "2s"})
    path = team.run_pod("1")
    team.until_running(1)
    name = api.get(path)["spec"]["containers"][0]["name"]

    def resize(cpu):
        spec = {"containers": [{"name": name, "resources": {"requests": {"cpu": cpu}}}]}
        strategic = "application/strategic-merge-patch+json"
        return refusal(lambda: api.request("PATCH", f"{path}/resize", {"spec": spec}, content_type=strategic))

    api.patch(path, {"metadata": {"annotations": {WRITTEN: json.dumps({name: {"cpu": "6"}})}}})
    assert "exceeded quota" in resize("6")
    eventually(lambda: resize("6") is None, bool)

    eventually(lambda: refusal(lambda: team.run_pod("4", name="other")) is None, bool)
    assert resize("550m") is None
    team.until_running(2)
    api.delete(f"{team.path}/pods/other", gracePeriodSeconds="0")

    assert cores(eventually(team.hard, lambda hard: cores(hard) < 8)) >= 6


def test_a_namespace_that_leaves_its_pool_loses_the_label(new_pool, api):
    pool = new_pool("10")
    team = pool.team()
    team.until_watched()

    api.patch(team.path, {"metadata": {"labels": dict.fromkeys(pool.labels)}})

    eventually(
        lambda: api.get(team.path)["metadata"]["labels"], lambda labels: "plimsoll.dev/pooled" not in labels
    )
