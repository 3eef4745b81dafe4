"""Moves off hot nodes. A Rebalancer reads the ledger, says what to evict, and steers each replacement."""

from plimsoll_policy.rebalancing.journal import Move
from plimsoll_policy.rebalancing.rebalancer import Finding, Rebalancer
from plimsoll_policy.rebalancing.rules import Rules

__all__ = ["Finding", "Move", "Rebalancer", "Rules"]
