"""The load that nodes and workloads are expected to have. Feed a Ledger with events, and read its views."""

from plimsoll_policy.load.ledger import Ledger
from plimsoll_policy.load.records import HOT, RESOURCES, Node, Pod
from plimsoll_policy.load.views import counts, node_loads, node_pods, pod_estimate
from plimsoll_policy.load.what_if import WhatIf

__all__ = [
    "HOT",
    "RESOURCES",
    "Ledger",
    "Node",
    "Pod",
    "WhatIf",
    "counts",
    "node_loads",
    "node_pods",
    "pod_estimate",
]
