"""A placement trace in memory. Pairs are (cores, bytes of memory); times are seconds from its start."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from plimsoll_kube.objects.reading import runs_as
from plimsoll_kube.objects.workloads import BOUND_TO_A_NODE
from plimsoll_traces.base import Autoscaler, Flags, Floats, Ints, Provenance, Texts, TraceError, codes, texts

FOREVER = 2**53  # the end of a node that never leaves
STANDARD_KINDS = ("Deployment", "StatefulSet", "ReplicaSet", "DaemonSet", "Job", "CronJob", "Pod", "Node")
LABELS = ("runs_as", "replica_group", "unsizable", "unmovable")  # optional columns of text


@dataclass(frozen=True, kw_only=True, eq=False)
class Nodes:
    name: Texts  # [nodes]
    zone: Texts
    capacity: Floats  # [nodes, 2], allocatable
    slots: Ints  # the most pods
    created: Ints  # 0 if it was there from the start
    ended: Ints  # FOREVER if it stays

    def __len__(self) -> int:
        return len(self.name)


@dataclass(frozen=True, kw_only=True, eq=False)
class Pods:
    """In file order, which is the order in which the new pods of a step are placed."""

    name: Texts  # [pods], unique
    namespace: Texts
    kind: Texts
    workload: Texts
    created: Ints
    ended: Ints
    request: Floats  # [pods, 2]; 0 is not set
    limit: Floats  # [pods, 2]; 0 is not set
    priority: Ints  # 0 if not given
    max_wait: Floats  # seconds that it waits for a node before it is dropped; inf if not given
    node: Ints  # the row of the node where it really ran, or -1
    allowed: Ints  # its row of PlacementTrace.allowed_nodes; row 0 allows every node
    runs_as: Texts = field(default_factory=lambda: texts(""))  # "" if the kind is to tell
    replica_group: Texts = field(default_factory=lambda: texts(""))  # its revision; "" if not known
    # [pods, 2]: the share of its request at which an HPA holds it; 0 if none does
    hpa_target: Floats = field(default_factory=lambda: np.zeros(()))
    # [pods, 2]: that HPA's fewest and most replicas; 0 if they are not known
    hpa_replicas: Ints = field(default_factory=lambda: np.zeros((), np.int64))
    unsizable: Texts = field(default_factory=lambda: texts(""))  # why sizing leaves it alone, or ""
    unmovable: Texts = field(default_factory=lambda: texts(""))  # why it may not be evicted, or ""

    def __post_init__(self) -> None:
        for column in fields(self):  # a default is one value for all pods
            if not (value := getattr(self, column.name)).ndim:
                shape = self.request.shape if column.name.startswith("hpa_") else len(self)
                object.__setattr__(self, column.name, np.broadcast_to(value, shape))

    def __len__(self) -> int:
        return len(self.name)

    def take(self, rows: Ints | Flags) -> "Pods":
        return Pods(**{column.name: getattr(self, column.name)[rows] for column in fields(self)})


@dataclass(frozen=True, kw_only=True, eq=False)
class Usage:
    """Demand, sorted by step and then by pod. Step s has the rows offsets[s] to offsets[s + 1]."""

    pod: NDArray[np.int32]  # [rows]
    demand: Floats  # [rows, 2]
    offsets: Ints  # [steps + 1]

    @classmethod
    def from_rows(
        cls, *, pod: NDArray[np.integer], step: NDArray[np.integer], cpu: Floats, memory: Floats, steps: int
    ) -> "Usage":
        order = np.lexsort((pod, step))
        demand = np.empty((len(order), 2))
        demand[:, 0] = cpu[order]
        demand[:, 1] = memory[order]
        offsets = np.concatenate([[0], np.bincount(step, minlength=steps).cumsum()])
        return cls(pod=pod[order].astype(np.int32, copy=False), demand=demand, offsets=offsets)

    def at(self, step: int) -> tuple[NDArray[np.int32], Floats]:
        """The pods that have a sample in this step, and their demand. Both are views."""
        rows = slice(self.offsets[step], self.offsets[step + 1])
        return self.pod[rows], self.demand[rows]

    def row_steps(self) -> NDArray[np.int32]:
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), np.diff(self.offsets))


@dataclass(frozen=True, kw_only=True, eq=False)
class PlacementTrace:
    """A pod lives in the steps first_step <= s < last_step, and has usage only in those."""

    nodes: Nodes
    pods: Pods
    usage: Usage
    allowed_nodes: Flags  # [groups, nodes]
    step: int  # seconds
    origin: int = 0  # the Unix time of time 0; a trace with no calendar starts in 1970
    autoscaler: Autoscaler = ""
    provenance: Provenance = field(default_factory=Provenance)

    @property
    def steps(self) -> int:
        return len(self.usage.offsets) - 1

    @property
    def duration(self) -> int:
        return self.steps * self.step

    @cached_property
    def first_step(self) -> Ints:
        return self.pods.created // self.step

    @cached_property
    def last_step(self) -> Ints:
        return -(-self.pods.ended // self.step)

    @cached_property
    def workload_id(self) -> Ints:
        return codes(zip(self.pods.namespace, self.pods.kind, self.pods.workload, strict=True))

    @cached_property
    def revision_id(self) -> Ints:
        """Where the trace names no revision, a workload's pods of one step share one."""
        groups = np.where(self.pods.replica_group == "", self.first_step, self.pods.replica_group)
        return codes(zip(self.workload_id.tolist(), groups, strict=True))

    @cached_property
    def zone_id(self) -> Ints:
        return codes(self.nodes.zone)

    @cached_property
    def runs_as(self) -> Texts:
        pods = zip(self.pods.runs_as, self.pods.kind, strict=True)
        return texts([stored or runs_as(kind) for stored, kind in pods])

    @cached_property
    def finite(self) -> Flags:
        """The pods that run to completion."""
        return np.isin(self.runs_as, "job")

    @cached_property
    def replicated(self) -> Flags:
        """The pods whose replicas should be spread."""
        return np.isin(self.runs_as, "replica")

    @cached_property
    def pinned(self) -> Flags:
        """The pods that no scheduler chooses for: each runs on `pods.node`, whether it fits or not."""
        return np.isin(self.pods.kind, BOUND_TO_A_NODE) & (self.pods.node >= 0)

    @cached_property
    def guaranteed(self) -> Flags:
        pods = self.pods
        return np.asarray(((pods.request == pods.limit) & (pods.limit > 0)).all(axis=1))

    @cached_property
    def sizable(self) -> Flags:
        """[pods, 2]: the requests that a sizer may change without regard to an HPA."""
        free = ~self.guaranteed & (self.pods.unsizable == "") & ~np.isin(self.pods.kind, BOUND_TO_A_NODE)
        return np.asarray(free[:, None] & (self.pods.hpa_target == 0))

    @cached_property
    def scaled(self) -> Flags:
        """The replicas whose HPA is known well enough to be replayed."""
        pods = self.pods
        return np.asarray(pods.hpa_target.any(axis=1) & (pods.hpa_replicas[:, 1] > 0) & self.replicated)

    @cached_property
    def movable(self) -> Flags:
        """The replicas that may be evicted, if others of their revision run."""
        return np.asarray(self.replicated & (self.pods.unmovable == ""))

    @cached_property
    def inherited(self) -> Flags:
        """The pods that ran on a known node when the trace began. Installing a scheduler moves none."""
        on_a_node: Flags = (self.pods.node >= 0) & self.nodes_up(0)[self.pods.node]
        return on_a_node & np.equal(self.first_step, 0)

    def share_of_pod_time(self, pods: Flags) -> float:
        lives = self.last_step - self.first_step
        return float(lives[pods].sum() / lives.sum())

    @property
    def has_real_nodes(self) -> bool:
        """Whether it says where pods really ran, so that it can be scored as it was."""
        return bool(((self.pods.node >= 0) & ~self.pinned).any())

    def nodes_up(self, step: int) -> Flags:
        """The nodes that exist during any part of this step."""
        return (self.nodes.created < (step + 1) * self.step) & (self.nodes.ended > step * self.step)

    def window(self, start: int, stop: int) -> "PlacementTrace":
        """The whole steps between two times, as a trace that starts at 0. Nodes keep their rows."""
        first, last = max(start // self.step, 0), min(stop // self.step, self.steps)
        if first >= last:
            raise TraceError(f"the trace lasts {self.duration} s, and has no step from {start} s to {stop} s")
        start, stop = first * self.step, last * self.step
        kept = (self.first_step < last) & (self.last_step > first)
        pods, nodes = self.pods.take(kept), self.nodes
        rows = slice(self.usage.offsets[first], self.usage.offsets[last])
        return replace(
            self,
            nodes=replace(
                nodes,
                created=np.maximum(nodes.created - start, 0),
                ended=np.where(nodes.ended >= stop, FOREVER, np.maximum(nodes.ended - start, 0)),
            ),
            pods=replace(
                pods, created=np.maximum(pods.created - start, 0), ended=np.minimum(pods.ended, stop) - start
            ),
            usage=Usage(
                pod=(kept.cumsum(dtype=np.int32) - 1)[self.usage.pod[rows]],
                demand=self.usage.demand[rows],
                offsets=self.usage.offsets[first : last + 1] - self.usage.offsets[first],
            ),
            origin=self.origin + start,
        )
