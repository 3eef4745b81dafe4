"""What earlier releases stored goes on working."""

import json
from pathlib import Path

import numpy as np
import pytest

from plimsoll_policy.quota import Lending, Limits, Memory, load_model
from tests.policy.quota.driving import FORMAT_1, HOUR, SHIPPED, Rounds

HISTORY = json.loads(Path(__file__).with_name("memory_v1.json").read_text())


@pytest.mark.parametrize(
    ("reclaim_after", "as_released"),
    [(None, [26.5749, 26.0217, 32.2186, 18.1604]), (6 * HOUR, [29.8756, 18.7302, 19.3077, 21.0])],
)
def test_a_model_of_the_first_format_decides_as_it_did(reclaim_after, as_released):
    limits = Limits(reclaim_after_seconds=reclaim_after)
    rounds = Rounds(capacity=100, asked=[70, 45, 200, 21], quota=[0] * 4, model=FORMAT_1, limits=limits)
    used = np.zeros(4)
    for hour in range(120):
        quota = rounds.run(HOUR, used=used)
        used = np.minimum(quota, [30, 20, 25, 10] * (1 + np.sin(hour / np.array([4, 7, 11, 17]))))
    assert quota == pytest.approx(as_released, abs=1e-3)


@pytest.mark.parametrize("model", [SHIPPED, FORMAT_1], ids=["shipped", "format 1"])
def test_no_quota_falls_when_a_pool_with_a_first_format_history_starts_to_lend(model):
    limits = Limits(lending=Lending())
    rounds = Rounds(capacity=100, asked=[90, 90], quota=[80, 60], used=[30, 4], model=model, limits=limits)
    rounds.memory, rounds.now = Memory.from_json(HISTORY), HISTORY["time"]
    assert rounds.run_for(48 * HOUR, every=HOUR) == [[80, 60]] * 48
    assert rounds.last.decided_by == "MASP"
    assert rounds.memory.of_tenants.peak[:, 0].tolist() == [30, 4]


def test_a_first_format_history_shows_the_guard_no_trend():
    rounds = Rounds(capacity=100, asked=[90, 90], quota=[80, 60], used=[30, 4])
    rounds.memory, rounds.now = Memory.from_json(HISTORY), HISTORY["time"]
    rounds.run()
    history = Memory.from_json(rounds.memory.to_json()).of_pool
    assert history.fast_mean == history.slow_mean == pytest.approx([34])


@pytest.mark.parametrize(
    ("limits", "as_released"),
    [
        (Limits(), [28.834, 26.214, 27.2309, 14.9436]),
        (Limits(reclaim_after_seconds=6 * HOUR), [37.465, 6.25, 38.7871, 17.3801]),
        (Limits(lending=Lending()), [30.52, 15.0, 19.0336, 20.2383]),
    ],
)
def test_a_model_and_a_history_of_the_second_format_decide_as_they_did(limits, as_released):
    model = load_model(Path(__file__).parents[3] / "training/start/quota-format-2.safetensors")
    history = json.loads(Path(__file__).with_name("memory_v2.json").read_text())
    rounds = Rounds(capacity=100, asked=[70, 45, 200, 21], quota=[20, 15, 15, 10], model=model, limits=limits)
    rounds.memory, rounds.now, used = Memory.from_json(history), history["time"], np.zeros(4)
    for hour in range(40):
        rounds.run(HOUR, used=used)
        used = np.minimum(rounds.totals, [30, 20, 25, 10] * (1 + np.sin(hour / np.array([4, 7, 11, 17]))))
    assert rounds.totals == pytest.approx(as_released, abs=1e-3)
