import math
import shutil
from pathlib import Path

import pytest

from plimsoll_traces import FOREVER, TraceError
from plimsoll_traces.recording.placement import placement_trace
from plimsoll_traces.recording.quota import quota_trace
from plimsoll_traces.recording.rules import Rules
from plimsoll_traces.recording.spool import Spool
from plimsoll_traces.recording.stretches import ZONE_KEY, SeenNode, SeenPod, Stretch
from plimsoll_traces.recording.survey import survey
from plimsoll_traces.summary import summarize_placement

STEPS = range(100, 120)


def node(steps=STEPS, **labels):
    return SeenNode(allocatable={"cpu": 4, "memory": 2**34}, labels=labels, taints=(), steps=list(steps))


def pod(name, on="a", rules=None):
    spec = {"requests": {}, "limits": {}, "priority": 0, "rules": rules or Rules()}
    return SeenPod(
        namespace="shop", name=name, node=on, kind="Job", workload=name, first=100, last=119, **spec
    )


def recorded(nodes, pods, usage=None, now=None):
    usage = {"shop/web": usage or [1.0] * len(STEPS)}
    stretch = Stretch(
        first=100, stop=120, nodes=nodes, pods={p.name: p for p in pods}, cpu=usage, memory=usage
    )
    return placement_trace(survey([stretch], STEPS, 300, now), [stretch])


def test_a_node_that_comes_back_is_a_new_node_but_one_missed_scrape_is_not():
    nodes = {"a": node(step for step in STEPS if step != 105), "b": node([100, 101, 110, 111]), "c": node()}
    found = recorded(nodes, [pod("web")]).nodes
    assert found.name.tolist() == ["a", "b", "b~2", "c"]
    assert (found.created.tolist(), found.ended.tolist()) == ([0, 0, 3000, 0], [FOREVER, 600, 3600, FOREVER])


def test_missing_samples_are_filled_and_an_unmeasured_pod_is_noted():
    trace = recorded({"a": node()}, [pod("web"), pod("dark")], [math.nan, 2, math.nan, *[3] * 17])
    assert trace.usage.demand[:4, 0].tolist() == [2, 2, 2, 3]
    assert [note.split(",")[0] for note in trace.provenance.notes[:2]] == [
        "2 of 20 samples were missing",
        "Pods that were never measured",
    ]


def test_the_live_cluster_lends_zones_and_rules_to_the_history():
    nodes = {"a": node(**{ZONE_KEY: "east"}), "b": node(), "c": node(disk="ssd")}
    now = Stretch(
        first=0, stop=1, nodes=nodes, pods={"web": pod("web", rules=Rules(selector=(("disk", "ssd"),)))}
    )
    trace = recorded({name: node() for name in "abc"}, [pod("web")], now=now)
    assert trace.nodes.zone[0] == "east"
    assert trace.allowed_nodes[trace.pods.allowed[0]].tolist() == [True, False, True]  # it really ran on a


def test_an_unfinished_recording_of_another_source_is_left_alone(tmp_path):
    Spool(tmp_path, {"step": 300}).keep(Stretch(first=1, stop=3))
    with pytest.raises(TraceError, match="unfinished recording with another source or step"):
        Spool(tmp_path, {"step": 60})
    assert Spool(tmp_path, {"step": 300}).spans() == [range(1, 3)]


def test_an_unfinished_recording_of_format_1_goes_on(tmp_path):
    shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / ".recording")
    stretches = list(Spool(tmp_path, {"step": 300}).stretches(STEPS))
    assert placement_trace(survey(stretches, STEPS, 300, None), stretches).pods.name.tolist() == ["shop/web"]


def test_usage_that_is_mostly_filled_in_gets_a_warning():
    trace = recorded({"a": node()}, [pod("web")], [1, *[math.nan] * 19])
    assert "95% of the usage was filled in" in summarize_placement(trace).warnings[0]


@pytest.mark.parametrize(
    ("scoped", "words"),
    [(set(), "No namespace has a"), ({"shop/a", "shop/b"}, "have a scope: 2. A quota with")],
)
def test_a_recording_without_a_quota_trace_says_why(scoped, words):
    stretch = Stretch(
        first=100, stop=120, nodes={"a": node()}, pods={"web": pod("web")}, scoped_quotas=scoped
    )
    assert words in quota_trace(survey([stretch], STEPS, 300, None), [stretch])
