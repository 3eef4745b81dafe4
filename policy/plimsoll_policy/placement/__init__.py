"""Placement by real load. Feed a Ledger with events, and ask a Placer to rank a pod's candidates."""

from plimsoll_policy.load.ledger import Ledger
from plimsoll_policy.load.records import HOT, Node, Pod
from plimsoll_policy.load.views import NodeLoads, PodEstimate, counts, node_loads, pod_estimate
from plimsoll_policy.placement.goals import Goal
from plimsoll_policy.placement.model import Model, load_model, save_model
from plimsoll_policy.placement.placer import GUARD_REASONS, GuardReason, Placer, Policy, Ranking

__all__ = [
    "GUARD_REASONS",
    "HOT",
    "Goal",
    "GuardReason",
    "Ledger",
    "Model",
    "Node",
    "NodeLoads",
    "Placer",
    "Pod",
    "PodEstimate",
    "Policy",
    "Ranking",
    "counts",
    "load_model",
    "node_loads",
    "pod_estimate",
    "save_model",
]
