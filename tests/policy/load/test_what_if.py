import copy

import numpy as np
import pytest

from plimsoll_policy.load import WhatIf, counts, node_loads, node_pods
from plimsoll_policy.placement import Placer
from tests.policy.placement.rig import FROZEN_MODEL, GIB, ledger_of, pod, run, sample_nodes

NAMES = ["n0", "n1", "n2"]
WEB = [pod(f"web{number}", "web", revision="r") for number in range(3)]


def busy_ledger():
    ledger = ledger_of(3)
    for replica, node in zip(WEB, ["n0", "n0", "n1"], strict=True):
        run(ledger, replica, node)
    ledger.pods_sampled([replica.uid for replica in WEB], [[4, GIB], [5, GIB], [3, GIB]], 100, 15, 100)
    sample_nodes(ledger, [8, 4, 1], 100)
    ledger.pod_scored(pod("reserved"), "n2", 100)
    ledger.expire(100)
    return ledger


def state(ledger):
    arrays = [value[:8].tobytes() for table in (ledger.nodes, ledger.pods, ledger.pods.profiles)
              for value in vars(table).values() if isinstance(value, np.ndarray)]  # fmt: skip
    return arrays, counts(ledger), copy.deepcopy((ledger.pods.by_workload, ledger.pods.by_revision))


def test_a_trial_shows_what_the_real_events_would():
    tried, real = busy_ledger(), busy_ledger()
    for replica in WEB[:2]:
        real.pod_gone(replica.uid, 100)
    real.pod_bound(pod("new", "web", revision="r"), "n1", 100)
    with WhatIf(tried, 100) as trial:
        for uid in "web0", "web1", "web1", "nobody":
            trial.take_away(uid)
        trial.add(WEB[0], "n1")
        for name in "expected", "spread", "requested", "forecast", "pods":
            assert getattr(node_loads(tried), name) == pytest.approx(getattr(node_loads(real), name))
        assert node_pods(tried, "n0") == []


def test_trials_and_previews_change_nothing_even_when_they_nest_and_fail():
    ledger = busy_ledger()
    before, placer = state(ledger), Placer(ledger, FROZEN_MODEL)

    def fail():
        with WhatIf(ledger, 100) as trial:
            trial.take_away("web0")
            trial.add(WEB[0], "n2")
            for one in *WEB, pod("reserved"), pod("stranger", cpu=3):
                placer.preview(one, NAMES, 100)
            trial.add(WEB[1], "no such node")

    with pytest.raises(KeyError):
        fail()
    assert state(ledger) == before


def test_a_preview_does_not_count_the_pod_twice_or_as_its_own_sibling():
    ledger = busy_ledger()
    ranking = Placer(ledger, FROZEN_MODEL).preview(WEB[2], NAMES, 100)
    assert ranking.expected_load[0, 1] == pytest.approx((4 - 3 + 4) / 16)


def test_a_node_s_pods_are_listed_with_their_records_and_loads():
    ledger = busy_ledger()
    assert [(load.pod, load.present[0], load.measured) for load in node_pods(ledger, "n0")] == [
        (WEB[0], 4, True),
        (WEB[1], 5, True),
    ]
    assert [load.started_at for load in node_pods(ledger, "n2")] == [np.inf]
    assert node_pods(ledger, "unknown") == []
