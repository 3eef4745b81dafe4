"""Several of these are faults that other autoscalers have had, named by their issues."""

from collections import Counter

import pytest

from plimsoll_kube.api.errors import ForbiddenError
from plimsoll_kube.sizing.pods import INFEASIBLE, LABEL, WRITTEN, pair
from plimsoll_policy.sizing.pace import BURST
from tests.operator.sizing.rig import ADVISED, PADDED, Rig, container, pod, requests_of

SHORT = {"cpu": "100m", "memory": "256Mi"}


def started(*bodies, **options):
    rig = Rig(**options)
    rig.advise()
    return rig, [rig.run(body) for body in bodies]


def short_name(key):
    return key.partition("/")[2]


async def test_hundreds_of_padded_pods_come_down_slowly_and_a_restart_adds_no_wave():
    """kubernetes/autoscaler#2180"""
    rig, _ = started(*(pod(owner=f"w{number // 3}") for number in range(300)))
    for number in range(100):
        rig.advise(f"w{number}")
    await rig.wait(20)
    assert BURST < len(rig.resized) <= BURST + 20

    rig, names = started(*(pod() for _ in range(8)))
    await rig.wait(1)
    assert len(rig.resized) == 2
    await rig.wait(20)
    rig.restart()
    rig.advise(app=ADVISED | {"cpu": "20m"})  # as a new release might
    await rig.wait(600, every=10)
    assert Counter(rig.resized) == dict.fromkeys(map(short_name, names), 1)


async def test_a_pod_that_the_webhook_missed_is_resized_once_to_what_it_would_have_got():
    """kubernetes/autoscaler#6884, and kubernetes-sigs/karpenter#829"""
    rig, (missed,) = started(pod())
    admitted = rig.run(rig.admitted(pod()))
    await rig.wait(3 * 3600, every=60)
    assert rig.resized == [short_name(missed)]
    assert requests_of(rig.pods[missed]) == requests_of(rig.pods[admitted]) == [pair(ADVISED)]


async def test_a_pod_held_up_by_a_pod_limit_range_is_not_resized_again_and_again():
    """kubernetes/autoscaler#8776"""
    rig, (name,) = started(pod(container(), container("proxy")))
    rig.advise(app=ADVISED, proxy=ADVISED)
    rig.limit({"type": "Pod", "min": {"cpu": "1", "memory": "1Gi"}})
    await rig.wait(3 * 3600, every=60)
    assert len(rig.resized) == 1 and requests_of(rig.pods[name]) == [(0.5, 2**29)] * 2


async def test_memory_rises_at_once_and_its_limit_never_moves():
    """kubernetes/autoscaler#1574"""
    rig, (name,) = started(pod(container(limits={"memory": "2Gi"})))
    await rig.wait(5)
    rig.advise(app=ADVISED | {"memory": "3Gi"})
    await rig.wait(2)
    resources = rig.pods[name]["spec"]["containers"][0]["resources"]
    assert resources == {"requests": ADVISED | {"memory": "2Gi"}, "limits": {"memory": "2Gi"}}


async def test_a_workload_short_of_memory_goes_before_a_backlog():
    rig, names = started(*(pod(owner=f"w{number}") for number in range(200)))
    for number in range(200):
        rig.advise(f"w{number}")
    await rig.wait(2)
    rig.advise("w199", app=ADVISED | {"memory": "2Gi"})
    await rig.wait(1)
    assert short_name(names[-1]) in rig.resized[-2:]


async def test_best_effort_daemon_windows_and_unready_pods_are_left_alone():
    """kubernetes/autoscaler#9374"""
    rig, _ = started(pod(container(requests={})), pod(kind="DaemonSet"), pod(os={"name": "windows"}))
    rig.advise(kind="DaemonSet")
    rig.run(pod(), ready="False")
    await rig.wait(3600, every=60)
    assert rig.resized == []


async def test_nothing_is_lowered_or_put_back_while_usage_is_stale():
    rig, _ = started(pod())
    rig.run(rig.admitted(pod()))
    rig.usage_is_fresh = False
    await rig.wait(3 * 3600, every=60)
    assert rig.resized == []


