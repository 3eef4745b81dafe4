"""The extender, the operator and an autoscaler that takes every spare node at once, with default settings."""

import itertools

import msgspec
import pytest

from plimsoll_kube.sizing.pods import SizablePod
from plimsoll_kube.usage.metrics_api import Sample
from tests.extender.profiles_rig import Extender
from tests.extender.rig import node
from tests.operator.sizing.rig import Rig
from tests.operator.sizing.server import OWN, held, key_of

DAY, CORES, REPLICAS = 86400.0, 8, 12


class Cluster(Rig):
    def __init__(self):
        self.extender = Extender(nodes=0, learn_for_seconds=DAY, usage_interval_seconds=2400)
        super().__init__(cores=0, learn_for=DAY)
        self.now, self.numbers, self.added, self.removed = self.extender.now, itertools.count(), 0, 0

    def pod_changed(self, body):
        super().pod_changed(body)
        self.extender.cluster.pod_changed(key_of(body), msgspec.convert(body, SizablePod))

    def pod_gone(self, key):
        super().pod_gone(key)
        self.extender.cluster.pod_gone(key)

    def on(self, name):
        return [body for body in self.pods.values() if body["spec"].get("nodeName") == name]

    def autoscale(self):
        while self.on(None):
            name, self.added = f"n{next(self.numbers)}", self.added + 1
            self.add_node(name, CORES, "64Gi")
            self.extender.add(node(name, cpu=CORES))
            self.settle()
        name = min(self.nodes, key=lambda name: -self.room(name)[0])
        pods = self.on(name)
        largest = max((held(body)[0] for body in pods), default=1)
        places = sum(self.room(other)[0] // largest for other in self.nodes if other != name)
        if len(pods) <= places and all(body["metadata"]["namespace"] != OWN for body in pods):
            self.remove_node(name)
            self.removed += 1
            for body in pods:
                self.remove(key_of(body))
                self.remake(body)
            self.settle()

    async def live(self, seconds, *, every, cores):
        """Returns the cores that go unserved in the end. A full node serves its pods alike."""
        for _ in range(0, seconds, every):
            self.now = self.extender.now = self.now + every - 2
            of_pods, of_nodes = [], []
            for name in self.nodes:
                pods = [body for body in self.on(name) if body["metadata"]["namespace"] != OWN]
                used = min(cores, CORES / max(len(pods), 1))
                of_pods += [Sample(key_of(body), self.now, every, used, 2**27) for body in pods]
                of_nodes.append(Sample(name, self.now, every, used * len(pods), 2**27 * len(pods)))
            self.extender.cluster.nodes_sampled(of_nodes)
            self.extender.cluster.pods_sampled(of_pods)
            await self.extender.publisher.tick()
            for profile in self.extender.profiles.values():
                self.publish(profile)
            await self.wait(2)
            self.autoscale()
        return REPLICAS * cores - sum(sample.cpu for sample in of_pods)


@pytest.mark.parametrize("minutes", [3, 15])
async def test_an_hour_of_flapping_load_brings_the_nodes_back_once(minutes):
    cluster = Cluster()
    cluster.deploy(REPLICAS, node="")
    cluster.autoscale()
    await cluster.live(30 * 3600, every=3600, cores=0.2)
    assert len(cluster.nodes) == 1
    cluster.added = cluster.removed = 0

    for _ in range(30 // minutes):
        unserved = await cluster.live(60 * minutes, every=60, cores=1.0)
        await cluster.live(60 * minutes, every=60, cores=0.2)
    assert unserved == 0 and len(cluster.nodes) == 3
    assert len(cluster.evicted) <= REPLICAS - 4 and cluster.removed <= 1, (cluster.added, cluster.removed)
