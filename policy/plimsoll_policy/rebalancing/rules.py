"""When to move, how often, and why not."""

from dataclasses import dataclass
from enum import StrEnum


@dataclass(frozen=True, kw_only=True)
class Rules:
    hot_for_seconds: float = 180.0
    ready_within_seconds: float = 600.0  # or the replacement has failed
    remember_seconds: float = 3 * 3600.0  # a node that a workload left, and a replacement that failed
    retry_refused_seconds: float = 300.0
    most_for_a_cure: int = 4
    # Caps, in moves an hour. The cluster's is one for each node, within bounds, and a third of it at once.
    workload_cap: int = 3
    node_cap: int = 6
    cluster_cap_bounds: tuple[int, int] = (6, 120)


class WhyNot(StrEnum):
    """Why a hot node loses no pod at present."""

    STALE = "its usage, or that of most nodes, is stale"
    DRAINING = "it is cordoned, or an autoscaler is about to remove it"
    UNDER_WAY = "an earlier move from it is still under way"
    PASSING = "the forecast says that the heat will pass"
    NOT_READY = "moves are paused, because replacements did not become ready"
    NOT_HELPING = "moves are paused, because the last ones did not help"
    SCHEDULER_DOWN = "Plimsoll's scheduler is not running, so no replacement could be steered"
    OPERATOR_DOWN = "Plimsoll's operator is not running, so a replacement could be refused or misplaced"
    NODE_CAP = "it has had its moves for this hour"
    CLUSTER_CAP = "the cluster has had its moves for now"
    NO_CURE = "the pods that can be moved would not cool it"
