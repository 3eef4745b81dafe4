"""The nodes of one story."""

import itertools
from contextlib import contextmanager

from e2e.sizing.helpers import on
from plimsoll_operator.sizing import placeholders
from plimsoll_sandbox import manifests
from plimsoll_sandbox.api import Api
from plimsoll_sandbox.chart import NAMESPACE
from plimsoll_sandbox.nodes.autoscaler import POOL, NodeAutoscaler
from plimsoll_sandbox.nodes.readings import served_by_node


class _PoolApi(Api):
    """Shows an autoscaler its own pool, and the pods from the shared watch. Whole lists are slow."""

    def __init__(self, cluster, pool):
        super().__init__(cluster.sandbox.plane.kubeconfig)
        self._cluster, self._pool = cluster, pool

    def items(self, path, **query):
        if path == "/api/v1/pods":
            pods = self._cluster.all_pods.objects()
            return [pod for pod in pods if pod["spec"].get("nodeSelector", {}).get(POOL) == self._pool]
        return super().items(path, labelSelector=f"{POOL}={self._pool}")


class Pool:
    def __init__(self, cluster, name):
        self._cluster, self._name, self._numbers = cluster, name, itertools.count()
        self.spec = on(name, POOL)

    def add(self, cores):
        """A node that no autoscaler looks after."""
        name = f"{self._name}-{next(self._numbers)}"
        self._cluster.api.create(manifests.node(name, cpu=str(cores), labels={POOL: self._name}))

    def add_for_autoscaler(self, kind, nodes):
        self._autoscaler(kind).add_nodes(nodes)

    @contextmanager
    def autoscaled(self, kind):
        """With nodes of 8 cores."""
        autoscaler = self._autoscaler(kind)
        autoscaler.start()
        try:
            yield
        finally:
            autoscaler.stop()

    def _autoscaler(self, kind):
        api, log = _PoolApi(self._cluster, self._name), self._cluster.sandbox.plane.logs / "autoscaler.log"
        return NodeAutoscaler(api, kind, pool=self._name, log=log)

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
