"""Traces: what a cluster's pods or teams wanted over time, in a form that can be replayed."""

from plimsoll_traces.base import Provenance, TraceError
from plimsoll_traces.placement import FOREVER, Nodes, PlacementTrace, Pods, Usage
from plimsoll_traces.quota import QuotaTrace
from plimsoll_traces.reading_placement import read_placement
from plimsoll_traces.reading_quota import read_quota
from plimsoll_traces.writing import write_placement, write_quota

__all__ = [
    "FOREVER",
    "Nodes",
    "PlacementTrace",
    "Pods",
    "Provenance",
    "QuotaTrace",
    "TraceError",
    "Usage",
    "read_placement",
    "read_quota",
    "write_placement",
    "write_quota",
]
