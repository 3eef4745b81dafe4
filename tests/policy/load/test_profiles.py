import math

import numpy as np
import pytest

from plimsoll_policy.load import idle, node_loads
from plimsoll_policy.load.forecast_model import AHEAD
from plimsoll_policy.load.history import DAY, HOUR
from plimsoll_policy.placement import counts, pod_estimate
from plimsoll_policy.placement.features import INDEX, describe
from tests.policy.placement.rig import GIB, follow, ledger_of, pod, run


def features_of(ledger, arrival, now, name):
    return describe(ledger, arrival, list(ledger.nodes.known_row.values()), now)[INDEX[name]]


def busy_after_noon(time):
    return 6.0 if 12 <= time / HOUR % 24 < 20 else 1.0


def test_an_unknown_workload_starts_from_its_requests_and_one_without_from_a_prior():
    ledger = ledger_of(1)
    assert pod_estimate(ledger, pod("a", cpu=3), 0).expected == pytest.approx([3, GIB])
    assert pod_estimate(ledger, pod("b", cpu=0), 0).expected[0] == 0.25


def test_a_high_cpu_limit_widens_the_spread_of_a_pod_that_has_been_calm_so_far():
    ledger = ledger_of(1)
    run(ledger, pod("a", "web"), "n0")
    follow(ledger, "a", lambda _: 0.2, seconds=HOUR)
    spreads = [
        pod_estimate(ledger, pod("b", "web", cpu_limit=limit), HOUR).spread[0] for limit in (0, 4, 100, 1000)
    ]
    assert spreads[0] < spreads[1] / 4 < spreads[2] / 4
    assert spreads[2] == spreads[3]


def test_a_profile_outlives_its_pods_and_replaces_the_request():
    ledger = ledger_of(1)
    run(ledger, pod("old", "web", cpu=4), "n0")
    follow(ledger, "old", lambda _: 0.5, seconds=2, interval=2)
    ledger.pod_gone("old", 3)
    assert pod_estimate(ledger, pod("new", "web", cpu=4), 600).expected[0] == pytest.approx(0.5)


def test_a_rollout_that_asks_for_far_more_is_expected_to_use_the_difference():
    ledger = ledger_of(1)
    run(ledger, pod("old", "web", cpu=1), "n0")
    follow(ledger, "old", lambda _: 0.5, seconds=300)
    estimates = [pod_estimate(ledger, pod("new", "web", cpu=cpu), 300).expected[0] for cpu in (1.5, 8)]
    assert estimates == pytest.approx([0.5, 7.5])


def test_the_interval_between_samples_hardly_changes_a_profile():
    estimates = []
    for interval in (30, 300):
        ledger = ledger_of(1)
        run(ledger, pod("a", "web"), "n0")
        follow(ledger, "a", lambda time: 2 + math.sin(time / HOUR), seconds=3 * HOUR, interval=interval)
        estimate = pod_estimate(ledger, pod("b", "web"), 3 * HOUR)
        estimates.append([estimate.expected[0], estimate.spread[0], estimate.observed_seconds])
    assert estimates[0] == pytest.approx(estimates[1], rel=0.07)


def test_a_node_that_is_quiet_now_is_known_to_get_busy_after_noon():
    ledger, morning = ledger_of(2), 2 * DAY + 11 * HOUR
    run(ledger, pod("daily"), "n0")
    run(ledger, pod("steady"), "n1")
    follow(ledger, "daily", busy_after_noon, seconds=morning, interval=1800)
    follow(ledger, "steady", lambda _: 2.5, start=morning - HOUR, seconds=HOUR)
    now, life = (features_of(ledger, pod("new"), morning, name) for name in ("cpu_now", "cpu_life"))
    assert now[0] < now[1]
    assert life[0] > life[1]


def test_history_from_prometheus_teaches_the_time_of_day_too():
    ledger, times = ledger_of(1), np.arange(300, 3 * DAY, 300.0)
    ledger.workload_recalled("web", [[busy_after_noon(time - 1), GIB] for time in times], times)
    ledger.expire(3 * DAY)
    run(ledger, pod("a", "web"), "n0", 3 * DAY)
    night, afternoon = node_loads(ledger).forecast[0, 0, np.isin(AHEAD, [3 * HOUR, 16 * HOUR])]
    assert (night, afternoon) == pytest.approx((1, 6), rel=0.15)


def fed(ledger, uids, cores_at, *, start=0, seconds):
    for now in np.arange(start + 300.0, start + seconds + 1, 300):
        ledger.pods_sampled(uids, [[cores, GIB] for cores in cores_at(now)], now, 300, now)


