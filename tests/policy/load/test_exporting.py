import base64
import json
from pathlib import Path

import numpy as np
import pytest

from plimsoll_policy.load import node_loads, pod_estimate
from plimsoll_policy.load.forecast_model import AHEAD
from plimsoll_policy.load.history import DAY, HOUR
from tests.policy.load.test_starts import start
from tests.policy.placement.rig import follow, ledger_of, pod, run

NEXT = pod("next", "web", finite=True), pod("next", "web")


def taught():
    ledger = ledger_of(1)
    start(ledger, pod("a", "web"), at=0)
    follow(ledger, "a", lambda time: 1 + 2 * (time % DAY > DAY / 2), start=300, seconds=2 * DAY, interval=900)
    run(ledger, pod("job", "web", finite=True), "n0")
    ledger.pod_gone("job", 600)
    return ledger


def beliefs(ledger, now=2 * DAY + HOUR):
    ledger.expire(now)
    newcomers = [ledger.pods.newcomers.expect(arrival, now) for arrival in NEXT]
    return np.concatenate([[*newcomer.faded, newcomer.startup] for newcomer in newcomers])


def test_a_restored_profile_gives_the_same_forecast_from_under_three_kilobytes():
    before, after = taught(), ledger_of(1)
    text = json.dumps(before.export_profile("web"))
    unknown = beliefs(after, now=0)
    after.restore_profile("web", json.loads(text))
    assert beliefs(after) == pytest.approx(beliefs(before), rel=1e-4, abs=1e-6)
    assert beliefs(after) != pytest.approx(unknown)
    assert len(text) < 3000
    assert before.export_profile("nobody") is None


def test_a_profile_of_the_first_version_still_opens():
    ledger = ledger_of(1)
    ledger.restore_profile("web", json.loads(Path(__file__).with_name("profile-1.json").read_text()))
    ledger.expire(now := 2 * DAY + 900)
    run(ledger, NEXT[1], "n0", now)
    morning, evening = node_loads(ledger).forecast[0, 0, np.isin(AHEAD, [7 * HOUR, 20 * HOUR])]
    assert (morning, evening) == pytest.approx((1, 3), abs=0.5)
    assert pod_estimate(ledger, NEXT[1], now).observed_seconds > DAY


def test_a_profile_of_the_second_version_still_opens():
    ledger = ledger_of(1)
    ledger.restore_profile("web", json.loads(Path(__file__).with_name("profile-2.json").read_text()))
    assert beliefs(ledger) == pytest.approx(beliefs(taught()), rel=1e-3, abs=1e-5)


def test_a_profile_with_a_damaged_history_is_refused_and_leaves_nothing():
    exported, ledger = taught().export_profile("web"), ledger_of(1)
    with pytest.raises(ValueError, match="profile of web cannot be read"):
        ledger.restore_profile("web", exported | {"memory": exported["memory"] | {"until": 9 * DAY}})
    assert not ledger.pods.profiles.row


def test_the_longer_history_wins_whichever_comes_first():
    long, young = taught(), ledger_of(1)
    run(young, pod("b", "web"), "n0")
    follow(young, "b", lambda _: 9, start=3 * DAY, seconds=600)
    short, before = young.export_profile("web"), beliefs(long)
    long.restore_profile("web", short)
    assert beliefs(long) == pytest.approx(before)
    young.restore_profile("web", long.export_profile("web"))
    estimate = pod_estimate(young, NEXT[1], 3 * DAY + 600)
    assert estimate.observed_seconds > DAY
    assert estimate.expected[0] == pytest.approx(9)


def numbers(value):
    return base64.b64encode(np.full(140, value, "<f4").tobytes()).decode()


@pytest.mark.parametrize(
    "change",
    [
        {"version": 2},
        {"version": 3},
        {"sampledAt": "soon"},
        {"sampledAt": float("nan")},
        {"sampledAt": 10**400},
        *({"numbers": bad} for bad in (None, "", "é", "AAAA", numbers(np.nan), numbers(-1), numbers(1e30))),
    ],
    ids=lambda change: str(change)[:30],
)
def test_a_malformed_profile_is_refused_and_leaves_nothing(change):
    sound, ledger = {"version": 1, "sampledAt": 0, "numbers": numbers(1)}, ledger_of(1)
    with pytest.raises(ValueError, match="profile of web cannot be read"):
        ledger.restore_profile("web", sound | change)
    assert not ledger.pods.profiles.row
    ledger.restore_profile("web", sound)
