"""The simulator's events, spelled as Kubernetes spells them, give the extender the simulator's ranking."""

from datetime import UTC, datetime

import msgspec
import numpy as np
import pytest

from plimsoll_kube.usage.metrics_api import read_sample
from plimsoll_simulation.placement import replay
from plimsoll_simulation.placement.plimsoll import Plimsoll
from plimsoll_traces.composing import PlacementRecipe, compose_placement
from tests.extender.rig import Rig, key, node
from tests.policy.placement.rig import FROZEN_MODEL


class Twin(Plimsoll):
    """Tells an extender all that the simulator's own ledger is told, and compares every ranking."""

    def __init__(self, policy):
        super().__init__(FROZEN_MODEL, policy)
        self.rig, self.compared, self.alike = Rig(policy=policy), 0, 0

    @property
    def extender(self):
        self.rig.now = self.cluster.now
        return self.rig

    def manifest(self, pod):
        trace = self.cluster.trace
        kind, workload, revision = trace.pods.kind[pod], f"w{trace.workload_id[pod]}", trace.revision_id[pod]
        owner = {
            "Deployment": {"kind": "ReplicaSet", "name": f"{workload}-h{revision}"},
            "Job": {"kind": "Job", "name": f"{workload}-{29_000_000 + revision}"},
        }.get(kind, {"kind": kind, "name": workload})
        metadata = {"namespace": "team", "name": f"p{pod}", "uid": f"u{pod}"}
        metadata["labels"] = dict.fromkeys(["pod-template-hash", "controller-revision-hash"], f"h{revision}")
        resources = {"requests": amounts(trace.pods.request[pod]), "limits": amounts(trace.pods.limit[pod])}
        metadata["ownerReferences"] = [owner | {"controller": True}]
        return {
            "metadata": metadata,
            "spec": {"containers": [{"resources": resources}]},
        }

    def node_changed(self, index, *, up):
        super().node_changed(index, up=up)
        nodes = self.cluster.trace.nodes
        self.extender.add(
            node(self.node_names[index], zone=str(nodes.zone[index]), **amounts(nodes.capacity[index]))
        )

    def bound(self, pod, index):
        super().bound(pod, index)
        self.extender.bind(self.manifest(pod), self.node_names[index])
        self.extender.bind(self.manifest(pod), self.node_names[index], running_since=self.cluster.now)

    def ended(self, pod, index):
        super().ended(pod, index)
        self.extender.cluster.pod_gone(key(self.manifest(pod)))

    def sampled(self, pods, usage):
        super().sampled(pods, usage)
        taken = {
            "timestamp": datetime.fromtimestamp(self.cluster.now, UTC),
            "window": f"{self.cluster.trace.step}s",
        }

        def sample(metadata, **used):
            return read_sample(msgspec.json.encode({"metadata": metadata, **taken, **used}))

        of_pods = [
            sample({"namespace": "team", "name": f"p{pod}"}, containers=[{"usage": amounts(used)}])
            for pod, used in zip(pods, usage, strict=True)
        ]
        of_nodes = [
            sample({"name": name}, usage=amounts(used))
            for name, used in zip(self.node_names, self.cluster.measured.T, strict=True)
        ]
        self.extender.cluster.pods_sampled(of_pods)
        self.extender.cluster.nodes_sampled(of_nodes)
        self.extender.wait(0)

    def choose(self, pod, candidates):
        names = self.node_names[candidates].tolist()
        scores = dict(
            zip(names, self.placer.rank(self.record(pod), names, self.cluster.now).scores, strict=True)
        )
        ours = self.extender.ranked(self.manifest(pod), names)
        theirs = sorted(names, key=lambda name: -scores[name])[:10]
        # Nodes that tie to within rounding may come in either order.
        np.testing.assert_allclose(
            [scores[n] for n in ours], [scores[n] for n in theirs], rtol=1e-4, atol=1e-4
        )
        self.compared += 1
        self.alike += ours == theirs
        return super().choose(pod, candidates)


def amounts(pair):
    return {"cpu": repr(float(pair[0])), "memory": repr(float(pair[1]))}


@pytest.mark.parametrize("policy", ["irl", "lpv"])
def test_the_same_events_give_the_same_ranking(policy):
    trace = compose_placement(PlacementRecipe(nodes=6, days=0.5, step=1800, seed=3))
    twin = Twin(policy)
    replay(trace, twin)
    assert {"Deployment", "Job"} <= set(trace.pods.kind)
    assert twin.compared > 100
    assert twin.alike >= 0.99 * twin.compared