def test_workloads_that_rise_together_are_not_counted_as_independent():
    ledger, rng, uids = ledger_of(2), np.random.default_rng(0), [f"p{number}" for number in range(16)]
    for number, uid in enumerate(uids):
        run(ledger, pod(uid), f"n{number // 8}")
    fed(ledger, uids, lambda _: rng.lognormal(0, 0.3, 9)[[0] * 8 + [*range(1, 9)]], seconds=DAY)
    together, apart = node_loads(ledger).spread[:, 0]
    assert together / apart == pytest.approx(math.sqrt(8), rel=0.3)


def test_a_step_is_believed_within_minutes_and_one_that_comes_with_a_new_image_is_expected_to_last():
    ledger, rng = ledger_of(2), np.random.default_rng(0)
    run(ledger, pod("same", revision="a"), "n0")
    run(ledger, pod("old", "web", revision="1"), "n1")
    fed(ledger, ["same", "old"], lambda _: rng.lognormal(0, 0.1, 2), seconds=12 * HOUR)
    ledger.pod_gone("old", 12 * HOUR)
    run(ledger, pod("new", "web", revision="2"), "n1", now=12 * HOUR)
    fed(ledger, ["same", "new"], lambda _: (3, 3), start=12 * HOUR, seconds=300)
    same, new = node_loads(ledger).forecast[:, 0]
    assert same[1] > 2.4
    assert same[-1] < 2.8
    assert new.min() == pytest.approx(3)


def test_a_replica_that_uses_more_than_its_siblings_is_expected_to_go_on_doing_so():
    ledger = ledger_of(2)
    for number in range(2):
        run(ledger, pod(f"db-{number}", "db", revision="r"), f"n{number}")
    fed(ledger, ["db-0", "db-1"], lambda _: (1, 3), seconds=6 * HOUR)
    assert node_loads(ledger).forecast[:, 0, 4] == pytest.approx([1, 3], rel=0.1)


def test_a_call_renews_only_so_many_forecasts_and_the_rest_follow():
    ledger, uids = ledger_of(1), [f"p{number}" for number in range(120)]
    for uid in uids:
        run(ledger, pod(uid), "n0")
    ledger.expire(99)
    ledger.pods_sampled(uids, [[0.1, GIB]] * 120, 100, 15, 100)
    assert np.count_nonzero(ledger.pods.profiles.forecast_at) == 64
    assert node_loads(ledger).forecast[0, 0, 0] == pytest.approx(12, rel=0.05)
    ledger.expire(103)
    assert np.count_nonzero(ledger.pods.profiles.forecast_at) == 240


def test_a_job_that_is_known_to_be_short_is_expected_to_leave_its_node():
    ledger = ledger_of(2)
    for number in range(5):
        run(ledger, pod(f"run{number}", "short", cpu=8, finite=True), "n0", now=number * 1000.0)
        ledger.pod_gone(f"run{number}", number * 1000.0 + 600)
    run(ledger, pod("job", "short", cpu=8, finite=True), "n0", now=6000)
    run(ledger, pod("service", cpu=8), "n1", now=6000)
    assert features_of(ledger, pod("new"), 6000, "cpu_now") == pytest.approx([9 / 16] * 2)
    assert features_of(ledger, pod("new"), 6000, "cpu_life") == pytest.approx([0.09, 9 / 16], abs=0.03)


def test_replicas_on_one_node_add_their_spreads_and_strangers_add_their_variances():
    ledger = ledger_of(2)
    run(ledger, pod("twin", "web", cpu=4, revision="r"), "n0")
    run(ledger, pod("stranger", cpu=4), "n1")
    spread = features_of(ledger, pod("new", "web", cpu=4, revision="r"), 0, "cpu_spread_life")
    assert spread[0] / spread[1] == pytest.approx(math.sqrt(2), rel=0.01)


def test_the_room_of_an_outgoing_revision_counts_as_free():
    ledger = ledger_of(2)
    run(ledger, pod("old", "web", cpu=4, revision="1"), "n0")
    run(ledger, pod("stranger", cpu=4), "n1")
    life = features_of(ledger, pod("new", "web", cpu=4, revision="2"), 0, "cpu_life")
    assert life == pytest.approx([0.25, 0.5], abs=0.015)


def test_only_so_many_idle_profiles_are_kept_and_never_at_a_live_one_s_expense(monkeypatch):
    monkeypatch.setattr(idle, "MAX_IDLE", 10)
    ledger = ledger_of(1)
    run(ledger, pod("kept", "web"), "n0")
    follow(ledger, "kept", lambda _: 0.3, seconds=300)
    for number in range(50):
        run(ledger, pod(f"bare{number}"), "n0")
        ledger.pod_gone(f"bare{number}", 1)
    assert counts(ledger)["profiles"] == 11
    assert pod_estimate(ledger, pod("next", "web"), 300).expected[0] == pytest.approx(0.3)
