import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plimsoll_policy.quota import Memory, MemoryFormatError
from tests.policy.quota.driving import HOUR, Rounds

STORED = json.loads(Path(__file__).with_name("memory_v1.json").read_text())


def two_teams_after_a_day():
    rounds = Rounds(capacity=100, asked=[90, 90], quota=[40, 40], used=[30, 4])
    rounds.run_for(24 * HOUR, every=HOUR)
    return rounds


def test_a_restart_changes_no_decision():
    kept, restarted = two_teams_after_a_day(), two_teams_after_a_day()
    restarted.memory = Memory.from_json(json.loads(json.dumps(kept.memory.to_json())))
    assert restarted.run(used=[40, 4]) == pytest.approx(kept.run(used=[40, 4]))
    np.testing.assert_allclose(restarted.last.credit, kept.last.credit, rtol=1e-6)


def test_credit_follows_the_name_when_teams_come_and_go():
    rounds = two_teams_after_a_day()
    idle_credit = rounds.last.credit[1, 0]
    rounds.pool = replace(rounds.pool, tenants=("team-1", "newcomer"))
    rounds.run(after=0)
    assert rounds.last.credit[:, 0] == pytest.approx([idle_credit, 0.5])
    assert idle_credit < 0.4


def test_the_first_format_still_opens():
    memory = Memory.from_json(STORED)
    assert memory.tenants == ("team-0", "team-1")
    assert memory.of_tenants.peak[:, 0].tolist() == [30, 4]
    assert memory.of_pool.peak == pytest.approx([34])


def test_a_later_format_is_refused_by_name():
    with pytest.raises(MemoryFormatError, match="format version 4"):
        Memory.from_json(STORED | {"version": 4})


values = st.recursive(st.none() | st.floats() | st.integers() | st.text(), st.lists, max_leaves=4)


@given(st.sampled_from(sorted(STORED)), values)
def test_a_damaged_memory_is_refused_or_usable(field, value):
    rounds = Rounds(capacity=100, asked=[90, 90])
    try:
        rounds.memory = Memory.from_json(STORED | {field: value})
    except MemoryFormatError:
        return
    assert np.isfinite(rounds.run()).all()
