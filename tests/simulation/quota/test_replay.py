import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from plimsoll_simulation.quota import POLICIES, replay, write_decisions
from plimsoll_simulation.quota.environment import QuotaEnvironment
from plimsoll_simulation.quota.measures import measure
from plimsoll_simulation.quota.rewards import fairness
from plimsoll_traces import QuotaTrace, write_quota
from plimsoll_traces.composing import QuotaRecipe, compose_quota

TRACE = compose_quota(QuotaRecipe(seed=3, tenants=8, days=6, step=3600))


def steady(asked, demand, capacity, steps=8):
    return QuotaTrace(
        times=3600 * np.arange(steps),
        tenants=tuple("abc"[: len(asked)]),
        resources=("cpu",),
        asked=np.tile(np.array(asked, dtype=float)[:, None], (steps, 1, 1)),
        demand=np.tile(np.array(demand, dtype=float)[:, None], (steps, 1, 1)),
        capacity=np.full((steps, 1), float(capacity)),
        present=np.ones((steps, len(asked)), dtype=bool),
    )


@pytest.mark.parametrize(
    ("policy", "ratio", "quotas"),
    [
        ("all-or-nothing", 1, [6, 0, 2]),
        ("all-or-nothing", 1.5, [6, 8, 0]),
        ("max-min", 1, [4, 4, 2]),
        ("max-min", 1.5, [6, 7, 2]),
        ("greedy", 1, [3, 5, 1]),
        ("fixed", 1, [3, 4, 1]),
    ],
)
def test_each_peer_grants_what_its_rule_says(policy, ratio, quotas):
    result = replay(steady([6, 8, 2], [3, 5, 1], 10), policy, ratio=ratio)
    assert result.quota[-1, :, 0] == pytest.approx(quotas)


@pytest.mark.parametrize("policy", ["all-or-nothing", "max-min"])
def test_reclaim_helps_the_fixed_rules_too(policy):
    trace = steady([10, 5], [1, 5], 10, steps=48)
    trace.asked[:2, 1] = trace.demand[:2, 1] = 0
    served = [replay(trace, policy, reclaim=on).measures["cpu"]["served"] for on in (False, True)]
    assert served == pytest.approx([100 / 6, 100])


@pytest.mark.parametrize("policy", [name for name in POLICIES if name != "greedy"])
def test_no_policy_but_the_oracle_sees_the_coming_demand(policy):
    trace = TRACE.window(0, 40 * 3600)
    surge = trace.demand.copy()
    surge[-1] = trace.asked[-1]
    np.testing.assert_array_equal(
        replay(trace, policy).quota, replay(replace(trace, demand=surge), policy).quota
    )


def test_measures_match_a_case_worked_by_hand():
    demand = np.array([[9.0, 9], [2, 8], [8, 8]])
    measures = measure(
        times=np.arange(3),
        asked=np.array([[9.0, 20]] * 3),
        demand=demand,
        capacity=np.full(3, 10.0),
        quota=np.array([[9.0, 9], [8, 4], [8, 4]]),
        warm_up_seconds=1,
    )
    assert measures == pytest.approx(
        {
            "served": 80,
            "overrun": 50,
            "deployment_ratio": 0.8,
            "idle_quota": 0.3,
            "floor_met": 100,
            "reclaims": 1,
            "jain": 0.9,
            "modest_met": 100,
            "inflated_met": 50,
        }
    )


def test_fairness_is_zero_for_matching_ranks_and_lowest_for_opposite_ones():
    rising, everyone = np.arange(4.0)[:, None], np.ones((4, 1), dtype=bool)
    assert fairness(rising, rising, rising, everyone).sum() == 0
    assert fairness(-rising, rising, rising, everyone).sum() == -1


def test_masp_starves_nobody_with_churn_several_resources_and_changing_capacity():
    resources = ("cpu", "memory")
    trace = compose_quota(
        QuotaRecipe(seed=5, days=10, step=3600, resources=resources, churn=0.5, capacity_swing=0.2)
    )
    result, peer = replay(trace, reclaim=True), replay(trace, "all-or-nothing")
    assert result.fallbacks == 0
    assert not result.quota[~trace.present].any()
    for resource in resources:
        assert result.measures[resource]["floor_met"] == pytest.approx(100)
        assert result.measures[resource]["served"] > peer.measures[resource]["served"]


def test_a_trace_without_demand_or_capacity_has_finite_measures():
    measures = replay(steady([0, 1], [0, 0], 0, steps=1)).measures["cpu"]
    assert np.isfinite(list(measures.values())).all()


def test_the_referee_accepts_the_log_and_agrees_with_its_measures(shared, tmp_path):
    result = replay(TRACE, reclaim=True)
    write_quota(tmp_path / "trace", TRACE)
    write_decisions(tmp_path / "log.csv", TRACE, result)
    command = [shared / "referee/quota.py", tmp_path / "trace", tmp_path / "log.csv", "--no-peers", "--json"]
    theirs = json.loads(subprocess.check_output([sys.executable, "-B", *command]))["log"]
    assert theirs == pytest.approx({name: result.measures["cpu"][name] for name in theirs})


def test_the_environment_keeps_gymnasiums_contract_and_pays_for_deployment():
    environment = QuotaEnvironment.of(steady([8, 8], [4, 4], 10))
    check_env(environment, skip_render_check=True)
    rewards = []
    for action in (-1, 1):
        environment.reset(seed=0)
        rewards.append(environment.step(np.full(3, action, dtype=np.float32))[1])
    assert rewards == pytest.approx([0.25 - 0.5 * 0.55, 0.8])
