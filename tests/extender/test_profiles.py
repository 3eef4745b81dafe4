import asyncio
import json
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

import msgspec
import numpy as np
import pytest

from plimsoll_kube.sizing.learned import StoredProfile, week_of
from plimsoll_kube.sizing.pods import WRITTEN, pair
from plimsoll_policy.load import idle
from plimsoll_policy.models import reloading
from plimsoll_policy.sizing.margins import load_margins, save_margins
from tests.extender.profiles_rig import Extender, advised, stamp
from tests.extender.rig import pod
from tests.kube.fake_api import until

FORMAT_1 = Path(__file__).with_name("profile-v1alpha1.json")
FORMAT_2 = Path(__file__).with_name("profile-v1alpha1-learned-2.json")


@pytest.fixture
async def learned():
    extender = Extender()
    extender.start(pod("2", deployment="web"))
    await extender.run(570)
    assert extender.status["reason"] == "Learning"
    await extender.run(600)
    assert extender.status["state"] == "Ready" and "reason" not in extender.status
    return extender


async def test_an_idle_pod_does_not_read_as_unmeasured():
    extender = Extender()
    extender.start(pod("2", deployment="web"))
    await extender.run(1200, cores=0.0001)
    assert extender.status["summary"]["used"] == "1m/128Mi"


async def test_a_new_extender_carries_on_with_the_same_advice_and_forecast(learned):
    await learned.run(6 * 3600, every=120, cores=1.0)
    heir = Extender()
    heir.now = learned.now
    heir.start(*learned.live.values())
    heir.hear(learned.profiles["deployment-web"])
    await heir.run(30, cores=None)
    await heir.run(120, cores=1.0)
    assert not [each for each in heir.profiles.values() if advised(each["status"]) != advised(learned.status)]
    assert heir.cluster.workloads.advisor.needs("team/Deployment/web").state == "ready"
    assert heir.cluster.ledger.pods.profiles.observed.max() > 5 * 3600


async def test_a_profile_of_the_first_format_is_restored():
    extender, stored = Extender(), json.loads(FORMAT_1.read_text())
    extender.now = datetime.fromisoformat(stored["status"]["updatedAt"]).timestamp()
    extender.hear(stored)
    needs = extender.cluster.workloads.advisor.needs("team/Deployment/web")
    assert (needs.containers["app"].cpu, needs.containers["app"].memory) == advised(stored["status"])
    assert needs.observed_seconds > 600
    assert extender.cluster.ledger.pods.profiles.observed.max() > 600


async def test_pods_sized_by_the_last_release_keep_their_sizes_through_the_upgrade():
    extender, stored = Extender(learn_for_seconds=86400), json.loads(FORMAT_1.read_text())
    extender.now = datetime.fromisoformat(stored["status"]["updatedAt"]).timestamp()
    needs = msgspec.convert(stored, StoredProfile).published().needs  # the operator may start first
    assert (needs.state, needs.containers["app"].cpu) == ("stale", 0.28)
    body = pod("280m", memory="164Mi", deployment="web")
    body["metadata"]["annotations"] = {WRITTEN: '{"app": {"cpu": "2", "memory": "256Mi"}}'}
    extender.start(body)
    extender.hear(stored)
    await extender.run(600)
    assert extender.status["observedSeconds"] > 3450 and extender.status["reason"] == "Learning"
    assert json.loads(extender.status["learned"])["version"] == 2


async def test_a_profile_of_the_second_format_opens_with_eight_days_of_history():
    """It was stored after a week and a day of 1 core from 08:00 to 20:00, and 0.1 by night."""
    extender, stored = Extender(learn_for_seconds=86400), json.loads(FORMAT_2.read_text())
    extender.now = datetime.fromisoformat(stored["status"]["updatedAt"]).timestamp()
    profile = msgspec.convert(stored, StoredProfile)
    assert profile.published().needs.observed_seconds > 7.9 * 86400
    extender.start(pod("2", deployment="web"))
    extender.hear(stored)
    await extender.run(3600, every=120, cores=1.0)
    rewritten = msgspec.convert(extender.profiles["deployment-web"], StoredProfile)
    assert rewritten.status.state == "Ready" and pair(rewritten.status.containers[0].weekly)[0] >= 1
    for each, now in (profile, extender.now - 3600), (rewritten, extender.now):
        week = week_of(each, now)["app"]
        hour = week.times // 3600 % 24
        np.testing.assert_allclose(week.cpu, np.where((hour >= 8) & (hour < 20), 1, 0.1), atol=0.06)


async def test_a_request_that_was_raised_while_no_extender_ran_is_noticed(learned):
    heir = Extender()
    heir.now = learned.now + 60
    heir.start(pod("3", deployment="web"))
    heir.hear(learned.profiles["deployment-web"])
    await heir.run(60)
    assert heir.status["state"] == "Changed"


@pytest.mark.parametrize("spoil", [lambda text: "", lambda text: text.replace('"version":2', '"version":9')])
async def test_an_unreadable_profile_is_learned_afresh(learned, spoil, caplog):
    heir, body = Extender(), learned.profiles["deployment-web"]
    heir.now = learned.now
    heir.start(*learned.live.values())
    heir.hear(body | {"status": body["status"] | {"learned": spoil(body["status"]["learned"])}})
    await heir.run(60)
    assert heir.status["state"] == "Learning" and "cannot be read" in caplog.text


