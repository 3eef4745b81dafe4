"""What the extender learns from pods, and what their profiles then say."""

import copy
from collections import Counter

import msgspec
import numpy as np
import pytest

from plimsoll_extender.profiles import storage
from plimsoll_extender.profiles.turns import Turns
from plimsoll_kube.objects.scaling import Hpa
from plimsoll_kube.sizing.pods import PLACEHOLDER, WRITTEN, pair
from plimsoll_policy.load import idle
from plimsoll_policy.load.slices import at_once
from plimsoll_policy.placement import node_loads
from tests.extender.profiles_rig import Extender, advised, stamp
from tests.extender.rig import key, pod
from tests.policy.sizing.rig import Learner

READY, UNREADY = ([{"type": "Ready", "status": status}] for status in ("True", "False"))


def lowered(cpu="300m", name="web"):
    body = pod(cpu, deployment=name)
    body["metadata"]["annotations"] = {WRITTEN: '{"app": {"cpu": "2", "memory": "256Mi"}}'}
    return body


async def learned(*bodies, cores=0.2):
    extender = Extender()
    for body in bodies:
        extender.start(body)
    await extender.run(780, every=60, cores=cores)
    return extender


def by_name(status):
    return {each["name"]: each for each in status["containers"]}


async def test_a_head_and_its_workers_are_each_sized_by_their_own_use():
    bodies = [pod(cpu, deployment="web") for cpu in ("1", "4", "4", "4", "4")]
    for body, name in zip(bodies, ["head"] + 4 * ["worker"], strict=True):
        body["spec"]["containers"][0]["name"] = name
    extender = await learned(*bodies, cores=lambda _, name: 3.0 if name == "worker" else 0.5)
    head, worker = by_name(extender.status)["head"], by_name(extender.status)["worker"]
    assert (head["pods"], worker["pods"], extender.status["state"]) == (1, 4, "Ready")
    assert 0.5 <= pair(head["advised"])[0] < 1 and 3 <= pair(worker["advised"])[0] < 5


async def test_a_new_sidecar_takes_nothing_from_the_app():
    extender = await learned(pod("2", deployment="web"), cores=1.0)
    before, release = advised(extender.status)[0], pod("2", deployment="web")
    release["spec"]["containers"].append({"name": "proxy", "resources": {"requests": {"cpu": "3"}}})
    extender.stop_all()
    extender.start(release)
    await extender.run(300, every=60, cores=lambda _, name: 2.0 if name == "proxy" else 1.0)
    found = by_name(extender.status)
    assert pair(found["app"]["advised"])[0] == before >= 1 and found["proxy"]["planned"]["cpu"] == "3"


async def test_hours_of_not_being_ready_lower_nothing():
    extender = await learned(pod("2", deployment="web"), cores=1.0)
    before = advised(extender.status)[0]
    extender.start(*extender.live.values(), conditions=UNREADY)
    await extender.run(6 * 3600, every=180, cores=0.01)
    assert advised(extender.status)[0] >= before and extender.status["containers"][0]["used"]["cpu"] == "1"


async def test_a_pod_that_is_killed_before_it_is_ever_ready_is_raised_within_its_limit():
    extender, body = Extender(), pod("1", memory="128Mi", deployment="web")
    body["spec"]["containers"][0]["resources"]["limits"] = {"memory": "200Mi"}
    ended = {"terminated": {"reason": "OOMKilled", "finishedAt": stamp(extender.now)}}
    extender.start(body, conditions=UNREADY, containerStatuses=[{"name": "app", "lastState": ended}])
    await extender.run(1, every=1, cores=None)
    (found,) = extender.status["containers"]
    assert (found["planned"]["memory"], found["kills"], extender.status["state"]) == ("200Mi", 1, "Learning")


def restarted(count):
    return {"containerStatuses": [{"name": "app", "restartCount": count}]}


@pytest.mark.parametrize(
    ("body", "statuses", "after", "cause"),
    [
        (lowered, [{"conditions": UNREADY}], 0, "unready"),
        (lowered, [restarted(1)], 0, "restart"),
        (lowered, [{"conditions": UNREADY}], 7200, None),
        (lambda: pod("2", deployment="web"), [{"conditions": UNREADY}, restarted(3)], 0, None),
    ],
    ids=["lost readiness", "restart", "long after the cut", "never lowered"],
)
async def test_trouble_after_a_cut_is_published_within_a_second(body, statuses, after, cause):
    extender = await learned(body())
    await extender.run(after, every=180)
    for status in statuses:
        extender.start(*extender.live.values(), **status)
    await extender.run(1, every=1)
    assert [(each.resource, each.cause) for each in extender.needs.suffering] == [("cpu", cause)] * bool(
        cause
    )
    assert ("Suffered" in extender.status.get("reasons", ())) == bool(cause)


