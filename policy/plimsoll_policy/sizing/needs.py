"""What the Advisor has concluded about a workload. A WorkloadProfile carries it to the operator."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from plimsoll_policy.sizing.shapes import UNSET, Size

State = Literal["learning", "stale", "ready"]
Cause = Literal["saturation", "pressure", "kill", "restart", "unready"]
MAX_REPLICAS_LISTED = 128  # the busiest of those that differ


@dataclass(frozen=True, slots=True, kw_only=True)
class Need:
    """Of one container, in cores and bytes. Each is a request with its margin, unless it says otherwise."""

    cpu: float  # for the coming hours
    memory: float  # for its lasting use over eight days
    peak_cpu: float = 0.0  # for any hour of the week
    busiest_cpu: float = 0.0  # of the busiest replica where they differ, which a new pod may become
    brief_memory: float = 0.0  # for use too brief to justify more than was written
    killed_memory: float = 0.0  # what its latest kills call for
    total_cpu: float = 0.0  # the use of all replicas together that the coming hours should stay under
    learned: bool = True  # False for a container that is too new to be lowered
    used: Size = UNSET  # its mean CPU and peak memory, with no margin
    kills: int = 0  # for memory, in the last eight days
    throttled: float = 0.0  # the share of recent time in which its CPU limit held it back


@dataclass(frozen=True, slots=True, kw_only=True)
class Suffering:
    resource: str
    cause: Cause
    until: float  # it keeps its written request until then
    seconds: float = 0.0  # the length of this hold


@dataclass(frozen=True, slots=True, kw_only=True)
class Needs:
    state: State  # only "ready" needs may lower a request
    observed_seconds: float
    containers: Mapping[str, Need]
    replicas: Mapping[str, Mapping[str, Need]] = field(default_factory=dict)  # by Pod.replica, if it differs
    suffering: tuple[Suffering, ...] = ()
    changed_at: float = 0.0
