from dataclasses import replace

import numpy as np
import pytest
import yaml

from plimsoll_simulation.report import quota
from plimsoll_simulation.report.starting import start
from plimsoll_traces import QuotaTrace
from plimsoll_traces.base import RECORD_COMMAND, Provenance


@pytest.fixture(scope="module")
def recording():
    """Four teams hold 40 cores each of 100, and run 8 to 12."""
    times = 3600 * np.arange(4 * 24)
    demand = 10 + 2 * np.sin(times[:, None, None] / 9000 + np.arange(4)[:, None])
    return quota.quota_findings(
        QuotaTrace(
            times=times,
            tenants=("a", "b", "c", "d"),
            resources=("cpu",),
            asked=np.full(demand.shape, 40.0),
            demand=demand,
            capacity=np.full((len(times), 1), 100.0),
            present=np.ones(demand.shape[:2], bool),
            provenance=Provenance(recipe={"command": RECORD_COMMAND}),
        )
    )


def test_a_recording_is_replayed_from_its_quotas_which_only_reclaim_lowers(recording):
    was, defaults, reclaiming = (row.measures["cpu"]["idle"] for row in recording.rows)
    assert was == defaults == pytest.approx(120, abs=1)
    assert reclaiming < was / 2


def test_freed_quota_is_a_help_though_the_recording_served_everything(recording):
    assert (recording.baseline.served, recording.verdict.helps) == (100, True)
    assert recording.verdict.headline.startswith(
        "With reclaim on, Plimsoll would cut idle quota from 120 cores"
    )
    assert yaml.safe_load(start(None, recording).pool)["spec"]["reclaim"] == {"enabled": True}


def test_an_autoscaled_pool_is_not_full_just_because_its_nodes_follow_demand(recording):
    trace = recording.trace
    demand = trace.demand * np.where(np.arange(trace.steps) % 24 == 12, 2, 1)[:, None, None]
    trace = replace(trace, demand=demand, capacity=np.roll(demand.sum(axis=1), 1, axis=0))
    fixed, growing = (quota.quota_findings(trace, autoscaled=flag).baseline for flag in (False, True))
    assert fixed.overrun > growing.overrun == 0


def test_the_teams_add_up_to_the_pool(recording):
    teams = recording.teams["cpu"]
    assert sum(team.idle_after for team in teams) == pytest.approx(recording.chosen.measures["cpu"]["idle"])
    assert [team.asked - team.demand for team in teams] == pytest.approx([team.idle_before for team in teams])


@pytest.mark.parametrize(
    ("was", "ours", "helps", "words"),
    [
        ((60, 0, 50), (90, 0.5, 90), True, "serve 90.0% of demand, up from 60.0%"),
        ((60, 0, 50), (99, 4, 90), False, "promise more quota than this pool can keep"),
        ((100, 0, 200), (98.5, 0, 42), True, "cut idle quota from 200 cores to 42 cores, and serve 98.5%"),
        ((100, 0, 200), (90, 0, 100), False, "would serve less demand"),
        ((100, 1.1, 200), (40, 0, 100), False, "would serve less demand"),
        ((100, 20, 200), (93, 0, 100), True, "stop the pool being overrun"),
        ((100, 0, 10), (100, 0, 10), False, "little or no idle quota"),
    ],
)
def test_the_answer_on_quota_admits_when_it_would_not_help(was, ours, helps, words):
    was, ours = (
        quota.Granting(
            label="",
            quota=np.empty(0),
            measures={"cpu": dict(zip(("served", "overrun", "idle"), row, strict=True))},
        )
        for row in (was, ours)
    )
    found = quota.verdict(ours, was, ours)
    assert (found.helps, words in found.headline) == (helps, True)
