"""The extender without its I/O: Kubernetes JSON goes in, on a clock that the test turns."""

import asyncio
import itertools
import json
from collections import Counter
from datetime import UTC, datetime

import msgspec

from plimsoll_extender.feed.cluster import Cluster
from plimsoll_extender.metrics import PREFIX, Metrics
from plimsoll_extender.scoring import Scorer
from plimsoll_extender.serving.app import create_app
from plimsoll_extender.serving.gauges import Gauges
from plimsoll_extender.settings import Settings
from plimsoll_kube.objects.core import as_node
from plimsoll_kube.sizing.pods import SizablePod
from plimsoll_kube.usage.metrics_api import Sample
from plimsoll_policy.placement import node_loads
from tests.policy.placement.rig import FROZEN_MODEL

CORES, MEMORY = 16, 64 * 2**30
_numbers = itertools.count()


def node(name, *, zone="a", cpu=CORES, memory=MEMORY, **spec):
    return {
        "metadata": {"name": name, "labels": {Settings.zone_label: zone}},
        "spec": spec,
        "status": {"allocatable": {"cpu": str(cpu), "memory": str(memory)}},
    }


def pod(cpu="500m", *, memory="256Mi", deployment=None, **spec):
    """A pod of its own, unless it names a Deployment. With `cpu` None, it has no requests."""
    number = next(_numbers)
    metadata = {"namespace": "team", "name": f"pod-{number}", "uid": f"uid-{number}"}
    if deployment:
        metadata["labels"] = {"pod-template-hash": "bcd"}
        metadata["ownerReferences"] = [
            {"kind": "ReplicaSet", "name": f"{deployment}-bcd", "controller": True}
        ]
    resources = {"requests": {"cpu": cpu, "memory": memory}} if cpu else {}
    return {"metadata": metadata, "spec": {"containers": [{"name": "app", "resources": resources}], **spec}}


def key(pod):
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


def on_node(pod, name, running_since=None):
    status = {"phase": "Pending"}
    if running_since is not None:
        state = {"running": {"startedAt": datetime.fromtimestamp(running_since, UTC).isoformat()}}
        status = {"phase": "Running", "containerStatuses": [{"name": "app", "state": state}]}
    return pod | {"spec": pod["spec"] | {"nodeName": name}, "status": status}


class Rig:
    def __init__(self, nodes=0, **settings):
        self.now = 1.8e9
        self.metrics = Metrics()
        self.cluster = Cluster(Settings(**settings), self.metrics, clock=lambda: self.now)
        self.cluster.synced = True
        self.scorer = Scorer(self.cluster, FROZEN_MODEL, Settings(**settings), self.metrics)
        self.app = create_app(self.scorer, self.metrics)
        self.metrics.registry.register(Gauges(self.cluster, []))
        self.names = []
        for number in range(nodes):
            self.add(node(f"n{number}"))

    def add(self, node):
        self.names.append(node["metadata"]["name"])
        self.cluster.node_changed(self.names[-1], as_node(node))

    def bind(self, pod, name, *, running_since=None):
        self.cluster.pod_changed(key(pod), msgspec.convert(on_node(pod, name, running_since), SizablePod))

    def wait(self, seconds):
        self.now += seconds
        self.cluster.ledger.expire(self.now)

    def sample(self, shares, *, taken=None):
        """`shares` has the share of its CPU that each node uses."""
        time = taken or self.now
        self.cluster.nodes_sampled([Sample(n, time, 15, CORES * s, MEMORY / 8) for n, s in shares.items()])

    def sample_pod(self, pod, cores):
        self.cluster.pods_sampled([Sample(key(pod), self.now, 15, cores, 2**28)])

    def expected(self):
        """The share of its CPU that each node is expected to use."""
        loads = node_loads(self.cluster.ledger)
        return dict(zip(loads.names, (loads.expected / loads.capacity)[:, 0].tolist(), strict=True))

    def metric(self, name, **labels):
        return self.metrics.registry.get_sample_value(PREFIX + name, labels)

    def post(self, path, *chunks, headers=(), method="POST"):
        messages = iter([*({"body": chunk, "more_body": True} for chunk in chunks), {}])
        sent = []

        async def receive():
            return next(messages)

        async def send(message):
            sent.append(message)

        scope = {"type": "http", "method": method, "path": path, "headers": headers, "query_string": b""}
        asyncio.run(self.app(scope, receive, send))
        return sent[0]["status"], sent[1]["body"]

    def ask(self, path, pod, names=None, **arguments):
        arguments = {"Pod": pod, "Nodes": None, "NodeNames": names or self.names, **arguments}
        status, body = self.post(path, json.dumps(arguments).encode())
        assert status == 200, body
        return json.loads(body)

    def ranked(self, pod, names=None):
        scores = self.ask("/prioritize", pod, names)
        return [score["Host"] for score in sorted(scores, key=lambda score: -score["Score"])]

    def burst(self, pods):
        """Scores pods while the watch shows none of their bindings. Returns how many each node won."""
        return Counter(self.ranked(pod)[0] for pod in pods)
