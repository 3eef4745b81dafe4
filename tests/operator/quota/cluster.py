"""A cache that is filled by hand, for the cases that are too many to run on a control plane."""

import itertools
import time

from plimsoll_kube.objects.core import as_node, as_pod
from plimsoll_operator.quota.api import keys, names
from plimsoll_operator.quota.api.keys import CPU
from plimsoll_operator.quota.api.refusals import Refusal
from plimsoll_operator.quota.cache.cluster import ClusterCache
from plimsoll_operator.quota.plan.planner import plan_round
from plimsoll_operator.quota.plan.reading import read_pool
from plimsoll_operator.quota.status.pools import pool_status
from plimsoll_policy.quota import Memory, load_model

MODEL = load_model()
NOW = float(int(time.time()))
GPU = "requests.nvidia.com/gpu"
NO_ROOM = "0/3 nodes are available: 3 Insufficient cpu."
GATED = "Scheduling is blocked due to non-empty scheduling gates"


def pod_body(size, *, node="worker", why_pending=None, **metadata):
    """`size` is cores, or a container's requests."""
    requests = size if isinstance(size, dict) else {"cpu": size}
    scheduled = [{"type": "PodScheduled", "status": "False", "message": why_pending}]
    return {
        "kind": "Pod",
        "metadata": metadata,
        "spec": {
            "containers": [{"name": "app", "resources": {"requests": requests}}],
            "nodeName": "" if why_pending else node,
        },
        "status": {"conditions": scheduled if why_pending else []},
    }


class Cluster:
    """One pool, `general`, and one large node, `worker`, which gives it nothing unless `cpu` is None."""

    def __init__(self, cpu=10, **spec):
        self.cache, self.memory, self._versions = ClusterCache(), Memory(), itertools.count(1)
        self.last, self.now = None, NOW
        self.spec = {"namespaceSelector": {}, "policy": "MaxMin"}
        if cpu:
            self.node("worker", {"cpu": 400})
            self.spec["capacity"] = {CPU: cpu}
        self.change(**spec)

    def put(self, store, namespace, name, metadata=None, **parts):
        version = next(self._versions)
        known = {"name": name, "namespace": namespace, "resourceVersion": version, "generation": version}
        if namespace and not self.cache.namespaces.get(namespace):
            self.namespace(namespace)
        store.put({"metadata": known | (metadata or {}), **parts})

    def namespace(self, name, **labels):
        self.put(self.cache.namespaces, "", name, {"labels": labels})

    def node(self, name, allocatable, *taints, labels=None, capacity=None):
        spec = {"taints": [{"effect": "NoSchedule"} | taint for taint in taints]}
        body = {"metadata": {"labels": labels}, "spec": spec, "status": {"allocatable": allocatable}}
        body["status"]["capacity"] = capacity
        self.cache.node_changed(name, as_node(body))

    @property
    def pool(self):
        return self.cache.pools.get("general")

    def change(self, **spec):
        self.spec |= spec
        self.put(self.cache.pools, "", "general", spec=self.spec)

    def quota(self, namespace, hard, name="compute", *, enforced=None, used=None, metadata=None, **spec):
        status = {"hard": enforced or hard, "used": used}
        self.put(self.cache.quotas, namespace, name, metadata, spec={"hard": hard, **spec}, status=status)

    def ask(self, namespace, hard, name="compute", **spec):
        self.put(self.cache.requests, namespace, name, spec={"hard": hard, **spec})

    def refuse(self, namespace, *sizes):
        """Replaces the refusals on the namespace's request."""
        refusals = [
            Refusal("ReplicaSet", f"web-{number}", keys.amounts_of(size), self.now).to_json()
            for number, size in enumerate(sizes)
        ]
        request = self.cache.requests.get("compute", namespace)
        spec = {"hard": request.written, "quotaName": request.quota_name}
        self.put(self.cache.requests, namespace, "compute", spec=spec, status={"refusals": refusals})

    def pod(self, namespace, size, why_pending=None, **options):
        key = f"{namespace}/{next(self._versions)}"
        if not self.cache.namespaces.get(namespace):
            self.namespace(namespace)
        self.cache.pods.changed(key, as_pod(pod_body(size, why_pending=why_pending, **options)))
        return key

    def read(self, now=None):
        return read_pool(self.pool, self.cache, paused={}, now=now or self.now)

    def plan(self, now=None):
        self.last = plan_round(self.read(now), self.memory, model=MODEL, last=self.last)
        self.memory = self.last.memory
        self.cache.peaks.clear()
        return self.last

    def status(self):
        return pool_status(self.pool, self.cache.membership.shares["general"], self.plan(), self.now)

    def apply(self, writes):
        for write in writes:
            used = keys.texts(write.replaces.used) if write.replaces else None
            metadata = {"annotations": write.notes, "labels": {names.MANAGED: "true"}}
            self.quota(write.namespace, write.hard, write.name, used=used, metadata=metadata)

    def settle(self):
        for _ in range(30):
            if not (writes := self.plan().writes):
                return
            self.apply(writes)
        raise AssertionError("the writes never stop")

    def wait(self, seconds):
        for _ in range(0, seconds, 600):
            self.now += 600
            self.settle()

    def answer(self, namespace):
        self.settle()
        return self.last.outcomes[namespace].answers[0]

    def limit(self, namespace, key=CPU):
        quotas = self.cache.quotas.within(namespace).values()
        return min((quota.hard[key] for quota in quotas if key in quota.hard), default=0)
