"""Replays quota traces under the policy and its peers, and scores the result."""

from plimsoll_simulation.quota.replays import POLICIES, Result, replay, write_decisions

__all__ = ["POLICIES", "Result", "replay", "write_decisions"]
