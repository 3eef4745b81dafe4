"""Several of these are faults that other autoscalers have had, named by their issues."""

from collections import Counter

import pytest

from plimsoll_kube.sizing.pods import LABEL, WRITTEN, pair
from plimsoll_operator.sizing.resizer import BURST
from tests.operator.sizing.rig import ADVISED, PADDED, Rig, container, pod, requests_of

SHORT = {"cpu": "100m", "memory": "256Mi"}


def started(*bodies, **options):
    rig = Rig(**options)
    rig.advise()
    return rig, [rig.run(body) for body in bodies]


async def test_thousands_of_padded_pods_come_down_slowly_and_a_restart_adds_no_wave():
    """kubernetes/autoscaler#2180"""
    rig, _ = started(*(pod(owner=f"w{number // 10}") for number in range(3000)))
    for number in range(300):
        rig.advise(f"w{number}")
    await rig.wait(60)
    assert BURST < len(rig.resized) <= BURST + 60

    rig, names = started(*(pod() for _ in range(8)))
    await rig.wait(1)
    assert len(rig.resized) == 2
    await rig.wait(20)
    rig.restart()
    rig.advise(app=ADVISED | {"cpu": "20m"})  # as a new release might
    await rig.wait(600, every=10)
    assert Counter(rig.resized) == dict.fromkeys(names, 1)


async def test_a_pod_that_the_webhook_missed_is_resized_once_to_what_it_would_have_got():
    """kubernetes/autoscaler#6884, and kubernetes-sigs/karpenter#829"""
    rig, (missed,) = started(pod())
    admitted = rig.run(rig.admitted(pod()))
    await rig.wait(3 * 3600, every=60)
    assert rig.resized == [missed]
    assert requests_of(rig.pods[missed]) == requests_of(rig.pods[admitted]) == [pair(ADVISED)]


async def test_a_pod_held_up_by_a_pod_limit_range_is_not_resized_again_and_again():
    """kubernetes/autoscaler#8776"""
    rig, (name,) = started(pod(container(), container("proxy")))
    rig.advise(app=ADVISED, proxy=ADVISED)
    rig.limit({"type": "Pod", "min": {"cpu": "1", "memory": "1Gi"}})
    await rig.wait(3 * 3600, every=60)
    assert rig.resized == [name] and requests_of(rig.pods[name]) == [(0.5, 2**29)] * 2


async def test_memory_rises_at_once_and_its_limit_never_moves():
    """kubernetes/autoscaler#1574"""
    rig, (name,) = started(pod(container(limits={"memory": "2Gi"})))
    await rig.wait(5)
    rig.advise(app=ADVISED | {"memory": "3Gi"})
    await rig.wait(1)
    resources = rig.pods[name]["spec"]["containers"][0]["resources"]
    assert resources == {"requests": ADVISED | {"memory": "2Gi"}, "limits": {"memory": "2Gi"}}


async def test_a_workload_short_of_memory_goes_before_a_backlog():
    rig, names = started(*(pod(owner=f"w{number}") for number in range(200)))
    for number in range(200):
        rig.advise(f"w{number}")
    await rig.wait(2)
    rig.advise("w199", app=ADVISED | {"memory": "2Gi"})
    await rig.wait(1)
    assert rig.resized[-1] == names[-1]


async def test_best_effort_daemon_and_unready_pods_are_left_alone():
    """kubernetes/autoscaler#9374"""
    rig, _ = started(pod(container(requests={})), pod(kind="DaemonSet"))
    rig.cache.advice["team/daemonset-web"] = rig.cache.advice["team/statefulset-web"]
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
    rig.refusing = True
    await rig.wait(900, every=5)
    assert len(rig.resized) == 2


async def test_raises_share_the_room_of_a_node_and_never_exceed_it():
    rig, names = started(*(pod(container(requests=SHORT)) for _ in range(3)), cores=4)
    rig.advise(app=ADVISED | {"cpu": "1500m"})
    await rig.wait(60)
    assert sorted(requests_of(rig.pods[name])[0][0] for name in names) == [1, 1.5, 1.5]


@pytest.mark.parametrize(
    ("written", "back"),
    [
        (container(requests=SHORT), SHORT),
        (
            container(
                requests=SHORT, resizePolicy=[{"resourceName": "cpu", "restartPolicy": "RestartContainer"}]
            ),
            SHORT,
        ),
        (container(requests={}), {"cpu": "1m", "memory": "1Mi"}),
    ],
)
async def test_a_raised_pod_that_finds_no_node_goes_back_to_what_was_written(written, back):
    rig, _ = started()
    rig.advise(written=written["resources"]["requests"])
    name = rig.run(rig.admitted(pod(written)), node="", ready="False")
    await rig.wait(540, every=60)
    assert requests_of(rig.pods[name]) == [pair(ADVISED)]
    await rig.wait(120, every=60)
    assert requests_of(rig.pods[name]) == [pair(back)]


@pytest.mark.parametrize("written", [PADDED, {"cpu": "2"}])
async def test_the_count_of_sized_pods_falls_to_zero_on_the_way_back(written):
    rig, _ = started()
    rig.advise(written=written)
    name = rig.run(rig.admitted(pod(container(requests=written))))
    assert rig.cache.sized_pods() == 1
    rig.cache.around.labelled.remove("team")
    assert rig.cache.sized_pods() == 1
    await rig.wait(30)
    assert (requests_of(rig.pods[name])[0][0], rig.cache.sized_pods()) == (2, 0)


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


@pytest.mark.parametrize("state", ["Ready", "Learning"])
async def test_an_hpa_that_comes_later_gets_its_request_back_even_without_advice(state):
    rig, _ = started()
    name = rig.run(rig.admitted(pod()))
    rig.advise(state=state)
    rig.scale()
    await rig.wait(30)
    assert rig.resized == [name] and requests_of(rig.pods[name]) == [(2, 2**28)]


async def test_an_annotation_gets_no_pod_resized_in_a_system_namespace():
    rig, _ = started()
    rig.run(rig.admitted(pod()))
    rig.cache.around.system_namespaces = ("team",)
    await rig.wait(30)
    assert rig.resized == []
