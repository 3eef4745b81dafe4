"""An autoscaler at work in a replay."""

import numpy as np

from plimsoll_simulation.placement.autoscaling.pool import Pool
from plimsoll_simulation.placement.autoscaling.rules import Autoscaler, Planner, Snapshot
from plimsoll_simulation.placement.cluster import Cluster
from plimsoll_traces.base import Flags, Ints


class Scaling:
    def __init__(self, autoscaler: Autoscaler, pool: Pool, cluster: Cluster) -> None:
        self.pool, self._cluster, self._planner = pool, cluster, Planner(autoscaler)
        self.boot_steps = autoscaler.boot_seconds / pool.trace.step
        self.ready_at = np.full(len(cluster.up), -1)  # the step in which each node was last ready, or will be
        self._capacity = np.vstack((cluster.capacity, pool.trace.nodes.slots.astype(float)))
        self._evictable = pool.trace.replicated & np.isin(pool.trace.pods.unmovable, autoscaler.evicts)
        own = pool.daemon[:, None] >= 0
        self._empty = self._capacity - np.where(own, self._needs(pool.daemon), 0).T + 1e-6

    @property
    def booting(self) -> Flags:
        return ~self._cluster.up & (self.ready_at >= self._cluster.step)

    def booted(self) -> Flags:
        """The nodes that are up, with those that have become ready."""
        return np.asarray(self._cluster.up | (self.ready_at == self._cluster.step))

    def order_nodes(self, waiting: list[int]) -> None:
        """A boot that is shorter than a step ends within it."""
        cluster, booting = self._cluster, self.booting
        spare = self.pool.spare[~(cluster.up | booting)[self.pool.spare]]
        ordered = self._planner.nodes_to_add(
            self._snapshot(np.array(waiting)), present=np.flatnonzero(booting), spare=spare, now=cluster.now
        )
        self.ready_at[ordered] = cluster.step + int(self.boot_steps)

    def nodes_to_drain(self) -> list[int]:
        cluster, trace = self._cluster, self._cluster.trace
        pods = cluster.running()
        pods = pods[~trace.pinned[pods]]
        pinned = self.ready_at == cluster.step
        pinned[cluster.node[pods[~self._evictable[pods]]]] = True
        return self._planner.nodes_to_drain(
            self._snapshot(pods), ready=cluster.up, pinned=pinned, now=cluster.now
        )

    def unneeded(self) -> Flags:
        return np.isin(np.arange(len(self.ready_at)), np.array([*self._planner.unneeded_since]))

    def _needs(self, pods: Ints) -> np.ndarray:
        return np.column_stack((self._cluster.request[pods], np.ones(len(pods))))

    def _snapshot(self, pods: Ints) -> Snapshot:
        cluster, trace = self._cluster, self._cluster.trace
        room = np.vstack((cluster.room, trace.nodes.slots - cluster.pods))
        return Snapshot(
            names=range(len(cluster.up)),
            capacity=self._capacity,
            room=np.where(cluster.up, room, self._empty),
            needs=self._needs(pods),
            host=cluster.node[pods],
            group=trace.pods.allowed[pods],
            allowed=trace.allowed_nodes,
        )
