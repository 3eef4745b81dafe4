"""The quota policy: one pure function, `decide`, runs a round for a pool."""

from plimsoll_policy.quota.groups.tree import Group, Groups
from plimsoll_policy.quota.proposers.masp import Model, load_model
from plimsoll_policy.quota.round.memory import Memory, MemoryFormatError
from plimsoll_policy.quota.round.snapshot import (
    Decider,
    Decision,
    Fallback,
    Lending,
    Limits,
    Reason,
    Snapshot,
)
from plimsoll_policy.quota.round.view import Policy, Proposal, View
from plimsoll_policy.quota.steps import decide

__all__ = [
    "Decider",
    "Decision",
    "Fallback",
    "Group",
    "Groups",
    "Lending",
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
