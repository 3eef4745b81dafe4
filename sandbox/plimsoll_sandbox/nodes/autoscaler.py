"""A node autoscaler for simulated nodes: the simulator's rules, with real taints and evictions."""

import itertools
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from plimsoll_kube.objects.core import UNFINISHED_PODS
from plimsoll_sandbox import manifests
from plimsoll_sandbox.api import Api, ApiError, Json
from plimsoll_sandbox.nodes.snapshots import Tenant, snapshot
from plimsoll_sandbox.nodes.statuses import timestamp
from plimsoll_simulation.placement.autoscaling.rules import CLUSTER_AUTOSCALER, KARPENTER, Planner

POOL = f"{manifests.PREFIX}pool"
MOST_NODES = 200
# The real waits are minutes long.
SPED_UP = {
    rules.name: rules
    for rules in (
        replace(KARPENTER, boot_seconds=5, unneeded_seconds=3),
        replace(CLUSTER_AUTOSCALER, boot_seconds=10, unneeded_seconds=20, pause_seconds=20, most_at_once=1),
    )
}
_DRAINING = {
    KARPENTER.name: "karpenter.sh/disrupted",
    CLUSTER_AUTOSCALER.name: "ToBeDeletedByClusterAutoscaler",
}
_UNNEEDED = "DeletionCandidateOfClusterAutoscaler"
_KEEP_NODE = ("karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/scale-down-disabled")
_ROUND_SECONDS = 1
_DRAIN_SECONDS = 120  # and then it gives the node back
_BLOCKED_SECONDS = 20  # before a node whose pods cannot be evicted is tried again
_MOST_ADDED = 30  # in a round


