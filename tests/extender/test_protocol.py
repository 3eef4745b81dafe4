import gc
import json
import sys

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plimsoll_extender.feed import cluster
from plimsoll_extender.serving.protocol import MAX_CANDIDATES, MAX_REQUEST_BYTES
from plimsoll_kube.objects.constraints import ConstrainedPod
from plimsoll_kube.objects.core import as_node
from plimsoll_kube.sizing.pods import SizablePod
from tests.extender.rig import Rig, key, node, on_node, pod
from tests.kube.strategies import QUANTITIES


def test_the_best_ten_nodes_get_the_scores_from_ten_down():
    scores = Rig(100).ask("/prioritize", pod())
    assert [score["Score"] for score in scores] == list(range(10, 0, -1))
    assert {tuple(score) for score in scores} == {("Host", "Score")}


def test_a_pod_with_preferences_gets_scores_for_most_nodes():
    scores = Rig(100).ask("/prioritize", pod(topologySpreadConstraints=[{"maxSkew": 1}]))
    assert len(scores) > 80
    assert [score["Score"] for score in scores[:3]] == [10, 9, 8]


def test_no_score_is_spent_on_a_node_whose_soft_taint_the_pod_does_not_tolerate():
    rig = Rig(10)
    rig.add(node("leaving", taints=[{"key": "soon", "effect": "PreferNoSchedule"}]))
    rig.sample(dict.fromkeys(rig.names, 0.7) | {"leaving": 0.3})
    assert "leaving" not in rig.ranked(pod())
    assert rig.ranked(pod(tolerations=[{"key": "soon", "operator": "Exists"}]))[0] == "leaving"


def test_whole_nodes_are_ranked_like_names_and_filtered_in_their_own_form():
    rig = Rig(3, load_filter=True)
    rig.sample({"n0": 0.9, "n1": 0.6, "n2": 0.3})
    whole = {"NodeNames": None, "Nodes": {"items": [node(name) for name in rig.names]}}
    assert [score["Host"] for score in rig.ask("/prioritize", pod(), **whole)] == ["n2", "n1", "n0"]
    assert rig.ask("/filter", pod(), **whole)["Nodes"] == {"items": [node("n1"), node("n2")]}
    by_name = rig.ask("/filter", pod())
    assert (by_name["NodeNames"], list(by_name["FailedNodes"])) == (["n1", "n2"], ["n0"])


@pytest.mark.parametrize("options", [{}, {"load_filter": True, "shadow": True}])
def test_the_filter_passes_a_hot_node_unless_it_is_asked_not_to(options):
    rig = Rig(2, **options)
    rig.sample({"n0": 0.99, "n1": 0.1})
    assert rig.ask("/filter", pod())["NodeNames"] == ["n0", "n1"]


def test_shadow_mode_steers_nothing_and_counts_where_the_scheduler_chose_otherwise():
    rig = Rig(3, shadow=True)
    rig.sample({"n0": 0.9, "n1": 0.5, "n2": 0.1})
    for name in rig.names:
        arrival = pod()
        assert rig.ask("/prioritize", arrival) == []
        assert rig.metric("reservations") == 0
        rig.bind(arrival, name)
        rig.bind(arrival, name, running_since=rig.now)
    assert [rig.metric("bindings_total", choice=choice) for choice in ("first", "other")] == [1, 2]
    assert rig.metric("avoidable_hot_bindings_total") == 1


def test_it_abstains_until_it_has_seen_the_cluster_and_when_it_knows_no_candidate():
    rig = Rig(2, load_filter=True)
    assert rig.ranked(pod(), ["x", "y"]) == []
    assert set(rig.ranked(pod(), ["x", "n0"])) == {"x", "n0"}
    rig.cluster.synced = False
    assert rig.ranked(pod()) == []
    assert rig.ask("/filter", pod())["NodeNames"] == rig.names
    assert [rig.metric("abstentions_total", reason=why) for why in ("unknown_nodes", "not_ready")] == [1, 1]


def test_a_failure_of_ours_is_counted_and_blocks_no_pod(monkeypatch):
    rig = Rig(2, load_filter=True)
    monkeypatch.setattr(rig.scorer.placer, "rank", lambda *_: 1 / 0)
    assert rig.ranked(pod()) == []
    assert rig.ask("/filter", pod())["NodeNames"] == rig.names
    assert rig.metric("abstentions_total", reason="error") == 2


def test_a_broken_actor_hands_over_to_the_expert_and_the_reason_is_counted(monkeypatch):
    rig = Rig(2)
    rig.sample({"n0": 0.8, "n1": 0.1})
    monkeypatch.setattr(type(rig.scorer.placer.model.actor), "logits", lambda *_: 1 / 0)
    assert rig.ranked(pod()) == ["n1", "n0"]
    assert (rig.metric("decisions_total", policy="lpv"), rig.metric("fallbacks_total", reason="error")) == (
        1,
        1,
    )


def test_a_resize_and_a_namesake_each_replace_the_pod_s_load():
    rig, first = Rig(2), pod("2")
    rig.bind(first, "n0")
    rig.bind(first | {"spec": pod("4")["spec"]}, "n0")
    assert rig.expected()["n0"] == pytest.approx(0.25)
    rig.bind(first | {"metadata": first["metadata"] | {"uid": "another"}}, "n1")
    assert rig.expected() == pytest.approx({"n0": 0, "n1": 0.125})