async def test_a_refused_resize_is_tried_again_only_after_a_while():
    rig, _ = started(pod())
    rig.resize_refusal = ForbiddenError(403, "Forbidden", "a policy says no")
    await rig.wait(3700, every=20)
    assert len(rig.resized) == rig.metric("resizes_total", result="failed") == 2


async def test_a_right_that_a_restarted_api_server_denies_holds_up_no_raise():
    rig, _ = started()
    rig.deploy(1)
    rig.advise(app={"cpu": "1", "memory": "512Mi"})
    denial = 'pods "web" is forbidden: User "system:serviceaccount:a:b" cannot patch resource "pods"'
    rig.resize_refusal = ForbiddenError(403, "Forbidden", denial)
    await rig.wait(30, every=5)
    refused, rig.resize_refusal = len(rig.resized), None
    await rig.wait(30, every=5)
    assert 0 < refused < len(rig.resized)
    assert rig.metric("resizes_total", result="failed") == 0


@pytest.mark.parametrize("reason", ["Infeasible", "Deferred"])
async def test_a_memory_raise_that_the_kubelet_holds_up_costs_no_cpu_raise_and_is_not_repeated(reason):
    rig, _ = started()
    (name,) = rig.deploy(1)
    rig.kubelet = lambda body: requests_of(body)[0][1] > 2**28 and (reason, "memory is short")
    rig.advise(app={"cpu": "1", "memory": "512Mi"})
    await rig.wait(300)
    status = rig.pods[name]["status"]["containerStatuses"][0]
    assert [pair(status["resources"]["requests"])] == requests_of(rig.pods[name]) == [(1, 2**28)]
    assert len(rig.resized) == 3  # both, neither, and CPU alone
    assert f"{reason}: memory is short" in rig.told()["waiting"][0]["message"]
    if reason == "Infeasible":
        rig.restart()
        await rig.wait(3600, every=60)
        assert len(rig.resized) == 3 and rig.pods[name]["metadata"]["annotations"][INFEASIBLE] == "memory"


async def test_raises_share_the_room_of_a_node_and_never_exceed_it():
    rig, _ = started(*(pod(container(requests=SHORT)) for _ in range(3)), cores=4)
    rig.advise(app=ADVISED | {"cpu": "1500m"})
    await rig.wait(60)
    assert rig.cores_of() == [1, 1.5, 1.5]


async def test_a_raise_that_quota_refuses_waits_without_taking_turns_and_goes_on_when_there_is_room():
    rig, _ = started()
    rig.deploy(8)
    rig.quota(hard="2", used="2")
    rig.resize_refusal = ForbiddenError(403, "Forbidden", "exceeded quota: q")
    rig.advise(starving=True)
    await rig.wait(30)
    assert len(rig.resized) == 8 and rig.metric("waiting_pods", namespace="team", reason="Quota") == 8
    rig.resize_refusal = None
    rig.quota(hard="16", used="2")
    await rig.wait(5)
    assert rig.cores_of() == [2] * 8 and "waiting" not in rig.told()


async def test_a_raised_pod_that_finds_no_node_goes_back_to_what_was_written():
    rig, _ = started(cores=1)
    rig.run(pod(container(requests={"cpu": "950m"}), owner="other"))
    name = rig.run(rig.admitted(pod(container(requests=SHORT))), node="", age=0)
    await rig.wait(540, every=60)
    assert requests_of(rig.pods[name]) == [pair(ADVISED)]
    await rig.wait(120, every=60)
    assert requests_of(rig.pods[name]) == [pair(SHORT)]


@pytest.mark.parametrize("written", [PADDED, {"cpu": "2"}])
async def test_the_count_of_sized_pods_falls_to_zero_on_the_way_back(written):
    rig, _ = started()
    rig.deploy(1, container(requests=written))
    await rig.wait(2)
    assert (rig.metric("pods"), rig.metric("namespace_saved_cores", namespace="team")) == (1, 1.75)
    rig.unlabel()
    await rig.wait(1)
    assert rig.metric("pods") == 1
    await rig.wait(30)
    assert (rig.cores_of(), rig.metric("pods"), rig.metric("saved_cores")) == ([2], 0, 0)


