"""The trace readers, under the names that the first release documented."""

from plimsoll_traces import read_placement, read_quota

__all__ = ["read_placement", "read_quota"]
