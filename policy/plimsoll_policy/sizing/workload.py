"""All that a plan is made from: a workload, its pods, and what the cluster allows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from plimsoll_policy.load.records import RESOURCES
from plimsoll_policy.sizing.needs import Needs
from plimsoll_policy.sizing.reasons import Reason
from plimsoll_policy.sizing.shapes import UNSET, Shape, Size

LEARN_FOR = 86400.0
UNBOUNDED = Size(math.inf, math.inf)

Phase = Literal["new", "pending", "running", "ending"]  # "new" is being admitted, and "pending" has no node
Kind = Literal["service", "stateful", "daemon", "job"]  # stateful and daemon replicas outlive their pods
Included = Literal["Guaranteed", "MemoryAtLimit", "DaemonSet", "CustomOwner"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Pod:
    name: str  # any key that the caller knows it by
    shape: Shape
    phase: Phase = "running"
    replica: str = ""  # what its usage is learned under: its name, or its node's in a DaemonSet
    node: str = ""  # also of a new or pending pod that can run on one node only
    ready: bool = True
    sized: bool = False  # it carries its written requests in Plimsoll's annotation
    sized_at: float = 0.0  # when it got its present requests, or was created
    exemption: Reason | None = None  # what its own spec and marks say: Disabled, Kueue, VPA and the like
    pinned: bool = False  # it may never be evicted, whatever its workload's replicas and budgets
    resizable: bool = True  # False on Windows
    infeasible: frozenset[str] = frozenset()  # resources that its kubelet would not resize


@dataclass(frozen=True, slots=True, kw_only=True)
class Target:
    """One utilisation metric of an HPA. Other metrics do not read requests, and are left out."""

    resource: str
    utilisation: float  # 0.6 for 60%
    container: str = ""  # "" for the whole pod


@dataclass(frozen=True, slots=True, kw_only=True)
class Hpa:
    """Or a ScaledObject, paused or not."""

    targets: tuple[Target, ...]
    min_replicas: int  # the fewest, other than none, that it would run
    max_replicas: int
    cores_a_pod: float = 0.0  # its AverageValue target for a whole pod's CPU, if it has one
    wanted_replicas: int = 0  # as its status says, which is sooner than the pods show it


@dataclass(frozen=True, slots=True, kw_only=True)
class ContainerTerms:
    resources: frozenset[str] = frozenset(RESOURCES)  # those that may be sized
    least: Size = UNSET
    most: Size = UNSET


@dataclass(frozen=True, slots=True, kw_only=True)
class Terms:
    """One SizingPolicy, as written. The plan works out the safest of several."""

    name: str = ""
    containers: Mapping[str, ContainerTerms] = field(default_factory=dict)  # by name, or else "*"
    headroom: float = 0.0
    include: frozenset[Included] = frozenset()
    as_written: tuple[tuple[float, float], ...] = ()  # from and until
    problem: str = ""  # what is wrong with it


@dataclass(frozen=True, slots=True, kw_only=True)
class Workload:
    key: str  # begins with its namespace and a slash
    kind: Kind = "service"
    needs: Needs | None = None
    exemption: Reason | None = None  # SystemNamespace, VPA, or Disabled on its owner
    custom_owner: bool = False  # one that is not known to accept a sized pod
    hpas: tuple[Hpa, ...] = ()
    terms: tuple[Terms, ...] = ()
    setback: Reason | None = None  # Refused or Replaced, for as long as it holds
    raised_at: float = -math.inf  # when its team last wrote a larger request

    @property
    def namespace(self) -> str:
        return self.key.partition("/")[0]


@dataclass(frozen=True, slots=True, kw_only=True)
class Range:
    """What a namespace's LimitRanges allow together. 0 is no bound."""

    least: Size = UNSET
    most: Size = UNSET
    limit_ratio: Size = UNSET  # the most that a limit may be, over its request


@dataclass(frozen=True, slots=True, kw_only=True)
class Constraints:
    largest_node: Size  # that the workload's pods may use; unset if none is known
    off: Reason | None = None  # SizingOff or NotLabelled
    pause: Literal["hold", "restore"] | None = None
    resumed_at: float = -math.inf  # when the last pause ended
    usage_fresh: bool = True  # the extender and its source of usage are alive
    in_place: bool = True  # the cluster can resize running pods
    container_range: Range = Range()
    pod_range: Range = Range()
    quota_room: Size = UNBOUNDED  # for requests above the written ones; if negative, they are given back
    node_room: Mapping[str, Size] = field(default_factory=dict)  # needed only for a DaemonSet's unbound pods
    learn_for: float = LEARN_FOR  # the other waits shrink with it, so that a sandbox shows them in minutes
