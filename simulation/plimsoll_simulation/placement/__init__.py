"""The placement simulator, with Plimsoll and models of its peers."""

from plimsoll_simulation.placement.autoscaling.rules import AUTOSCALERS
from plimsoll_simulation.placement.measures import MEANINGS
from plimsoll_simulation.placement.policies import PEERS, POLICIES, policies_for, scheduler, write_decisions
from plimsoll_simulation.placement.replaying import Result, replay

__all__ = [
    "AUTOSCALERS",
    "MEANINGS",
    "PEERS",
    "POLICIES",
    "Result",
    "policies_for",
    "replay",
    "scheduler",
    "write_decisions",
]
