"""The quota policy: one pure function, `decide`, runs a round for a pool."""

from plimsoll_policy.quota.deciding import decide
from plimsoll_policy.quota.proposers.interface import Policy, Proposal, View
from plimsoll_policy.quota.proposers.masp import Model, load_model
from plimsoll_policy.quota.round.memory import Memory, MemoryFormatError
from plimsoll_policy.quota.round.snapshot import Decision, Fallback, Limits, Reason, Snapshot

__all__ = [
    "Decision",
    "Fallback",
    "Limits",
    "Memory",
    "MemoryFormatError",
    "Model",
    "Policy",
    "Proposal",
    "Reason",
    "Snapshot",
    "View",
    "decide",
    "load_model",
]