async def test_a_pod_that_opts_out_is_restored_except_where_that_would_restart_it():
    rig, _ = started()
    restarts = [{"resourceName": "memory", "restartPolicy": "RestartContainer"}]
    bodies = [rig.admitted(pod()), rig.admitted(pod(container(resizePolicy=restarts)))]
    for body in bodies:
        body["metadata"]["labels"] = {LABEL: "disabled"}
    plain, restarting = map(rig.run, bodies)
    await rig.wait(30)
    assert requests_of(rig.pods[plain]) == [pair(PADDED)] and not rig.pods[plain]["metadata"]["annotations"]
    assert requests_of(rig.pods[restarting]) == [(2, 2**28)]
    assert WRITTEN in rig.pods[restarting]["metadata"]["annotations"]


@pytest.mark.parametrize("state", ["ready", "learning"])
async def test_an_hpa_that_comes_later_gets_its_request_back_even_without_advice(state):
    rig, _ = started()
    (name,) = rig.deploy(1)
    rig.advise(state=state)
    rig.scale()
    await rig.wait(30)
    assert len(rig.resized) == 1 and requests_of(rig.pods[name])[0][0] == 2


async def test_an_annotation_gets_no_pod_resized_in_a_system_namespace():
    rig, _ = started()
    rig.deploy(1)
    rig.cache.around.system_namespaces = ("team",)
    await rig.wait(30)
    assert rig.resized == []


async def test_each_change_of_a_workloads_size_is_told_once_through_a_restart():
    rig, _ = started(*(pod() for _ in range(8)))
    await rig.wait(2)
    rig.restart()
    await rig.wait(30)
    rig.run(rig.admitted(pod()))
    rig.advise(app=ADVISED | {"cpu": "1"})
    await rig.wait(30)
    assert len(rig.resized) == 17
    first, second = rig.events
    assert "cpu from 2 to 250m (Forecast)" in first["message"] and "from 1Gi to 256Mi" in first["message"]
    assert "cpu from 250m to 1 " in second["message"] and "memory" not in second["message"]
    assert [each["to"] for each in rig.told()["changes"]] == [
        {"cpu": "250m"},
        {"memory": "256Mi"},
        {"cpu": "1"},
    ]


async def test_a_size_that_only_new_pods_get_is_told_too():
    rig, _ = started()
    rig.cache.in_place = False
    await rig.wait(1)
    for _ in range(3):
        rig.run(rig.admitted(pod()), age=0)
        await rig.wait(2)
    (event,) = rig.events
    assert "cpu from 2 to 250m (Forecast)" in event["message"]


async def test_a_raise_above_what_was_written_is_given_back_when_the_quota_gets_tight():
    rig, _ = started()
    rig.advise(app=ADVISED | {"cpu": "3"})
    rig.deploy(2)
    rig.quota(hard="20", used="14")
    await rig.wait(5)
    assert rig.cores_of() == [3, 3]
    rig.quota(hard="20", used="16")
    await rig.wait(10)
    assert rig.cores_of() == [2, 2]


async def test_what_is_ready_and_what_is_held_back_are_given_by_namespace():
    rig = Rig()
    sizes = {"written": PADDED, "current": PADDED, "advised": ADVISED}
    for name, reason, planned in (("a", "NotLabelled", ADVISED), ("b", "Guaranteed", PADDED)):
        reasons = dict.fromkeys(ADVISED, "Forecast" if planned == ADVISED else reason)
        status = {"state": "Ready", "pods": 1, "reasons": [reason]}
        status["containers"] = [{"name": "app", "pods": 1, "planned": planned, "reasons": reasons} | sizes]
        status["totals"] = {"written": PADDED, "current": PADDED, "planned": planned}
        metadata = {"namespace": "shop", "name": f"deployment-{name}"}
        rig.publish(
            {
                "metadata": metadata,
                "spec": {"workload": {"kind": "Deployment", "name": name}},
                "status": status,
            }
        )
    await rig.wait(1)
    assert rig.metric("namespace_ready_cores", namespace="shop") == 1.75
    assert rig.metric("namespace_held_back_cores", namespace="shop", reason="Guaranteed") == 1.75
