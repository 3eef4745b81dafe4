import json
import math

import numpy as np
import pytest

from plimsoll_policy.load import Ledger, Node, Pod
from plimsoll_policy.sizing import Advisor

MIB, GIB, HOUR = 2**20, 2**30, 3600


class Service:
    """One pod of the workload `web`, sampled on fake time."""

    def __init__(self, *, learn_for=2 * HOUR, step=120, now=1e9):
        self.ledger, self.step, self.now = Ledger(), step, now
        self.advisor = Advisor(self.ledger, learn_for=learn_for)
        self.ledger.node_seen(Node(name="node", zone="", cpu=16, memory=64 * GIB))
        self.ledger.pod_bound(Pod(uid="web-1", workload="web", cpu_request=2), "node", now)
        self.ledger.pod_started("web-1", now)
        self.changes = 0

    def run(self, seconds, **containers):
        for _ in range(int(seconds // self.step)):
            self.now += self.step
            if containers:
                usage = np.array([use() if callable(use) else use for use in containers.values()])
                self.ledger.pods_sampled(["web-1"], [usage.sum(0)], self.now, self.step, self.now)
                self.advisor.containers_sampled(["web"] * len(usage), list(containers), usage, self.now)
            self.changes += len(self.advisor.review(self.now))
        return self.advisor.advice("web")


def test_advice_is_only_for_show_until_there_is_enough_history():
    service = Service()
    assert service.run(HOUR, app=(0.2, GIB)).state == "learning"
    assert service.run(1.1 * HOUR, app=(0.2, GIB)).state == "ready"


def test_twenty_seconds_are_enough_when_so_set():
    advice = Service(learn_for=20, step=5).run(30, app=(0.2, GIB))
    assert advice.state == "ready"
    assert 0.2 < advice.sizes["app"].cpu < 0.4


def test_each_container_gets_its_own_size():
    sizes = Service().run(3 * HOUR, app=(1, GIB), proxy=(0.1, 100 * MIB)).sizes
    assert 1 < sizes["app"].cpu < 1.5 and 0.1 < sizes["proxy"].cpu < 0.15
    assert GIB < sizes["app"].memory < 1.35 * GIB and 100 * MIB < sizes["proxy"].memory < 135 * MIB


def test_a_bursty_workload_gets_more_than_a_steady_one_of_the_same_mean():
    rng = np.random.default_rng(0)
    bursty = Service().run(6 * HOUR, app=lambda: (rng.choice([0.0, 2.0]), GIB))
    assert bursty.sizes["app"].cpu > 1.15 * Service().run(6 * HOUR, app=(1, GIB)).sizes["app"].cpu


def test_memory_covers_a_peak_at_once_and_still_the_next_day():
    service = Service(step=180)
    service.run(3 * HOUR, app=(1, GIB))
    assert service.run(180, app=(1, 2 * GIB)).sizes["app"].memory >= 2 * GIB
    assert service.run(24 * HOUR, app=(1, GIB)).sizes["app"].memory >= 1.7 * GIB


def test_a_kill_raises_memory_at_once_and_for_days():
    service = Service(step=180)
    held = service.run(3 * HOUR, app=(1, GIB)).sizes["app"].memory
    service.advisor.ran_out_of_memory("web", "app", held=held, now=service.now)
    assert service.run(180, app=(1, GIB)).sizes["app"].memory >= 1.25 * held
    assert service.run(24 * HOUR, app=(1, GIB)).sizes["app"].memory > 1.15 * held


def test_advice_freezes_when_usage_stops_and_the_gap_is_no_history():
    service = Service()
    before = service.run(3 * HOUR, app=(1, GIB))
    after = service.run(12 * HOUR)
    assert (after.state, after.sizes) == ("stale", before.sizes)
    assert service.run(120, app=(1, GIB)).observed_seconds == before.observed_seconds + 120


@pytest.mark.parametrize("bad", [math.nan, -3, math.inf])
def test_samples_that_are_no_amounts_are_missing(bad):
    service = Service()
    before = service.run(3 * HOUR, app=(1, GIB))
    after = service.run(HOUR, app=(bad, bad))
    assert (after.state, after.sizes) == ("stale", before.sizes)


def test_a_job_is_not_stale_between_its_runs():
    service = Service()
    service.run(3 * HOUR, app=(1, GIB))
    service.ledger.pod_gone("web-1", service.now)
    assert service.run(HOUR).state == "stale"  # no usage comes at all
    for _ in range(2):
        service.advisor.containers_sampled(["other"], ["app"], [(1, GIB)], service.now)
        assert service.run(120).state == "ready"
        service.ledger.pod_bound(Pod(uid="web-2", workload="web"), "node", service.now)


def test_a_container_that_a_rollout_adds_is_learned_first():
    service = Service()
    service.run(3 * HOUR, app=(1, GIB))
    advice = service.run(HOUR, app=(1, GIB), proxy=(0.1, GIB))
    assert (set(advice.sizes), set(advice.used)) == ({"app"}, {"app", "proxy"})


def test_noise_does_not_keep_the_advice_moving():
    rng, service = np.random.default_rng(0), Service()
    service.run(12 * HOUR, app=lambda: (rng.normal(1, 0.1), GIB))
    service.changes = 0
    service.run(12 * HOUR, app=lambda: (rng.normal(1, 0.1), GIB))
    assert service.changes <= 6


def test_a_restart_carries_on_with_the_same_advice():
    service = Service()
    before = service.run(3 * HOUR, app=(1, GIB))
    stored = json.loads(json.dumps(service.advisor.export("web")))
    restarted = Service(now=service.now + 60)
    restarted.ledger.restore_profile("web", service.ledger.export_profile("web"))
    restarted.advisor.restore("web", stored)
    assert restarted.advisor.advice("web").state == "stale"
    after = restarted.run(240, app=(1, GIB))
    assert (after.state, after.sizes) == ("ready", before.sizes)


@pytest.mark.parametrize(
    "change", [{"version": 2}, {"containers": []}, {"containers": {"app": {}}}, {"changedAt": None}]
)
def test_malformed_stored_advice_is_refused_and_changes_nothing(change):
    service = Service()
    before = service.run(600, app=(1, GIB))
    with pytest.raises(ValueError, match="stored sizes of web cannot be read"):
        service.advisor.restore("web", service.advisor.export("web") | change)
    assert service.advisor.advice("web") == before
