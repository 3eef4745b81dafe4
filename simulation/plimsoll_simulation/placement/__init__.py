"""The placement simulator, with Plimsoll and models of its peers."""

from plimsoll_simulation.placement.autoscaling.rules import AUTOSCALERS, Autoscaler
from plimsoll_simulation.placement.measures import MEANINGS, monthly_cost
from plimsoll_simulation.placement.policies import (
    PEERS,
    POLICIES,
    PolicyError,
    parse_policy,
    policies_for,
    replay_policy,
    scheduler,
    write_decisions,
)
from plimsoll_simulation.placement.side_by_side import replay_policies
from plimsoll_simulation.placement.simulator import Result, replay

__all__ = [
    "AUTOSCALERS",
    "MEANINGS",
    "PEERS",
    "POLICIES",
    "Autoscaler",
    "PolicyError",
    "Result",
    "monthly_cost",
    "parse_policy",
    "policies_for",
    "replay",
    "replay_policies",
    "replay_policy",
    "scheduler",
    "write_decisions",
]
