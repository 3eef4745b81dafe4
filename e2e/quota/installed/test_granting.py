"""How a pool's room is shared out."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from e2e.quota.helpers import (
    API,
    CPU,
    FIXED,
    GPU,
    MAX_MIN,
    MEMORY,
    condition,
    cores,
    eventually,
    last_round,
    refusal,
)

FIRM_ONLY = {"lending": {"enabled": False}}


def reason(status):
    return condition({"status": status}, "Granted")["reason"]


def test_a_grant_lets_in_a_pod_that_the_api_server_refused(new_pool):
    team = new_pool("100").team()
    assert team.ask({CPU: "1"})["phase"] == "Granted"
    assert "exceeded quota" in refusal(lambda: team.run_pod("2"))

    status = team.ask({CPU: "4"})

    assert (status["phase"], status["granted"], status["satisfactionRatio"]) == ("Granted", {CPU: "4"}, 1)
    eventually(lambda: refusal(lambda: team.run_pod("2")) is None, bool)
    team.until_running(1)


@pytest.mark.parametrize("giving_up", ["lowers", "deletes"])
def test_room_that_pods_still_use_goes_to_nobody_until_they_end(new_pool, api, operator, giving_up):
    pool = new_pool("10", **MAX_MIN)
    full, waiting = pool.team(), pool.team()
    full.ask({CPU: "10"})
    pod = full.run_pod("10")
    assert waiting.ask({CPU: "5"})["phase"] == "Waiting"

    if giving_up == "lowers":
        assert full.ask({CPU: "1"})["granted"] == {CPU: "1"}
    else:
        api.delete(f"{full.requests}/compute")

    assert pool.after_a_round(operator)["granted"][CPU] == "10"
    assert waiting.hard() == {CPU: "0"}
    api.delete(pod)
    if giving_up == "deletes":
        assert pool.until(lambda status: status["used"][CPU] == "0")["granted"][CPU] == "10"
        assert (full.hard(), waiting.hard()) == ({CPU: "10"}, {CPU: "0"})
        full.ask({CPU: "1"})
    assert waiting.until_granted(5)["phase"] == "Granted"


def test_a_granted_request_edited_to_a_hundred_times_as_much_is_decided_afresh(new_pool):
    team = new_pool("20").team()
    assert team.ask({CPU: "2"})["phase"] == "Granted"

    status = team.ask({CPU: "200"})

    assert status["phase"] == "PartiallyGranted"
    assert 2 <= cores(team.hard()) <= 60
    assert [(d["generation"], d["asked"]) for d in status["decisions"][:2]] == [(1, "cpu=2"), (2, "cpu=200")]


def test_fifty_namespaces_that_ask_at_once_for_the_last_ten_cores_get_ten(new_pool, operator):
    pool = new_pool("100", **FIXED)
    pool.team().give_quota({CPU: "90"})
    pool.until(lambda status: status["granted"][CPU] == "90")
    with ThreadPoolExecutor(16) as threads:
        teams = list(threads.map(lambda _: pool.team(), range(50)))
        list(threads.map(lambda team: team.ask({CPU: "10"}), teams))

    pool.after_a_round(operator)
    assert 9 <= sum(cores(team.hard()) for team in teams) <= 10


def test_a_first_request_in_a_full_pool_gets_an_explicit_quota_and_a_reason(new_pool):
    pool = new_pool("10", **FIXED)
    pool.team().give_quota({CPU: "10"})
    pool.until(lambda status: status["granted"][CPU] == "10")
    team = pool.team()

    status = team.ask({CPU: "4"})

    assert (status["phase"], reason(status), team.hard()) == ("Waiting", "PoolFull", {CPU: "0"})
    assert "You have 0 of 4 cpu" in status["message"]
    assert "has no more cpu to give" in status["message"]
    assert "exceeded quota" in refusal(lambda: team.run_pod("1"))


def test_a_waiting_request_proceeds_without_an_edit_when_the_pool_grows(new_pool):
    pool = new_pool("4", **MAX_MIN)
    team = pool.team()
    assert team.ask({CPU: "6"})["granted"] == {CPU: "4"}

    pool.change(capacity={CPU: "8"})

    assert team.until_granted(6)["observedGeneration"] == 1


def test_masp_grants_the_rest_once_the_team_uses_what_it_has(new_pool):
    pool = new_pool("40", **FIRM_ONLY)
    team = pool.team()
    first = team.ask({CPU: "36"})
    assert (first["phase"], reason(first)) == ("PartiallyGranted", "NotYetUsed")

    team.run_pod(first["granted"][CPU])

    team.until(lambda status: cores(status["granted"]) > cores(first["granted"]))
    assert pool.until()["policy"] == "MASP"


def test_a_blocked_replica_set_is_nudged_and_its_grant_is_not_taken_for_idle(new_pool, api):
    pool = new_pool(
        "100", perNamespace={"min": {CPU: "1"}}, reclaim={"enabled": True, "idleFor": "1s"}, **FIRM_ONLY
    )
    team = pool.team()
    team.ask({CPU: "1"})
    team.deploy(1, "4")
    retries = {}  # when each count of refusals was first seen

    def last_wait():
        events = team.until_event("FailedCreate")
        retries.setdefault(sum(event["count"] for event in events), time.monotonic())
        times = sorted(retries.values())
        return times[-1] - times[-2] if times[1:] else 0

    eventually(last_wait, lambda seconds: seconds > 3)  # the controller's next wait is twice that

    team.ask({CPU: "5"})

    team.until_running(1)
    sets = f"/apis/apps/v1/namespaces/{team.name}/replicasets"
    eventually(lambda: api.items(sets)[0]["metadata"]["annotations"], lambda a: "plimsoll.dev/nudged" in a)
    assert [d["granted"] for d in team.until()["decisions"]] == ["cpu=1", "cpu=5"]


def test_a_grant_lands_during_two_hundred_parallel_pod_creations(new_pool, operator):
    pool = new_pool("1000")
    team = pool.team()
    team.ask({CPU: "100"})
    with ThreadPoolExecutor(24) as threads:
        # With no scheduler of that name, the pods only weigh on the quota.
        pods = [
            threads.submit(refusal, lambda: team.run_pod("100m", schedulerName="none")) for _ in range(200)
        ]
        pods[10].result()
        status = team.ask({CPU: "200"})

    assert (status["phase"], team.hard()) == ("Granted", {CPU: "200"})
    assert operator.metric("plimsoll_quota_write_failures_total", pool=pool.name) == 0


def test_an_idle_operator_writes_nothing(new_pool, api, operator):
    pool = new_pool("10")
    teams = [pool.team() for _ in range(3)]
    for team, cpu in zip(teams, ("1", "20", "40"), strict=True):
        team.ask({CPU: cpu, MEMORY: "1Gi"})
    paths = [pool.path, *(path for team in teams for path in (team.quota_path, f"{team.requests}/compute"))]
    paths.append(f"/api/v1/namespaces/plimsoll-system/configmaps/plimsoll-pool-{pool.name}")

    def versions_after_a_round():
        since = time.time()
        api.patch(teams[0].path, {"metadata": {"labels": {"wake": str(since)}}})
        eventually(lambda: last_round(operator, pool), lambda at: at > since)
        return [api.get(path)["metadata"]["resourceVersion"] for path in paths]

    eventually(lambda: versions_after_a_round() == versions_after_a_round(), bool)
    assert len({json.dumps(versions_after_a_round()) for _ in range(10)}) == 1


def test_after_reclaim_a_rollout_and_a_drain_start_their_pods_and_a_block_undoes_it(new_pool, api):
    pool = new_pool("20", perNamespace={"min": {CPU: "1"}}, **MAX_MIN)
    team = pool.team()
    team.ask({CPU: "16"})
    deployment = team.deploy(3, "1", strategy={"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}})
    old = {pod["metadata"]["name"] for pod in team.until_running(3)}

    pool.change(reclaim={"enabled": True, "idleFor": "1s"})
    status = team.until_granted(4)  # the peak, and room for the largest pod
    assert (reason(status), "idle for 1s" in status["message"]) == ("Reclaimed", True)

    # A drained pod counts until it has ended, which a finalizer stands in for.
    drained = f"{team.path}/pods/{min(old)}"
    api.patch(drained, {"metadata": {"finalizers": ["example.com/slow"]}})
    api.delete(drained, gracePeriodSeconds="3600")
    eventually(lambda: {pod["metadata"]["name"] for pod in api.items(f"{team.path}/pods")} - old, bool)
    api.patch(drained, {"metadata": {"finalizers": None}})
    api.patch(deployment, {"spec": {"template": {"metadata": {"labels": {"release": "next"}}}}})
    renewed = {"labelSelector": "release=next", "fieldSelector": "status.phase=Running"}
    eventually(lambda: api.items(f"{team.path}/pods", **renewed), lambda pods: len(pods) == 3)

    api.patch(deployment, {"spec": {"replicas": 12}})
    team.until_running(12)


def test_a_pod_with_an_impossible_node_selector_does_not_move_the_relax_factor(new_pool, api, operator):
    def factor(*, with_pod=True, **spec):
        pool = new_pool("10", **FIRM_ONLY)
        teams = [pool.team() for _ in range(2)]
        for team in teams:
            team.give_quota({CPU: "5"})
            team.ask({CPU: "5"})
        if with_pod:
            for path in [team.run_pod("5", **spec) for team in teams]:
                eventually(lambda path=path: condition(api.get(path), "PodScheduled"), bool)
            pool.until(lambda status: status["used"][CPU] == "10")
        return lambda: pool.after_a_round(operator)["relaxFactor"][CPU]

    idle, impossible, running = factor(with_pod=False), factor(nodeSelector={"no": "such-node"}), factor()

    eventually(running, lambda found: found < idle() - 0.05)
    assert impossible() == pytest.approx(idle(), abs=0.01)


def test_every_kind_of_key_works_under_either_spelling_and_other_keys_are_kept(new_pool, api):
    pool = new_pool(capacity={"cpu": "100", "memory": "1Ti", GPU: "8", "requests.storage": "1Ti"})
    team = pool.team()
    team.give_quota({"cpu": "1", MEMORY: "1Gi", "secrets": "1", "services": "7"})
    others = {
        "limits.cpu": "8",
        "limits.memory": "8Gi",
        "requests.storage": "100Gi",
        "fast.storageclass.storage.k8s.io/requests.storage": "10Gi",
        "ephemeral-storage": "5Gi",
        GPU: "2",
        "openshift.io/imagestreams": "3",
        "requests.deviceclass.resource.kubernetes.io/gpu": "2",
        "pods": "20",
        "count/deployments.apps": "3",
    }

    status = team.ask({CPU: 2.5, "memory": "1.5Gi", "count/secrets": 9, **others})

    assert status["phase"] == "Granted"
    assert team.hard() == {"cpu": "2500m", MEMORY: "1536Mi", "secrets": "9", "services": "7", **others}
    assert api.get(team.quota_path)["status"]["hard"] == team.hard()


def test_an_ask_finer_than_the_api_server_keeps_is_rounded_up_and_enforced(new_pool):
    team = new_pool("10").team()

    status = team.ask({CPU: 0.3333, MEMORY: "1.3333Gi"})

    assert (status["phase"], status["granted"], team.hard()[CPU]) == ("Granted", team.hard(), "334m")
    assert condition({"status": status}, "Enforced")["status"] == "True"


def test_a_wait_for_gpus_holds_up_nothing_else_and_gpus_are_not_overcommitted(new_pool):
    pool = new_pool(**MAX_MIN, relaxFactor={"min": 2})
    pool.add_node(cpu="8", extra={"nvidia.com/gpu": "2"})
    pool.until(lambda status: GPU in status["capacity"])

    status = pool.team().ask({CPU: "16", GPU: "4", "requests.example.com/fpga": "1"})

    assert status["granted"] == {CPU: "16", GPU: "2", "requests.example.com/fpga": "0"}
    assert "has no example.com/fpga" in status["message"]
    assert pool.until()["relaxFactor"] == {CPU: 2, MEMORY: 2, GPU: 1}


def test_memory_and_limits_follow_a_partial_grant_of_cpu(new_pool):
    team = new_pool("10", **MAX_MIN, perNamespace={"min": {MEMORY: "1Gi"}}).team()

    status = team.ask({CPU: "20", MEMORY: "800Gi", "limits.cpu": "40"})

    assert status["granted"] == {CPU: "10", MEMORY: "400Gi", "limits.cpu": "20"}
    assert (status["satisfactionRatio"], reason(status)) == (0.5, "PoolFull")


def test_the_history_is_bounded(new_pool, api):
    team = new_pool("100").team()
    for cpu in range(1, 13):
        team.ask({CPU: cpu})

    request = api.get(f"/apis/{API}/namespaces/{team.name}/quotarequests/compute")

    assert [decision["generation"] for decision in request["status"]["decisions"]] == list(range(3, 13))
    assert "finalizers" not in request["metadata"]
