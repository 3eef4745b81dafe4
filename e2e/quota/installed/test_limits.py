"""What a tenant must not get past."""

from e2e.quota.helpers import CPU, GPU, cores, eventually, refusal
from plimsoll_sandbox import manifests


def test_force_deleted_pods_take_no_team_past_max_granted(new_pool, api, operator):
    pool = new_pool("64", maxGranted={CPU: "32"})
    team, newcomer = pool.team(), pool.team()
    team.give_quota({CPU: "8"})
    team.ask({CPU: "1000"})

    def leave_a_ghost():
        path = team.run_pod(team.hard()[CPU], schedulerName="none")
        api.patch(path, {"metadata": {"finalizers": ["example.com/stay"]}})
        api.delete(path, gracePeriodSeconds="0")

    for _ in range(3):
        eventually(lambda: refusal(leave_a_ghost) is None, bool)
        assert cores(pool.after_a_round(operator)["granted"]) <= 32

    assert cores(newcomer.ask({CPU: "4"})["granted"]) > 0
    assert cores(team.hard()) + cores(newcomer.hard()) <= 32


def test_a_job_of_waiting_pods_buys_no_devices(new_pool, api):
    pool = new_pool(lending={"idleFor": "1s"})
    pool.add_node(extra={"nvidia.com/gpu": "8"})
    pool.team().give_quota({GPU: "4"})
    team = pool.team()
    one, tolerations = {"nvidia.com/gpu": "1"}, [{"operator": "Exists"}]
    template = manifests.pod_template(
        requests=one, limits=one, nodeSelector=pool.labels, tolerations=tolerations, restartPolicy="Never"
    )
    metadata, spec = {"name": "train", "namespace": team.name}, {"parallelism": 24, "template": template}
    job = api.create({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})
    eventually(lambda: api.items(f"{team.path}/pods"), lambda pods: len(pods) == 24)
    pool.until(lambda status: status["used"].get(GPU) == "8")

    assert int(team.ask({GPU: "24"})["granted"][GPU]) <= 4
    assert team.hard() == {GPU: "8"}
    api.delete(api.path_of(job), propagationPolicy="Background")

    pool.until(lambda status: int(status["granted"][GPU]) <= 8)


def test_gated_pods_without_a_quota_do_not_shut_the_pool(new_pool, operator):
    pool = new_pool("64")
    queue = pool.team()
    for _ in range(4):
        queue.run_pod("60", schedulingGates=[{"name": "kueue.x-k8s.io/admission"}])
    pool.after_a_round(operator)

    assert pool.team().ask({CPU: "4"})["granted"] == {CPU: "4"}


def test_a_team_that_rotates_long_keys_is_stopped_and_harms_nobody(new_pool):
    pool = new_pool("64")
    team = pool.team()

    def keys(batch):
        prefix = ".".join(["k" * 60] * 3)
        return {
            f"{prefix}.c{batch}-{n}.storageclass.storage.k8s.io/requests.storage": "1Gi" for n in range(64)
        }

    assert [team.ask(keys(batch))["phase"] for batch in range(2)] == ["Granted"] * 2

    assert "can have 128" in refusal(lambda: team.file(keys(2)))
    assert pool.team().ask({CPU: "4"})["phase"] == "Granted"
