import itertools

import msgspec
import pytest

from plimsoll_kube.api.errors import ForbiddenError, UnreachableError
from plimsoll_kube.sizing.budgets import Budget
from plimsoll_kube.sizing.pauses import Pause, PauseObject, pause_manifest
from plimsoll_kube.sizing.pods import WRITTEN
from tests.operator.sizing.rig import ADVISED, Rig, container, pod, requests_of
from tests.operator.sizing.server import BUDGET_SPENT, Crash, key_of


async def packed(replicas=8, *, spare=0):
    """Pods that wrote 2 cores fill a node at a quarter of a core each, and then they starve."""
    rig = Rig(cores=replicas / 4)
    rig.advise()
    rig.deploy(replicas)
    await rig.wait(1)
    if spare:
        rig.add_node("spare", spare)
    rig.advise(starving=True)
    return rig


def reasons(rig, owner="web"):
    return {each["reason"] for each in rig.told(owner).get("waiting", ())}


async def test_room_is_ordered_for_all_at_once_and_nothing_is_evicted_until_it_comes():
    rig = await packed()
    await rig.wait(200, every=10)
    assert len(rig.placeholders()) >= 7 and not rig.evicted and "Node" in reasons(rig)
    await rig.wait(420, every=10)
    assert "ClusterTooSmall" in reasons(rig) and not rig.evicted
    assert [event["reason"] for event in rig.events].count("ClusterTooSmall") == 1
    rig.restart()
    await rig.wait(5)
    assert rig.metric("longest_wait_seconds", namespace="team", reason="ClusterTooSmall") > 600

    assert len(rig.placeholders()) == 1

    rig.add_node("new", 16)
    await rig.wait(30)
    assert (rig.cores_of(), len(rig.evicted), rig.placeholders(), reasons(rig)) == ([2] * 8, 7, [], set())


async def test_replacements_that_never_come_stop_it_at_a_quarter():
    rig = await packed(12, spare=100)
    rig.makes_replacements = False
    await rig.wait(700, every=10)
    assert len(rig.evicted) == 3


async def test_a_spent_budget_is_named_and_holds_no_node():
    rig = await packed(spare=100)
    rig.eviction_refusal = BUDGET_SPENT
    await rig.wait(30)
    assert not rig.evicted and not rig.placeholders()
    assert "disruption budget" in rig.told()["waiting"][0]["message"]
    rig.eviction_refusal = None
    await rig.wait(30)
    assert rig.cores_of() == [2] * 8


async def test_nothing_is_evicted_whose_replacement_would_be_refused():
    rig = await packed(spare=100)
    rig.rule = lambda body: "no new pods today"
    await rig.wait(30)
    assert not rig.evicted and "no new pods today" in rig.told()["waiting"][0]["message"]


async def test_nothing_is_evicted_whose_replacement_a_quota_could_not_hold():
    rig = await packed(spare=100)
    rig.quota(hard="3", used="2")
    rig.resize_refusal = ForbiddenError(403, "Forbidden", "exceeded quota: q")
    rig.rule = lambda body: "exceeded quota: q"
    await rig.wait(30)
    assert rig.resized  # a refused resize is what asks for a loan
    assert not rig.evicted and not rig.placeholders() and "Quota" in reasons(rig)


async def test_nothing_is_evicted_during_a_pause_without_restore():
    rig = await packed(spare=100)
    stored = msgspec.convert(pause_manifest(Pause(namespace="team")), PauseObject)
    rig.cache.around.pauses._put("team/plimsoll-pause", stored)
    await rig.wait(30)
    assert not rig.evicted and "Resume" in reasons(rig)


@pytest.mark.parametrize("pinned_by", ["being alone", "a budget"])
async def test_a_neighbour_makes_room_and_its_replacement_does_not_take_it_again(pinned_by):
    rig = Rig(cores=3)
    rig.advise()
    rig.advise("other", app=ADVISED | {"cpu": "1"})
    rig.deploy(1)
    rig.deploy(2, owner="other")
    if pinned_by == "a budget":
        rig.add_node("far", 2)
        rig.run(rig.admitted(pod()), node="far")
        for body in rig.pods_of():
            body["metadata"]["labels"] = {"app": "web"}
            rig.store(body)
        budget = {"spec": {"selector": {"matchLabels": {"app": "web"}}}}
        budget["status"] = {"expectedPods": 2, "desiredHealthy": 2}
        rig.cache.around.budgets.changed("team/b", msgspec.convert(budget, Budget))
    rig.add_node("spare", 4)
    before = {body["metadata"]["uid"] for body in rig.pods_of()}
    rig.advise(starving=True)
    await rig.wait(60)
    assert set(rig.cores_of()) == {2} and before == {body["metadata"]["uid"] for body in rig.pods_of()}
    assert len(rig.evicted) == 1 and rig.cores_of("other") == [1, 1] and not rig.placeholders()


@pytest.mark.parametrize("fault", [Crash(), UnreachableError("the API server is away")])
async def test_a_fault_before_or_after_any_write_loses_no_request_and_evicts_no_pod_twice(fault):
    for moment in itertools.count():
        rig = await packed(2, spare=100)
        rig.add_node("n", 2)
        originals, calls = {body["metadata"]["uid"] for body in rig.pods_of()}, itertools.count()

        def strike(calls=calls, moment=moment):
            if next(calls) == moment:
                raise fault

        rig.fault = strike
        for _ in range(12):
            try:
                await rig.wait(3, every=3)
            except Crash:
                rig.restart()
            except UnreachableError:
                pass
            assert len(rig.pods_of()) == 2
            for body in rig.pods_of():
                assert requests_of(body)[0][0] == 2 or '"cpu":"2"' in body["metadata"]["annotations"][WRITTEN]
        assert rig.cores_of() == [2] * 2, moment
        assert len(rig.evicted) == 1 and originals.issuperset(rig.evicted), moment
        if next(calls) <= moment:
            break
    assert moment > 15


