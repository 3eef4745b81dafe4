"""What the Advisor has concluded about a workload. A WorkloadProfile carries it to the operator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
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
    total_cpu: float = 0.0  # the use of all replicas together to expect at most; 0 if that is not known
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
    replicated: bool = True  # it usually runs more than one pod
    changed_at: float = 0.0


def highest_of(needs: Sequence[Need]) -> Need:
    """The first, raised to do for each of the others."""
    cpu, memory, peak_cpu, brief = map(
        max, zip(*((n.cpu, n.memory, n.peak_cpu, n.brief_memory) for n in needs), strict=True)
    )
    return replace(needs[0], cpu=cpu, memory=memory, peak_cpu=peak_cpu, brief_memory=brief)