async def test_a_pod_that_is_being_deleted_does_not_suffer():
    extender = await learned(lowered())
    (body,) = extender.live.values()
    body["metadata"]["deletionTimestamp"] = stamp(extender.now)
    extender.start(body, conditions=UNREADY)
    await extender.run(30)
    assert not extender.needs.suffering


@pytest.mark.parametrize(("node_share", "suffers"), [(1.0, True), (0.6, False)])
async def test_a_lowered_pod_at_its_request_on_a_saturated_node_suffers(node_share, suffers):
    extender = await learned(lowered())
    for _ in range(6):
        extender.sample({"n0": node_share})
        await extender.run(15, every=15, cores=0.3)
    assert [each.cause for each in extender.needs.suffering] == ["saturation"] * suffers


async def test_the_lasting_reason_comes_before_the_missing_label():
    extender = Extender()
    extender.around.labelled.clear()
    target = {"kind": "Deployment", "name": "web"}
    hpa = {
        "metadata": {"namespace": "team"},
        "spec": {"scaleTargetRef": target, "minReplicas": 1, "maxReplicas": 9},
    }
    extender.around.scalers.hpas.changed("team/web", msgspec.convert(hpa, Hpa))
    for _ in range(3):
        extender.start(pod("2", deployment="web"))
    await extender.run(780, every=60)
    (found,) = extender.status["containers"]
    assert extender.status["reasons"] == ["HPA", "NotLabelled"] and extender.status["reason"] == "HPA"
    assert (found["planned"]["cpu"], found["kept"]) == ("2", ["cpu"])


