"""The nodes of one story."""

import itertools

from e2e.sizing.helpers import on
from plimsoll_operator.sizing import placeholders
from plimsoll_sandbox import manifests
from plimsoll_sandbox.chart import NAMESPACE
from plimsoll_sandbox.nodes.autoscaler import POOL
from plimsoll_sandbox.nodes.readings import served_by_node


class Pool:
    def __init__(self, cluster, name):
        self._cluster, self._name, self._numbers = cluster, name, itertools.count()
        self.spec = on(name, POOL)

    def add(self, cores):
        """A node that no autoscaler looks after."""
        name = f"{self._name}-{next(self._numbers)}"
        self._cluster.api.create(manifests.node(name, cpu=str(cores), labels={POOL: self._name}))

    def autoscale(self, kind, nodes):
        """From that many nodes of 8 cores, once `start` is called on the result."""
        autoscaler = self._cluster.sandbox.autoscaler(kind, pool=self._name)
        autoscaler.add_nodes(nodes)
        return autoscaler

    def nodes(self):
        found = self._cluster.api.items("/api/v1/nodes", labelSelector=f"{POOL}={self._name}")
        return {node["metadata"]["name"] for node in found}

    def unserved_cores(self):
        return sum(
            each.unserved for each in served_by_node(self._cluster.api, f"{POOL}={self._name}").values()
        )


def placeholders_of(app):
    return [
        pod
        for pod in app.cluster.pods(NAMESPACE)
        if pod["metadata"]["annotations"][placeholders.WORKLOAD].startswith(f"{app.namespace}/")
    ]