MALFORMED = {
    "empty": b"",
    "not JSON": b"<html>",
    "not UTF-8": b'{"Pod":{},"NodeNames":["\xff"]}',
    "an array": b"[]",
    "no pod": b'{"Pod":null,"NodeNames":["n0"]}',
    "no candidates": b'{"Pod":{},"Nodes":null,"NodeNames":null}',
    "a number for a name": b'{"Pod":{},"NodeNames":[1]}',
    "a node without a name": b'{"Pod":{},"Nodes":{"items":[{}]}}',
    "too many candidates": json.dumps({"Pod": {}, "NodeNames": ["n"] * (MAX_CANDIDATES + 1)}).encode(),
    "endless nesting": b'{"x":' + b"[" * 1_000_000,
}


@pytest.mark.parametrize("path", ["/prioritize", "/filter"])
@pytest.mark.parametrize("case", MALFORMED)
def test_a_malformed_request_gets_a_400_with_the_cause(path, case):
    rig = Rig(1)
    status, body = rig.post(path, MALFORMED[case])
    assert status == 400
    assert json.loads(body)["Error"].startswith("not an extender request: ")
    assert rig.metric("bad_requests_total") == 1


def test_an_oversized_request_is_refused_by_its_header_or_as_it_arrives():
    rig = Rig(1)
    assert rig.post("/prioritize", headers=[(b"content-length", b"%d" % (MAX_REQUEST_BYTES + 1))])[0] == 413
    assert rig.post("/prioritize", *[b" " * 2**20] * 33)[0] == 413


def test_other_routes_and_methods_are_refused():
    assert (Rig().post("/bind")[0], Rig().post("/prioritize", method="GET")[0]) == (404, 405)


AMOUNTS = QUANTITIES | st.sampled_from(["0", "1n", "8Ei", "1e308", "1e999999"])
RESOURCES = st.dictionaries(
    st.sampled_from(["requests", "limits"]),
    st.dictionaries(st.sampled_from(["cpu", "memory", "nvidia.com/gpu"]), AMOUNTS),
)
CONTAINERS = st.lists(
    st.fixed_dictionaries({}, optional={"resources": RESOURCES, "restartPolicy": st.just("Always")}),
    max_size=3,
)
SPECS = st.fixed_dictionaries(
    {"containers": CONTAINERS},
    optional={"initContainers": CONTAINERS, "resources": RESOURCES, "restartPolicy": st.just("Never")},
)
OWNERS = st.fixed_dictionaries(
    {
        "kind": st.sampled_from(["Job", "ReplicaSet", "Node", "Anything"]),
        "name": st.text(),
        "controller": st.booleans(),
    }
)


@settings(max_examples=30)
@given(
    SPECS, st.lists(OWNERS, max_size=2), st.dictionaries(st.just("pod-template-hash") | st.text(), st.text())
)
def test_nothing_that_an_author_writes_spoils_scoring_for_that_pod_or_the_next(spec, owners, labels):
    rig = Rig(3)
    rig.sample({"n0": 0.2, "n1": 0.8, "n2": 0.8})
    odd = {"metadata": pod()["metadata"] | {"ownerReferences": owners, "labels": labels}, "spec": spec}
    assert len(rig.ranked(odd)) == 3
    rig.cluster.pod_changed(
        key(odd), msgspec.convert(on_node(odd, "n0"), SizablePod)
    )  # an author may also set nodeName
    assert len(rig.ranked(pod("1m"))) == 3
    rig.cluster.pod_gone(key(odd))
    assert rig.ranked(pod("1m"))[0] == "n0"
    assert rig.expected()["n0"] == pytest.approx(0.2, abs=0.01)


def test_no_metric_gains_a_series_as_pods_and_nodes_come():
    def series(rig):
        return {
            (s.name, *s.labels.items()) for family in rig.metrics.registry.collect() for s in family.samples
        }

    busy = Rig(20)
    for number in range(20):
        arrival = pod(deployment=f"app-{number}")
        busy.bind(arrival, busy.ranked(arrival)[0])
    assert series(busy) == series(Rig())
    assert busy.metric("request_seconds_count", verb="prioritize") == 20
    assert busy.metric("bindings_total", choice="first") == 20


def test_nothing_is_kept_of_pods_and_nodes_that_are_gone(monkeypatch):
    monkeypatch.setattr(cluster, "MAX_CHOICES", 10)
    monkeypatch.setattr(cluster, "_shared", lambda value: value)  # its cache is larger than this test
    rig = Rig(3)

    def live(lifetimes):
        for number in range(lifetimes):
            arrival, never_bound = pod(deployment=f"app-{number % 5}"), pod(deployment="stuck")
            name = arrival["metadata"]["name"]
            rig.cluster.node_changed(name, as_node(node(name)))
            for scored in (arrival, never_bound):
                rig.scorer.prioritize(msgspec.convert(scored, ConstrainedPod), rig.names)
            rig.bind(arrival, name, running_since=rig.now)
            rig.wait(20)
            rig.sample_pod(arrival, cores=1)
            rig.cluster.node_gone(name)
            rig.cluster.pod_gone(key(arrival))
        gc.collect()
        sys._clear_type_cache()  # it keeps up to 4,096 copies of the names that NumPy looks up
        return sys.getallocatedblocks()

    warm = live(100)
    assert live(400) - warm < 200