async def test_a_profile_shows_what_pods_hold_and_wait_for_until_they_are_restored():
    extender = await learned(lowered(), lowered())
    extender.around._unlabel("team")
    waiting = {"pod": "web-1", "reason": "Room", "message": "Its node is full.", "since": stamp(extender.now)}
    extender.status["sizing"] = {"waitingPods": 1, "waiting": [waiting]}
    extender.hear(extender.profiles["deployment-web"])
    await extender.run(1, every=1)
    assert (extender.status["reason"], extender.status["summary"]["current"]) == ("Restoring", "300m/256Mi")
    assert extender.status["message"].startswith("2 of its 2 pods still wait for the written requests. web-1")
    for body in list(extender.live.values()):
        body["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "2"
        extender.start(body)
    await extender.run(1, every=1)
    assert extender.status["reason"] == "NotLabelled" and "wait" not in extender.status["message"]


async def test_a_refusal_is_the_reason_for_as_long_as_it_holds():
    extender = await learned(pod("2", deployment="web"))
    times = {"since": stamp(extender.now), "until": stamp(extender.now + 100)}
    extender.status["sizing"] = {"asWritten": {"reason": "Refused", "message": "Rule x said no.", **times}}
    extender.hear(extender.profiles["deployment-web"])
    await extender.run(30)
    assert extender.status["reason"] == "Refused" and extender.status["message"].endswith("Rule x said no.")
    await extender.run(90)
    assert "reason" not in extender.status


async def test_a_tenant_that_relabels_a_pod_again_and_again_loses_only_its_own_profiles(monkeypatch):
    monkeypatch.setattr(idle, "MAX_IDLE", 200)
    monkeypatch.setattr(idle, "MAX_IDLE_IN_NAMESPACE", 20)
    extender = await learned(pod("2", deployment="web"))
    extender.stop_all()
    noisy = pod()
    noisy["metadata"]["namespace"] = "noisy"
    for number in range(2000):
        noisy["metadata"]["labels"] = {"plimsoll.dev/workload": f"w{number}"}
        extender.start(noisy)
    assert len(extender.cluster.workloads.known) <= 22
    await extender.run(3600, every=180)
    assert extender.status["state"] == "Ready" and extender.cluster.ledger.export_profile(
        "team/Deployment/web"
    )


def test_a_namespace_may_hold_fewer_idle_workloads_of_many_containers(monkeypatch):
    monkeypatch.setattr(idle, "MAX_IDLE_IN_NAMESPACE", 40)
    extender = Extender()
    for _ in range(20):
        extender.start(pod(containers=[{"name": f"c{number}"} for number in range(32)]))
        extender.stop_all()
    assert len(extender.cluster.workloads.known) == 5


async def test_the_replicas_of_pods_that_have_ended_are_let_go():
    extender = Extender()
    for _ in range(40):
        extender.stop_all()
        extender.start(pod(deployment="web"))
        await extender.run(120, every=120)
    assert 0 < len(extender.cluster.workloads.advisor._replicas.of(0)) <= 3


async def test_an_absurd_request_leaves_its_nodes_room_counted_right():
    extender, absurd = Extender(), pod("40P", memory="40P")
    extender.start(pod("250m"))
    extender.start(absurd)
    await extender.run(60)
    extender.cluster.pod_gone(key(absurd))
    assert node_loads(extender.cluster.ledger).requested.tolist() == [[0.25, 2**28]]


@pytest.mark.parametrize(("namespace", "counts"), [("plimsoll-system", False), ("team", True)])
async def test_the_operators_placeholders_are_no_load_and_no_workload(namespace, counts):
    extender, body = Extender(), pod()
    body["metadata"] |= {"namespace": namespace, "labels": {PLACEHOLDER: "true"}}
    extender.start(body)
    await extender.run(30)
    assert bool(extender.profiles) == bool(node_loads(extender.cluster.ledger).pods[0]) == counts


async def test_a_raise_is_written_before_another_namespaces_flood():
    extender = await learned(lowered())
    for number in range(200):
        body = pod(deployment=f"w{number}")
        body["metadata"]["namespace"] = "noisy"
        extender.start(body)
    await extender.run(1, every=1)
    extender.written.clear()
    extender.start(extender.live[next(iter(extender.live))], conditions=UNREADY)
    await extender.run(1, every=1)
    assert extender.written[0] == "team/deployment-web"


def test_raises_come_before_cuts_and_no_namespace_starves_another():
    turns = Turns(2)
    for number in range(100):
        turns.put(f"noisy/{number}", 0)
    for key_, rank in [("a/cut", 1), ("b/cut", 1), ("a/raise", 1), ("a/raise", 0), ("a/raise", 1)]:
        turns.put(key_, rank)
    taken = turns.take(8)
    assert taken[:2] == ["noisy/0", "a/raise"] and {"a/cut", "b/cut"} < set(taken[2:])
    assert Counter(each.partition("/")[0] for each in turns.take(8)) == {"noisy": 8} and len(turns) == 87


async def test_a_profile_stays_small_however_many_replicas_differ():
    extender, bodies = Extender(), []
    for _ in range(150):
        body = pod("2", deployment="web")
        body["spec"]["containers"] = [body["spec"]["containers"][0] | {"name": f"c{n}"} for n in range(24)]
        bodies.append(extender.start(copy.deepcopy(body)))
    busy = {key(body) for body in bodies[:30]}
    await extender.run(900, every=180, cores=lambda body, _: 1.8 if key(body) in busy else 0.05)
    assert len(extender.status["needs"]) <= storage.MAX_NEEDS_BYTES
    assert 0 < len(extender.status["learned"]) <= storage.MAX_LEARNED_BYTES
    assert not extender.needs.replicas and min(each.cpu for each in extender.needs.containers.values()) >= 1.8


@pytest.mark.parametrize("change", ["none", "a pod goes", "the operator speaks"])
async def test_a_change_between_two_slices_of_a_plan_leaves_it_out_of_date(change):
    extender = await learned(*(pod("2", deployment="web") for _ in range(3)))
    planner, [workload] = extender.publisher._planner, extender.cluster.workloads.known.values()
    slices = planner.status_in_slices(workload, extender.now)
    next(slices)
    if change == "a pod goes":
        extender.cluster.pod_gone(extender.live.popitem()[0])
    elif change == "the operator speaks":
        planner.outdate(workload.key)
    status, _ = at_once(slices)
    assert (status.pods, planner.is_current(workload, extender.now)) == (3, change == "none")


async def test_a_large_workload_s_totals_count_every_pod():
    extender = await learned(*(pod("2" if number % 4 else "1", deployment="web") for number in range(40)))
    totals = extender.status["totals"]
    assert (extender.status["pods"], totals["written"]["cpu"], totals["current"]["cpu"]) == (40, "70", "70")
    assert pair(totals["planned"])[0] == pytest.approx(40 * advised(extender.status)[0])


async def test_a_heavier_image_is_advised_for_within_minutes():
    extender, frozen = Extender(learn_for_seconds=86400), Learner().advisor
    advisor = extender.cluster.workloads.advisor
    advisor.forecast, advisor.margins = frozen.forecast, frozen.margins
    old = extender.start(pod("2", deployment="web"))
    week = extender.now - np.arange(0, 8 * 86400, 300)[::-1]
    series = (np.full(len(week), value) for value in (0.2, 2**27, 1))
    advisor.recall("team/Deployment/web", "app", week, *series)
    await extender.run(60, every=15)
    assert advised(extender.status)[0] < 0.3
    release = pod("2", deployment="web")
    release["metadata"]["labels"]["pod-template-hash"] = "new"
    release["metadata"]["ownerReferences"][0]["name"] = "web-new"
    extender.start(release)
    await extender.run(60, every=15, cores=lambda body, _: 0.2 if body is old else 1.0)
    extender.cluster.pod_gone(key(extender.live.pop(key(old))))
    await extender.run(240, every=15, cores=1.0)
    assert advised(extender.status)[0] > 0.7  # advice holds still while use is up to a quarter above it
    await extender.run(360, every=15, cores=1.0)
    assert advised(extender.status)[0] >= 1