def forged(cpu, **options):
    body = pod(container(requests=ADVISED), namespace="outside", **options)
    body["metadata"]["annotations"] = {WRITTEN: f'{{"app": {{"cpu": "{cpu}", "memory": "256Mi"}}}}'}
    return body


async def test_forged_annotations_take_no_turn_from_another_team_and_change_no_saving():
    rig = Rig()
    rig.advise()
    rig.deploy(4)
    for _ in range(4):
        for key in [key for key in rig.pods if key.startswith("outside/")]:
            rig.remove(key)
        for number in range(60):
            rig.run(forged("1", owner=f"forger-{number}"))
        await rig.wait(1)
    rig.run(forged("2000", owner="greedy"))
    rig.advise(app=ADVISED | {"cpu": "1"})
    await rig.wait(2)
    assert rig.cores_of() == [1] * 4 and rig.metric("saved_cores") == 4


async def test_a_forged_annotation_evicts_nobody_and_orders_no_node():
    rig = Rig(cores=3)
    rig.add_node("spare", 100)
    rig.advise(app=ADVISED | {"cpu": "1"})
    rig.deploy(2)
    rig.run(forged("2", owner="lone"))
    for key in rig.deploy(2, container(requests=ADVISED), owner="pair", namespace="outside"):
        rig.store(
            rig.pods[key]
            | {
                "metadata": rig.pods[key]["metadata"]
                | {"annotations": forged("8")["metadata"]["annotations"]}
            }
        )
    for _ in range(60):
        await rig.wait(1)
        assert not rig.evicted and not rig.placeholders()


async def test_an_absurd_request_leaves_no_trace_in_a_nodes_room():
    rig = Rig(cores=4)
    rig.deploy(1, container(requests=ADVISED))
    absurd = rig.run(pod(container(requests={"cpu": "40P"}), namespace="outside"))
    assert rig.cache.room("n").cpu == 3.75
    rig.remove(absurd)
    assert rig.cache.room("n").cpu == 3.75


async def test_a_pod_that_is_relabelled_without_end_holds_up_no_other_team():
    rig = Rig()
    rig.advise()
    rig.deploy(2)
    await rig.wait(1)
    body = pod(namespace="outside", owner="restless")
    for number in range(2100):
        body["metadata"]["labels"] = {"plimsoll.dev/workload": f"w{number}"}
        rig.run(body)
    rig.advise(app=ADVISED | {"cpu": "1"})
    await rig.wait(1)
    assert rig.cores_of() == [1, 1]
    assert len(rig.cache.pods.workloads.within("outside")) == 1


@pytest.mark.parametrize("template_cores", ["100m", "2"])
async def test_another_teams_pod_leaves_only_for_a_request_that_a_template_bears_out(template_cores):
    rig = Rig(cores=3.5)
    rig.labelled.add("outside")
    rig.advise(app=ADVISED | {"cpu": "1"})
    rig.deploy(3)
    rig.add_node("spare", 100)
    rig.deploy(1, container(requests=ADVISED | {"cpu": template_cores}), owner="lone", namespace="outside")
    rig.remove(key_of(rig.pods_of("lone")[0]))
    rig.run(forged("2", owner="lone"))
    await rig.wait(40)
    assert (bool(rig.evicted), rig.cores_of("lone") == [2]) == (template_cores == "2",) * 2


@pytest.mark.parametrize("cause", ["host port", "placeholders are refused"])
async def test_pods_that_could_not_be_replaced_keep_enough_for_their_peak(cause):
    rig = Rig()
    if cause == "placeholders are refused":
        rig.placeholder_refusal = ForbiddenError(403, "Forbidden", "no such pods here")
    rig.deploy(2, container(ports=[{"hostPort": 80}] * (cause == "host port")))
    rig.advise(peak_cpu=1.5)
    await rig.wait(20)
    assert rig.cores_of() == [1.5, 1.5] and len(rig.resized) == 2 and cause in rig.told()["pinned"]
    rig.restart()
    assert requests_of(rig.admitted(pod()))[0][0] == 1.5


async def test_a_placeholder_keeps_away_from_replicas_that_must_be_spread_by_node():
    rig = await packed(2)
    selector = {"matchLabels": {"app": "web"}}
    rule = {
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": selector,
    }
    rig.owners["team/web"]["spec"]["template"]["spec"]["topologySpreadConstraints"] = [rule]
    await rig.wait(2)
    (terms,) = rig.placeholders()[0]["spec"]["affinity"]["podAntiAffinity"].values()
    assert (terms[0]["labelSelector"], terms[0]["namespaces"]) == (selector, ["team"])


@pytest.mark.parametrize("fault", [Crash(), UnreachableError("the API server is away")])
async def test_room_for_one_replacement_evicts_one_pod_though_the_eviction_got_no_answer(fault):
    rig = await packed(12, spare=2)
    rig.makes_replacements = False  # its controller has lost the API server too

    def strike():
        if rig.evicted:
            rig.fault = lambda: None
            raise fault

    rig.fault = strike
    for _ in range(30):
        try:
            await rig.wait(2, every=2)
        except Crash:
            rig.restart()
    assert len(rig.evicted) == 1