async def test_a_standby_writes_nothing_and_takes_over_the_leaders_advice(learned):
    standby = Extender(leading=False)
    standby.now = learned.now - 1200
    standby.start(pod("2", deployment="web"))
    await standby.run(1200, cores=0.21)
    assert not standby.calls and not standby.renewed_at
    standby.hear(learned.profiles["deployment-web"])
    standby.leading = True
    await standby.run(600, cores=0.21)
    assert advised(standby.status)[0] == advised(learned.status)[0]


@pytest.mark.parametrize("frozen", [False, True])
async def test_missing_or_frozen_usage_lowers_nothing_and_is_not_vouched_for(learned, frozen):
    before, stopped_at = advised(learned.status), learned.now
    await learned.run(1800, cores=0.01 if frozen else None, taken=stopped_at)
    assert (learned.status["state"], advised(learned.status)) == ("Stale", before)
    assert learned.renewed_at == stopped_at


async def test_a_pod_that_is_never_ready_teaches_nothing():
    extender = Extender()
    extender.start(pod("2", deployment="web"), conditions=[{"type": "Ready", "status": "False"}])
    await extender.run(1800)
    assert extender.status["state"] == "Learning"


async def test_a_kill_raises_memory_once_however_often_it_is_reported(learned):
    (body,) = learned.live.values()
    body["metadata"]["annotations"] = {WRITTEN: '{"app": {"cpu": "2", "memory": "256Mi"}}'}
    ended = {"terminated": {"reason": "OOMKilled", "finishedAt": stamp(learned.now)}}
    for _ in range(3):
        learned.start(body, containerStatuses=[{"name": "app", "lastState": ended}])
        await learned.run(1, every=1)
        assert 300 * 2**20 < advised(learned.status)[1] < 400 * 2**20
    assert (
        learned.metrics.registry.get_sample_value("plimsoll_sizing_memory_kills_total", {"sized": "true"})
        == 1
    )


async def test_a_rollout_that_raises_a_request_is_learned_before_it_is_lowered(learned):
    learned.start(pod("3", deployment="web"))
    await learned.run(540)
    assert (learned.status["state"], learned.status["summary"]["written"]) == ("Changed", "3/256Mi")
    await learned.run(120)
    assert learned.status["state"] == "Ready"


@pytest.mark.parametrize(("owner_exists", "kept_for"), [(False, 0), (True, 7 * 86400)])
async def test_a_profile_outlasts_its_pods_only_while_they_may_return(learned, owner_exists, kept_for):
    learned.stop_all()
    learned.owners_exist = owner_exists
    await learned.run(kept_for, every=6 * 3600)
    assert learned.profiles
    await learned.run(2 * 86400 if owner_exists else 30, every=6 * 3600 if owner_exists else 30)
    assert not learned.profiles and not learned.cluster.workloads.known


async def test_writes_stay_under_ten_a_second_and_a_refusal_is_not_hammered():
    extender = Extender()
    for number in range(100):
        extender.start(pod(deployment=f"w{number}"))
    await extender.run(20, every=1)
    assert len(extender.profiles) == 100 and max(map(extender.calls.count, extender.calls)) < 10

    extender = Extender()
    extender.start(pod(deployment="web"))
    extender.refusing = True
    await extender.run(50, every=1)
    assert len(extender.calls) == 2


def test_workloads_that_have_ended_are_bounded(monkeypatch):
    monkeypatch.setattr(idle, "MAX_IDLE", 5)
    extender = Extender()
    for _ in range(20):
        extender.start(pod())
        extender.stop_all()
    assert len(extender.cluster.workloads.known) == 5


async def test_a_changed_sizing_model_is_taken_up_and_a_bad_one_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(reloading, "CHECK_SECONDS", 0.01)
    extender, path, shipped = Extender(), tmp_path / "sizing.safetensors", load_margins()
    save_margins(path, shipped, recipe={}, credit=[])
    feed = extender.cluster.workloads
    following = asyncio.create_task(feed.follow(reloading.ReloadingModel(path, load_margins)))
    path.write_bytes(b"half a file")
    await until(lambda: extender.metrics.registry.get_sample_value("plimsoll_sizing_model_refused"))
    assert feed.advisor.margins == shipped
    wider = type(shipped)(**dict.fromkeys(asdict(shipped), 2.0))
    save_margins(path, wider, recipe={}, credit=[])
    await until(lambda: feed.advisor.margins == wider)
    assert extender.metrics.registry.get_sample_value("plimsoll_sizing_model_refused") == 0
    following.cancel()


async def test_profiles_do_not_pile_up_when_workloads_come_faster_than_they_are_written(monkeypatch):
    monkeypatch.setattr(idle, "MAX_IDLE", 5)
    extender = Extender()
    for turn in range(60):
        extender.stop_all()
        for number in range(20):
            extender.start(pod(deployment=f"w{turn}-{number}"))
        await extender.run(2000, every=2000)
    assert 0 < len(extender.profiles) < 60 and len(extender.publisher._unwritten) < 100
