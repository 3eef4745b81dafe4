"""Small files in each publisher's layout."""

import pandas as pd
import pytest

from benchmarks.public_data import convert
from plimsoll_traces.composing import read_demand_series, read_usage_series


def test_a_google_job_s_days_are_joined_in_order_and_a_short_job_is_left_out(tmp_path):
    for job, days in {"7": [1, *range(6, 11)], "8": [1, 2]}.items():
        for day in days:
            (tmp_path / f"vm_{job}_{day}").write_text(f"{day} 20.5\n" * 288)
    series = read_usage_series(convert(tmp_path, "google", tmp_path))
    assert (list(series.values), series.interval) == (["7"], 300)
    assert series.values["7"][::288].tolist() == [[day, 20.5] for day in range(6, 11)]
    assert "Google" in series.credit[0]


def test_an_idle_bitbrains_vm_is_left_out(tmp_path):
    header = "Timestamp [ms];\tCPU cores;\tCPU usage [MHZ];\tMemory usage [KB]\n"
    for name, mhz in {"1": 700, "2": 3}.items():
        rows = (f"{1375308176 + 86400 * day};\t2;\t{mhz};\t1024.5\n" for day in range(31))
        (tmp_path / f"{name}.csv").write_text(header + "".join(rows))
    series = read_usage_series(convert(tmp_path, "bitbrains", tmp_path))
    assert {name: values.mean(axis=0).tolist() for name, values in series.values.items()} == {
        "1": [700, 1024.5]
    }


def test_a_helios_team_wants_its_running_and_queued_gpus(tmp_path):
    (tmp_path / "vcA").mkdir()
    rows = (f"2020-05-01 00:{minute:02}:00,8,{3 * (minute >= 20)}\n" for minute in range(30))
    (tmp_path / "vcA/cluster_sequence_vc.csv").write_text(
        "time,running_gpu_num,pending_gpu_num\n" + "".join(rows)
    )
    assert read_demand_series(convert(tmp_path, "helios", tmp_path)).values["vca"].tolist() == [[8], [10]]


def test_a_cerit_job_counts_from_its_submission(tmp_path):
    (tmp_path / "log").write_text("; a comment\n0 1000 5000 1350 8 1 1024 8 86400 1 1 62 1 1 -1 {1,2} q_1d\n")
    series = read_demand_series(convert(tmp_path, "cerit", tmp_path / "log"))
    assert series.values["t62"][:3, 0] == pytest.approx([8, 4, 0])


def test_a_snowflake_pool_wants_nothing_in_an_hour_without_a_row(tmp_path):
    hours = pd.to_datetime(["2021-12-01 00:00", "2022-03-01 00:00", "2022-03-01 02:00"])
    table = {"USAGE_HOUR": hours, "REGION_NUM": 1, "INSTANCE_TYPE": "A", "NORM_USAGE": [1, 380, 390]}
    pd.DataFrame(table).to_parquet(tmp_path / "hourly")
    series = read_demand_series(convert(tmp_path, "snowflake", tmp_path / "hourly"))
    assert series.values["r1-a"][:, 0].tolist() == [380, 0, 390]
