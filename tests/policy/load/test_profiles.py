import math

import numpy as np
import pytest

from plimsoll_policy.load import profiles
from plimsoll_policy.load.profiles import DAY, HOUR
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
    night, afternoon = (
        pod_estimate(ledger, pod("a", "web"), 4 * DAY + h * HOUR).expected[0] for h in (3, 15)
    )
    assert night < 1.6
    assert afternoon > 5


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
    assert life == pytest.approx([0.25, 0.5], abs=0.01)


def test_only_so_many_idle_profiles_are_kept_and_never_at_a_live_one_s_expense(monkeypatch):
    monkeypatch.setattr(profiles, "MAX_IDLE_PROFILES", 10)
    ledger = ledger_of(1)
    run(ledger, pod("kept", "web"), "n0")
    follow(ledger, "kept", lambda _: 0.3, seconds=300)
    for number in range(50):
        run(ledger, pod(f"bare{number}"), "n0")
        ledger.pod_gone(f"bare{number}", 1)
    assert counts(ledger)["profiles"] == 11
    assert pod_estimate(ledger, pod("next", "web"), 300).expected[0] == pytest.approx(0.3)
