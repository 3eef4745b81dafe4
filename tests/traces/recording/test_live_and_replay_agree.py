"""A pod that is recorded, written, read and replayed is the pod that the extender would have seen."""

from dataclasses import replace
from itertools import combinations

import msgspec
import numpy as np
import pytest

from plimsoll_extender.feed.cluster import pod_record
from plimsoll_kube.objects.moving import MovablePod
from plimsoll_simulation.placement.cluster import Cluster
from plimsoll_simulation.placement.plimsoll import Informed
from plimsoll_traces import read_placement, write_placement
from plimsoll_traces.recording.anonymizing import anonymized
from plimsoll_traces.recording.placement import placement_trace
from plimsoll_traces.recording.rules import Rules
from plimsoll_traces.recording.stretches import SeenNode, Stretch, seen_pod
from plimsoll_traces.recording.survey import survey

STEPS = range(100, 110)
LIMITED = {"name": "app", "resources": {"requests": {"cpu": "500m"}, "limits": {"cpu": "2"}}}
UNLIMITED = {"name": "proxy", "resources": {"requests": {"cpu": "100m", "memory": "1Gi"}}}
SIDECAR = {"restartPolicy": "Always"}


def pod(name, owner=None, labels=None, **spec):
    kind, _, owner_name = (owner or "").partition("/")
    owners = [{"kind": kind, "name": owner_name, "controller": True}] if owner else []
    metadata = {"namespace": "shop", "name": name, "ownerReferences": owners, "labels": labels}
    return msgspec.convert(
        {"metadata": metadata, "spec": {"nodeName": "a", "containers": [LIMITED], **spec}}, MovablePod
    )


PODS = [
    pod("flow", "Workflow/flow", restartPolicy="Never", containers=[LIMITED, UNLIMITED]),
    pod("web-1", "ReplicaSet/web-5d9f", {"pod-template-hash": "5d9f"}),
    pod("web-2", "ReplicaSet/web-5d9f", {"pod-template-hash": "5d9f"}, initContainers=[UNLIMITED | SIDECAR]),
    pod("web-3", "ReplicaSet/web-77c", {"pod-template-hash": "77c"}, initContainers=[LIMITED | SIDECAR]),
    pod("web-run", "Job/web-29538720", restartPolicy="OnFailure"),
    pod("db-0", "StatefulSet/db", initContainers=[{"resources": {"limits": {"cpu": "9"}}}]),
    pod("db-1", "StatefulSet/db", resources={"limits": {"cpu": "3"}}, overhead={"cpu": "250m"}),
    pod("logs-a", "DaemonSet/logs"),
    pod("etcd-a", "Node/a"),
    pod("bare"),
    pod("once", restartPolicy="Never"),
    *(pod(f"etl-{run}", None, {"dag_id": "etl", "task_id": "load"}, restartPolicy="Never") for run in "ab"),
    *(pod(f"{n}-0", f"StatefulSet/{n}", {"plimsoll.dev/workload": "shop"}) for n in ("blue", "green")),
    pod("kafka-0", "StrimziPodSet/kafka"),
]


@pytest.mark.parametrize("anonymize", [False, True])
def test_the_replay_sees_each_pod_as_the_extender_does(tmp_path, anonymize):
    seen = {p.metadata.name: seen_pod(p, Rules(), first=100 + n // 2, last=109) for n, p in enumerate(PODS)}
    usage = {f"shop/{name}": [1.0] * len(STEPS) for name in seen}
    node = SeenNode(allocatable={"cpu": 64, "memory": 2**36}, labels={}, taints=(), steps=list(STEPS))
    stretch = Stretch(first=100, stop=110, nodes={"a": node}, pods=seen, cpu=usage, memory=usage)
    trace = placement_trace(survey([stretch], STEPS, 300, None), [stretch])
    write_placement(tmp_path, anonymized(trace, None)[0] if anonymize else trace)
    scheduler = Informed()
    scheduler.begin(Cluster(read_placement(tmp_path)), np.random.default_rng(0))

    rows = trace.pods.name.tolist()
    pairs = [(pod_record(p), scheduler.record(rows.index(f"shop/{p.metadata.name}"))) for p in PODS]
    for live, replayed in pairs:
        assert bool(live.revision) == bool(replayed.revision), live.uid
        assert replace(replayed, uid=live.uid, workload=live.workload, revision=live.revision) == live
    for (live, replayed), (other_live, other) in combinations(pairs, 2):
        assert (live.workload == other_live.workload) == (replayed.workload == other.workload)
        assert (live.revision == other_live.revision) == (replayed.revision == other.revision)
    flow = pairs[0][1]
    assert (flow.finite, flow.revision, flow.cpu_limit) == (True, "", 0)
