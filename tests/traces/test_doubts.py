import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from plimsoll_traces import Provenance, TraceError, Usage, read_quota
from plimsoll_traces.base import RECORD_COMMAND
from plimsoll_traces.composing import PlacementRecipe, QuotaRecipe, compose_placement, compose_quota
from plimsoll_traces.summary import summarize_placement, summarize_quota
from tests.traces.samples import QUOTA, write_tables

CLUSTER = compose_placement(PlacementRecipe(nodes=12, days=2, load=0.3))
POOL = compose_quota(QuotaRecipe(days=6, resources=("cpu", "memory")))
MILLICORES, KIB = np.array([1000, 1]), np.array([1, 1 / 1024])
SOME_TABLES = ["nodes", "pods", "usage", "nodes pods", "nodes usage", "pods usage", "nodes pods usage"]


def test_sound_traces_raise_no_doubt():
    assert summarize_placement(CLUSTER).warnings == summarize_quota(POOL).warnings == []


@pytest.mark.parametrize("tables", SOME_TABLES)
@pytest.mark.parametrize(
    ("factor", "cause"), [(MILLICORES, "millicores"), (KIB, "KiB")], ids=["cpu", "memory"]
)
def test_a_wrong_unit_in_any_tables_is_named(tables, factor, cause):
    nodes, pods, usage = (factor if name in tables else 1 for name in ("nodes", "pods", "usage"))
    trace = replace(
        CLUSTER,
        nodes=replace(CLUSTER.nodes, capacity=CLUSTER.nodes.capacity * nodes),
        pods=replace(CLUSTER.pods, request=CLUSTER.pods.request * pods),
        usage=replace(CLUSTER.usage, demand=CLUSTER.usage.demand * usage),
    )
    summary = summarize_placement(trace)
    assert cause in summary.faults[0]
    assert summary.warnings[0] == summary.faults[0]


@pytest.mark.parametrize("tables", ["capacity", "asked", "demand", "asked demand", "capacity asked"])
@pytest.mark.parametrize(
    ("factor", "cause"), [(MILLICORES, "millicores"), (KIB, "KiB")], ids=["cpu", "memory"]
)
def test_a_wrong_unit_in_a_quota_trace_is_named(tables, factor, cause):
    trace = replace(POOL, **{name: getattr(POOL, name) * factor for name in tables.split()})
    assert cause in summarize_quota(trace).faults[0]


def test_a_recording_of_an_idle_cluster_is_not_taken_for_a_wrong_unit():
    recorded = Provenance(recipe={"command": RECORD_COMMAND})
    cluster = replace(CLUSTER, usage=replace(CLUSTER.usage, demand=CLUSTER.usage.demand / [200, 1]))
    pool = replace(POOL, demand=POOL.demand / 200)
    for summarize, trace in (summarize_placement, cluster), (summarize_quota, pool):
        assert "millicores" in summarize(trace).faults[0]
        assert summarize(replace(trace, provenance=recorded)).faults == []


def test_a_missing_day_of_quota_is_named():
    kept = POOL.times // 86_400 != 2
    columns = ("times", "asked", "demand", "capacity", "present")
    trace = replace(POOL, **{name: getattr(POOL, name)[kept] for name in columns})
    assert "No row lies in the 24 hours after 2.0 days" in summarize_quota(trace).faults[0]


def test_missing_hours_of_usage_are_named():
    usage, steps = CLUSTER.usage, CLUSTER.usage.row_steps()
    kept = steps // 24 != 3
    cpu, memory = usage.demand[kept].T
    holed = Usage.from_rows(
        pod=usage.pod[kept], step=steps[kept], cpu=cpu, memory=memory, steps=CLUSTER.steps
    )
    assert "24 steps have no usage" in summarize_placement(replace(CLUSTER, usage=holed)).warnings[0]


def test_a_quota_table_whose_times_and_tenants_all_differ_is_refused_in_little_memory(tmp_path):
    rows = "".join(f"{60 * row},team-{row},cpu,2,1\n" for row in range(9000))
    write_tables(tmp_path, QUOTA, tenants="time,tenant,resource,asked,demand\n" + rows)
    tracemalloc.start()
    try:
        with pytest.raises(TraceError, match="one grid of times"):
            read_quota(tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
