from pathlib import Path

import numpy as np
import pytest

from plimsoll_traces import TraceError, read_placement, write_placement
from plimsoll_traces.composing import EstateRecipe, compose_estate
from tests.traces.samples import PLACEMENT, content, write_tables

SMALL = {"services": 20, "cronjobs": 2, "step": 3600}


def by_hour(trace):
    return np.bincount(trace.usage.row_steps(), trace.usage.demand[:, 0]).reshape(-1, 24)


def test_an_estate_is_read_back_as_it_was_written(tmp_path):
    trace = compose_estate(EstateRecipe(**SMALL))
    write_placement(tmp_path, trace)
    assert content(read_placement(tmp_path)) == content(trace)
    assert set(trace.pods.kind) == {"Deployment", "StatefulSet", "CronJob"}
    assert trace.scaled.any() and any("~" in name for name in trace.pods.name)


def test_offices_are_quiet_at_night_and_at_weekends():
    cores = by_hour(compose_estate(EstateRecipe(**SMALL | {"cronjobs": 0}, office=1, surge=1, burstiness=0)))
    assert cores[:5, 12].min() > 3 * max(cores[:5, 2].max(), cores[5:7, 12].max())


def test_the_surge_lasts_three_hours():
    usual, surged = (by_hour(compose_estate(EstateRecipe(**SMALL, surge=surge, hpa=0))) for surge in (1, 2.5))
    assert (surged > usual).sum() == 3


def test_a_trace_of_format_2_has_no_bounds_for_its_hpas():
    trace = read_placement(Path(__file__).parent / "format-2")
    assert (trace.pods.hpa_target[0, 0], trace.scaled.any()) == (0.7, False)


def test_a_trace_of_format_3_has_them():
    assert read_placement(Path(__file__).parent / "format-3").pods.hpa_replicas.tolist() == [[1, 6], [0, 0]]


def test_bounds_in_the_wrong_order_are_refused(tmp_path):
    head, web, job = PLACEMENT["pods"].splitlines()
    pods = f"{head},hpa_min,hpa_max\n{web},6,2\n{job},,\n"
    with pytest.raises(TraceError, match="row 2, column hpa_max: it is under hpa_min"):
        read_placement(write_tables(tmp_path, PLACEMENT, pods=pods))
