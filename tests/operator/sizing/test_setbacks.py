"""What sends a workload back to its written requests, and what must not."""

import pytest

from plimsoll_kube.api.errors import ForbiddenError
from plimsoll_operator.sizing import refusals
from tests.operator.sizing.rig import Rig, pod, requests_of
from tests.operator.sizing.server import key_of


@pytest.fixture
def rig(monkeypatch):
    monkeypatch.setattr(refusals, "_NOTICE_SECONDS", 0)
    rig = Rig()
    rig.advise()
    return rig


def at_least_a_core(body):
    return requests_of(body)[0][0] < 1 and "a pod needs a core"


async def test_no_running_pod_is_lowered_to_a_size_that_a_new_one_could_not_have(rig):
    rig.rule = at_least_a_core
    rig.run(pod())
    await rig.wait(30)
    assert rig.resized == [] and "a pod needs a core" in rig.told()["asWritten"]["message"]


@pytest.mark.parametrize(
    ("rule", "is_setback"),
    [
        (at_least_a_core, True),
        (lambda _: "the image is banned", False),
        (lambda _: "exceeded quota: q", False),
    ],
)
async def test_only_a_refusal_of_the_sizes_is_a_setback_and_another_process_knows_it(rig, rule, is_setback):
    rig.deploy(2)
    rig.rule = rule
    with pytest.raises(ForbiddenError):
        rig.remake(rig.pods_of()[0])
    await rig.job.refusals.look(rig.now + 3)
    rig.restart()
    assert requests_of(rig.admitted(pod()))[0][0] == (2 if is_setback else 0.25)
    assert ("annotations" in rig.owners["team/web"]["metadata"]) == is_setback


async def delete(rig, bodies, *, evicted=False, remade=lambda rig, body: rig.remake(body)):
    for body in bodies:
        body["metadata"]["deletionTimestamp"] = rig.timestamp()
        body["status"]["conditions"] += [{"type": "DisruptionTarget", "status": "True"}] * evicted
        rig.store(body)
        rig.remove(key_of(body))
    for body in bodies:
        remade(rig, body)
    await rig.wait(15)


def next_revision(rig, body):
    revision = body["metadata"].get("labels", {}).get("controller-revision-hash", "") + "x"
    rig.owners["team/web"]["spec"]["template"]["metadata"]["labels"] = {"controller-revision-hash": revision}
    rig.remake(body)


async def test_a_workload_whose_sized_pods_keep_being_replaced_goes_back_to_written(rig):
    rig.deploy(2)
    await rig.wait(1)
    for _ in range(3):
        assert rig.cores_of() == [0.25] * 2
        await delete(rig, rig.pods_of())
    assert rig.cores_of() == [2] * 2 and rig.told()["asWritten"]["reason"] == "Replaced"


@pytest.mark.parametrize("cause", ["drains", "rollouts", "scale-downs", "one restart of each"])
async def test_the_usual_comings_and_goings_are_no_setback(rig, cause):
    rig.deploy(6)
    await rig.wait(1)
    for _ in range(5):
        pods = rig.pods_of()
        if cause == "drains":
            await delete(rig, pods, evicted=True)
        elif cause == "rollouts":
            await delete(rig, pods, remade=next_revision)
        elif cause == "scale-downs":
            await delete(rig, pods[-1:], remade=lambda *_: None)
            rig.remake(pods[-1])
            await rig.wait(1)
        else:
            await delete(rig, pods[:1])
    assert "asWritten" not in rig.told()