class NodeAutoscaler:
    """Looks after the nodes of one pool, which are named after it, and leaves every other node alone."""

    def __init__(self, api: Api, name: str, *, pool: str, log: Path) -> None:
        self._api, self._rules, self._pool, self._log = api, SPED_UP[name], pool, log
        self._planner, self._next_number = Planner(self._rules), 0
        self._thread, self._stopping = threading.Thread(target=self._run, daemon=True), threading.Event()
        # By node, the time at which each state ends.
        self._booting: dict[str, float] = {}
        self._draining: dict[str, float] = {}
        self._blocked: dict[str, float] = {}

    def add_nodes(self, count: int) -> None:
        """Ready at once."""
        for node in self._spare(count, self._api.items("/api/v1/nodes")):
            self._create(node, booting=False)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        while not self._stopping.wait(_ROUND_SECONDS):
            try:
                self._round(time.monotonic())
            except ApiError as error:
                self._note(f"Will try again: {error}")

    def _round(self, now: float) -> None:
        for name in [name for name, ready_at in self._booting.items() if ready_at <= now]:
            del self._booting[name]
            self._api.patch(f"/api/v1/nodes/{name}", {"spec": {"unschedulable": None}})
        nodes = self._api.items("/api/v1/nodes")
        tenants = list(map(Tenant, self._api.items("/api/v1/pods", fieldSelector=UNFINISHED_PODS)))
        daemonsets = self._api.items("/apis/apps/v1/daemonsets")
        ours = {
            n["metadata"]["name"]: n for n in nodes if n["metadata"].get("labels", {}).get(POOL) == self._pool
        }
        self._draining = {name: until for name, until in self._draining.items() if name in ours}
        if any(tenant.unschedulable for tenant in tenants):
            self._scale_up(
                nodes, [t for t in tenants if t.node or t.unschedulable], daemonsets, len(ours), now
            )
        if ours and not self._draining:
            self._scale_down(nodes, ours, tenants, now)
        for node in ours.values():
            self._taint(node)
        for name in list(self._draining):
            self._drain(name, [tenant for tenant in tenants if tenant.node == name], now)

    def _scale_up(
        self, nodes: list[Json], tenants: list[Tenant], daemonsets: list[Json], size: int, now: float
    ) -> None:
        spare = self._spare(min(_MOST_ADDED, MOST_NODES - size), nodes)
        coming = {*self._booting, *(node["metadata"]["name"] for node in spare)}
        seen = snapshot(nodes + spare, tenants, daemonsets, coming=coming)
        present, added = np.split(np.arange(len(seen.names)), [len(nodes)])
        for row in self._planner.nodes_to_add(seen, present=present, spare=added, now=now):
            self._create(spare[row - len(nodes)], booting=True)

    def _scale_down(
        self, nodes: list[Json], ours: dict[str, Json], tenants: list[Tenant], now: float
    ) -> None:
        seen = snapshot(nodes, tenants, [], coming=set())
        everywhere = np.arange(len(nodes))
        for pod in np.flatnonzero(
            seen.host < 0
        ).tolist():  # those that are about to be placed need their room
            seen.first_fit(pod, seen.room, everywhere)
        kept = {t.node for t in tenants if not t.goes_with_node and t.unmovable not in self._rules.evicts}
        kept |= {name for name, until in self._blocked.items() if until > now}
        kept |= {n for n in ours if "true" in map(ours[n]["metadata"].get("annotations", {}).get, _KEEP_NODE)}
        ready = np.array([not node["spec"].get("unschedulable") for node in nodes])
        pinned = np.array([name in kept or name not in ours for name in seen.names])
        for row in self._planner.nodes_to_drain(seen, ready=ready, pinned=pinned, now=now):
            name = str(seen.names[row])
            evicted = [t for t in tenants if t.node == name and not t.goes_with_node]
            if all(self._evict(tenant, dryRun="All") for tenant in evicted):
                self._draining[name] = now + _DRAIN_SECONDS
                self._note(f"Draining {name}, which has {len(evicted)} pods")
            else:
                self._blocked[name] = now + _BLOCKED_SECONDS
                self._note(f"Keeping {name}: a disruption budget allows no eviction")

    def _drain(self, name: str, tenants: list[Tenant], now: float) -> None:
        if now > self._draining[name]:
            del self._draining[name]
            self._blocked[name] = now + _BLOCKED_SECONDS
            self._note(f"Keeping {name}: its pods did not leave in time")
        elif leaving := [tenant for tenant in tenants if not tenant.goes_with_node]:
            for tenant in leaving:
                self._evict(tenant)
        elif (
            now + _DRAIN_SECONDS > self._draining[name]
        ):  # a round after the taint, as a pod may be on its way
            self._api.delete(f"/api/v1/nodes/{name}")
            self._note(f"Removed {name}")
            for tenant in tenants:
                self._api.delete(tenant.path, gracePeriodSeconds="0")

    def _evict(self, tenant: Tenant, **query: str) -> bool:
        metadata = tenant.pod.metadata
        eviction = {
            "metadata": {"name": metadata.name},
            "deleteOptions": {"preconditions": {"uid": metadata.uid}},
        }
        try:
            self._api.request("POST", f"{tenant.path}/eviction", eviction, **query)
        except ApiError as error:
            return error.status in (404, 409)  # it has gone already
        return True

    def _taint(self, node: Json) -> None:
        name, draining = node["metadata"]["name"], _DRAINING[self._rules.name]
        taints = node["spec"].get("taints", [])
        wanted = [taint for taint in taints if taint["key"] not in (draining, _UNNEEDED)]
        if name in self._draining:
            wanted.append({"key": draining, "effect": "NoSchedule"})
        elif name in self._planner.unneeded_since and self._rules.name == CLUSTER_AUTOSCALER.name:
            wanted.append({"key": _UNNEEDED, "effect": "PreferNoSchedule"})
        if wanted != taints:
            unchanged = {"resourceVersion": node["metadata"]["resourceVersion"]}
            self._api.patch(f"/api/v1/nodes/{name}", {"metadata": unchanged, "spec": {"taints": wanted}})

    def _spare(self, count: int, nodes: list[Json]) -> list[Json]:
        labels, taken = {POOL: self._pool}, {node["metadata"]["name"] for node in nodes}
        if self._rules.name == KARPENTER.name:
            labels["karpenter.sh/nodepool"] = self._pool
        free = (n for n in itertools.count(self._next_number) if f"{self._pool}-{n}" not in taken)
        return [
            manifests.numbered_node(self._pool, number, labels)
            for number in itertools.islice(free, max(count, 0))
        ]

    def _create(self, node: Json, *, booting: bool) -> None:
        """While it boots it is cordoned, so that the pods of DaemonSets get there first."""
        name = node["metadata"]["name"]
        self._api.create(node | {"spec": {"unschedulable": booting}})
        self._next_number = int(name.rpartition("-")[2]) + 1  # a name is never used twice
        if booting:
            self._booting[name] = time.monotonic() + self._rules.boot_seconds
        self._note(f"Added {name}")

    def _note(self, text: str) -> None:
        with self._log.open("a") as log:
            print(timestamp(), text, file=log)
